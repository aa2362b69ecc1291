"""Where rows are placed, and what a worker inherits."""

import multiprocessing
import os
import subprocess
import sys
import threading
from contextlib import closing
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from support.engine_loops import both_loops
from support.engine_rows import Counter, counters
from vecspec.reference import GymVectorEnv
from vecspec.reference.engine import channel, mailbox, placement, startup
from vecspec.reference.engine.memory import INPUTS, Field, Layout
from vecspec.reference.engine.options import Options

auto = partial(GymVectorEnv, num_workers="auto")
SCRIPT = """
import sys
import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv
from vecspec.reference import GymVectorEnv

class Moon(CartPoleEnv):
    def loaded(self):
        return "torch" in sys.modules

gym.register("ByClass-v0", Moon, max_episode_steps=1)
gym.register("ByName-v0", "__main__:Moon", max_episode_steps=2)
env = GymVectorEnv([lambda: gym.make("ByClass-v0"), lambda: gym.make("ByName-v0")], num_workers=1)
env.reset()
print(env.step([0, 0])[3], env.call("loaded"), "torch" in sys.modules)
"""


def run_python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=120)


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(startup, "usable_cores", lambda: 2)


def test_an_unguarded_script_with_its_own_ids_runs_and_exits_quietly_without_torch(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    result = run_python(tmp_path / "train.py")
    assert (result.stdout, result.stderr) == ("[ True False] (False, False) False\n", "")


def test_a_part_that_needs_torch_names_the_extra():
    result = run_python(
        "-c", "import sys; sys.modules['torch'] = None; from vecspec.reference import BatchedEnv"
    )
    assert "vecspec[torch]" in result.stderr.splitlines()[-1]


def test_a_class_from_a_module_that_cannot_be_imported_travels_by_value(tmp_path, monkeypatch):
    module = type(sys)("loaded_from_a_file")
    module.__file__ = str(tmp_path / "rows.py")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(
        "from support.engine_rows import Counter\nclass Row(Counter): colour = 'red'", vars(module)
    )
    with GymVectorEnv([module.Row], num_workers=1) as env:
        assert env.get_attr("colour") == ("red",)


def test_workers_have_one_thread_map_the_chosen_folder_and_outlive_their_starter(tmp_path):
    built = []
    starter = threading.Thread(
        target=lambda: built.append(GymVectorEnv(counters(5), num_workers=3, buffer_dir=tmp_path))
    )
    starter.start()
    starter.join()
    with built[0] as env:
        assert env.num_workers == 1
        assert env.call("evaluate", partial(os.getenv, "OMP_NUM_THREADS")) == ("1",)
        if sys.platform == "linux":
            assert str(tmp_path) in Path(f"/proc/{env.call('pid')[0]}/maps").read_text()


@pytest.mark.parametrize(
    ("settings", "in_caller", "workers"),
    [
        ({}, 8, 0),
        ({"num_workers": 0, "timeout": 5, "on_failure": "restart", "daemon": True}, 8, 0),
        ({"num_workers": "auto", "context": "fork"}, 4, 1),
        ({"num_workers": "auto", "timeout": 60}, 0, 2),
        ({"timeout": 60}, 0, 2),
        ({"on_failure": "restart"}, 0, 2),
        ({"context": multiprocessing.get_context("fork")}, 0, 2),
        ({"shared_memory": False}, 0, 2),
        ({"daemon": False}, 0, 2),
        ({"max_concurrency": 1}, 0, 1),
        ({"num_workers": 8, "max_concurrency": 3}, 0, 3),
    ],
)
def test_rows_stay_in_the_caller_unless_workers_are_asked_for(
    settings, in_caller, workers, two_cores, monkeypatch
):
    monkeypatch.setattr(Options, "forks", True)  # only to start them quickly
    with GymVectorEnv(counters(*[5] * 8), **settings) as env:
        assert (env.call("pid").count(os.getpid()), env.num_workers) == (in_caller, workers)


WITHOUT_POSIX = """
import mmap, os, select, signal, sys
import gymnasium, numpy, cloudpickle, multiprocessing.reduction, subprocess, tempfile
for module, names in {
    os: "fork register_at_fork readv set_blocking sched_getaffinity sched_yield fstatvfs getuid",
    select: "poll POLLIN POLLOUT",
    mmap: "MAP_PRIVATE MAP_SHARED MAP_ANONYMOUS PROT_READ PROT_WRITE",
    signal: "SIGKILL SIGHUP SIGURG SIGUSR1 SIGUSR2 pthread_sigmask siginterrupt",
}.items():
    for name in names.split():
        vars(module).pop(name, None)
sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "termios"]))
from vecspec.reference import GymVectorEnv
env_fns = [type(gymnasium.make("CartPole-v1").unwrapped)] * 8
os.name = "nt"
for settings in ({}, {"num_workers": "auto"}, {"num_workers": 0, "on_failure": "restart"}):
    with GymVectorEnv(env_fns, **settings) as env:
        env.reset()
        env.send([0] * 8)
        print(env.recv()[1].sum(), env.step([0] * 8)[1].sum(), env.num_workers)
GymVectorEnv(env_fns, num_workers=1)
"""


def test_without_posix_rows_run_in_the_caller_and_workers_are_refused():
    result = run_python("-c", WITHOUT_POSIX)
    assert result.stdout == "8.0 8.0 0\n" * 3, result.stderr
    assert "OSError: workers and buffer_dir need a POSIX system" in result.stderr


def test_with_auto_the_caller_steps_the_first_slice(two_cores):
    with auto(counters(*[5] * 9)) as env:
        assert [pid == os.getpid() for pid in env.call("pid")] == [True] * 5 + [False] * 4
        with pytest.raises(AttributeError, match="num_workers=0"):
            env.envs[-1].row = 0
        assert env.envs[0].row == 0


def test_with_auto_two_rows_that_are_quick_to_build_get_two_cores(two_cores, monkeypatch):
    monkeypatch.setattr(placement, "_HEAVY_CONSTRUCTOR_SECONDS", 60)
    with auto(counters(5, 5), context="fork") as env:
        assert len(set(env.call("pid"))) == 2


class Unloadable:
    def __reduce__(self):
        return int, ("not a number",)


@pytest.mark.parametrize("captured", [threading.Lock(), Unloadable()])
def test_with_auto_constructors_that_cannot_travel_stay_in_the_caller(two_cores, captured):
    with auto([lambda row=row: captured and Counter(row) for row in range(8)]) as env:
        assert env.num_workers == 0
        assert env.reset()[0][:, 0].tolist() == list(range(8))


def test_with_auto_constructors_that_fail_only_in_a_worker_stay_in_the_caller(two_cores):
    rows = {os.getpid(): Counter}
    with auto([lambda row=row: rows[os.getpid()](row) for row in range(8)]) as env:
        assert [counter.row for counter in env.envs] == list(range(8))


@pytest.mark.parametrize(
    ("rows", "cores", "heavy", "slices"),
    [
        (1, 8, True, 1),
        (2, 8, True, 2),
        (1, 8, False, 1),
        (3, 8, False, 3),
        (3, 2, False, 2),
        (4, 8, False, 2),
        (32, 64, False, 8),
        (16, 64, False, 4),
        (16, 7, True, 6),
    ],
)
def test_no_more_processes_are_used_than_can_help(rows, cores, heavy, slices):
    assert placement.count_slices(rows, cores, heavy=heavy) == slices


def test_a_row_looks_heavy_by_its_constructor_or_as_a_registered_env():
    plain, registered = Counter(), gymnasium.make("CartPole-v1")
    assert placement.looks_heavy(plain, 0.01, imported=False)
    assert not placement.looks_heavy(plain, 0.01, imported=True)
    assert placement.looks_heavy(registered, 0, imported=False)


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu.max": "50000 100000"}, 1),
        ({"pod/cpu.max": "300000 100000", "pod/job/cpu.max": "max 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_cores_are_limited_by_affinity_and_quota(files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(8)), raising=False)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": "0::/pod/job"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert placement.usable_cores(tmp_path) == cores


def test_one_process_too_many_may_spin_unless_a_quota_pays_for_it(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(4)), raising=False)
    assert [placement.may_spin(n, tmp_path) for n in (5, 6)] == [True, False]
    (tmp_path / "sys/fs/cgroup").mkdir(parents=True)
    (tmp_path / "sys/fs/cgroup/cpu.max").write_text("200000 100000\n")
    assert [placement.may_spin(n, tmp_path) for n in (2, 3)] == [True, False]


def test_each_region_is_contiguous_and_aligned():
    byte = np.dtype(np.uint8)
    layout = Layout(
        [Field("a", (3,), byte), Field("b", (1,), byte, INPUTS), Field("c", (1,), byte)]
    )
    assert (layout.offsets["a"], layout.offsets["c"]) == (0, 64)
    assert layout.offsets["b"] == layout.regions[INPUTS].start
    assert layout.offsets["b"] % 4096 == 0


needs_semaphores = pytest.mark.skipif(not mailbox.SUPPORTED, reason="needs shared semaphores")


def two_ends():
    link = memoryview(bytearray(mailbox.LINK_BYTES))
    down, up = os.pipe(), os.pipe()
    caller = mailbox.open_channel(up[0], down[1], link, caller=True, spin=True, mail=True)
    return caller, mailbox.open_channel(down[0], up[1], link, caller=False, spin=True, mail=True)


@needs_semaphores
@both_loops
@pytest.mark.parametrize("size", [0, 5, mailbox._CAPACITY, mailbox._CAPACITY + 1])
def test_a_spin_lets_other_threads_run_and_takes_each_message_once(size, monkeypatch):
    caller, worker = two_ends()
    with closing(caller), closing(worker):
        monkeypatch.setattr(channel, "_SPIN_SECONDS", 60)
        threading.Timer(0.005, caller.send, [b"x" * size]).start()
        assert worker.spin()
        assert worker.receive() == b"x" * size
        monkeypatch.setattr(channel, "_SPIN_SECONDS", 0.001)
        assert not worker.spin()
        assert not worker.wait(0)


@needs_semaphores
def test_a_spin_is_longer_after_long_work_but_only_while_the_peer_does_its_share(monkeypatch):
    def watches(end, worked):
        seen, end._rest = [], 0
        monkeypatch.setattr(end, "_watch", seen.append)
        assert not end.spin(worked)
        return len(seen)

    caller, worker = two_ends()
    with closing(caller), closing(worker):
        caller.send(b"step")
        assert worker.ready() and worker.receive()
        assert [watches(caller, worked) for worked in (0.0001, 0.0031, 9)] == [1, 6, 10]
        worker.send(b"done")
        assert watches(worker, 9) == 10
        assert caller.ready() and caller.receive()
        assert watches(worker, 9) == 1


@needs_semaphores
@both_loops
def test_a_message_survives_the_loss_of_its_signal():
    caller, worker = two_ends()
    caller.send(b"step")
    assert worker.ready()  # An interrupt here would lose the signal that was just taken.
    assert worker.wait(0.01)
    assert worker.receive() == b"step"
    assert not worker.wait(0.01)
    caller.close()
    assert worker.wait(0.01)
    with pytest.raises(EOFError):
        worker.receive()
    worker.close()
