"""Edition 2 asks less where a library's own docs or entry points speak for it. Edition 1 stays."""

import pytest

from gallery.dialects.correct_simulators import IsaacLabStyle, LeggedGymStyle
from support.in_process import Surveyed
from vecspec.adapters.simulator import SimulatorAdapter

BROKEN = "gallery.probes.broken_heterogeneous"
VALUES, DTYPES = (
    f"heterogeneous/unlike-rows-{r}" for r in ("are-kept-exactly", "keep-their-dtypes")
)


def test_a_promoted_dtype_is_no_lost_value():
    first, second = (Surveyed(f"{BROKEN}:UnlikeDtypesPromoted", edition=n) for n in (1, 2))
    assert first.verdict(VALUES) == "fail"
    assert (second.verdict(VALUES), second.verdict(DTYPES)) == ("pass", "fail")


@pytest.mark.parametrize(
    ("target", "trait", "clause"),
    [
        (f"{BROKEN}:UnlikeKeysDropped", "alike_rows", VALUES),
        (
            "gallery.probes.broken_lifecycle:StepBeforeResetAllowed",
            "resets_when_built",
            "lifecycle/step-before-reset-is-refused",
        ),
    ],
)
def test_a_trait_excuses_a_subject_in_edition_2_only(target, trait, clause):
    verdicts = [Surveyed(target, {trait: True}, edition=n).verdict(clause) for n in (1, 2)]
    assert verdicts == ["fail", "unsupported"]


def test_only_a_simulator_in_the_style_of_rsl_rl_counts_as_reset_when_built():
    like_mjlab = IsaacLabStyle(2)
    like_mjlab.get_observations = dict
    assert not SimulatorAdapter(like_mjlab).traits.resets_when_built
    assert SimulatorAdapter(LeggedGymStyle(2)).traits.resets_when_built
