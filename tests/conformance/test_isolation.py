"""A subject that hangs, crashes or floods its output costs one clause, and leaves nothing."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from support.checks import check, having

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
LINGER = (
    "child = subprocess.Popen(['sleep', '300'], start_new_session=True); "
    "open('pids', 'a').write(f'{os.getppid()} {os.getpid()} {child.pid} '); time.sleep(300)"
)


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
    ("fault", "told"),
    [
        ("os.kill(os.getpid(), signal.SIGSEGV)", "crashed the process with SIGSEGV"),
        ("os._exit(0)", "ended the process with exit code 0"),
        ("sys.exit(0)", "raised SystemExit"),
        (LINGER, "hung: it did not return within 3 s"),
    ],
    ids=["segfault", "exit", "system-exit", "hang"],
)
def test_a_death_fails_one_clause_and_the_run_goes_on(write, fault, told):
    write(SUBJECT.format(method="set_attr", fault=fault))
    write("", "pids")
    results = check("mine.py:Mine", "attribute", "calls-reach", timeout=3)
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


def test_an_adapters_own_error_is_not_held_against_the_subject(write):
    write("""
        from gallery.probes.batch import Batch
        from vecspec.adapters.gymnasium import GymnasiumAdapter

        class Careless(GymnasiumAdapter):
            def step(self, actions):
                return self.no_such_attribute

        def make(env_fns):
            return Careless(Batch(env_fns))
    """)
    (result,) = check("mine.py:make", "close-may-be-repeated").values()
    assert result.verdict == "error" and "no_such_attribute" in result.reason


@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=str)
def test_an_interrupted_check_leaves_no_process(write, signum, request):
    write(SUBJECT.format(method="step", fault=LINGER))
    pids = write("", "pids")
    code = (
        f"import signal, sys; sys.path.insert(0, {str(request.config.rootpath / 'tests')!r}); "
        "signal.signal(signal.SIGINT, signal.default_int_handler); "
        "from vecspec.conformance.cli import main; sys.exit(main(['check', 'mine.py:Mine']))"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code], stderr=subprocess.PIPE, text=True
    ) as command:
        assert eventually(pids.read_text)
        command.send_signal(signum)
        _, errors = command.communicate(timeout=60)
    assert command.returncode == (-signum if signum == signal.SIGKILL else 128 + signum)
    assert "Traceback" not in errors
    assert eventually(lambda: not alive(pids.read_text().split()))
