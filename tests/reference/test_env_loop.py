import functools
import types

import gymnasium as gym
import pytest
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given, settings
from hypothesis import strategies as st
from tensordict import TensorDict

from support.loop_rows import assert_same_leaves, flat, ticker_fns, tickers, without_masks
from support.loop_ticker import Ticker
from vecspec.reference import BatchedEnv, GymVectorEnv, ModelEnv, env_loop


class Summer(torch.nn.Module):
    """The state sums weight * (observation + 1), the value is that sum, the action is certain."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))

    def forward(self, observation, state):
        total = state[0] + self.weight * (observation + 1)
        action = torch.nn.functional.one_hot(observation[:, 0].long() % 3, 3)
        return 1000 * action * self.weight, total[:, 0], (total,)


def zeros(rows=2):
    return (torch.zeros(rows, 1),)


def slope(output, model):
    return torch.autograd.grad(output, model.weight, retain_graph=True)[0].item()


@pytest.mark.parametrize("num_workers", [0, 2])
def test_values_across_calls_equal_those_worked_out_on_paper(num_workers):
    with tickers((2, 3), num_workers, info_keys=["steps"]) as env:
        loop = env_loop(env, Summer(), initial_state=zeros())
        first, second = loop.send(3), loop.send(2)
    assert (first.batch_size, first.names) == ((2, 3), [None, "time"])
    assert flat(first["observation"]) == [[0, 1, 10], [0, 1, 2]]
    assert flat(first["value"]) == [[1, 3, 11], [1, 3, 6]]
    assert flat(first["bootstrap_value"]) == [[3, 6, 23], [3, 6, 10]]
    assert flat(first["next", "info", "steps"]) == [[1, 2, 1], [1, 2, 3]]
    assert flat(second["value"]) == [[23, 21], [11, 23]]
    assert flat(second["bootstrap_value"]) == [[36, 43], [23, 36]]
    assert flat(second["action"]) == [[2, 2], [1, 2]]
    assert second["logits"].shape == (2, 2, 3)


def one_row_at_a_time(row, total, steps):
    (observation,), _ = row.reset()
    for _ in range(steps):
        total += observation + 1
        (observation,), reward, terminated, truncated, _ = row.step(int(observation) % 3)
        yield total, total + observation + 1, reward
        if terminated or truncated:
            ((observation,), _), total = row.reset(), 0


@settings(max_examples=40, derandomize=True, database=None, deadline=None)
@given(
    rows=st.lists(st.tuples(st.integers(1, 6), st.booleans()), min_size=1, max_size=4),
    calls=st.lists(st.integers(1, 5), min_size=1, max_size=4),
    start=st.integers(0, 3),
)
def test_it_equals_a_loop_over_one_row_at_a_time(rows, calls, start):
    fns = [functools.partial(Ticker, *row) for row in rows]
    initial_state = (torch.full((len(rows), 1), float(start)),)
    loop = env_loop(BatchedEnv(fns, num_workers=0), Summer(), initial_state=initial_state)
    data = torch.cat([loop.send(steps) for steps in calls], 1)
    naive = torch.tensor([list(one_row_at_a_time(fn(), start, sum(calls))) for fn in fns])
    for column, key in enumerate(["value", "bootstrap_value", ("next", "reward")]):
        assert flat(data[key]) == naive[..., column].tolist(), key


def test_gradients_flow_within_a_call_and_stop_at_resets_and_between_calls():
    model = Summer()
    loop = env_loop(tickers((2, 9)), model, initial_state=zeros())
    first = loop.send(3)
    assert [slope(value, model) for value in first["value"][:, 2]] == [11, 6]
    assert first["logits"].requires_grad
    assert not first["bootstrap_value"].requires_grad
    first["value"].sum().backward()
    assert slope(loop.send(1)["value"][1, 0], model) == 4


def test_a_model_may_change_its_state_in_place_and_give_a_column_of_values():
    def model(observation, state):
        return torch.zeros(2, 3), state[0].add_(observation + 1), state

    initial_state = zeros()
    data = env_loop(tickers(), model, initial_state=initial_state).send(3)
    assert data["value"].shape == data["bootstrap_value"].shape == (2, 3, 1)
    assert flat(data["value"]) == [[1, 3, 11], [1, 3, 6]]
    assert flat(data["bootstrap_value"]) == [[3, 6, 23], [3, 6, 10]]
    assert not initial_state[0].any()


def dream(batch_size=(), action_space=None):
    """Rows count from 0 to 2 and to 3. Each reset supplies the burn-in frames 99 and 199."""

    def start(shape, generator):
        limit = 2.0 + torch.arange(shape.numel()).reshape(*shape, 1) % 2
        frames = torch.tensor([[99.0], [199.0]]).expand(*shape, 2, 1)
        return TensorDict(
            observation=torch.zeros(*shape, 1), limit=limit, burnin_obs=frames, batch_size=shape
        )

    def step(state):
        following = state["observation"] + 1
        return TensorDict(
            observation=following,
            limit=state["limit"],
            reward=torch.ones_like(following),
            terminated=following >= state["limit"],
            batch_size=state.batch_size,
        )

    action_space = action_space or gym.spaces.Discrete(3)
    return ModelEnv(step, start, action_space=action_space, batch_size=batch_size)


@pytest.mark.parametrize("batch_size", [(), (2,)])
def test_burn_in_warms_up_exactly_the_reset_rows_with_gradient(batch_size):
    model = Summer()
    loop = env_loop(dream(batch_size), model, initial_state=zeros())
    first, second = loop.send(3), loop.send(1)
    assert flat(first["value"]) == [[301, 303, 301], [301, 303, 306]]
    assert flat(first["bootstrap_value"]) == [[303, 306, 303], [303, 306, 310]]
    assert slope(first["value"][0, 2], model) == 301
    # Row 1 was reset on the last step of the first call, and its burn-in still has a gradient.
    assert flat(second["value"]) == [[303], [301]]
    assert [slope(value, model) for value in second["value"][:, 0]] == [2, 301]


def fixed(*logits):
    def model(observation, state):
        rows = len(observation)
        return torch.tensor(logits).expand(rows, -1), torch.zeros(rows), state

    return model


@pytest.mark.parametrize(
    ("epsilon", "expected"), [(0, [0.75, 0.25, 0]), (0.6, [0.5, 0.3, 0.2]), (1, [1 / 3] * 3)]
)
def test_actions_follow_the_logits_mixed_with_uniform_ones_for_each_row(epsilon, expected):
    model = fixed(*torch.tensor([3.0, 1.0, 0.0]).log().tolist())
    loop = env_loop(dream(), model, initial_state=zeros(4000), epsilon=epsilon, seed=0)
    shares = loop.send(1)["action"].flatten().bincount(minlength=3) / 4000
    assert shares.tolist() == pytest.approx(expected, abs=0.03)


def test_a_seed_repeats_the_run_gives_rows_distinct_seeds_and_leaves_torch_alone():
    before = torch.get_rng_state()
    envs = [tickers() for _ in range(3)]
    first, again, other = (
        env_loop(env, fixed(0.0, 0.0, 0.0), initial_state=(), seed=seed).send(20)
        for env, seed in zip(envs, (0, 0, 1), strict=True)
    )
    assert_same_leaves(first, again)
    assert not first["action"].equal(other["action"])
    assert envs[0].get_attr("given_seed") == (0, 1)
    assert torch.get_rng_state().equal(before)


def test_logits_count_from_the_start_of_the_action_space():
    env = BatchedEnv(ticker_fns(start=-1), num_workers=0)
    data = env_loop(env, Summer(), initial_state=zeros()).send(2)
    assert flat(data["action"]) == [[-1, 0], [-1, 0]]


@pytest.mark.parametrize("batcher", [BatchedEnv, GymVectorEnv])
@pytest.mark.filterwarnings("ignore:the rows have unlike spaces")
def test_rows_with_fewer_choices_get_only_their_own(batcher):
    def row(*counts):
        ticker = Ticker(9)
        ticker.action_space, ticker.pay = gym.spaces.MultiDiscrete(counts), sum
        return ticker

    def model(observation, state):
        return torch.zeros(2, 2, 3), torch.zeros(2), state

    env = batcher([lambda: row(3, 1), lambda: row(2, 3)], num_workers=0)
    actions = env_loop(env, model, initial_state=(), epsilon=0.5, seed=0).send(30)["action"]
    assert actions.amax(1).tolist() == [[2, 0], [1, 2]]


def test_after_a_row_fails_the_next_call_starts_every_row_afresh():
    env = tickers((9, 9))
    loop = env_loop(env, Summer(), initial_state=zeros())
    loop.send(2)
    env.set_attr("limit", [9, None])
    with pytest.raises(TypeError, match="row 1"):
        loop.send(1)
    env.set_attr("limit", 9)
    assert flat(loop.send(1)["value"]) == [[11], [11]]


@pytest.mark.parametrize("categorical", [True, False])
@pytest.mark.parametrize("batcher", ["torchrl", "vecspec"])
def test_it_runs_on_torchrls_envs_with_either_encoding_of_actions(batcher, categorical):
    envs = pytest.importorskip("torchrl.envs")
    fns = [lambda: envs.GymWrapper(Ticker(2), categorical_action_encoding=categorical)] * 2
    env = envs.SerialEnv(2, fns) if batcher == "torchrl" else BatchedEnv(fns, num_workers=0)
    data = env_loop(env, Summer(), initial_state=zeros(), seed=0).send(4)
    assert flat(data["next", "reward"]) == flat(data["observation"] % 3)
    final = data["value"] + data["next", "observation"][..., 0] + 1
    assert data["bootstrap_value"].equal(final)


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ((torch.zeros(3), torch.zeros(2), zeros()), r"logits must have shape \[2, 3\], got \[3\]"),
        ((torch.zeros(2, 4), torch.zeros(2), zeros()), r"logits .* got \[2, 4\]"),
        ((torch.full((2, 3), torch.nan), torch.zeros(2), zeros()), "logits give row 0 no"),
        ((torch.zeros(2, 3), torch.zeros(1, 2), zeros()), r"value .* \[2, 1\], got \[1, 2\]"),
        ((torch.zeros(2, 3), torch.zeros(2), zeros(1)), r"state .* got \(\[1, 1\]\)"),
        ((torch.zeros(2, 3), torch.zeros(2), torch.zeros(2, 1)), r"state .* got \[2, 1\]"),
        ((torch.zeros(2, 3), torch.zeros(2)), r"must return \(logits, value, state\)"),
    ],
)
def test_wrong_outputs_are_named_and_the_loop_keeps_its_place(outputs, message):
    faults = [outputs]
    loop = env_loop(
        tickers(),
        lambda *inputs: faults.pop() if faults else Summer()(*inputs),
        initial_state=zeros(),
    )
    with pytest.raises((ValueError, TypeError), match=message):
        loop.send(1)
    assert flat(loop.send(2)["value"]) == [[1, 3], [1, 3]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"initial_state": zeros(3)}, "row first"),
        ({"initial_state": torch.zeros(2, 1)}, "tuple of tensors"),
        ({"initial_state": zeros(), "epsilon": 1.5}, "epsilon"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        env_loop(tickers(), Summer(), **options)


def test_an_env_needs_no_more_than_the_methods_that_are_called():
    whole = tickers()
    bare = types.SimpleNamespace(reset=whole.reset, step_and_maybe_reset=whole.step_and_maybe_reset)
    data = env_loop(bare, Summer(), initial_state=zeros()).send(3)
    assert flat(data["value"]) == [[1, 3, 11], [1, 3, 6]]


def test_logits_must_be_as_wide_as_a_model_based_envs_choices():
    with pytest.raises(ValueError, match=r"logits must have shape \[2, 3\], got \[2, 2\]"):
        env_loop(dream(), fixed(0.0, 0.0), initial_state=zeros()).send(1)


def three_calls(env):
    loop = env_loop(env, Summer(), initial_state=zeros(), epsilon=0.3, seed=0)
    return torch.cat([loop.send(steps) for steps in (2, 4, 3)], 1)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("batcher", [functools.partial(SyncVectorEnv, copy=False), GymVectorEnv])
def test_a_vector_env_gives_the_steps_of_a_batched_env(batcher, mode):
    ours = three_calls(batcher(ticker_fns(), autoreset_mode=mode))
    assert_same_leaves(ours, three_calls(tickers()))


def test_a_step_spent_on_an_autoreset_is_not_valid_and_has_no_gradient():
    model = Summer()
    loop = env_loop(without_masks(ticker_fns()), model, initial_state=zeros())
    data = torch.cat([loop.send(steps) for steps in (2, 2, 4)], 1)
    assert flat(data["valid"]) == [[1, 1, 0, 1, 1, 0, 1, 1], [1, 1, 1, 0, 1, 1, 1, 0]]
    real = env_loop(tickers(), model, initial_state=zeros()).send(6)
    assert_same_leaves(data[data["valid"]].exclude("valid"), real.reshape(-1))
    idle = data[~data["valid"]]
    assert slope(idle["value"].sum() + idle["logits"].sum(), model) == 0
    assert slope(data["value"][0, 3], model) == 11


def steered(low=-1.0, high=1.0):
    """A row that pays the sum of its two continuous actions."""
    ticker = Ticker(9)
    ticker.action_space, ticker.pay = gym.spaces.Box(low, high, (2,)), sum
    return ticker


def torchrl_rows(fns):
    wrap = pytest.importorskip("torchrl.envs").GymWrapper
    return BatchedEnv([lambda fn=fn: wrap(fn()) for fn in fns])


@pytest.mark.parametrize("batcher", [BatchedEnv, GymVectorEnv, torchrl_rows])
@pytest.mark.filterwarnings("ignore:the rows have unlike spaces")
def test_a_continuous_action_is_clipped_to_its_own_rows_bounds(batcher):
    env = batcher([steered, lambda: steered(-3.0, 0.25)])
    data = env_loop(env, fixed(0.5, -2.0, -torch.inf, -torch.inf), initial_state=()).send(1)
    assert data["unclipped_action"][:, 0].tolist() == [[0.5, -2]] * 2
    assert data["action"][:, 0].tolist() == [[0.5, -1], [0.25, -2]]
    assert flat(data["next", "reward"]) == [[-0.5], [-1.75]]


@pytest.mark.parametrize(
    ("epsilon", "means", "deviations"), [(0, [1, -2], [1, 0.5]), (1, [0, 0], [9 / 3**0.5] * 2)]
)
def test_continuous_actions_are_normal_or_uniform_and_follow_the_seed(epsilon, means, deviations):
    def actions():
        env = dream(action_space=gym.spaces.Box(-9, 9, (2,)))
        model = fixed(1.0, -2.0, 0.0, -0.693)
        loop = env_loop(env, model, initial_state=zeros(4000), epsilon=epsilon, seed=0)
        return loop.send(1)["action"][:, 0]

    drawn = actions()
    assert drawn.mean(0).tolist() == pytest.approx(means, abs=0.05 * deviations[0])
    assert drawn.std(0).tolist() == pytest.approx(deviations, rel=0.05)
    assert drawn.equal(actions())


@pytest.mark.parametrize("batcher", [BatchedEnv, torchrl_rows])
@pytest.mark.parametrize(
    ("logits", "epsilon", "message"),
    [
        ((0.0, 0.0), 0, r"shape \[1, 4\] \(the means, then"),
        ((0.0, torch.nan, 0.0, 0.0), 0, "give row 0 no distribution"),
        ((0.0,) * 4, 0.1, "epsilon needs an action with bounds"),
    ],
)
def test_what_gives_no_continuous_action_is_named(batcher, logits, epsilon, message):
    env = batcher([lambda: steered(-torch.inf, torch.inf)])
    with pytest.raises(ValueError, match=message):
        env_loop(env, fixed(*logits), initial_state=(), epsilon=epsilon).send(1)


def test_a_bad_number_of_steps_and_a_closed_loop_are_refused():
    loop = env_loop(tickers(), Summer(), initial_state=zeros())
    with pytest.raises(ValueError, match="at least 1"):
        loop.send(0)
    loop.close()
    with pytest.raises(RuntimeError, match="closed"):
        loop.send(1)


def test_a_call_in_inference_mode_leaves_the_next_one_its_gradients():
    cell = torch.nn.GRUCell(1, 3)

    def model(observation, state):
        hidden = cell(observation, state[0])
        return hidden, hidden[:, 0], (hidden,)

    with tickers((2, 9)) as env:
        loop = env_loop(env, model, initial_state=(torch.zeros(2, 3),))
        with torch.inference_mode():
            loop.send(2)
        loop.send(2)["value"].sum().backward()
    assert cell.weight_hh.grad.any()
