"""The command, from a user's file to a reproduction."""

import json
import re
import signal
import subprocess
import sys
from functools import partial
from importlib.metadata import version
from pathlib import Path

import pytest

from vecspec.conformance import cli, commands
from vecspec.conformance.reports.explaining import explain
from vecspec.spec.clause import clauses

STALE = """
    from gallery.probes.batch import Batch

    class Mine(Batch):
        skip = None

        def reset(self, **arguments):
            pending = getattr(self, "just_ended", None)
            result = super().reset(**arguments)
            self.skip = pending if BROKEN and not arguments["options"] else None
            self.just_ended = None
            return result

        def step(self, actions):
            if self.skip is not None and self.skip.any():
                super().reset(options={"reset_mask": self.skip})
            self.skip = None
            result = super().step(actions)
            self.just_ended = result[2] | result[3]
            return result

    BROKEN = True
"""
PLAIN = (
    "from gymnasium.vector import SyncVectorEnv\ndef make(env_fns): return SyncVectorEnv(env_fns)"
)
QUICK = "close-may-be-repeated"


def verdicts(path):
    (subject,) = json.loads(Path(path).read_text())["subjects"]
    return {result["id"]: result["verdict"] for result in subject["results"]}


def test_a_fault_is_shown_shortest_and_reproduced_until_it_is_fixed(vecspec, write, tmp_path):
    source = write(STALE)
    status, output = vecspec("check", "mine.py:Mine", "-k", "reset/", "--json", "out/report.json")
    assert status == 1
    failed = [id for id, verdict in verdicts("out/report.json").items() if verdict == "fail"]
    assert len(failed) == 1
    assert clauses()[failed[0]].rule in output
    calls = re.findall(r"^  \d  (reset|step)", output, re.MULTILINE)
    assert calls == ["reset", "step", "reset", "step"]
    assert "row 1" not in output

    script = tmp_path / re.search(r"Reproduce: python (\S+)", output)[1]
    alone = subprocess.run([sys.executable, script], cwd="/", capture_output=True, text=True)
    assert alone.returncode == 1 and failed[0] in alone.stdout
    assert vecspec("replay", "out/report.json")[0] == 1
    write(source.read_text().replace("BROKEN = True", "BROKEN = False"))
    status, output = vecspec("replay", script.with_suffix(".json"))
    assert status == 0 and "the fault is gone" in output


def test_refusing_unlike_rows_settles_their_reproduction(vecspec, write):
    write("from gallery.probes.broken_heterogeneous import UnlikeDtypesCast as make")
    check = ("check", "mine.py:make", "-k", "kept-exactly", "--trait", "slow_start=true")
    assert vecspec(*check, "--json", "r.json")[0] == vecspec("replay", "r.json")[0] == 1
    write("from gallery.probes.batch import Batch as make")
    assert vecspec("replay", "r.json")[0] == 0


def test_should_clauses_known_failures_and_requirements_set_the_status(vecspec, write):
    write(PLAIN)
    check = ("check", "mine.py:make", "-k", "use-after-close")
    status, output = vecspec(*check, "--junit", "r.xml", "--html", "r.html")
    assert status == 0 and "They count with --strict" in output
    assert all("use-after-close" in Path(name).read_text() for name in ("r.xml", "r.html"))
    assert vecspec(*check, "--strict")[0] == 1
    write("lifecycle/use-after-close-is-refused  # left to the sub-envs", "known.txt")
    status, output = vecspec(*check, "--strict", "--known-failures", "known.txt")
    assert status == 0 and "left to the sub-envs" in output
    status, output = vecspec(*check, "--require", "wrong-length-seeds", "--trait", "seed-list=no")
    assert status == 1 and "did not pass (unsupported)" in output


def test_a_check_that_exercises_nothing_exits_2(vecspec, write):
    write(PLAIN)
    status, output = vecspec(
        "check", "mine.py:make", "-k", "length-mask", "--trait", "partial_reset=no"
    )
    assert status == 2 and "no clause was exercised" in output


def test_an_edition_leaves_out_the_clauses_that_came_later(vecspec, write):
    write("from gallery.loops.correct import shuffled_replay as collect")
    command = ("check", "mine.py:collect", "-k", "loop/no-step-is-lost", "--edition")
    status, output = vecspec(*command, 1)
    assert status == 2 and "matches no clause" in output
    assert vecspec(*command, 2)[0] == 0


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("envs/mine.py", "envs.mine:make"),
        ("my envs/2nd try.py", "my envs/2nd try.py:make"),
        ("envs/gymnasium.py", "envs/gymnasium.py:make"),
    ],
)
def test_a_target_may_be_a_module_or_a_file_of_any_name(vecspec, write, name, target):
    write(PLAIN, name)
    assert vecspec("check", target, "-k", QUICK)[0] == 0


def test_a_file_in_a_package_may_use_relative_imports(vecspec, write):
    write("", "pkg/__init__.py")
    write(PLAIN, "pkg/inner.py")
    write("from .inner import make", "pkg/outer.py")
    assert vecspec("check", "pkg/outer.py:make", "-k", QUICK)[0] == 0


def test_describe_reports_the_real_dialect_beside_the_declared_one(vecspec):
    status, output = vecspec("describe", "gallery.probes.broken_autoreset:DeclaresWrongMode")
    assert status == 0
    assert re.search(r"autoreset +same-step +found by running it; it declares next-step", output)
    assert re.search(r"partial_reset +true +found by running it", output)


def test_list_shows_each_target_with_its_configurations(vecspec):
    assert re.search(
        r"gymnasium-sync +installed +next-step, same-step, disabled", vecspec("list")[1]
    )


def test_every_clause_is_explained_with_an_example():
    for item in clauses().values():
        text = " ".join(explain(item.id).split())
        assert item.example, f"the docstring of {item.id} needs a last paragraph `Example: ...`"
        assert all(part in text for part in (item.rule, item.reason, item.example))
        assert not re.search(r"\b(bench|lab)\.\w|\bdef ", text), item.id
    assert "reset(rows=[1])" in explain("mask-spares")


def test_the_version_is_that_of_the_package(capsys):
    with pytest.raises(SystemExit, match="0"):
        cli.main(["--version"])
    assert capsys.readouterr().out == f"vecspec {version('vecspec')}\n"


@pytest.mark.parametrize("signum", [signal.SIGTERM, signal.SIGINT], ids=str)
def test_a_second_request_to_end_does_not_cut_the_reports_short(monkeypatch, request, signum):
    request.addfinalizer(partial(signal.signal, signum, signal.signal(signum, lambda *_: None)))
    written = []

    def command(arguments):
        try:
            signal.raise_signal(signum)
        finally:
            signal.raise_signal(signum)
            written.append("reports")

    monkeypatch.setattr(commands, "list_command", command)
    assert (cli.main(["list"]), written) == (128 + signum, ["reports"])
