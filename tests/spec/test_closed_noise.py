"""Edition 2 finds a noisy simulator's faults, says what was left, and raises no false alarm."""

import numpy as np
import pytest
from gymnasium import vector

from gallery.closed import broken_resets, broken_robots, broken_rows, correct, robots, rovers, sim
from gallery.closed.noise import Sensors, Wind, under
from support.in_process import Closed, Surveyed
from vecspec.spec.clause import ON_RECORDINGS, clauses

LEAKS = "reset/nothing-leaks-into-next-episode"
RESTARTS = "reset/same-step-restarts-row"
TOTALS = "nested-keys/totals-restart-with-the-episode"
STRONGER = [
    LEAKS,
    RESTARTS,
    "reset/next-step-restarts-row",
    "reset/same-step-keeps-final-observation",
    "reset/mask-restarts-chosen-rows",
    *(
        id
        for id, item in clauses(2).items()
        if any(c.serves is ON_RECORDINGS and 2 in (c.edition, item.edition) for c in item.checks)
    ),
]
"""The clauses to which edition 2 adds a relation."""
ROBOTS = [
    value for value in vars(robots).values() if getattr(value, "__module__", "") == robots.__name__
]


def message(make, clause):
    (finding,) = Closed(make).evidence(clause).findings
    return finding.message


@pytest.mark.parametrize("make", ROBOTS)
def test_a_correct_noisy_simulator_is_accused_of_nothing(make):
    seed = ROBOTS.index(make)
    subject = Closed(make, {"slow_start": seed % 3 == 2}, seed=100 * seed)
    evidence = [subject.evidence(clause) for clause in STRONGER]
    assert [found.message for one in evidence for found in one.findings] == []
    assert sum(one.verdict == "pass" for one in evidence) >= 5


@pytest.mark.parametrize(
    ("make", "seed", "clause"),
    [
        (robots.SlipsOnOneSide, 1000, "heterogeneous/row-ignores-its-neighbours"),
        (robots.SlipsWhenPushedHard, 10000, RESTARTS),
        (correct.OneStreamThatActionsDrawFrom, 1000, "reset/mask-restarts-chosen-rows"),
        (correct.OneStreamThatActionsDrawFrom, 9000, "heterogeneous/rows-keep-their-own-schedule"),
    ],
)
def test_a_coincidence_is_no_fault(make, seed, clause):
    subject = Closed(make, {"slow_start": seed % 3 == 0}, seed=seed)
    assert subject.verdict(clause) != "fail"


@pytest.mark.parametrize(
    ("make", "noise", "clause"),
    [
        (broken_resets.ClockSurvivesAutoreset, Wind, LEAKS),
        (broken_resets.RareStateSurvivesAutoreset, Wind, LEAKS),
        (broken_resets.ResetsInSilence, Sensors, "reset/episode-ends-when-row-says"),
    ],
)
def test_noise_does_not_blind_edition_2(make, noise, clause):
    assert Closed(under(noise, make)).verdict(clause) == "fail"


def test_edition_1_keeps_its_checks_and_its_blame():
    assert Closed(broken_robots.ClockOutlivesAFall, edition=1).verdict(LEAKS) == "not-exercised"
    drawing = Closed(broken_rows.NoiseFromTheGlobalGenerator, edition=1)
    assert drawing.verdict("seeding/same-seed-same-trace") == "fail"
    cached = Closed(broken_robots.KeepsItsFirstState, edition=1)
    assert cached.verdict("seeding/autoreset-continues-the-stream") == "fail"


@pytest.mark.parametrize(
    ("make", "clause"),
    [
        (broken_robots.HasACurriculum, "reset/nothing-is-carried-over"),
        (broken_robots.KeepsItsFirstState, "seeding/episodes-begin-differently"),
        (broken_robots.LivesOnTheGlobalGenerator, "seeding/global-generators-are-left-alone"),
        (broken_rows.NoiseFromTheGlobalGenerator, "seeding/global-generators-are-left-alone"),
    ],
)
def test_what_may_be_meant_fails_one_should_and_nothing_else(make, clause):
    assert Closed(make).failures()[0].keys() == {clause}
    assert clauses()[clause].level == "SHOULD"


def test_a_failure_names_the_entries_and_the_attributes_that_were_left():
    told = message(broken_robots.LastActionSurvives, RESTARTS)
    assert "the entries that differ: obs[2])" in told
    assert told.endswith("outlive an autoreset, and not an explicit reset: `last_action`.")


class HeatIsNeverCleared(sim.Pucks):
    def restart(self, mask):
        heat = self.heat.copy()
        super().restart(mask)
        self.heat = heat


def test_a_failure_names_what_no_reset_clears():
    assert message(HeatIsNeverCleared, LEAKS).endswith("these outlive a reset: `heat`.")


def test_a_failure_says_that_the_row_stood_still():
    told = message(
        broken_robots.OthersWaitForARestart, "heterogeneous/rows-keep-their-own-schedule"
    )
    assert "The row stood still" in told


class Endless(sim.Pucks):
    max_episode_length = 5000

    def flags(self):
        return ~self.everyone, self.age >= self.max_episode_length


def test_a_subject_whose_episodes_do_not_end_is_told_the_option():
    subject = Closed(Endless, max_steps=30)
    assert "--max-steps 5001" in subject.profile.notes[-1]
    assert "--max-steps 5001" in subject.evidence("reset/next-step-pays-nothing").reason


@pytest.mark.parametrize(("late", "verdict"), [(-1, "pass"), (1, "pass"), (2, "fail")])
def test_a_declared_limit_may_strike_one_step_early_or_late(late, verdict):
    class Declares(rovers.IsaacStyle):
        def flags(self):
            return super().flags()[0], self.age >= self.max_episode_length + late

    assert Closed(Declares, num_envs=4).verdict("reset/declared-limit-is-real") == verdict


class RepeatsActions(vector.VectorWrapper):
    def __init__(self, num_envs):
        super().__init__(rovers.Selecting(num_envs))

    def step(self, actions):
        self.env.move(actions)
        self.env.age += 1
        return self.env.step(actions)


def test_a_limit_under_a_wrapper_may_count_other_steps():
    assert Closed(RepeatsActions).verdict("reset/declared-limit-is-real") == "unsupported"


def test_a_policy_may_draw_from_the_subjects_global_generator():
    subject = Closed(broken_robots.LivesOnTheGlobalGenerator, policy=f"{__file__}:explore")
    assert subject.verdict("seeding/same-seed-same-trace") == "pass"


def explore(observations):
    return np.float32(np.random.uniform(-1, 1, (len(observations), 1)))


class Counts(vector.VectorWrapper):
    """Adds each row's running length to the infos."""

    def __init__(self, env_fns):
        super().__init__(vector.SyncVectorEnv(env_fns, autoreset_mode=sim.SAME))
        self.length = np.zeros(self.num_envs, int)

    def reset(self, *, seed=None, options=None):
        self.length[(options or {}).get("reset_mask", slice(None))] = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, actions):
        *results, terminated, truncated, infos = self.env.step(actions)
        length = self.length + 1
        self.length = length * ~self.clears(terminated, truncated)
        return *results, terminated, truncated, infos | {"steps": length}

    def clears(self, terminated, truncated):
        return terminated | truncated


class CountsAcrossTimeLimits(Counts):
    def clears(self, terminated, truncated):
        return terminated


@pytest.mark.parametrize(("make", "verdict"), [(Counts, "pass"), (CountsAcrossTimeLimits, "fail")])
def test_a_wrappers_totals_are_followed_on_probes(make, verdict):
    assert Surveyed(make).verdict(TOTALS) == verdict
