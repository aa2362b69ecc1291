"""What happens when something goes wrong, with workers, on both faces."""

import gc
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from gymnasium import spaces

from support import engine_rows
from support.engine_faces import GymFace, TensorDictFace, both_faces
from support.engine_loops import both_loops
from support.engine_rows import Scripted, counters, faulty
from vecspec.reference import RowError, WorkerDied, WorkerTimeout
from vecspec.reference.engine import mailbox

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def holdings():
    """This process's children, open descriptors and mappings of the engine's files."""
    maps = [
        line for line in Path("/proc/self/maps").read_text().splitlines() if "(deleted)" in line
    ]
    return {
        *(child.pid for child in psutil.Process().children()),
        *(f"descriptor {name}" for name in os.listdir("/proc/self/fd")),
        *maps,
    }


@pytest.fixture(autouse=True)
def nothing_is_left():
    before = holdings()
    yield
    assert not holdings() - before


@both_faces
def test_a_constructors_error_arrives_with_its_row_and_traceback(face):
    with pytest.raises(RowError, match=r"(?s)row 2 .*gripper jammed.*in raise_unpicklable"):
        face(faulty("construct", engine_rows.raise_unpicklable), num_workers=2)


@both_faces
@both_loops
def test_an_error_in_reset_or_step_arrives_and_a_reset_recovers(face):
    with closing(face(faulty("reset", engine_rows.raise_unpicklable), num_workers=2)) as env:
        for call in (env.reset, env.step):
            with pytest.raises(engine_rows.Unpicklable, match=r"(?s)row 2 .*in raise_unpi") as seen:
                call()
            assert seen.value.row == 2
            with pytest.raises(Exception, match=r"gripper jammed.*reset"):
                env.step()
            env.reset()
            assert [row[2] for row in env.step()] == [1, 1, 1, 1]
            env.env.set_attr("when", [None, None, "step", None])


@pytest.mark.parametrize(
    ("face", "fault", "how"),
    [
        (GymFace, engine_rows.segfault, "SIGSEGV"),
        (GymFace, partial(os._exit, 3), "exit code 3"),
        (TensorDictFace, partial(signal.raise_signal, signal.SIGKILL), "SIGKILL"),
    ],
)
@both_loops
def test_a_dead_worker_is_reported_even_while_another_hangs(face, fault, how):
    env_fns = faulty("step", fault)
    env_fns[0] = partial(engine_rows.Faulty, 0, "step", engine_rows.hang)
    with closing(face(env_fns, num_workers=2)) as env:
        env.reset()
        for call in (env.step, env.reset):
            with pytest.raises(WorkerDied, match=f"rows 2, 3 .*died .*{how}.*row 2"):
                call()


@both_faces
def test_a_row_that_hangs_is_ended_at_the_deadline(face):
    with closing(face(faulty("step", engine_rows.hang), num_workers=None, timeout=1.5)) as env:
        env.reset()
        pid = env.env.call("pid")[2]
        with pytest.raises(WorkerTimeout, match=r"timeout of 1\.5 s.*row 2"):
            env.step()
        assert not psutil.pid_exists(pid)


@both_faces
@both_loops
def test_misuse_advances_no_row_and_wrong_results_are_named(face):
    space = spaces.Box(0, 9, (2,), np.int64)
    with closing(face([partial(Scripted, space)] * 2)) as env:
        with pytest.raises(Exception, match="reset"):
            env.step()
        env.reset()
        with pytest.raises(ValueError, match="3"):
            env.step(rows=3)
        for wrong, message in ((np.ones(1, np.int64), "shape"), (np.ones(2), "dtype float64")):
            env.reset()
            env.env.set_attr("observation", [np.ones(2, np.int64), wrong])
            with pytest.raises(RowError, match=f"row 1 .*observation has {message}"):
                env.step()
    env.close()
    with pytest.raises(Exception, match="closed"):
        env.step()


@pytest.mark.parametrize(
    ("face", "semaphores"), [(GymFace, True), (GymFace, False), (TensorDictFace, True)]
)
def test_an_interrupted_step_is_never_taken_for_the_next(face, semaphores, monkeypatch):
    monkeypatch.setattr(mailbox, "SUPPORTED", semaphores)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with closing(face(faulty("step", partial(engine_rows.interrupt, os.getpid())))) as env:
        env.reset()
        with pytest.raises(KeyboardInterrupt):
            env.step()
        signal.signal(signal.SIGINT, previous)
        with pytest.raises(Exception, match="interrupted"):
            env.step()
        env.reset()
        assert env.step() == [[row, 1, 1] for row in range(4)]


def test_an_error_in_close_arrives_after_everything_is_freed():
    env = GymFace(faulty("close", engine_rows.raise_unpicklable))
    with pytest.raises(RowError, match="row 2 failed in close"):
        env.close()
    env.close()


def test_a_row_that_hangs_in_close_is_ended():
    env = GymFace(faulty("close", engine_rows.hang), timeout=1)
    with pytest.warns(RuntimeWarning, match="did not finish close"):
        env.close()


@both_faces
def test_a_dropped_env_closes_its_rows(face, tmp_path):
    env = face([partial(engine_rows.Counter, closed_file=tmp_path / "closed")])
    env.reset()
    del env
    gc.collect()
    assert (tmp_path / "closed").exists()


@pytest.mark.parametrize("face", ["GymVectorEnv", "BatchedEnv"])
def test_workers_end_with_a_killed_caller_even_while_a_row_hangs(face):
    if face == "BatchedEnv":
        pytest.importorskip("tensordict")
    script = (
        f"from support.engine_rows import *; from vecspec.reference import {face}\n"
        f"{face}(faulty('reset', hang_holding_the_gil), num_workers=2).reset()"
    )
    folder = Path(engine_rows.__file__).parents[1]
    with subprocess.Popen([sys.executable, "-c", script], cwd=folder, stdout=-1) as caller:
        assert caller.stdout.readline() == b"hanging\n"
        workers = psutil.Process(caller.pid).children()
        files = [link.readlink().name for link in Path(f"/proc/{caller.pid}/fd").iterdir()]
        caller.kill()
        # The workers share the caller's output, so its end is theirs.
        assert caller.communicate(timeout=30)[0] == b""
    assert len(workers) == 2
    assert not set(files) & set(os.listdir("/dev/shm"))


@pytest.mark.parametrize(
    ("face", "semaphores"), [(GymFace, True), (GymFace, False), (TensorDictFace, True)]
)
def test_large_messages_and_loud_rows_cause_no_deadlock(face, semaphores, monkeypatch, capfd):
    monkeypatch.setattr(mailbox, "SUPPORTED", semaphores)
    blob = np.arange(50 * 2**20, dtype=np.uint8)
    with closing(face([lambda: print("x" * 2**20) or Scripted(observation=1)])) as env:
        env.reset()
        env.env.set_attr("info", {"blob": blob})
        assert env.step() == [1]
        if face is GymFace:
            assert np.array_equal(env.env.step([0])[4]["blob"][0], blob)
    assert capfd.readouterr().out.count("x") == 2**20


@both_faces
def test_an_idle_worker_sleeps(face):
    with closing(face(counters(5))) as env:
        env.reset()
        worker = psutil.Process(env.env.call("pid")[0])
        time.sleep(0.1)
        before = sum(worker.cpu_times()[:2])
        time.sleep(1)
        assert sum(worker.cpu_times()[:2]) - before < 0.02


def test_twenty_cycles_leave_nothing_although_the_envs_are_kept():
    before, kept = holdings(), []
    for face in [GymFace, TensorDictFace] * 10:
        with closing(face(counters(5))) as env:
            env.reset()
            kept.append((env, env.step()))
    assert holdings() <= before


@both_faces
def test_too_little_shared_memory_is_an_error_at_construction(face, monkeypatch):
    usage = list(os.statvfs("/dev/shm"))
    usage[4] = 2**20 // usage[1]
    monkeypatch.setattr(os, "fstatvfs", lambda descriptor: os.statvfs_result(usage))
    with pytest.raises(OSError, match=r"need 2\.\d MiB.*has 1\.0 MiB free.*--shm-size"):
        face([lambda: Scripted(spaces.Box(0, 255, (2**20,), np.uint8))])


def test_pages_that_cannot_be_claimed_are_an_error_at_construction():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def limit_the_caller(pid=os.getpid()):  # noqa: B008
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (2**26, limits[1]))
        return Scripted(spaces.MultiBinary(2**25), observation=None)

    try:
        with pytest.raises(OSError, match=r"need 64\.\d MiB"):
            GymFace([limit_the_caller])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
