"""Placement, on the meta device, and on CUDA where there is one."""

import subprocess
import sys
from contextlib import nullcontext
from functools import partial

import pytest
import torch

from support.batched_gym_rows import clocks
from support.batched_histories import ROWS as NAMED_ROWS
from support.batched_histories import lockstep_histories, run_program
from support.batched_rows import assert_same, rivals, squads
from support.simulated_device import InStreamOrder, SimulatedDevice
from vecspec.reference import BatchedEnv, StepCounter, TransformedEnv
from vecspec.reference.batched import results, tensor_buffers, tensordict_runner
from vecspec.reference.batched.streams import CPU, usable_device
from vecspec.reference.batched.transfer import ResidentLink, StagedLink
from vecspec.reference.batched.trees import leaves, moved
from vecspec.reference.engine.commands import Command

in_process = partial(BatchedEnv, num_workers=0)
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
ROWS = [clocks(2, 3), [*clocks(2), *clocks(3, width=5)], squads(2, 3), [rivals(), rivals((2,))]]


def devices(*results):
    found = {leaf.device.type for result in results for _, leaf in leaves(result)}
    return found | {result.device.type for result in results}


@pytest.mark.parametrize("env_fns", ROWS)
def test_every_leaf_of_every_result_is_on_the_batchs_device(env_fns):
    with in_process(env_fns, device="meta", is_init=True) as env:
        state = env.reset()
        transition = env.step(env.rand_action(state))
        pair = env.step_and_maybe_reset(env.rand_action(env.reset()))
        again = env.reset(pair[1].copy().set("_reset", torch.tensor([True, False])))
        stopped, full = env.rollout(9), env.rollout(5, break_when_any_done=False)
        counted = TransformedEnv(env, StepCounter(9)).rollout(2, break_when_any_done=False)
    assert devices(state, transition, *pair, again, stopped, full, counted) == {"meta"}
    assert (stopped.batch_size, full.batch_size) == ((2, 2), (2, 5))


def test_actions_from_another_device_reach_the_rows_with_their_values():
    with in_process(clocks(9, 9)) as env:
        state = env.reset().set("action", torch.tensor([4, 7]))
        assert devices(env.to("meta").step(state)) == {"meta"}
        nothing = state.set("_reset", torch.zeros(2, dtype=torch.bool))
        assert env.to("cpu").reset(nothing)["observation"][:, 2].tolist() == [4, 7]


def test_the_batch_takes_its_rows_device_by_default():
    with in_process(squads(2, 3, device="meta")) as env:
        assert devices(env.rollout(2)) == {"meta"}
        with pytest.raises(ValueError, match="no values"):
            env.to("cpu")


def test_rows_on_mixed_devices_need_a_batch_device_and_each_gets_its_own():
    env_fns = [*squads(9), *squads(9, device="meta")]
    with pytest.raises(ValueError, match=r"row 0 on cpu and row 1 on meta.*device="):
        in_process(env_fns)
    with in_process(env_fns, device="cpu") as env:
        assert devices(env.rollout(2)) == {"cpu"}
        assert env.action_devices == [["cpu"] * 2, ["meta"] * 2]


def test_a_rollout_moves_the_state_to_the_policys_device():
    class Policy(torch.nn.Linear):
        def forward(self, state):
            seen.append(devices(state))
            raise StopIteration

    seen = []
    with in_process(clocks(2, 3)) as env, pytest.raises(StopIteration):
        env.rollout(2, Policy(1, 1, device="meta"), auto_cast_to_device=True)
    assert seen == [{"meta"}]


def test_a_device_that_does_not_exist_fails_before_any_row_is_built():
    missing = f"cuda:{torch.cuda.device_count()}"
    with pytest.raises(RuntimeError, match=missing):
        BatchedEnv([pytest.fail], device=missing)


def test_cuda_means_the_current_index_and_a_higher_one_is_refused(monkeypatch):
    for name, answer in [("is_available", True), ("current_device", 1), ("device_count", 2)]:
        monkeypatch.setattr(torch.cuda, name, lambda answer=answer: answer)
    assert usable_device("cuda") == torch.device("cuda", 1)
    with pytest.raises(RuntimeError, match=r"cuda:2.*has 2"):
        usable_device("cuda:2")


# Strided and scattered rows, parts of a send, and several sends in one recv.
OUT_OF_ORDER = [
    ("send", [0, 2], 2),
    ("send", [3, 1], 2),
    ("recv by id", [2, 3, 0], 3),
    ("send", [3, 0, 2], 3),
    ("recv", range(4), 2),
    ("send", range(4), 4),
    ("recv by id", [1, 3], 2),
    ("send", [1, 3], 2),
]


@pytest.mark.parametrize(
    ("name", "resident"), [("clocks", False), ("unlike clocks", False), ("squads", True)]
)
def test_send_and_recv_wait_for_the_devices_copies(name, resident, monkeypatch):
    histories, device = lockstep_histories(NAMED_ROWS[name], steps=4), SimulatedDevice()
    if resident:
        rows_link = ResidentLink(device.in_another_process(), CPU)
        monkeypatch.setattr(tensordict_runner, "link_between", lambda *_: rows_link)
    with in_process(NAMED_ROWS[name], is_init=True) as env:
        env.reset(seed=0)
        start = env.state_dict()
        link = ResidentLink(device, CPU) if resident else StagedLink(device)
        monkeypatch.setattr(results, "link_between", lambda *_: link)
        # Resident results reach the host, so nothing but the links may wait for those streams.
        with nullcontext() if resident else InStreamOrder(device):
            run_program(env.to("cpu"), start, histories, OUT_OF_ORDER)
    assert device.crossings


def test_send_and_recv_keep_every_leaf_on_the_batchs_device():
    with in_process(clocks(1, 2, 3), device="meta", is_init=True) as env:
        env.send(env.rand_action(env.reset())[:2], [2, 0])
        assert devices(*env.recv()) == {"meta"} and env.steps == [1, 0, 1]


def test_workers_are_told_the_current_gpu(monkeypatch):
    for name, answer in [("is_initialized", True), ("current_device", 1)]:
        monkeypatch.setattr(torch.cuda, name, lambda answer=answer: answer)
    with BatchedEnv(clocks(2), num_workers=1) as env:
        assert env.has_loaded("vecspec.reference.batched.current_gpu") == [True]
        assert env.has_loaded("torch") == [False]


LATE_TORCH = """
import sys
from vecspec.reference.batched.current_gpu import inherit
inherit(1)
assert "torch" not in sys.modules
import torch
assert torch.cuda.calls == []
torch.cuda._lazy_init()
torch.cuda._lazy_init()
assert torch.cuda.calls == ["start", 1, "start"]
"""
SMALL_TORCH = """
class cuda:
    calls = []
    set_device, is_initialized = calls.append, bool
    _lazy_init = lambda: cuda.calls.append("start")
"""


def test_a_worker_selects_the_gpu_only_when_its_rows_start_cuda(tmp_path):
    assert callable(torch.cuda._lazy_init)
    (tmp_path / "torch.py").write_text(SMALL_TORCH)
    subprocess.run([sys.executable, "-c", LATE_TORCH], cwd=tmp_path, check=True)


def test_without_cuda_ipc_the_error_says_so_and_what_to_do(monkeypatch):
    def refuse(tensor):
        raise RuntimeError("operation not supported")

    monkeypatch.setattr(tensor_buffers, "reduce_tensor", refuse)
    with pytest.raises(RuntimeError, match=r"CUDA IPC.*operation not supported.*num_workers=0"):
        Command.of("bind", tensor_buffers.DeviceBlock(torch.zeros(1)))


@needs_cuda
@pytest.mark.parametrize("num_workers", [0, 1])
@pytest.mark.parametrize("env_fns", ROWS)
def test_a_busy_cuda_stream_changes_no_value(env_fns, num_workers):
    def slow_policy(state):
        torch.cuda._sleep(10_000_000)
        return env.rand_action(state)

    with in_process(env_fns) as env:
        env.set_seed(0)
        expected = env.rollout(7, break_when_any_done=False)
    with (
        BatchedEnv(env_fns, num_workers=num_workers, device="cuda") as env,
        torch.cuda.stream(torch.cuda.Stream()),
    ):
        env.set_seed(0)
        seen = env.rollout(7, slow_policy, break_when_any_done=False)
        assert devices(seen) == {"cuda"}
        assert_same(moved(seen, torch.device("cpu")), expected)


@needs_cuda
@pytest.mark.parametrize("name", ["clocks", "squads", "ragged"])
def test_send_and_recv_on_a_busy_cuda_stream_give_the_histories_of_lockstep(name):
    histories = lockstep_histories(NAMED_ROWS[name], steps=4)
    with BatchedEnv(NAMED_ROWS[name], num_workers=2, device="cuda", is_init=True) as env:
        env.reset(seed=0)
        start = env.state_dict()
        torch.cuda._sleep(100_000_000)
        run_program(env, start, histories, OUT_OF_ORDER)
