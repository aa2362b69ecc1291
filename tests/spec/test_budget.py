"""A costly subject gets every witness that it can afford, and is told of the others."""

from dataclasses import replace

import pytest

from gallery.probes.batch import Batch
from gallery.probes.expected import EXPECTED
from support.in_process import Surveyed
from vecspec.conformance.driving.budget import Budget

WIDTHS = "heterogeneous/any-width-is-accepted"
TARGETS = {target.partition(":")[2]: target for target in EXPECTED}


def costly(make, **measured):
    """As if the survey had measured this cost."""
    profile = Surveyed(make, {"slow_start": True}).profile
    return Surveyed(make, profile=replace(profile, **{"start_seconds": 0.1, **measured}))


@pytest.mark.parametrize(
    "name",
    ["TuplePositionsSortedAsText", "RowsSortedByName", "FailedRowsLeftOut"],
)
def test_a_subject_with_a_process_for_each_row_gets_the_rarer_witnesses(name):
    target = TARGETS[name]
    assert costly(target, workers_per_row=1).verdict(EXPECTED[target]) == "fail"


def test_a_subject_with_a_process_for_each_row_gets_a_row_beyond_32():
    target = TARGETS["PendingBitsFitThirtyTwoRows"]
    suspects = costly(target, workers_per_row=1).evidence(WIDTHS).suspects
    assert any(EXPECTED[target] in finding.claims for finding in suspects)


@pytest.mark.parametrize(
    ("measured", "widest"), [({"workers_per_row": 1}, 33), ({"start_seconds": 2.0}, 11)]
)
def test_a_witness_that_is_left_out_is_not_exercised_and_names_the_option(measured, widest):
    widths = []

    def make(env_fns):
        widths.append(len(env_fns))
        return Batch(env_fns)

    found = costly(make, **measured).evidence(WIDTHS)
    assert (found.verdict, found.basis, max(widths)) == ("not-exercised", None, widest)
    assert "--trait slow_start=false" in found.reason


def test_nothing_is_left_out_for_a_few_workers_or_with_the_option():
    profile = costly(Batch, workers_per_row=0.5).profile
    assert Budget(profile).widest is None
    asked = replace(profile.traits, slow_start=False)
    assert Budget(replace(profile, traits=asked, workers_per_row=1)).widest is None


@pytest.mark.parametrize("kind", [KeyError, IndexError, AssertionError, OSError, ZeroDivisionError])
def test_packed_exceptions_show_a_subject_that_swallows_any_one_of_them(kind):
    class Retries(Batch):
        def step_row(self, row, action):
            try:
                return super().step_row(row, action)
            except kind:
                return super().step_row(row, action)

    assert costly(Retries).verdict("lifecycle/error-reaches-the-caller") == "fail"


def test_a_witness_that_several_clauses_share_is_run_once():
    built = []

    def make(env_fns):
        built.append(len(env_fns))
        return Batch(env_fns)

    subject = Surveyed(make)
    assert subject.evidence("reset/next-step-restarts-row").verdict == "pass"
    built.clear()
    found = subject.evidence("reset/next-step-pays-nothing")
    assert (found.verdict, found.basis, built) == ("pass", "model", [])
