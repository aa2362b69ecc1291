"""Threads, signals and forks around a call, on both faces."""

import errno
import multiprocessing
import os
import pickle
import signal
import subprocess
import threading
import time
from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium.error import ClosedEnvironmentError

from support import engine_rows
from support.engine_faces import GymFace, TensorDictFace, both_faces
from support.engine_rows import Counter, Faulty, Scripted, counters, faulty, gated
from vecspec.reference import RowError, WorkerDied, WorkerTimeout
from vecspec.reference.engine import patience

FORKS = {"context": "fork"}


@pytest.fixture
def on_signal():
    previous = signal.getsignal(signal.SIGUSR1)
    yield lambda handler: signal.signal(signal.SIGUSR1, lambda *_: handler())
    signal.signal(signal.SIGUSR1, previous)


def signal_and_wait(pid, gate):
    os.kill(pid, signal.SIGUSR1)
    while gate.exists():
        time.sleep(0.001)


def is_alive(pid):
    try:
        psutil.Process(pid).wait(0)
    except psutil.TimeoutExpired:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        pass
    return False


def ends(pid):
    until = time.monotonic() + 10
    while is_alive(pid) and time.monotonic() < until:
        time.sleep(0.01)
    return not is_alive(pid)


@both_faces
@pytest.mark.parametrize("num_workers", [0, 2])
def test_a_second_thread_sees_the_rows_between_steps(face, num_workers):
    with closing(face(counters(*[10**6] * 4), num_workers, **FORKS)) as env:
        env.reset()
        seen = []
        reader = threading.Thread(
            target=lambda: seen.extend(env.env.get_attr("steps") for _ in range(100))
        )
        reader.start()
        step = 0
        while reader.is_alive():
            step += 1
            assert env.step() == [[row, 0, step] for row in range(4)]
    assert len(seen) == 100 and all(len(set(steps)) == 1 for steps in seen)


@both_faces
@pytest.mark.parametrize("num_workers", [0, 2])
def test_a_signal_handler_is_refused_what_would_disturb_the_step(
    face, num_workers, on_signal, tmp_path
):
    (gate := tmp_path / "gate").touch()
    answers = []

    def handler():
        for call in (env.step, env.reset, partial(env.env.get_attr, "row")):
            try:
                answers.append(call())
            except RuntimeError as error:
                answers.append("signal handler" in str(error))
        gate.unlink()

    on_signal(handler)
    env_fns = faulty("step", partial(signal_and_wait, os.getpid(), gate))
    with closing(face(env_fns, num_workers, **FORKS)) as env:
        env.reset()
        assert [env.step() for _ in range(2)] == [[[row, 0, t] for row in range(4)] for t in (1, 2)]
    assert answers == [True, True, True if num_workers else (0, 1, 2, 3)]


@pytest.mark.parametrize("on_failure", ["raise", "restart"])
@pytest.mark.parametrize("by", ["handler", "thread"])
def test_closing_during_a_step_closes_every_row_and_ends_the_step(
    by, on_failure, on_signal, tmp_path
):
    (gate := tmp_path / "gate").touch()

    def make(row):
        env = Counter(row, closed_file=tmp_path / f"closed-{row}")
        if row == 1:
            env.step = lambda action: signal_and_wait(os.getppid(), gate)
        return env

    env = GymFace([partial(make, row) for row in range(2)], on_failure=on_failure, **FORKS)
    closer = threading.Thread(target=env.close, kwargs={"terminate": True})
    on_signal(closer.run if by == "handler" else closer.start)
    env.reset()
    with pytest.raises(ClosedEnvironmentError):
        env.step()
    if by == "thread":
        closer.join()
    assert len(list(tmp_path.glob("closed-*"))) == 2


@both_faces
@pytest.mark.parametrize("num_workers", [0, 1])
def test_a_fork_cannot_disturb_its_parents_rows(face, num_workers):
    with closing(face(counters(9), num_workers, **FORKS)) as env:
        env.reset()

        def child():
            if num_workers:
                for call in (env.step, env.reset, partial(env.env.set_attr, "row", 1)):
                    with pytest.raises(RuntimeError, match="fork"):
                        call()
            else:
                assert env.step() == [[0, 0, 1]]  # its own copy
            env.close()

        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
        assert process.exitcode == 0
        assert [env.step() for _ in range(2)] == [[[0, 0, 1]], [[0, 0, 2]]]


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_the_jobs_signals_spare_the_workers_but_not_what_their_rows_launch(context):
    def launch_and_signal():
        program = subprocess.Popen(["sleep", "60"])
        program.send_signal(signal.SIGINT)
        fork = multiprocessing.get_context("fork").Process(target=time.sleep, args=(60,))
        fork.start()
        fork.terminate()
        fork.join(10)
        return program.wait(10), fork.exitcode

    with closing(GymFace(counters(9), context=context)) as env:
        env.reset()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
            os.kill(env.env.call("pid")[0], number)
        assert env.step() == [[0, 0, 1]]
        assert env.env.call("evaluate", launch_and_signal) == ((-signal.SIGINT, -signal.SIGTERM),)


class Simulated(Faulty):
    def __init__(self, row, fault, folder):
        super().__init__(row, "step", fault)
        self.simulator, self.folder = subprocess.Popen(["sleep", "60"]), folder
        self.simulator_pid = self.simulator.pid

    def close(self):
        self.simulator.kill()
        (self.folder / f"closed-{self.row}").touch()


def ctrl_c_and_hang():
    os.kill(os.getppid(), signal.SIGINT)
    engine_rows.hang()


@pytest.mark.parametrize(
    ("face", "fault", "error", "closed"),
    [
        (GymFace, ctrl_c_and_hang, KeyboardInterrupt, 2),
        (TensorDictFace, ctrl_c_and_hang, KeyboardInterrupt, 2),
        (GymFace, engine_rows.die, WorkerDied, 0),
        (GymFace, engine_rows.hang, WorkerTimeout, 0),
    ],
)
def test_no_simulator_outlives_its_row(face, fault, error, closed, tmp_path):
    env_fns = [partial(Simulated, row, fault, tmp_path) for row in range(2)]
    with closing(face(env_fns, timeout=1 if error is WorkerTimeout else None, **FORKS)) as env:
        env.reset()
        pids = env.env.get_attr("simulator_pid")
        with pytest.raises(error):
            env.step()
    assert all(map(ends, pids))
    assert len(list(tmp_path.glob("closed-*"))) == closed


@pytest.mark.parametrize("on_failure", ["raise", "restart"])
def test_time_for_which_the_job_was_suspended_is_not_held_against_a_row(
    on_failure, monkeypatch, tmp_path
):
    looks = []

    def clock():
        """An hour passes between two looks at the row, which then finishes."""
        looks.append(None)
        if len(looks) == 8:
            (tmp_path / "0").unlink()
        return time.monotonic() + 3600 * (len(looks) > 4)

    with closing(GymFace(gated(tmp_path, 9), timeout=30, on_failure=on_failure, **FORKS)) as env:
        env.reset()
        (tmp_path / "0").touch()
        monkeypatch.setattr(patience, "monotonic", clock)
        assert env.step() == [[0, 0, 1]]


class Jammed(Exception):
    def __init__(self, joint):
        super().__init__("jammed")
        self.joint, self.lock = joint, threading.Lock()


@pytest.mark.parametrize(("face", "num_workers"), [(GymFace, 0), (GymFace, 1), (TensorDictFace, 1)])
@pytest.mark.parametrize(
    ("error", "names"),
    [
        (
            ConnectionResetError(errno.ECONNRESET, "reset", "sock"),
            ["errno", "strerror", "filename"],
        ),
        (subprocess.CalledProcessError(3, ["sim"], b"out"), ["returncode", "cmd", "stdout"]),
        (UnicodeDecodeError("ascii", b"\xff", 0, 1, "bad"), ["encoding", "start", "reason"]),
        (ImportError("no", name="sim"), ["name"]),
        (Jammed(4), ["joint"]),
    ],
    ids=lambda it: type(it).__name__,
)
def test_a_rows_error_keeps_its_attributes(error, names, face, num_workers):
    def fail():
        raise error

    env = face(faulty("reset", fail), num_workers, **FORKS)
    with closing(env), pytest.raises(type(error), match="row 2") as caught:
        env.reset()
    for seen in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert isinstance(seen, RowError) and seen.row == 2
        assert [getattr(seen, name) for name in names] == [getattr(error, name) for name in names]


@both_faces
def test_a_batch_can_have_32768_rows(face):
    space = gymnasium.spaces.Discrete(2)
    row = Scripted(space, observation=1)
    row.reset = lambda **_: (0, {})
    with closing(face([lambda: row] * 2**15, 0)) as env:
        env.reset()
        assert np.sum(env.step()) == 2**15
