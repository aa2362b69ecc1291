"""Forks and a kept interpreter give the same verdicts, and each is chosen where it suits."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.checks import check, having
from vecspec.conformance import replay

FEW = {"traits": ["slow_start=true"]}  # only the selected clauses' witnesses run
SOME = ("close-may-be-repeated", "attribute-reads-keep")

NOTED = """
    import os
    from concurrent.futures import ThreadPoolExecutor
    from gymnasium.vector import SyncVectorEnv

    POOL = ThreadPoolExecutor(1)
    {at_import}

    class Mine(SyncVectorEnv):
        def reset(self, **arguments):
            print(os.getpid(), file=open("pids", "a"))
            return {reset}
"""
PLAIN = NOTED.format(at_import="", reset="super().reset(**arguments)")
THREADED = NOTED.format(
    at_import="POOL.submit(int).result()", reset="POOL.submit(super().reset, **arguments).result()"
)
LATE = "def make(env_fns):\n    from mine import Mine\n    return Mine(env_fns)"

ONE_INSTANCE = """
    import gymnasium

    built = []

    def make(num_envs):
        if built:
            raise RuntimeError("the simulator is running")
        built.append(gymnasium.make_vec("CartPole-v1", num_envs))
        return built[0]
"""
LEAVES_PROCESSES = """
    import subprocess
    from gymnasium.vector import SyncVectorEnv

    servers = []

    def make(env_fns):
        if not servers:
            servers.append(subprocess.Popen(["sleep", "60"]))
        assert servers[0].poll() is None
        return SyncVectorEnv(env_fns)
"""
SEEDS_GLOBALLY = """
    import numpy
    from gymnasium.vector import SyncVectorEnv

    class Mine(SyncVectorEnv):
        def reset(self, *, seed=None, options=None):
            if isinstance(seed, int):
                numpy.random.seed(11)
            return super().reset(seed=seed, options=options)

    make = Mine
"""


def processes():
    return len(set(Path("pids").read_text().split()))


@pytest.mark.parametrize(
    ("source", "isolation", "count"),
    [(PLAIN, "auto", 3), (PLAIN, "spawn", 1), (THREADED, "auto", 1)],
    ids=["plain", "forced", "threads"],
)
def test_an_interpreter_is_kept_where_a_fork_would_not_do(write, source, isolation, count):
    write(source)
    results = check("mine.py:Mine", *SOME, isolation=isolation, **FEW)
    assert having("pass", results) == set(results)
    assert min(processes(), 3) == count


def test_threads_that_start_inside_make_never_reach_a_fork(write):
    write(THREADED)
    write(LATE, "late.py")
    results = check("late.py:make", *SOME, **FEW)
    assert having("pass", results) == set(results)
    assert processes() == 2  # the survey's fork, and then the host


@pytest.mark.parametrize(
    ("source", "selection", "failing"),
    [
        (
            "from gallery.probes.broken_autoreset import ModeWrittenIntoClassMetadata as make",
            ["mode-is-not-shared"],
            {"reset/declared-mode-is-not-shared"},
        ),
        (
            "from gallery.probes.broken_ownership import ModeWrittenIntoSubEnvMetadata as make",
            ["sub-env-metadata"],
            {"ownership/sub-env-metadata-is-not-mutated"},
        ),
        (SEEDS_GLOBALLY, ["global"], {"seeding/global-generators-are-left-alone"}),
        (LEAVES_PROCESSES, ["close-may", "no-process"], {"lifecycle/close-leaves-no-process"}),
    ],
    ids=["class-metadata", "sub-env-metadata", "global-generator", "processes"],
)
def test_what_a_subject_leaves_in_its_interpreter_changes_no_verdict(
    write, source, selection, failing
):
    write(source)
    assert having("fail", check("mine.py:make", *selection, isolation="spawn", **FEW)) == failing


def test_both_backends_give_the_same_verdicts(write):
    write("from gymnasium.vector import SyncVectorEnv as make")
    selection = ("close", "before-reset", "error", "not-mutated", "mode-is", "global")
    forked, spawned = (
        {id: r.verdict for id, r in check("mine.py:make", *selection, isolation=way, **FEW).items()}
        for way in ("fork", "spawn")
    )
    assert forked == spawned and {"pass", "fail"} <= set(forked.values())


@pytest.mark.parametrize("isolation", ["fork", "spawn"])
def test_a_simulator_that_starts_only_once_gets_a_process_for_each_instance(write, isolation):
    write(ONE_INSTANCE)
    traits = ["partial_reset=false", "seeding=shared", "slow_start=true"]
    results = check("mine.py:make", "close-may", isolation=isolation, traits=traits, max_steps=40)
    assert having("pass", results) == {"lifecycle/close-may-be-repeated"}


def test_workers_of_a_fork_server_share_one_server(write):
    write("""
        import os
        from gymnasium.vector import AsyncVectorEnv

        def make(env_fns):
            def noted(env_fn):
                print(os.getpid(), os.getppid(), file=open("parents", "a"))
                return env_fn()

            env_fns = [env_fns[0], *(lambda fn=fn: noted(fn) for fn in env_fns[1:])]
            return AsyncVectorEnv(env_fns, context="forkserver")
    """)
    results = check("mine.py:make", "close-may", "no-process", "attribute-reads-keep")
    assert having("pass", results) == set(results)
    parents = {line.split()[1] for line in Path("parents").read_text().splitlines()}
    assert len(parents) == 2  # one for the survey's fork, and one for all clauses


def test_a_saved_failure_replays_under_its_backend_or_the_one_asked_for(vecspec, write):
    write(PLAIN)
    vecspec("check", "mine.py:Mine", "-k", "use-after-close", "--isolation", "spawn")
    (path,) = Path(".vecspec").glob("*/*.json")
    saved = json.loads(path.read_text())
    for isolation, count in ((None, 1), ("fork", 2)):
        write("", "pids")
        assert replay(saved, isolation=isolation) == 1
        assert processes() == count


NO_POSIX = """
import os, signal, sys
for name in ("fcntl", "resource", "termios", "pty", "tty", "grp", "pwd"):
    sys.modules[name] = None
for name in ("fork", "forkpty", "killpg", "setpgid", "setsid", "getpgid", "sched_getaffinity"):
    delattr(os, name)
for name in ("SIGUSR1", "SIGALRM", "SIGPIPE", "SIGHUP", "pause", "alarm"):
    delattr(signal, name)
print("a start-up hook that prints")
"""


def test_a_system_without_fork_needs_nothing_else_of_posix(write, tmp_path):
    # psutil has a module for each system, which may use all that its own has.
    write(f"import psutil\n{NO_POSIX}", "site/sitecustomize.py")
    write(PLAIN + "\n        def set_attr(self, *arguments): os._exit(3)")
    command = [sys.executable, "-m", "vecspec.conformance", "check", "mine.py:Mine"]
    command += ["-k", "attribute-reads-keep", "-k", "attribute-writes-reach-each"]
    command += ["--trait", "slow_start=true"]
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}

    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 1 and "1 pass, 1 fail" in done.stdout, done.stderr
    assert "ended the process with exit code 3" in done.stdout
    done = subprocess.run([*command, "--isolation=fork"], env=environment, capture_output=True)
    assert done.returncode == 2 and b"this system has no fork" in done.stderr
