"""A closed clause passes only on evidence, whatever the noise, the budget and the thresholds."""

import re
from importlib import import_module
from pathlib import Path

import pytest

from gallery.closed import broken_resets, broken_rows, broken_values, correct, lookalikes, sim
from gallery.closed.expected import EXPECTED, ISOLATED, OPTIONS, named, short
from gallery.closed.noise import Gusts, Sensors, Wind, under
from support.in_process import Closed
from vecspec.spec.closed import limits

PLAIN = [target for target in EXPECTED if not any(word in target for word in ISOLATED)]
LEAKS = "reset/nothing-leaks-into-next-episode"
# One generator for all leaves these without their fault, which is about the rows' own.
OWN_STREAMS = (
    "Overlap",
    "ListGives",
    "MaskCounts",
    "ShareADefault",
    "NextSeed",
    "SkipsADraw",
    "TakesAnyLength",
)
SAMPLE = ("ClockSurvivesA", "InSilence", "RareState", "Neighbour", "NoAction", "OneStepOld")
SAMPLE += ("ThoughDisabled",)


def simulator(target):
    module, _, name = target.partition(":")
    return getattr(import_module(module), name)


@pytest.fixture
def target(request):
    if not (request.config.getoption("--whole-gallery") or any(w in request.param for w in SAMPLE)):
        pytest.skip("only with --whole-gallery")
    return request.param


def is_newer(target):
    """Only edition 2 has the clause, or gives it the blame."""
    return any(word in target for word in ("robots", "rovers", "NoiseFromTheGlobal"))


def can_be_noisy(target):
    return issubclass(simulator(target), sim.Pucks) and not any(w in target for w in OWN_STREAMS)


@pytest.mark.parametrize("edition", [1, 2])
@pytest.mark.parametrize("noise", [Wind, Sensors, Gusts])
@pytest.mark.parametrize(
    "target",
    [t for t in PLAIN if ".broken_" in t and not is_newer(t) and can_be_noisy(t)],
    ids=short,
    indirect=True,
)
def test_noise_never_turns_a_fault_into_a_pass(target, noise, edition):
    if noise is Gusts and "TakesNewEntropy" in target:
        pytest.skip("where no run repeats, new entropy changes nothing")
    subject = Closed(under(noise, simulator(target)), edition=edition, **OPTIONS.get(target, {}))
    clauses = {LEAKS} if "LastRowKeepsItsHeat" in target else named(target)
    assert {subject.verdict(clause) for clause in clauses} <= {"fail", "not-exercised"}


@pytest.mark.parametrize("target", PLAIN, ids=short, indirect=True)
def test_a_slow_start_hides_no_fault(target):
    subject = Closed(target, {"slow_start": True}, **OPTIONS.get(target, {}))
    assert {subject.verdict(clause) for clause in named(target)} == {"fail"}


class PaysOneAlways(broken_rows.PaysTheNeighbour):
    def pay(self):
        return super().pay() * 0 + 1

    mode = sim.SAME


@pytest.mark.parametrize(
    ("make", "clause", "verdict", "basis"),
    [
        (sim.Pucks, "reset/next-step-restarts-row", "pass", "exact"),
        (correct.WindySameStep, "reset/same-step-restarts-row", "pass", "appearance"),
        (sim.Windy, "reset/mask-restarts-chosen-rows", "pass", "appearance"),
        (sim.Pucks, "nested-keys/rewards-reach-their-row", "pass", "exact"),
        (PaysOneAlways, "nested-keys/rewards-reach-their-row", "not-exercised", None),
        (
            broken_values.RewardsInAColumn,
            "nested-keys/rewards-reach-their-row",
            "fail",
            "single-run",
        ),
        (under(Sensors, sim.Pucks), "reset/mask-keeps-last-observation", "not-exercised", None),
    ],
)
def test_a_verdict_says_what_it_rests_on(make, clause, verdict, basis):
    evidence = Closed(make, edition=1).evidence(clause)
    assert (evidence.verdict, evidence.basis) == (verdict, basis)


def test_the_single_env_vouches_for_what_no_relation_shows():
    subject = Closed(sim.Pucks, against="gallery.closed.sim:SinglePuck")
    assert subject.evidence("nested-keys/rewards-reach-their-row").basis == "single-env"


def long_lived(simulator):
    def flags(self):
        return ~self.everyone, self.age >= 300

    def observe(self):
        return simulator.observe(self) % 7

    return type(simulator.__name__, (simulator,), {"flags": flags, "observe": observe})


@pytest.mark.parametrize(
    ("make", "clause"),
    [
        (broken_resets.MaskKeepsTheClock, "reset/mask-restarts-chosen-rows"),
        (broken_resets.MaskClearsEveryClock, "reset/mask-spares-other-rows"),
        (broken_resets.HeatSurvivesAutoreset, LEAKS),
        (broken_values.CountsTheRefusedStep, "lifecycle/refused-step-advances-no-row"),
    ],
)
def test_a_fault_that_shows_only_at_a_distant_time_limit_is_found(make, clause):
    assert Closed(long_lived(make), num_envs=3).verdict(clause) == "fail"


MOVED = {
    "ROUNDING": 1e-9,
    "GROWTH": 1,
    "SEED_SHARE": 100,
    "TRAVEL_SHARE": 100,
    "UNLIKELY": 1e-300,
    "COINCIDENCE": 1e-12,
    "DISTINCT": 1.01,
    "RARE_MATCH": 0.9,
    "REDRAWN": 1,
    "MARGIN": -1,
    "JITTER": 0,
    "USUALLY": 1.01,
    "SELDOM": -1,
    "FEW": 100,
    "ENOUGH": 200,
    "MANY": 1000,
    "HELD_STEPS": 100,
    "LONG_STEPS": 200,
    "THREAD_SECONDS": 0,
    "JUMP": 100,
    "SEEDS": 5,
}
"""A value of each threshold at which the subject that pins it gets another verdict."""
PINS = dict(
    re.findall(r"(?ms)^([A-Z_]+) = .*?Pinned by `(\w+)`", Path(limits.__file__).read_text())
)
ACCUSED = {
    lookalikes.RoundingGrows: "seeding/noise-follows-the-seed",
    lookalikes.TerminalLooksLikeTheStart: "reset/same-step-keeps-final-observation",
}
"""The clause that accuses a correct subject, once its threshold has moved."""


@pytest.mark.parametrize("name", [name for name in vars(limits) if name.isupper()])
def test_a_threshold_is_pinned_by_its_subject(name, monkeypatch):
    monkeypatch.setattr(limits, name, MOVED[name])
    for make, clause in ACCUSED.items():
        if make.__name__ == PINS[name]:
            assert Closed(make, edition=1).verdict(clause) == "fail"
            return
    (target,) = (target for target in EXPECTED if short(target) == PINS[name])
    (clause,) = named(target)
    assert Closed(target, edition=1 + is_newer(target)).verdict(clause) != "fail"
