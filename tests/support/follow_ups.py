"""Follows up failures in the test's own process, and runs their scripts there."""

import contextlib
import io
import re
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

from support.in_process import tidy
from vecspec.conformance.driving.rig import Rig
from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.follow_up.runner import FollowingUp
from vecspec.conformance.isolation.handle import Outcome
from vecspec.conformance.loading import load_source
from vecspec.conformance.options import make_options
from vecspec.conformance.targets import resolve
from vecspec.spec.clause import clauses
from vecspec.spec.verdicts import Skip

_WITHOUT_THE_KIT = (
    "import runpy, sys; sys.modules['vecspec'] = None; runpy.run_path(sys.argv[1], {}, '__main__')"
)


class _Here:
    """A host for a subject that neither hangs nor crashes. An error of the kit is raised."""

    cut_short = False

    def __init__(self, target):
        self._source = load_source(target.location, "cpu")

    def run(self, job):
        rig = Rig(self._source, job.profile, avoid=job.avoid, clause=job.clause)
        try:
            with tidy():
                return Outcome([None, *job.work(rig, *job.arguments)][-1])
        except (Skip, CannotCheck) as error:
            return Outcome(raised=error)

    def close(self):
        pass


class _OwnWitnesses(FollowingUp):
    def pool_work(self):
        work = super().pool_work()
        return {item.id: work[item.id] for item in self.selected if item.id in work}


def followed_up(target, *ids, isolated=False, every_witness=False, **options):
    """The report on these clauses, from their own witnesses unless told otherwise."""
    (subject,), _ = resolve(target)
    kind = FollowingUp if every_witness else _OwnWitnesses
    runner = kind(subject, make_options(**options), [clauses()[id] for id in ids])
    with _users_files_forgotten():
        runner.host = runner.host if isolated else _Here(subject)
        with contextlib.closing(runner.host):
            return runner.report()


@contextlib.contextmanager
def _users_files_forgotten():
    before = list(sys.path)
    try:
        yield
    finally:
        sys.path[:] = before
        sys.modules.pop("mine", None)


def correct_like(traits, program):
    """A correct subject of the same dialect."""
    if program.probes[0].reward_size:
        names = {"next-step": "NeedsRewardSpace", "same-step": "RewardVectors"}
        return f"gallery.probes.meant:{names[traits.autoreset]}"
    names = {"next-step": "NextStep", "same-step": "SameStep", "disabled": "AutoresetDisabled"}
    if traits.episode_statistics:
        names = {"next-step": "EpisodeStatistics", "same-step": "SameStepEpisodeStatistics"}
    return f"gallery.probes.correct:{names[traits.autoreset]}"


def with_subject(script, target):
    line = "from {} import {} as make".format(*target.split(":"))
    changed, count = re.subn(r"(?m)^from \S+ import (\w+ as )?make$", line, script)
    assert count == 1
    return changed


def status(script, apart=False):
    """Its exit status, once it has told what it saw. A process `apart` cannot import vecspec."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "script.py")
        path.write_text(script, encoding="utf-8")
        code, printed = (_run_apart if apart else _run_here)(str(path))
    assert re.search(r"(?m)^seen: (.|\n)*^expected: ", printed), printed
    return code


def _run_apart(path):
    command = [sys.executable, "-c", _WITHOUT_THE_KIT, path]
    done = subprocess.run(command, cwd=Path(path).anchor, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def _run_here(path):
    printed = io.StringIO()
    try:
        with contextlib.redirect_stdout(printed), tidy(), _users_files_forgotten():
            runpy.run_path(path, run_name="__main__")
    except SystemExit as ending:
        return int(ending.code), printed.getvalue()
    return None, printed.getvalue()


def statuses(target, clause, **options):
    """Those of a gallery subject's script on itself and on a correct one; `None` without a program.

    A subject with an adapter of its own speaks no library's API, and must get no such script.
    """
    for every_witness in (False, True):
        report = followed_up(target, clause, every_witness=every_witness, **options)
        (result,) = report.results
        if result.finding:
            break
    if not result.finding.program:
        return None
    if hasattr(load_source(target, "cpu").make, "serves"):
        assert result.standalone is None
        return None
    correct = correct_like(report.profile.traits, result.finding.program)
    scripts = result.standalone, with_subject(result.standalone, correct)
    return tuple(status(script, apart=result.finding.fatal) for script in scripts)
