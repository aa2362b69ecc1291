"""What the survey finds out about a closed simulator, and what the options for one do."""

import numpy as np
import pytest

from gallery.closed import broken_rows, correct, sim
from support.checks import check, having
from support.in_process import Closed
from vecspec.conformance.errors import CannotCheck
from vecspec.spec import Autoreset, Seeding

SINGLE = "gallery.closed.sim:SinglePuck"
AGAINST = "heterogeneous/row-equals-the-single-env"
PAYS_NOTHING = "reset/next-step-pays-nothing"


class Undeclared(sim.Pucks):
    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.metadata = {}


@pytest.mark.parametrize("mode", [sim.NEXT, sim.SAME, sim.DISABLED])
def test_an_undeclared_mode_is_found_by_running(mode):
    subject = Closed(type("Sim", (Undeclared,), {"mode": mode}))
    assert subject.profile.observed_mode is Autoreset[mode.name]


@pytest.mark.parametrize(
    ("make", "seeding"),
    [
        (sim.Pucks, Seeding.OFFSET),
        (correct.StickyActions, Seeding.DISTINCT),
        (sim.OneStream, Seeding.SHARED),
        (correct.SeededAtConstruction, Seeding.NONE),
    ],
)
def test_the_seeding_rule_is_found_by_running(make, seeding):
    assert Closed(make).traits.seeding is seeding


def test_a_simulator_that_is_declared_nondeterministic_is_accused_of_nothing():
    noisy = broken_rows.NoiseFromAnUnseededGenerator
    failures, passed = Closed(noisy, {"deterministic": False}).failures()
    assert failures == {}
    assert passed >= 20


def test_a_lost_seed_turns_one_clause_red():
    failures, _ = Closed(broken_rows.IgnoresTheSeed).failures()
    assert failures.keys() == {"seeding/same-seed-same-trace"}


class Long(sim.Pucks):
    """Ends only when it is pushed hard for long, or after 60 steps."""

    limit = 60

    def move(self, forces, live):
        self.position += live * 0.1 * (forces == 1)
        self.age += live


def push(observations):
    return np.ones((len(observations), 1), np.float32)


@pytest.mark.parametrize(
    ("options", "verdict"),
    [
        ({"max_steps": 20}, "not-exercised"),
        ({"max_steps": 60}, "pass"),
        ({"max_steps": 20, "policy": f"{__file__}:push"}, "pass"),
    ],
)
def test_episodes_are_driven_to_their_end_within_the_budget(options, verdict):
    assert Closed(Long, **options).verdict(PAYS_NOTHING) == verdict


def test_num_envs_is_the_only_width_that_is_built():
    built = set()

    def make(num_envs):
        built.add(num_envs)
        return sim.OneStream(num_envs)

    failures, _ = Closed(make, num_envs=3).failures()
    assert (failures, built) == ({}, {3})


def test_a_slow_simulator_is_judged_by_the_spaces_of_its_narrower_batch(monkeypatch):
    monkeypatch.setattr("vecspec.conformance.survey.closed.SLOW_SECONDS", -1.0)
    subject = Closed(sim.Pucks)
    assert subject.traits.slow_start
    assert subject.verdict("nested-keys/batched-spaces-match-single-spaces") == "pass"
    assert subject.failures()[0] == {}


def test_a_slow_simulator_that_refuses_the_narrower_batch_keeps_its_width(monkeypatch):
    def make(num_envs):
        if num_envs % 2:
            raise ValueError("rows come in pairs")
        return sim.Pucks(num_envs)

    monkeypatch.setattr("vecspec.conformance.survey.closed.SLOW_SECONDS", -1.0)
    assert Closed(make).verdict(PAYS_NOTHING) == "pass"


class SlightlyOff(sim.SameStep):
    def pay(self):
        return super().pay() + 1e-3


def test_the_tolerance_decides_how_far_a_row_may_be_from_the_single_env():
    strict, loose = (
        Closed(SlightlyOff, against=SINGLE, tolerance=tolerance) for tolerance in (None, 1e-2)
    )
    assert "the tolerance is 1e-05" in strict.evidence(AGAINST).findings[0].message
    assert loose.verdict(AGAINST) == "pass"


def wrong_policy(observations):
    return observations


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"policy": f"{__file__}:wrong_policy"}, "the policy failed"),
        ({"policy": f"{__file__}:SINGLE"}, "not a function"),
        ({"against": f"{__file__}:absent"}, "has no attribute"),
        ({"against": f"{__file__}:push"}, "building the single env failed"),
        ({"against": "vecspec.adapters.gymnasium_cartpole:single_env"}, "single env"),
    ],
)
def test_a_bad_option_is_the_users_error(options, complaint):
    with pytest.raises(CannotCheck, match=complaint):
        Closed(sim.Pucks, **options)


def test_a_hang_costs_one_clause():
    results = check(
        "gallery.closed.broken_resets:MaskedResetHangs", "mask", PAYS_NOTHING, timeout=3
    )
    assert having("fail", results) == {"reset/mask-restarts-chosen-rows"}
    assert results[PAYS_NOTHING].verdict == "pass"
