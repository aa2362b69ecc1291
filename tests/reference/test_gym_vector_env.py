import array
import copy
import pickle
import threading
from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.error import ClosedEnvironmentError, ResetNeeded
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import SyncVectorEnv
from gymnasium.vector.utils import iterate

from support.checks import ROOT
from support.engine_loops import both_loops
from support.engine_rows import Counter, Echo, Scripted, counters
from vecspec.reference import GymVectorEnv, RowError

local = partial(GymVectorEnv, num_workers=0)
anywhere = pytest.mark.parametrize("num_workers", [0, 2])
unlike = pytest.mark.filterwarnings("ignore:the rows have unlike spaces")
needs_modes = pytest.mark.skipif(
    not hasattr(gymnasium.vector, "AutoresetMode"), reason="Gymnasium 1.0 has one mode"
)


def assert_same(ours, theirs):
    assert data_equivalence(ours, theirs, exact=True), (ours, theirs)


def every_space():
    dtypes = [*"?bBhHiIlLefd"]
    return spaces.Dict(
        boxes=spaces.Tuple([spaces.Box(0, 1, (2,), np.dtype(code).type) for code in dtypes]),
        image=spaces.Box(0, 255, (2, 3, 1), np.uint8),
        scalar=spaces.Box(-1, 1, ()),
        empty=spaces.Box(-1, 1, (0,)),
        choice=spaces.Discrete(3, start=-1),
        choices=spaces.MultiDiscrete([[2, 3], [4, 5]]),
        bits=spaces.MultiBinary(3),
        text=spaces.Text(5),
        sequence=spaces.Sequence(spaces.Discrete(4)),
        graph=spaces.Graph(spaces.Box(0, 1, (2,)), spaces.Discrete(2)),
        either=spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1, (1,))]),
    )


@needs_modes
@pytest.mark.parametrize(
    ("mode", "num_workers"),
    [("NextStep", 0), ("Disabled", 0), ("SameStep", 0), ("SameStep", "auto")],
)
def test_cartpole_gives_the_trace_of_sync_vector_env(mode, num_workers):
    env_fns = [lambda: gymnasium.make("CartPole-v1", max_episode_steps=14)] * 5
    theirs = SyncVectorEnv(env_fns, autoreset_mode=mode)
    with GymVectorEnv(env_fns, autoreset_mode=mode, num_workers=num_workers) as ours:
        assert ours.metadata == theirs.metadata
        assert ours.observation_space == theirs.observation_space
        assert ours.action_space == theirs.action_space
        assert_same(ours.reset(seed=0), theirs.reset(seed=0))
        ours.action_space.seed(0)
        for _ in range(60):
            actions = ours.action_space.sample()
            result = ours.step(actions)
            assert_same(result, theirs.step(actions))
            ended = result[2] | result[3]
            if mode == "Disabled" and ended.any():
                assert_same(*(env.reset(options={"reset_mask": ended}) for env in (ours, theirs)))


@anywhere
def test_float64_actions_reach_the_rows_unrounded(num_workers):
    env_fns = [partial(gymnasium.make, "Pendulum-v1")] * 2
    with GymVectorEnv(env_fns, num_workers=num_workers) as ours:
        theirs = SyncVectorEnv(env_fns)
        assert_same(ours.reset(seed=1), theirs.reset(seed=1))
        for dtype in (np.float64, np.float32, np.float64):
            actions = np.array([[0.1], [-0.7]], dtype)
            assert_same(ours.step(actions), theirs.step(actions))


def test_gymnasiums_vector_wrappers_work():
    wrappers = gymnasium.wrappers.vector
    env = local([partial(gymnasium.make, "CartPole-v1", max_episode_steps=3)] * 2)
    wrapped = wrappers.NormalizeObservation(wrappers.RecordEpisodeStatistics(env))
    with closing(wrapped) as outer:
        outer.reset(seed=0)
        infos = [outer.step(np.array([0, 1]))[4] for _ in range(3)][-1]
    assert infos["episode"]["l"].tolist() == [3, 3]
    assert env.closed


@anywhere
@both_loops
def test_every_space_crosses_intact_in_both_directions(num_workers):
    env_fns = [lambda: Echo(every_space())] * 3
    with GymVectorEnv(env_fns, num_workers=num_workers, autoreset_mode="same_step") as env:
        assert env.reset()[0] in env.observation_space
        env.action_space.seed(0)
        actions = env.action_space.sample()
        assert_same(env.step(actions)[0], actions)
        fresh, *_, infos = env.step(actions)
        assert fresh in env.observation_space
        for final, action in zip(
            infos["final_obs"], iterate(env.action_space, actions), strict=True
        ):
            assert_same(final, action | {"scalar": np.asarray(action["scalar"])})


@anywhere
@unlike
@both_loops
def test_rows_that_differ_in_structure_come_as_a_tuple_of_rows(num_workers):
    singles = [spaces.Box(0, 1, (2,)), spaces.Dict(a=spaces.Discrete(3), b=spaces.Text(3))]
    with GymVectorEnv([partial(Echo, space) for space in singles], num_workers=num_workers) as env:
        assert env.observation_space == env.action_space == spaces.Tuple(singles)
        env.reset()
        actions = env.action_space.sample()
        assert_same(env.step(actions)[0], actions)
        with pytest.raises(ValueError, match="length 1, but there are 2 rows"):
            env.step(actions[:1])


@unlike
def test_rows_that_differ_only_in_bounds_stay_arrays_and_keep_their_bounds():
    singles = [spaces.Dict(a=spaces.Box(0, n, (1,)), b=spaces.Discrete(n, start=1)) for n in (2, 5)]
    with local([partial(Echo, space) for space in singles]) as env:
        assert env.observation_space["a"].high.tolist() == [[2], [5]]
        assert env.action_space["b"] == spaces.MultiDiscrete([2, 5], start=[1, 1])
        assert env.reset()[0] in env.observation_space


@anywhere
@both_loops
def test_reused_arrays_and_infos_are_taken_before_the_autoreset(num_workers):
    with GymVectorEnv(counters(1, 2), num_workers=num_workers, autoreset_mode="SameStep") as env:
        env.reset()
        result = observations, *_, infos = env.step([1, 1])
        assert observations.tolist() == [[0, 1, 0], [1, 0, 1]]
        assert infos["_final_obs"].tolist() == infos["_final_info"].tolist() == [True, False]
        assert (
            infos["final_obs"][0].tolist() == infos["final_info"]["state"][0].tolist() == [0, 0, 1]
        )
        assert infos["final_info"]["trail"].tolist() == [[1], None]
        kept = copy.deepcopy(result)
        env.step([0, 0])
    assert_same(result, kept)


@needs_modes
@both_loops
def test_a_discrete_final_observation_has_the_type_that_the_row_gave_it():
    space = spaces.Tuple([spaces.Discrete(3)] * 2)
    env_fns = [partial(Scripted, space, observation=(1, np.int64(2)), terminated=True)]
    finals = []
    for kind in (local, SyncVectorEnv):
        with closing(kind(env_fns, autoreset_mode="SameStep")) as env:
            env.reset()
            finals.append(env.step(np.zeros(1, int))[4]["final_obs"][0])
    assert_same(*finals)


@pytest.mark.filterwarnings("ignore:.*selects no row")
@both_loops
def test_a_masked_reset_spares_the_other_rows_and_their_pending_autoreset():
    with local(counters(1, 1, 5)) as env:
        env.reset()
        env.step([0, 0, 0])[0][:] = 99
        options = {"reset_mask": np.array([True, False, False]), "level": [2]}
        observations, infos = env.reset(seed=10, options=options)
        assert observations.tolist() == [[0, 1, 0], [1, 0, 1], [2, 0, 1]]
        assert infos["_state"].tolist() == [True, False, False]
        assert env.get_attr("seed_seen") == (10, None, None)
        env.get_attr("options_seen")[0]["level"].clear()
        assert options["level"] == [2]
        assert "reset_mask" in options
        assert_same(env.reset(options={"reset_mask": np.zeros(3, bool)}), (observations, {}))
        assert env.step([0, 0, 0])[0].tolist() == [[0, 1, 1], [1, 1, 0], [2, 0, 2]]


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([1, 2.5], np.float64),
        ([True, 3], np.int64),
        ([np.float32(0.5), np.float32(1)], np.float32),
        ([2**60 + 1, 0.5], object),
        ([2**70, 1], object),
        ([-1, np.uint64(2**63 + 1)], object),
        (["a", None], object),
        ([{"x": 1}, 2], object),
        ([np.array([1, 2]), np.array([0.5, 1])], np.float64),
        ([np.array([1, 2]), np.array([1])], object),
    ],
)
@both_loops
def test_infos_keep_their_values_when_rows_disagree_on_the_type(values, dtype):
    infos = [{"k": value} for value in values] + [{}]
    with local([partial(Scripted, info=info) for info in infos]) as env:
        env.reset()
        merged = env.step([0, 0, 0])[4]
    assert merged["k"].dtype == dtype
    assert merged["_k"].tolist() == [True, True, False]
    assert all(np.array_equal(merged["k"][row], values[row]) for row in range(2))


def test_infos_of_different_workers_are_merged_without_loss():
    infos = [{"a": 1, "b": {"x": 1}, "c": {"x": 1}}, {"a": 0.5, "b": {"y": 2}, "c": "text"}]
    with GymVectorEnv([partial(Scripted, info=info) for info in infos], num_workers=2) as env:
        env.reset()
        merged = env.step([0, 0])[4]
        assert merged["a"].tolist() == [1, 0.5]
        assert (merged["b"]["y"].tolist(), merged["b"]["_y"].tolist()) == ([0, 2], [False, True])
        assert merged["c"].tolist() == [{"x": 1}, "text"]
        env.set_attr("info", {})
        assert env.step([0, 0])[4] == {}


@pytest.mark.parametrize(
    "observation",
    [[1, 2], (1, 2), array.array("h", [1, 2]), np.array([1, 0, 2], ">i2")[::2], np.arange(1, 3)],
)
@both_loops
def test_a_leaf_only_has_to_convert_exactly(observation):
    space = spaces.Box(0, 9, (2,), np.int16)
    with local([partial(Scripted, space, observation=observation)]) as env:
        env.reset()
        assert_same(env.step([0])[0], np.array([[1, 2]], np.int16))


@both_loops
def test_rounding_float64_to_a_float32_space_is_not_silent():
    with local([partial(Scripted, spaces.Box(0, 1, (1,)), observation=np.array([0.1]))]) as env:
        env.reset()
        with pytest.warns(UserWarning, match="float64, but its space has float32"):
            assert env.step([0])[0] == np.float32(0.1)


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ({"observation": {"arm": np.zeros(1, np.int8)}}, r"\['arm'\] has shape \(1,\)"),
        ({"observation": {"arm": np.int8(0)}}, r"\['arm'\] has shape \(\)"),
        ({"observation": {"arm": np.zeros(2)}}, r"\['arm'\] has dtype float64"),
        ({"observation": {"arm": [0, 300]}}, r"\['arm'\].*cannot hold"),
        ({"observation": {"arm": np.array([0, 200], np.uint8)}}, r"\['arm'\].*cannot hold"),
        ({"observation": {"arm": [None, None]}}, r"\['arm'\] must hold real numbers"),
        ({"observation": {"leg": [0, 0]}}, r"has keys \['leg'\]"),
        ({"observation": {"arm": [0, 0], "leg": 0}}, r"has keys \['arm', 'leg'\]"),
        ({"reward": np.ones(1)}, r"reward has shape \(1,\)"),
        ({"terminated": None}, "terminated must hold real numbers"),
        ({"info": [1]}, "info must be a dict"),
    ],
)
@both_loops
def test_a_wrong_result_is_an_error_that_names_the_row_and_the_leaf(results, message):
    space = spaces.Dict(arm=spaces.Box(0, 9, (2,), np.int8))
    with local([partial(Scripted, space), partial(Scripted, space, **results)]) as env:
        env.reset()
        with pytest.raises(RowError, match=f"row 1 .*{message}"):
            env.step([0, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda env: env.step([0]), "length 1, but there are 2 rows"),
        (lambda env: env.step(0), "there are 2 rows"),
        (lambda env: env.step([[0], [0]]), r"shape \(2, 1\)"),
        (lambda env: env.step([0.5, 0]), "cannot hold"),
        (lambda env: env.reset(seed=[1]), "1 seeds for 2 rows"),
        (lambda env: env.reset(seed=[1, -1]), "0 or more"),
        (lambda env: env.reset(seed=1.5), "whole number"),
        (lambda env: env.reset(options={"reset_mask": np.ones(3, bool)}), r"shape \(3,\)"),
        (lambda env: env.reset(options={"reset_mask": np.array([0, 1])}), "must be bool"),
        (lambda env: env.set_attr("length", [1]), "1 values"),
    ],
)
@both_loops
def test_bad_input_is_refused_and_no_row_advances(call, message):
    with local(counters(5, 5)) as env:
        env.reset()
        with pytest.raises((TypeError, ValueError), match=message):
            call(env)
        assert env.step([0, 0])[0].tolist() == [[0, 0, 1], [1, 0, 1]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"env_fns": []}, "empty"),
        ({"env_fns": Counter}, "must be a list"),
        ({"env_fns": [Counter()]}, "cannot be called"),
        ({"env_fns": [dict]}, "row 0 .* not a Gymnasium env"),
        ({"num_workers": -1}, "0 or more"),
        ({"num_workers": 1.5}, "whole number"),
        ({"num_workers": "all"}, "'auto'"),
        ({"timeout": 0}, "positive"),
        ({"context": "thread"}, "'fork'"),
        ({"on_failure": "ignore"}, "'restart'"),
        ({"max_concurrency": 0}, "1 or more"),
        ({"worker": print}, "private protocol"),
        ({"autoreset_mode": "later"}, "NextStep"),
        ({"observation_mode": "any"}, "'same'"),
        ({"env_fns": [partial(Counter, threading.Lock())], "num_workers": 1}, "num_workers=0"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        GymVectorEnv(**{"env_fns": [Counter]} | arguments)


def test_calls_out_of_order_are_errors():
    with local(counters(5, 5)) as env:
        with pytest.raises(ResetNeeded):
            env.step([0, 0])
        with pytest.raises(ResetNeeded):
            env.reset(options={"reset_mask": np.array([True, False])})
        assert env.get_attr("steps") == (0, 0)
    for call in (env.reset, env.render, lambda: env.step([0, 0])):
        with pytest.raises(ClosedEnvironmentError):
            call()


@anywhere
def test_attributes_calls_and_close_reach_the_rows_in_order(num_workers, tmp_path):
    env_fns = [partial(Counter, row, closed_file=tmp_path / str(row)) for row in range(3)]
    with GymVectorEnv(env_fns, num_workers=num_workers) as env:
        env.reset(seed=[5, None, 0])
        assert env.np_random_seed[::2] == (5, 0)
        assert env.render() == ("row 0", "row 1", "row 2")
        assert env.call("evaluate", function=lambda: 7) == (7, 7, 7)
        env.set_attr("length", [1, 2, 1])
        with pytest.raises(AttributeError, match="row 0"):
            env.get_attr("missing")
        assert env.step([0, 0, 0])[2].tolist() == [True, False, True]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0", "1", "2"]
    assert "autoreset_mode" not in Counter.metadata


@anywhere
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_by_itself_with_a_pending_autoreset(duplicate, num_workers):
    actions, mask = np.zeros(2, np.int64), {"reset_mask": np.array([False, True])}

    def go_on(env):
        return [env.reset(options=mask), *(env.step(actions) for _ in range(3))]

    with GymVectorEnv([lambda: Counter(0, 2), Counter], num_workers=num_workers) as env:
        env.reset(seed=0)
        assert [env.step(actions)[2][0] for _ in range(2)] == [False, True]
        with duplicate(env) as twin:
            theirs = go_on(twin)
        assert_same(go_on(env), theirs)


def test_a_copy_of_an_env_that_was_never_reset_needs_a_reset():
    with local(counters(2)) as env, copy.deepcopy(env) as twin, pytest.raises(ResetNeeded):
        twin.step(np.zeros(1, np.int64))


@anywhere
@pytest.mark.parametrize("kind", [FileNotFoundError, TimeoutError, KeyError, AttributeError])
def test_a_rows_error_keeps_its_class(kind, num_workers):
    class Failing(Counter):
        def fail(self):
            raise kind("no level")

    with GymVectorEnv([Failing], num_workers=num_workers) as env:
        with pytest.raises(kind, match=r"row 0.*no level") as caught:
            env.call("fail")
        assert isinstance(caught.value, RowError)


@pytest.mark.parametrize(
    ("mode", "workers", "expected"),
    [("NextStep", 0, [0, 1, 0]), ("SameStep", 1, [0, 1, 1]), ("Disabled", 0, [0, 0, 3])],
)
def test_an_env_that_the_first_release_pickled_goes_on(mode, workers, expected):
    """Each was pickled on the step that ended row 0's first episode. The file never changes."""
    stored = pickle.loads((ROOT / "tests/formats/1/gym-vector-envs.pickle").read_bytes())
    with pickle.loads(stored[mode]) as env:
        assert (env.num_workers, env.on_failure) == (workers, "raise")
        env.send([0, 0])
        assert env.recv()[0].tolist() == [expected, [1, 0, 3]]


def boxes(*sizes):
    return [partial(Scripted, spaces.Box(0, high, (size,))) for size, high in sizes]


def step_past_the_end(env_fns):
    with GymVectorEnv(env_fns, autoreset_mode="Disabled") as env:
        env.reset()
        env.step([0])
        env.step([0])


def reset_no_row(env_fns):
    with GymVectorEnv(env_fns) as env:
        env.reset()
        env.reset(options={"reset_mask": np.zeros(1, bool)})


@pytest.mark.parametrize(
    ("env_fns", "use", "message"),
    [
        (boxes((1, 1), (1, 2)), GymVectorEnv, "observation_space .*row 1"),
        (boxes((1, 1), (2, 1)), partial(GymVectorEnv, observation_mode="different"), "row 1"),
        ([Scripted, partial(Scripted, action_space=spaces.Discrete(3))], GymVectorEnv, "action_sp"),
        (counters(1), step_past_the_end, "after its episode has ended"),
        (counters(1), reset_no_row, "selects no row"),
        (counters(1), lambda env_fns: GymVectorEnv(env_fns).call("reset"), "'reset' on the rows"),
    ],
)
def test_what_gymnasium_would_refuse_gives_a_warning(env_fns, use, message):
    with pytest.warns(UserWarning, match=message):
        use(env_fns)


@pytest.mark.filterwarnings("error")
def test_what_gymnasium_accepts_gives_no_warning():
    GymVectorEnv(boxes((1, 1), (1, 2)), observation_mode="different").close()
    with GymVectorEnv(counters(1, 9), autoreset_mode="Disabled") as env:
        env.reset()
        env.reset(options={"reset_mask": env.step([0, 0])[2]})
        assert env.step([0, 0])[0].tolist() == [[0, 1, 1], [1, 0, 2]]
