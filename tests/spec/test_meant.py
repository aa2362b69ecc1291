"""What a subject does on purpose fails nothing once it is declared or shown."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from gallery.probes import batch, meant
from support.in_process import Surveyed
from vecspec.spec.program import Program, counters, program, steps
from vecspec.spec.traits import parse_traits

OF_TIME = (
    "reset/declared-limit-truncates",
    "reset/step-advances-each-row-once",
    "reset/ending-step-keeps-reward",
    "reset/nothing-leaks-into-next-episode",
    "reset/declared-mode-is-real",
)
LIMIT, REPEAT = gym.wrappers.TimeLimit, meant.Repeat
WRAPPERS = {
    "limit": (lambda env: LIMIT(env, 4), {"time_limit": 4}),
    "repeat": (lambda env: REPEAT(env, 3), {"action_repeat": 3}),
    "outside": (lambda env: LIMIT(REPEAT(env, 2), 5), {"time_limit": 5, "action_repeat": 2}),
    "inside": (lambda env: REPEAT(LIMIT(env, 10), 3), {"time_limit": 10, "action_repeat": 3}),
}


def messages(subject, *ids):
    return [found.message for id in ids for found in subject.evidence(id).suspects]


@pytest.mark.parametrize("kind", [batch.Batch, batch.SameStepBatch, batch.ManualBatch])
@pytest.mark.parametrize("name", WRAPPERS)
def test_a_declared_limit_or_repeat_is_part_of_the_model(name, kind):
    wrap, traits = WRAPPERS[name]
    subject = Surveyed(partial(meant.wrapped, wrap=wrap, kind=kind), traits)
    ids = OF_TIME["time_limit" not in traits :]
    assert messages(subject, *ids) == []
    assert {subject.evidence(id).verdict for id in ids} == {"pass"}
    assert subject.traits.limit_counts_repeats == (name == "inside")


@pytest.mark.parametrize("kind", [batch.Batch, batch.SameStepBatch])
@pytest.mark.parametrize(
    ("name", "declared", "suggested"),
    [
        ("limit", {}, "time_limit=4"),
        ("limit", {"time_limit": 9}, "time_limit=4"),
        ("repeat", {}, "action_repeat=3"),
        ("outside", {"action_repeat": 2}, "time_limit=5"),
    ],
)
def test_a_failure_suggests_the_trait_that_explains_it(name, declared, suggested, kind):
    subject = Surveyed(partial(meant.wrapped, wrap=WRAPPERS[name][0], kind=kind), declared)
    told = messages(subject, "reset/step-advances-each-row-once")
    assert told and all(message.endswith(f"--trait {suggested}.") for message in told)


@pytest.mark.parametrize(
    ("target", "id"),
    [
        (
            "heterogeneous:TruncationSpreadsToNeighbours",
            "heterogeneous/rows-keep-their-own-schedule",
        ),
        ("autoreset:LastRowSkipsAFrame", "reset/step-advances-each-row-once"),
    ],
)
def test_a_fault_of_some_rows_suggests_no_trait(target, id):
    told = messages(Surveyed(f"gallery.probes.broken_{target}"), id)
    assert told and not any("--trait" in message for message in told)


def test_a_declared_repeat_must_pay_the_sum():
    class PaysTheLast(REPEAT):
        def step(self, action):
            for _ in range(self.times):
                result = self.env.step(action)
                if result[2] or result[3]:
                    break
            return result

    make = partial(meant.wrapped, wrap=lambda env: PaysTheLast(env, 3))
    subject = Surveyed(make, {"action_repeat": 3})
    assert subject.verdict("nested-keys/rewards-reach-their-row") == "fail"


def test_a_limit_out_of_reach_is_not_exercised():
    subject = Surveyed(partial(meant.limited, limit=10**6), {"time_limit": 10**6})
    found = subject.evidence("reset/declared-limit-truncates")
    assert (found.verdict, "lower one" in found.reason) == ("not-exercised", True)


@pytest.mark.parametrize("setting", ["time_limit=0", "action_repeat=101", "reward_size=two"])
def test_a_count_out_of_range_is_refused(setting):
    with pytest.raises(ValueError, match="use a whole number from 1"):
        parse_traits([setting])


@pytest.mark.parametrize(("kind", "size"), [(meant.NeedsRewardSpace, 3), (meant.TwoObjectives, 2)])
def test_a_batch_that_pays_only_vectors_gets_probes_that_do(kind, size):
    subject = Surveyed(kind)
    ids = ("nested-keys/rewards-reach-their-row", "reset/next-step-pays-nothing")
    assert (subject.traits.reward_size, messages(subject, *ids)) == (size, [])
    assert {subject.evidence(id).verdict for id in ids} == {"pass"}


def test_a_batch_that_pays_either_is_also_checked_on_vectors():
    subject = Surveyed(meant.RewardVectors)
    assert subject.traits.reward_size is None
    assert subject.verdict("nested-keys/reward-vectors-keep-their-entries") == "pass"


def test_rewards_that_are_broadcast_into_a_square_are_no_vectors():
    class Squared(batch.Batch):
        def rewards(self, rewards):
            return super().rewards(rewards)[:, None] + [0.0] * self.num_envs

    subject = Surveyed(Squared)
    assert subject.traits.reward_size is None
    assert messages(subject, "nested-keys/rewards-reach-their-row")


def test_a_saved_program_keeps_the_size_of_its_rewards():
    witness = program(counters(2, reward_size=4), *steps(1))
    assert Program.from_json(witness.as_json()) == witness


@pytest.mark.parametrize("name", ["final_observation", "terminal_observation", "terminal_obs"])
@pytest.mark.parametrize("masked", [True, False])
def test_a_final_observation_is_found_under_another_name_and_without_a_mask(name, masked):
    class Renamed(batch.SameStepBatch):
        def merge(self, infos):
            merged = super().merge(infos)
            finals, ended = merged.pop("final_obs", None), merged.pop("_final_obs", None)
            if masked:
                return merged if finals is None else merged | {name: finals, f"_{name}": ended}
            rows = zip(infos, self.latest, strict=True)
            return merged | {name: np.array([info.get("final_obs", now) for info, now in rows])}

    subject = Surveyed(Renamed)
    ids = ("reset/same-step-keeps-final-observation", "reset/final-data-only-for-ended-rows")
    assert messages(subject, *ids) == []
    assert subject.evidence(ids[0]).verdict == "pass"


def test_a_step_count_may_be_bounded_by_the_largest_int64():
    class Aged(gym.ObservationWrapper):
        def __init__(self, env):
            super().__init__(env)
            age = gym.spaces.Box(0, np.iinfo(np.int64).max, (1,), np.int64)
            self.observation_space = gym.spaces.Dict(seen=env.observation_space, age=age)

        def observation(self, observation):
            return {"seen": observation, "age": np.array([self.unwrapped.steps_taken])}

    subject = Surveyed(partial(meant.wrapped, wrap=Aged), {"changes_observations": True})
    for name in ("outputs-lie-in-declared-spaces", "batched-spaces-match-single-spaces"):
        assert subject.verdict(f"nested-keys/{name}") == "pass"
