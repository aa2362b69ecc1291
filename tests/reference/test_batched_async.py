"""send() and recv(): each row's history is its history in lockstep."""

from functools import partial

import pytest
import torch
from gymnasium.error import AlreadyPendingCallError, NoAsyncCallError, ResetNeeded
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from support.batched_gym_rows import Clock, Errand, clocks
from support.batched_histories import ROWS, act, lockstep_histories, plain, run_program
from support.batched_rows import squads
from vecspec.reference import BatchedEnv, RowError, StepCounter, TransformedEnv
from vecspec.reference.batched.masks import of_rows
from vecspec.reference.batched.trees import taken

PROGRAMS = st.lists(
    st.tuples(
        st.sampled_from(["send"] * 4 + ["recv"] * 3 + ["recv by id"] * 2 + ["poll", "reset"]),
        st.permutations(range(4)),
        st.integers(1, 4),
    ),
    min_size=6,
    max_size=20,
)


@pytest.fixture(
    scope="module", params=[(name, 0) for name in ROWS] + [("clocks", 2), ("squads", 2)]
)
def env_and_histories(request):
    name, workers = request.param
    context = {"context": "fork"} if workers else {}
    with BatchedEnv(ROWS[name], num_workers=workers, is_init=True, **context) as env:
        env.reset(seed=0)
        yield env, env.state_dict(), lockstep_histories(ROWS[name])


@settings(max_examples=8, phases=[Phase.generate], derandomize=True, database=None, deadline=None)
@given(program=PROGRAMS)
def test_any_order_of_calls_gives_each_row_its_history_in_lockstep(env_and_histories, program):
    run_program(*env_and_histories, program)


@pytest.fixture
def env():
    with BatchedEnv(clocks(2, 3, 4)) as env:
        yield env


def started(env):
    return act(env, env.reset(seed=0))


def test_by_default_the_rows_last_returned_are_sent(env):
    env.send(started(env))
    transition, state = env.recv(2)
    assert transition["env_id"].tolist() == state["env_id"].tolist() == [0, 1]
    env.send(act(env, state.exclude("env_id")))
    _, state = env.recv()
    assert state["observation"][:, :2].tolist() == [[1, 0], [0, 2], [0, 1]]
    env.send(env.rand_action(state[[2, 0]]))
    assert env.recv()[1]["env_id"].tolist() == [0, 2] and env.steps == [3, 2, 2]


def test_evaluation_leaves_finished_rows_alone(env):
    state = env.reset(seed=0)
    while len(state):
        env.send(act(env, state), autoreset=False)
        _, state = env.recv()
        state = state[~state["done"][:, 0]]
    env.send(state)
    assert env.steps == [2, 3, 4] and env.episode == [0, 0, 0]


@pytest.mark.parametrize("env_fns", [clocks(1, 1), squads(1, 1)])
def test_only_a_row_that_restarts_is_marked_and_loses_its_recurrent_state(env_fns):
    with BatchedEnv(env_fns, is_init=True) as env:
        state = started(env)
        env.send(state[:1], [0], autoreset=False)
        env.send(state[1:], [1])
        _, state = env.recv()
    assert state["done"][:, 0].tolist() == [True, False] == (~state["is_init"][:, 0]).tolist()
    assert state["memory"][:, 0].tolist() == [1, 0]


def test_a_masked_reset_of_an_idle_row_leaves_the_steps_in_flight_alone(env_and_histories):
    env, saved, _ = env_and_histories
    count = len(saved["rows"])

    def run(overlap):
        env.load_state_dict(saved)
        state = act(env, env.reset(seed=0))
        others = list(range(1, count))
        env.send(taken(state, others), others)
        received = None if overlap else env.recv()
        restarted = env.reset(of_rows(state, [0]), seed=5)
        return [plain(it) for part in (*(received or env.recv()), restarted[:1]) for it in part]

    assert run(overlap=True) == run(overlap=False)


def test_a_sent_action_is_copied(env):
    state = started(env).set("action", torch.tensor([1, 2, 3]))
    env.send(state)
    state["action"].fill_(9)
    transition, _ = env.recv()
    assert transition["action"].tolist() == transition["next", "observation"][:, 2].tolist()
    assert transition["action"].tolist() == [1, 2, 3]


BAD_CALLS = {
    "busy row": (lambda env, it: env.send(it[:2], [0, 1]), AlreadyPendingCallError, "row 0"),
    "repeated id": (lambda env, it: env.send(it[:2], [1, 1]), ValueError, "repeats row 1"),
    "unknown id": (lambda env, it: env.send(it[:1], [3]), ValueError, "0 to 2"),
    "mask": (lambda env, it: env.send(it, torch.ones(3).bool()), TypeError, "mask"),
    "too many actions": (lambda env, it: env.send(it, [1, 2]), ValueError, r"\[2\], but got \[3\]"),
    "no action": (lambda env, it: env.send(it[:1].exclude("action"), [1]), KeyError, "missing"),
    "misshapen action": (
        lambda env, it: env.send(it[:1].set("action", torch.ones(1, 2)), [1]),
        ValueError,
        r"shape \[1\]",
    ),
    "two sets of ids": (
        lambda env, it: env.send(it[:1].set("env_id", torch.tensor([2])), [1]),
        ValueError,
        r"\[1\], but.*\[2\]",
    ),
    "step": (lambda env, it: env.step(it), AlreadyPendingCallError, "in flight"),
    "masked reset": (
        lambda env, it: env.reset(it.set("_reset", torch.tensor([True, False, False]))),
        AlreadyPendingCallError,
        "in flight",
    ),
    "bad seed": (lambda env, it: env.reset(seed=-1), ValueError, "seed"),
    "saving": (lambda env, it: env.state_dict(), AlreadyPendingCallError, "in flight"),
    "too many rows": (lambda env, it: env.recv(2), ValueError, "1 in flight"),
    "idle row": (lambda env, it: env.recv(env_id=[1]), ValueError, "row 1"),
}


@pytest.mark.parametrize("name", BAD_CALLS)
def test_a_bad_call_advances_no_row_and_loses_no_result(env, name):
    call, error, message = BAD_CALLS[name]
    state = started(env)
    env.send(state[:1].clone().set("action", torch.tensor([7])), [0])
    with pytest.raises(error, match=message):
        call(env, state)
    transition, _ = env.recv()
    assert transition["next", "observation"][:, :3].tolist() == [[0, 1, 7]]
    assert env.steps == [1, 0, 0]


def test_calls_out_of_turn_are_refused(env):
    with pytest.raises(ResetNeeded):
        env.send(env.rand_action())
    env.send(started(env))
    _, state = env.recv(env_id=[2, 0, 1])
    with pytest.raises(NoAsyncCallError):
        env.recv()
    with pytest.raises(ValueError, match=r"in order.*\[2, 0, 1\]"):
        env.step(act(env, state))
    assert not hasattr(TransformedEnv(env, StepCounter()), "send")


class Gated(Clock):
    def __init__(self, gate):
        super().__init__(9)
        self.gate = gate

    def step(self, action):
        self.gate.wait()
        return super().step(action)


def test_a_slow_row_holds_up_no_other_and_a_timeout_loses_nothing():
    gate = torch.multiprocessing.get_context("fork").Event()
    with BatchedEnv([partial(Gated, gate), Clock], num_workers=2, context="fork") as env:
        env.send(started(env))
        with pytest.raises(TimeoutError):
            env.recv(timeout=0.05)
        for _ in range(3):
            _, state = env.recv(1)
            assert state["env_id"].tolist() == [1]
            env.send(act(env, state))
        gate.set()
        assert env.recv()[1]["observation"][:, :2].tolist() == [[0, 1], [1, 1]]


def test_an_error_names_its_row_and_a_reset_mends_the_batch(env):
    state = started(env)
    env.set_attr("trouble", [None, "broadcasts", None])
    env.send(state)
    with pytest.raises(RowError) as caught:
        env.recv()
    assert caught.value.row == 1
    env.send(started(env))
    assert env.recv()[1]["observation"][:, 1].tolist() == [1, 1, 1]


def test_rows_from_several_sends_come_back_dense():
    with BatchedEnv([partial(Errand, 9)] * 3) as env:
        state = started(env)
        env.send(taken(state, [2, 0]), [2, 0])
        env.send(act(env, env.recv(env_id=[2])[1]))
        transition, _ = env.recv()
    assert type(transition) is type(state) and transition["memory"].tolist() == [[0], [1]]
    assert plain(transition[1])["next", "observation", "mission"] == "0.2"
