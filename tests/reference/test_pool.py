"""Starting a collector costs seconds, so each test takes one pool through several behaviours."""

import functools
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch

from support.loop_pools import survivors
from support.loop_rows import IDS, VERSION, Constant, assert_same_leaves, flat, tickers
from support.loop_ticker import Ticker
from vecspec.reference import BatchedEnv, CollectorError, CollectorPool


def started_by(pool):
    leaders = [psutil.Process(host._process.pid) for host in pool._crew._hosts]
    return leaders + [child for leader in leaders for child in leader.children(recursive=True)]


def test_a_synchronous_pool_is_ordered_takes_weights_resumes_and_reports_a_death():
    policy = Constant(1)
    env_fns = [lambda: tickers((2, 3), num_workers=1), lambda: tickers((1, 9), num_workers=1)]
    with CollectorPool(env_fns, policy, frames_per_batch=16, total_frames=48, seed=5) as pool:
        first = next(pool)
        assert (first.batch_size, first.names) == ((2, 2, 4), [None, None, "time"])
        assert first[IDS].tolist() == [[[0, 0, 4, 4], [2, 2, 2, 6]], [[1, 5, 7, 9], [3, 3, 3, 3]]]

        with pytest.raises(ValueError, match="do not fit the policy at 'action'"):
            pool.update_policy_weights_({"action": torch.zeros(3)})
        policy.action.data.fill_(2)
        assert pool.update_policy_weights_() == 1
        policy.action.data.fill_(0)
        saved = pool.state_dict()
        second = next(pool)
        assert flat(second["observation"][:, 1]) == [[11, 12, 20, 21], [4, 5, 6, 7]]
        assert second[IDS][:, 1, 0].tolist() == [6, 3]
        for version, batch in enumerate([first, second]):
            assert (batch[VERSION] == version).all()
            assert (batch["action"] == version + 1).all()

        pool.update_policy_weights_()
        assert len(list(pool)) == 1
        with pytest.raises(ValueError, match="2 collectors with sync=False"):
            pool.load_state_dict(saved | {"sync": False})
        pool.load_state_dict(saved)
        assert_same_leaves(next(pool), second)

        processes = started_by(pool)
        assert len(processes) == 4
        processes[1].kill()
        with pytest.raises(CollectorError, match=r"collector 1 died.*SIGKILL"):
            next(pool)
        assert survivors(processes) == []
        with pytest.raises(RuntimeError, match="shut down"):
            next(pool)


class Gated(Ticker):
    """Logs each step to a file, and waits while the file `closed` exists."""

    def __init__(self, folder):
        super().__init__(3)
        self.folder = folder

    def step(self, action):
        while (self.folder / "closed").exists():
            time.sleep(0.01)
        if (self.folder / "broken").exists():
            raise OSError("the gate broke")
        with (self.folder / "steps").open("a") as log:
            log.write(".")
        return super().step(action)

    def close(self):
        (self.folder / "env-closed").touch()


def gated(folder):
    folder.mkdir()
    (folder / "steps").touch()
    return lambda: BatchedEnv([functools.partial(Gated, folder)], num_workers=0)


def test_an_asynchronous_pool_takes_the_first_ready_runs_ahead_boundedly_and_reports_errors(
    tmp_path,
):
    slow, fast = tmp_path / "slow", tmp_path / "fast"
    with CollectorPool(
        [gated(slow), gated(fast)], Constant(0), frames_per_batch=2, sync=False, max_ahead=2
    ) as pool:
        (slow / "closed").touch()
        batches = [next(pool) for _ in range(3)]
        assert [flat(batch[IDS]) for batch in batches] == [[[1, 1]], [[1, 3]], [[3, 3]]]

        pool.update_policy_weights_(Constant(1))
        batches = [next(pool) for _ in range(3)]
        assert [flat(batch[VERSION]) for batch in batches] == [[[0, 0]], [[0, 0]], [[1, 1]]]
        assert all(batch["action"].equal(batch[VERSION]) for batch in batches)

        (slow / "closed").unlink()
        # It queues behind every batch on order, so nothing is still to come when it returns.
        saved = pool.state_dict()
        assert [(folder / "steps").stat().st_size for folder in (slow, fast)] == [4, 16]
        ahead = torch.cat([next(pool) for _ in range(4)], 1)
        assert set((ahead[IDS] % 2).flatten().tolist()) == {0, 1}
        pool.load_state_dict(saved)
        assert_same_leaves(torch.cat([next(pool) for _ in range(4)], 1), ahead)

        processes = started_by(pool)
        (slow / "closed").touch()
        (fast / "broken").touch()
        with pytest.raises(CollectorError, match="collector 1 raised") as caught:
            list(pool)
    assert caught.value.index == 1
    assert re.search(r"Traceback.*in step.*OSError: the gate broke", str(caught.value), re.S)
    assert survivors(processes) == []
    assert (fast / "env-closed").exists()


def test_a_collector_that_does_not_answer_in_time_is_named_and_ended():
    before = set(psutil.Process().children())
    with pytest.raises(CollectorError, match="collector 0 timed out"):
        CollectorPool([lambda: time.sleep(600)], frames_per_batch=2, timeout=0.2)
    assert set(psutil.Process().children()) <= before


ORPHANING_SCRIPT = """
import os, time
from vecspec.reference import CollectorPool
CollectorPool([lambda: (print(os.getpid(), flush=True), time.sleep(600))], frames_per_batch=2)
"""


def test_a_busy_collector_ends_when_an_unguarded_script_is_killed(tmp_path):
    script = Path(tmp_path, "train.py")
    script.write_text(ORPHANING_SCRIPT)
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE) as parent:
        collector = psutil.Process(int(parent.stdout.readline()))
        os.kill(parent.pid, signal.SIGKILL)
    assert survivors([collector]) == []


class Homebound(Constant):
    """Stands for a policy on a GPU that the collectors lack, which they cannot unpickle."""

    device = "gpu"

    def to(self, device):
        self.device = str(device)
        return self

    def buffers(self):
        yield torch.zeros((), device="meta" if self.device == "gpu" else self.device)

    def __setstate__(self, state):
        super().__setstate__(state)
        assert self.device == "cpu" or os.getpid() == self.home


def test_a_policy_reaches_collectors_that_lack_its_device():
    policy = Homebound(2)
    policy.home = os.getpid()
    with CollectorPool([tickers], policy, frames_per_batch=2, policy_device="cpu") as pool:
        assert (next(pool)["action"] == 2).all()
    assert policy.device == "gpu"


def test_frames_that_do_not_divide_among_the_rows_are_refused_and_leave_no_process():
    before = set(psutil.Process().children())
    with pytest.raises(ValueError, match="frames_per_batch=6 does not divide among the 4 rows"):
        CollectorPool([tickers] * 2, frames_per_batch=6)
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"frames_per_batch": 5}, ValueError, "5 does not divide among the 2 collectors"),
        ({"env_fns": []}, ValueError, "one function for each collector"),
        ({"env_fns": [Ticker(2)]}, TypeError, r"env_fns\[0\] is a Ticker"),
        ({"max_ahead": 0}, ValueError, "max_ahead"),
        ({"timeout": 0}, ValueError, "timeout"),
        ({"backend": "threads"}, ValueError, "'process' or 'ray'"),
        ({"remote_options": {}}, ValueError, "backend='ray'"),
        ({"max_frames": 3}, TypeError, "max_frames"),
    ],
)
def test_bad_arguments_are_named_before_any_process_starts(options, error, message, monkeypatch):
    monkeypatch.delattr(subprocess, "Popen")
    with pytest.raises(error, match=message):
        CollectorPool(**{"env_fns": [tickers] * 2, "frames_per_batch": 4} | options)
