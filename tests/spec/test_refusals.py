"""A refusal counts as a pass only where the subject chose to refuse."""

from dataclasses import replace

import pytest

from gallery.probes.batch import Batch
from support.in_process import Surveyed
from vecspec.conformance.driving.evidence import gather_evidence
from vecspec.spec.clause import clauses


class NeverSteps(Batch):
    def step_rows(self, actions):
        raise RuntimeError("no step works")


@pytest.mark.parametrize(
    "clause",
    [
        "lifecycle/step-before-reset-is-refused",
        "nested-keys/actions-are-not-clipped",
        "nested-keys/non-finite-rewards-are-not-hidden",
    ],
)
def test_a_subject_that_refuses_every_step_passes_no_clause_by_that(clause):
    assert Surveyed(Batch).evidence(clause).verdict == "pass"
    assert Surveyed(NeverSteps).evidence(clause).verdict == "not-exercised"


def test_a_batch_that_the_kit_dares_not_build_has_not_been_refused():
    item, subject = clauses()["heterogeneous/declared-spaces-cover-every-row"], Surveyed(Batch)
    hung = frozenset({"heterogeneous/refusal-comes-at-construction"})
    found = gather_evidence(item, replace(subject._rig(subject.profile, item.id), avoid=hung))
    assert (found.verdict, found.reason) == ("not-exercised", f"blocked by {min(hung)}")
