"""BatchedEnv with workers: the same data as in this process, and what happens when rows fail."""

import gc
import os
import subprocess
import sys
import time

import psutil
import pytest
import torch
from gymnasium.error import ResetNeeded

from support.batched_gym_rows import Loud, clocks
from support.batched_rows import assert_same, rivals
from vecspec.reference import BatchedEnv, RowError, WorkerDied, WorkerTimeout

UNLIKE_GYMNASIUM = [*clocks(2, 3), *clocks(4, width=7)]
UNLIKE_TENSORDICT = [rivals(), rivals(red=(3, 4, 5))]


def trace(env):
    env.set_seed(0)
    return env.rollout(8, break_when_any_done=False)


def with_trouble(trouble, **keywords):
    env = BatchedEnv(clocks(9, 9, 9), num_workers=1, **keywords)
    state = env.rand_action(env.reset())
    env.set_attr("trouble", [None, None, trouble])
    return env, state, env.pid()[0]


@pytest.mark.parametrize(
    ("env_fns", "mapped"), [(clocks(2, 3, 4), False), (UNLIKE_GYMNASIUM, True)]
)
def test_workers_give_the_same_data_and_never_load_torch(env_fns, mapped, tmp_path):
    keys = {"info_keys": ["t"], "is_init": True}
    folder = tmp_path if mapped else None
    with (
        BatchedEnv(env_fns, num_workers=2, buffer_dir=folder, **keys) as env,
        BatchedEnv(env_fns, num_workers=0, **keys) as here,
    ):
        assert_same(trace(env), trace(here))
        here.load_state_dict(env.state_dict())
        env.load_state_dict(here.state_dict())
        assert_same(env.rollout(3), here.rollout(3))
        assert env.num_workers == 2 and not any(env.has_loaded("torch"))
        maps = psutil.Process(env.pid()[0]).memory_maps()
        assert any(str(tmp_path) in region.path for region in maps) == mapped


def test_tensordict_rows_in_a_worker_give_the_same_data_on_one_thread():
    with (
        BatchedEnv(UNLIKE_TENSORDICT, num_workers=1) as env,
        BatchedEnv(UNLIKE_TENSORDICT, num_workers=0) as here,
    ):
        assert_same(trace(env), trace(here))
        env.load_state_dict(here.state_dict())
        mask = env.rand_action().set("_reset", torch.tensor([False, True]))
        assert_same(env.reset(mask), here.reset(mask))
        assert env.threads() == [1, 1]
        env.set_attr("change", [None, lambda outcome: 1 / 0])
        with pytest.raises(ZeroDivisionError, match=r"(?s)row 1.*Traceback"):
            env.rollout(1)


def test_after_a_rows_error_the_env_refuses_to_step_until_it_is_reset():
    env, state, _ = with_trouble("raises_what_cannot_be_pickled")
    with env:
        with pytest.raises(ValueError, match=r"(?s)row 2.*the wheel came off.*Traceback"):
            env.step_and_maybe_reset(state)
        with pytest.raises(ResetNeeded):
            env.step(state)
        env.set_attr("trouble", [None, "broadcasts", None])
        with pytest.raises(RowError, match=r"row 1.*observation has shape \(1,\)"):
            env.rollout(1)
        assert env.rollout(2)["next", "observation"][..., 1].tolist() == [[1, 2]] * 3


@pytest.mark.parametrize(
    ("trouble", "timeout", "error", "message"),
    [("crashes", None, WorkerDied, "SIGKILL"), ("hangs", 2, WorkerTimeout, "row 2")],
)
def test_a_crash_or_a_hang_is_an_error_and_leaves_no_worker(trouble, timeout, error, message):
    env, state, pid = with_trouble(trouble, timeout=timeout)
    with env, pytest.raises(error, match=message):
        env.step(state)
    assert not psutil.pid_exists(pid)


def test_an_interrupted_step_never_shows_up_as_a_later_ones_result():
    env, state, _ = with_trouble("interrupts_the_caller")
    with env:
        with pytest.raises(KeyboardInterrupt):
            env.step(state)
            time.sleep(30)
        for step in (env.step, env.step_and_maybe_reset):
            with pytest.raises(ResetNeeded, match="interrupted"):
                step(state)


def test_envs_that_are_closed_or_dropped_leave_no_worker_descriptor_or_mapping():
    def held():
        gc.collect()
        shared = [it.path for it in psutil.Process().memory_maps() if "/dev/shm" in it.path]
        return {*os.listdir("/dev/fd"), *shared, *psutil.Process().children()}

    before = held()
    for cycle in range(6):
        env, state, pid = with_trouble(None)
        env.step(state)
        if cycle % 2:
            env.close()
        del env
        assert not psutil.pid_exists(pid)
    assert held() <= before


@pytest.mark.parametrize(
    ("env_fn", "error"), [(dict, TypeError), (lambda: 1 / 0, ZeroDivisionError)]
)
def test_a_failure_at_construction_names_the_row_and_leaves_no_worker(env_fn, error):
    before = set(psutil.Process().children())
    with pytest.raises(error, match=r"(?s)row 1.*Traceback"):
        BatchedEnv([*clocks(2), env_fn], num_workers=1)
    assert set(psutil.Process().children()) <= before


def test_too_little_shared_memory_is_an_error_with_the_size_and_the_way_out(monkeypatch):
    one_mebibyte = os.statvfs_result((4096, 4096, 256, 256, 256, 0, 0, 0, 0, 255))
    monkeypatch.setattr(os, "fstatvfs", lambda _: one_mebibyte)
    with pytest.raises(OSError, match=r"need 8\.0 MiB.*buffer_dir="):
        BatchedEnv(clocks(2, width=2**20), num_workers=1)


def test_a_huge_info_and_much_printing_do_not_block_and_an_idle_worker_sleeps():
    with BatchedEnv([lambda: Loud(9)], num_workers=1, info_keys=["t"]) as env:
        assert env.rollout(3)["next", "info", "t"].flatten().tolist() == [1, 2, 3]
        worker = psutil.Process(env.pid()[0])
        time.sleep(0.2)
        before = sum(worker.cpu_times()[:2])
        time.sleep(1)
        assert sum(worker.cpu_times()[:2]) - before < 0.02


ORPHANS = """
import gymnasium, os
from vecspec.reference import BatchedEnv

class Row(gymnasium.Wrapper):
    pid = property(lambda self: os.getpid())

env = BatchedEnv([lambda: Row(gymnasium.make("CartPole-v1"))], num_workers=1)
env.rollout(2)
print(*env.pid, flush=True)
input()
"""


def test_workers_exit_when_their_parent_is_killed():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", ORPHANS], **pipes) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        files = [it.path for it in worker.memory_maps() if "/dev/shm" in it.path]
        parent.kill()
        # The worker shares the pipe, so the pipe ends when it does.
        assert parent.communicate(timeout=30)[0] == b""
    assert files and not any(os.path.exists(path.removesuffix(" (deleted)")) for path in files)
