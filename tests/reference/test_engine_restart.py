"""`on_failure="restart"`. Rows observe [row, episode, step], and a rebuilt one counts from 0."""

import copy
import os
import signal
import warnings
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces

from support.engine_rows import Echo, Flaky, die, hang, raise_unpicklable
from vecspec.reference import GymVectorEnv, RowError, WorkerDied

pytestmark = pytest.mark.filterwarnings("ignore:rebuilding", "ignore:a row is stepped after")
ZEROS = np.zeros(4, np.int64)
# The fault of row 2, where the rows run, and the rows that are lost with it.
FAULTS = {
    "raises here": (raise_unpicklable, {"num_workers": 0}, [2]),
    "raises": (raise_unpicklable, {}, [2]),
    "dies": (die, {}, [2, 3]),
}
every_fault = pytest.mark.parametrize(("fault", "place", "lost"), FAULTS.values(), ids=FAULTS)


def flaky(folder, fault, length=100, always=False, **settings):
    env_fns = [partial(Flaky, row, length, folder, fault, always) for row in range(4)]
    settings = {"num_workers": 2, "context": "fork", "on_failure": "restart"} | settings
    return GymVectorEnv(env_fns, **settings)


def rows(mask):
    return np.flatnonzero(mask).tolist()


def steps(observations):
    return observations[:, 2].tolist()


def where(lost, then, otherwise):
    return [then if row in lost else otherwise for row in range(4)]


@every_fault
@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_a_failed_row_is_truncated_at_its_last_good_observation(mode, fault, place, lost, tmp_path):
    with flaky(tmp_path, fault, autoreset_mode=mode, **place) as env:
        env.reset(seed=0)
        assert "row_failed" not in env.step(ZEROS)[4]
        (tmp_path / "step-2").touch()
        with pytest.warns(RuntimeWarning, match="rebuilding rows? 2.*(jammed|SIGKILL)"):
            observations, rewards, terminated, truncated, infos = env.step(ZEROS)
        assert rows(truncated) == rows(infos["row_failed"]) == lost and not terminated.any()
        assert rewards.tolist() == where(lost, 0, 1)
        if mode == "SameStep":
            assert [infos["final_obs"][row].tolist() for row in lost] == [[r, 0, 1] for r in lost]
            assert steps(observations) == where(lost, 0, 2)
        else:
            assert steps(observations) == where(lost, 1, 2)
        if mode == "Disabled":
            env.reset(options={"reset_mask": truncated})
        observations, _, _, truncated, infos = env.step(ZEROS)
        assert steps(observations) == where(lost, int(mode != "NextStep"), 3)
        assert "row_failed" not in infos and not truncated.any()


def test_a_hang_restarts_a_fresh_worker_with_the_rows_attributes(tmp_path):
    with flaky(tmp_path, hang, context=None, num_workers=1, timeout=1.5) as env:
        env.reset()
        env.set_attr("length", [1, 9, 1, 9])
        (tmp_path / "step-2").touch()
        assert env.step(ZEROS)[3].all()
        env.step(ZEROS)
        assert rows(env.step(ZEROS)[2]) == [0, 2]


@every_fault
def test_a_failed_reset_is_made_again_with_its_seed(fault, place, lost, tmp_path):
    with flaky(tmp_path, fault, **place) as env:
        (tmp_path / "reset-2").touch()
        assert rows(env.reset(seed=10)[1]["row_failed"]) == lost
        assert env.get_attr("seed_seen") == (10, 11, 12, 13)
        observations, _, _, truncated, _ = env.step(ZEROS)
        assert steps(observations) == [1] * 4 and not truncated.any()


@every_fault
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_an_ending_stands_when_only_its_autoreset_fails(mode, fault, place, lost, tmp_path):
    with flaky(tmp_path, fault, length=100, autoreset_mode=mode, **place) as env:
        env.set_attr("length", [9, 9, 1, 9])
        env.reset()
        (tmp_path / "reset-2").touch()
        observations, rewards, terminated, truncated, infos = env.step(ZEROS)
        assert (rewards[2], terminated[2], truncated[2]) == (1, True, False)
        if mode == "SameStep":
            assert infos["final_obs"][2].tolist() == [2, 0, 1]
        else:
            observations, _, _, truncated, infos = env.step(ZEROS)
        assert rows(infos["row_failed"]) == lost and rows(truncated) == lost[1:]
        assert steps(observations)[2] == 0


def test_rows_that_die_while_idle_answer_calls_and_report_at_their_next_step(tmp_path):
    with flaky(tmp_path, die) as env:
        env.reset()
        env.step(ZEROS)
        os.kill(env.call("pid")[0], signal.SIGKILL)
        assert env.get_attr("steps") == (0, 0, 1, 1)
        observations, _, _, truncated, _ = env.step(ZEROS)
        assert rows(truncated) == [0, 1] and steps(observations) == [1, 1, 2, 2]


@every_fault
def test_a_sent_row_that_fails_gets_one_result_and_its_neighbour_its_own(
    fault, place, lost, tmp_path
):
    with flaky(tmp_path, fault, **place) as env:
        env.reset()
        env.step(ZEROS)
        (tmp_path / "step-2").touch()
        env.send([0, 0], [3, 2])
        observations, _, _, truncated, infos = env.recv()
        assert infos["env_id"].tolist() == [2, 3]
        assert steps(observations) == [1, 2] and rows(truncated) == [0]
        env.send([0], [3])
        observations, _, _, truncated, _ = env.recv()
        assert (steps(observations), truncated[0]) == (([2], True) if 3 in lost else ([3], False))


@every_fault
@pytest.mark.parametrize("when", ["step", "reset", "construct"])
def test_a_row_that_keeps_failing_raises(when, fault, place, lost, tmp_path):
    with flaky(tmp_path, fault, always=True, **place) as env:
        env.reset()
        for name in ("step", when):
            (tmp_path / f"{name}-2").touch()
        with pytest.raises((RowError, WorkerDied), match=r"(?s)row 2.*rebuilt 5 times"):
            for _ in range(20):
                env.step(ZEROS)
        with pytest.raises(Exception, match="row 2"):
            env.step(ZEROS)


def test_one_good_step_between_failures_is_enough_and_seeds_are_new_but_repeatable(tmp_path):
    def seeds():
        with flaky(tmp_path, raise_unpicklable, num_workers=0, autoreset_mode="SameStep") as env:
            env.reset(seed=0)
            for _ in range(12):
                env.step(ZEROS)
                (tmp_path / "step-2").touch()
                env.step(ZEROS)
                yield env.get_attr("seed_seen")[2]

    first = list(seeds())
    assert first == list(seeds()) and len({None, 2, *first}) == 14


def test_a_wrong_result_leaves_no_part_of_itself_in_the_last_observation():
    class Spoils(Echo):
        def step(self, action):
            return {"a": "spoilt", "b": 1, "c": None}, 0.0, False, False, {}

    space = spaces.Dict(a=spaces.Text(3), b=spaces.Discrete(1), c=spaces.Discrete(2))
    env_fns = [partial(Spoils, space), partial(Echo, space)]
    with GymVectorEnv(env_fns, num_workers=0, on_failure="restart") as env:
        before = env.reset()[0]
        after = env.step(env.action_space.sample())[0]
    assert [after[key][0] for key in "abc"] == [before[key][0] for key in "abc"]


def test_an_error_in_a_call_is_no_failure_of_the_row(tmp_path):
    with flaky(tmp_path, die, num_workers=0) as env, warnings.catch_warnings(action="error"):
        env.reset()
        with pytest.raises(AttributeError, match="row 0"):
            env.get_attr("missing")
        assert not env.step(ZEROS)[3].any()


def test_a_copy_restarts_its_rows_too(tmp_path):
    with flaky(tmp_path, raise_unpicklable, num_workers=0) as env:
        env.reset()
        with copy.deepcopy(env) as twin:
            (tmp_path / "step-2").touch()
            failed = twin.envs[2]
            assert rows(twin.step(ZEROS)[3]) == [2] and twin.envs[2] is not failed
