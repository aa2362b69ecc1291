"""on_failure="restart", and the other guards that BatchedEnv has from the engine."""

import copy
import os
import signal
import threading
from functools import partial

import pytest
import torch
from gymnasium.error import ResetNeeded

from support.batched_gym_rows import Clock, Errand, clocks
from support.batched_rows import Diary, Teams, listed, squads
from vecspec.reference import BatchedEnv, GymVectorEnv, RowError

pytestmark = pytest.mark.filterwarnings("ignore:rebuilding")
GO_ON = {"break_when_any_done": False}


def fail(how):
    if how == "dies":
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "hangs":
        threading.Event().wait()
    raise OSError("the simulator is gone")


def flaky(row_type, *args, marker, how="raises", during="step", call=3):
    """A row that fails at that call of the method, once in all its lives."""
    env, calls = row_type(*args), []
    method = getattr(env, during)

    def failing(*args, **kwargs):
        calls.append(None)
        if len(calls) == call and not marker.exists():
            marker.touch()
            fail(how)
        return method(*args, **kwargs)

    setattr(env, during, failing)
    return env


KINDS = {
    "Gymnasium": (Clock, lambda length: (length,), lambda it: it["observation"][..., 1]),
    "TensorDict": (Teams, lambda length: ({"red": [99]}, length), lambda it: it["clock"][..., 0]),
    "text": (Errand, lambda length: (length, True), lambda it: it["observation", "t"]),
    "ragged": (Diary, lambda length: (length,), None),
}


def batch(kind, marker, num_workers, length=9, **failure):
    row_type, args, _ = KINDS[kind]
    env_fns = [
        partial(row_type, *args(9)),
        partial(flaky, row_type, *args(length), marker=marker / "x", **failure),
    ]
    context = {"context": "fork"} if num_workers else {}
    timeout = 2 if failure.get("how") == "hangs" else None
    return BatchedEnv(
        env_fns,
        num_workers=num_workers,
        on_failure="restart",
        is_init=True,
        timeout=timeout,
        **context,
    )


@pytest.mark.parametrize(("num_workers", "how"), [(0, "raises"), (2, "dies"), (2, "hangs")])
@pytest.mark.parametrize("kind", ["Gymnasium", "TensorDict"])
def test_a_failed_row_is_truncated_and_no_other_is_disturbed(kind, num_workers, how, tmp_path):
    with batch(kind, tmp_path, num_workers, how=how) as env:
        steps, time = env.rollout(5, **GO_ON), KINDS[kind][2]
        reward = steps["next"][env.reward_key]
    assert time(steps).tolist() == [[0, 1, 2, 3, 4], [0, 1, 2, 0, 1]]
    assert time(steps["next"]).tolist() == [[1, 2, 3, 4, 5], [1, 2, 2, 1, 2]]
    for flag in ("row_failed", "truncated", "done"):
        assert steps["next", flag].nonzero()[:, :2].tolist() == [[1, 2]]
    assert not (
        steps["next", "terminated"].any() or steps["row_failed"].any() or reward[1, 2].any()
    )
    assert listed(steps["is_init"][1]) == [True, False, False, True, False]


@pytest.mark.parametrize("kind", ["Gymnasium", "TensorDict"])
def test_a_row_that_dies_with_its_neighbour_ends_where_the_caller_last_saw_it(kind, tmp_path):
    with batch(kind, tmp_path, 1, how="dies") as env:
        outcome = env.rollout(9)["next"][:, -1]
    assert KINDS[kind][2](outcome).tolist() == [2, 2]
    assert outcome["row_failed"].all() and outcome["truncated"].all()


@pytest.mark.parametrize("kind", ["Gymnasium", "TensorDict"])
def test_an_ending_stands_if_only_the_reset_after_it_fails(kind, tmp_path):
    with batch(kind, tmp_path, 0, length=2, during="reset", call=2) as env:
        steps = env.rollout(4, **GO_ON)[1]
    assert KINDS[kind][2](steps["next"]).tolist() == [1, 2, 1, 2]
    assert listed(steps["next", "terminated"]) == [False, True] * 2
    assert listed(steps["next", "row_failed"]) == [False, True, False, False]
    assert not steps["next", "truncated"].any()


@pytest.mark.parametrize("autoreset", [True, False])
@pytest.mark.parametrize(("kind", "key"), [("text", ("observation", "items")), ("ragged", "marks")])
def test_recv_reports_a_failure_with_the_last_object_leaves(kind, key, autoreset, tmp_path):
    with batch(kind, tmp_path, 2, how="dies") as env:
        state = env.reset()
        for _ in range(3):
            env.send(env.rand_action(state), autoreset=autoreset)
            transition, state = env.recv()
        assert listed(transition["next", "row_failed"]) == [False, True]
        assert listed(transition["next", "truncated"]) == [False, True]
        assert [len(transition[row]["next"][key]) for row in (0, 1)] == [3, 2]
        assert len(state[1][key]) == (0 if autoreset else 2)
        after = env.step(env.rand_action(env.maybe_reset(state)))["next"]
        assert [len(after[row][key]) for row in (0, 1)] == [4, 1] and not after["done"].any()


def test_a_rebuilt_row_gets_its_attributes_and_a_seed_of_its_own(tmp_path):
    with batch("TensorDict", tmp_path, 0) as env:
        env.set_seed(4)
        env.set_attr("length", 7)
        env.rollout(4, **GO_ON)
        assert env.length == [7, 7] and env.seed[0] == 4 and env.seed[1] not in (None, 4, 5)


def test_a_row_that_keeps_failing_raises_in_the_end():
    with BatchedEnv(squads(9), num_workers=0, on_failure="restart") as env:
        env.set_attr("change", [lambda _: fail("raises")])
        with pytest.raises(RowError, match="simulator is gone"):
            env.rollout(99, **GO_ON)


def test_a_loaded_episode_is_not_ended_by_an_earlier_failure(tmp_path):
    with batch("Gymnasium", tmp_path, 0) as env:
        state = env.rand_action(env.reset())
        with BatchedEnv(clocks(9, 9), is_init=True) as other:
            other.rollout(1)
            saved = other.state_dict()
        assert env.rollout(9)["next", "row_failed"].any()
        env.load_state_dict(saved)
        assert env.step(state)["next", "observation"][:, 1].tolist() == [2, 2]


def kill_workers(pids):
    for pid in set(pids):
        os.kill(pid, signal.SIGKILL)


def test_a_failure_that_is_not_yet_reported_is_saved():
    with BatchedEnv(clocks(9, 9), on_failure="restart", num_workers=2, context="fork") as env:
        _, state = env.step_and_maybe_reset(env.rand_action(env.reset(seed=0)))
        kill_workers(env.pid()[1:])
        saved = env.state_dict()
        expected = env.step_and_maybe_reset(env.rand_action(state))
    assert listed(expected[0]["next", "truncated"]) == [False, True]
    with BatchedEnv(clocks(9, 9), on_failure="restart", num_workers=0) as env:
        env.load_state_dict(saved)
        for seen, wanted in zip(env.step_and_maybe_reset(state), expected, strict=True):
            assert (seen == wanted).all()
    with BatchedEnv(clocks(9, 9)) as env:
        env.load_state_dict(saved)
        with pytest.raises(ResetNeeded, match="on_failure"):
            env.step(state)
        assert not env.rollout(2)["next", "done"].any()


@pytest.mark.parametrize("length", [1, 9])
@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_a_copy_of_a_vector_env_reports_such_a_failure_too(mode, length):
    def steps(envs):
        return [[it.tolist() for it in envs.step([1, 1])[:4]] for _ in range(3)]

    settings = {"on_failure": "restart", "num_workers": 2, "context": "fork"}
    with GymVectorEnv(clocks(9, length), autoreset_mode=mode, **settings) as envs:
        envs.reset(seed=0)
        envs.step([1, 1])
        kill_workers(envs.call("pid")[1:])
        with copy.deepcopy(envs) as twin:
            seen = steps(twin)
        assert seen == steps(envs)
    assert seen[0][3] == [False, (mode, length) != ("next_step", 1)]


def test_a_copy_begins_the_episode_that_a_rebuilt_row_has_ready(tmp_path):
    env_fns = [partial(flaky, Clock, marker=tmp_path / "x", call=1)]
    with GymVectorEnv(env_fns, on_failure="restart", num_workers=0) as envs:
        envs.reset(seed=0)
        assert envs.step([1])[3].all()
        with copy.deepcopy(envs) as twin:
            assert twin.step([1])[0].tolist() == envs.step([1])[0].tolist()


def test_rows_run_in_the_caller_unless_workers_are_asked_for():
    with BatchedEnv(clocks(*[2] * 16)) as env, BatchedEnv(clocks(2), context="fork") as forked:
        assert set(env.pid()) == {os.getpid()} != set(forked.pid())


def test_a_call_from_within_a_step_is_refused():
    with BatchedEnv(squads(9)) as env:
        env.set_attr("change", [lambda _: env.reset()])
        with pytest.raises(RowError, match="another of its calls"):
            env.rollout(1)


def test_a_second_thread_waits_its_turn():
    def read():
        while not done.is_set():
            seen.update(env.get_attr("length"))

    seen, done = set(), threading.Event()
    with BatchedEnv(clocks(999, 999), num_workers=2, context="fork") as env:
        (thread := threading.Thread(target=read)).start()
        try:
            steps = env.rollout(50)
        finally:
            done.set()
            thread.join()
    assert seen == {999} and (steps["observation"][..., 1] == torch.arange(50)).all()
