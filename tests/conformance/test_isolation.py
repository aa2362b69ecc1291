"""A subject that hangs, crashes or floods its output costs one clause, and leaves nothing."""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from support.checks import ROOT, check, having, report

SUBJECT = """
    import os, signal, subprocess, sys, time
    from gallery.probes.batch import Batch

    class Mine(Batch):
        was_reset = False

        def reset(self, **arguments):
            self.was_reset = True
            return super().reset(**arguments)

        def {method}(self, *arguments, **keywords):
            {fault}
            return super().{method}(*arguments, **keywords)
"""
SIMULATOR = (
    "child = subprocess.Popen(['sleep', '300'], start_new_session=True, env={}); "
    "print(os.getppid(), os.getpid(), child.pid, file=open('pids', 'a'), flush=True)"
)
LINGER = f"{SIMULATOR}; time.sleep(300)"
FEW = {"traits": ["slow_start=true"]}  # only the selected clauses' witnesses run
SLOW = ("--trait", "slow_start=true")


def alive(pids):
    found = []
    for pid in map(int, pids):
        try:
            found += [pid] * (psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            continue
    return found


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@pytest.mark.parametrize(
    ("fault", "told", "isolation"),
    [
        ("os.kill(os.getpid(), signal.SIGSEGV)", "crashed the process with SIGSEGV", "fork"),
        (f"{SIMULATOR}; os._exit(0)", "ended the process with exit code 0", "fork"),
        (f"{SIMULATOR}; os.abort()", "crashed the process with SIGABRT", "spawn"),
        ("sys.exit(0)", "raised SystemExit", "fork"),
        (LINGER, "hung: it did not return within 3 s", "fork"),
        (LINGER, "hung: it did not return within 3 s", "spawn"),
    ],
    ids=["segfault", "exit", "abort-in-place", "system-exit", "hang", "hang-in-place"],
)
def test_a_death_fails_one_clause_and_the_run_goes_on(write, fault, told, isolation):
    write(SUBJECT.format(method="set_attr", fault=fault))
    write("", "pids")
    selection = ("attribute-reads-keep", "attribute-writes-reach", "calls-reach")
    results = check("mine.py:Mine", *selection, timeout=3, isolation=isolation, **FEW)
    assert having("fail", results) == {"lifecycle/attribute-writes-reach-each-row"}
    assert len(having("pass", results)) == 2
    assert told in results["lifecycle/attribute-writes-reach-each-row"].finding.message
    assert eventually(lambda: not alive(Path("pids").read_text().split()))


def test_a_crash_in_every_close_is_reported_under_close_alone(write):
    write(SUBJECT.format(method="close", fault="if self.was_reset: os.abort()"))
    results = check("mine.py:Mine")
    assert having("fail", results) == {"lifecycle/close-reaches-every-row"}
    assert len(having("pass", results)) > 70 and not having("error", results)


def test_megabytes_of_output_are_neither_shown_nor_a_fault(vecspec, write):
    write(SUBJECT.format(method="step", fault="print('x' * 3_000_000); os.write(2, b'y' * 10**6)"))
    status, output = vecspec("check", "mine.py:Mine", "-k", "close-may-be-repeated")
    assert status == 0 and len(output) < 1000


def test_a_crash_under_a_should_clause_fails_the_check_unless_it_is_known(vecspec, write):
    write(SUBJECT.format(method="step", fault="self.was_reset or os.abort()"))
    command = ("check", "mine.py:Mine", "-k", "step-before-reset", *SLOW)
    status, output = vecspec(*command)
    assert status == 1 and "(SHOULD)" in output
    write("lifecycle/step-before-reset-is-refused", "known.txt")
    assert vecspec(*command, "--known-failures", "known.txt")[0] == 0


def test_a_crash_outside_the_selection_fails_the_check(vecspec, write):
    write(SUBJECT.format(method="close", fault="if self.was_reset: os.abort()"))
    status, output = vecspec(
        "check", "mine.py:Mine", "-k", "attribute-reads-keep", "--json=r.json", *SLOW
    )
    assert status == 1 and "hung or crashed, which fails lifecycle/close-reaches" in output
    (subject,) = json.loads(Path("r.json").read_text())["subjects"]
    assert [result["verdict"] for result in subject["results"]] == ["pass"]
    assert [result["id"] for result in subject["outside"]] == ["lifecycle/close-reaches-every-row"]


@pytest.mark.parametrize("target", ["mine.py:Mine", "mine.py:closed"])
def test_a_fault_outside_the_selection_is_named_where_it_blocks(write, target):
    closed = """
    def closed(num_envs):
        import gymnasium
        return Mine([lambda: gymnasium.make("CartPole-v1")] * num_envs)
    """
    write(SUBJECT.format(method="step", fault="1 / 0") + closed)
    found = report(target, "close-may-be-repeated", **FEW)
    (result,), (fault,) = found.results, found.outside
    assert result.verdict == "not-exercised" and fault.id in result.reason
    assert fault.id == "reset/step-advances-each-row-once"
    assert "ZeroDivisionError" in fault.finding.message


def test_the_words_of_a_subject_do_not_make_a_clause_blocked(write):
    write("""
    import gymnasium
    from vecspec.adapters.gymnasium import GymnasiumAdapter

    class Mine(GymnasiumAdapter):
        serves = ("mine.Env",)

        def reset(self, seed, mask, options):
            if isinstance(seed, list):
                raise NotImplementedError("lists are blocked by the licence")
            return super().reset(seed, mask, options)

    def make(num_envs):
        return Mine(gymnasium.make_vec("CartPole-v1", num_envs, "sync"))
    """)
    (result,) = check("mine.py:make", "list-seeds-each-row", traits=["seed_list=true"]).values()
    assert "blocked by the licence" in result.reason and not result.blocked


def test_a_full_disk_is_an_error_and_no_failure(write):
    fault = f"raise OSError({errno.ENOSPC}, os.strerror({errno.ENOSPC}))"
    write(SUBJECT.format(method="set_attr", fault=fault))
    (result,) = check("mine.py:Mine", "attribute-writes-reach", **FEW).values()
    assert result.verdict == "error" and os.strerror(errno.ENOSPC) in result.reason


def command(*arguments, before="", **keywords):
    code = (
        f"import signal, sys; sys.path.insert(0, {str(ROOT / 'tests')!r}); {before}\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler); "
        f"from vecspec.conformance.cli import main; sys.exit(main(['check', *{arguments!r}]))"
    )
    return subprocess.Popen([sys.executable, "-c", code], text=True, **keywords)


def test_no_room_for_the_journals_stops_the_check(write):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))"
    with command("reference/in-process-same-step", before=limit, stderr=subprocess.PIPE) as process:
        assert "Make room, or set TMPDIR" in process.stderr.read()
    assert process.returncode == 2


def test_output_that_nobody_reads_costs_no_report_and_no_status(write):
    arguments = ("reference/in-process-same-step", "-k", "close-may", "--json=r.json", *SLOW)
    with command(*arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.close()
    assert process.returncode == 0 and '"pass"' in Path("r.json").read_text()


def test_the_time_for_which_a_check_is_suspended_is_no_hang(write):
    fault = "Path('begun').touch(); [time.sleep(0.05) for _ in iter(Path('go').exists, True)]"
    write("\n    from pathlib import Path" + SUBJECT.format(method="set_attr", fault=fault))
    with command("mine.py:Mine", "-k", "attribute-writes-reach", "--timeout=3", *SLOW) as process:
        assert eventually(Path("begun").exists)
        family = psutil.Process(process.pid).children(recursive=True)
        for member in family:
            member.suspend()
        time.sleep(3.5)
        for member in family:
            member.resume()
        time.sleep(0.3)
        Path("go").touch()
    assert process.returncode == 0


def test_a_call_that_is_still_importing_is_not_hung(write):
    for number in range(8):
        write("import time; time.sleep(0.5)", f"part{number}.py")
    write(SUBJECT.format(method="set_attr", fault="[__import__(f'part{n}') for n in range(8)]"))
    (result,) = check("mine.py:Mine", "attribute-writes-reach", timeout=3, **FEW).values()
    assert result.verdict == "pass"


@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=str)
def test_an_interrupted_check_writes_what_it_had_and_leaves_no_process(write, signum):
    write(SUBJECT.format(method="set_attr", fault=LINGER))
    pids = write("", "pids")
    selection = ("-k", "attribute-reads-keep", "-k", "attribute-writes-reach", "-k", "calls-reach")
    arguments = (*selection, "--timeout=none", "--json=r.json", *SLOW)
    with command("mine.py:Mine", *arguments, stderr=subprocess.PIPE) as process:
        assert eventually(pids.read_text)
        process.send_signal(signum)
        _, errors = process.communicate(timeout=60)
    assert process.returncode == (-signum if signum == signal.SIGKILL else 128 + signum)
    assert "Traceback" not in errors
    assert eventually(lambda: not alive(pids.read_text().split()))
    if signum != signal.SIGKILL:
        (subject,) = json.loads(Path("r.json").read_text())["subjects"]
        assert [result["verdict"] for result in subject["results"]] == ["pass", *["not-run"] * 2]
