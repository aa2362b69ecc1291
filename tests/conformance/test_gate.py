import pytest

from support.made_up_reports import MUST, SHOULD, made_up
from vecspec.conformance.gate import Gate
from vecspec.conformance.known_failures import KnownFailure

KNOWN = [KnownFailure(MUST, "*", "why", "known.txt, line 1")]


def decide(gate, *reports):
    for report in reports:
        gate.annotate(report)
    return gate.decide(reports)


@pytest.mark.parametrize(
    ("verdicts", "gate", "status"),
    [
        ({MUST: "pass", SHOULD: "unsupported"}, Gate(), 0),
        ({MUST: "fail"}, Gate(), 1),
        ({SHOULD: "fail"}, Gate(), 0),
        ({SHOULD: "fail"}, Gate(strict=True), 1),
        ({MUST: "fail"}, Gate(KNOWN), 0),
        ({MUST: "fail", SHOULD: "fail"}, Gate(KNOWN, strict=True), 1),
        ({MUST: "pass"}, Gate(KNOWN), 1),
        ({SHOULD: "pass"}, Gate(KNOWN), 0),
        ({MUST: "not-run", SHOULD: "pass"}, Gate(KNOWN), 0),
        ({MUST: "unsupported", SHOULD: "pass"}, Gate(required=[MUST]), 1),
        ({MUST: "not-exercised", SHOULD: "pass"}, Gate(required=[MUST]), 1),
        ({MUST: "fail"}, Gate(KNOWN, required=[MUST]), 1),
        ({MUST: "pass"}, Gate(required=[MUST]), 0),
        ({MUST: "unsupported", SHOULD: "not-exercised"}, Gate(), 2),
        ({MUST: "pass", SHOULD: "error"}, Gate(), 2),
        ({MUST: "fail", SHOULD: "error"}, Gate(), 1),
    ],
)
def test_the_exit_status(verdicts, gate, status):
    assert decide(gate, made_up(verdicts))[0] == status


def test_a_stale_entry_is_named_by_its_line():
    _, (cause,) = decide(Gate(KNOWN), made_up({MUST: "pass"}))
    assert cause.startswith("known.txt, line 1") and "no longer fails" in cause


def test_one_configuration_is_enough_for_an_entry_or_a_requirement():
    assert decide(Gate(KNOWN), made_up({MUST: "fail"}), made_up({MUST: "pass"}))[0] == 0
    reports = made_up({MUST: "pass"}), made_up({MUST: "unsupported"})
    assert decide(Gate(required=[MUST]), *reports)[0] == 0


def test_a_target_cannot_ride_on_another_ones_passes():
    reports = made_up({MUST: "pass"}), made_up({MUST: "unsupported"}, group="other")
    assert decide(Gate(), *reports) == (2, ["other: no clause was exercised."])


def test_a_cuda_check_does_not_pass_without_a_device_clause():
    assert decide(Gate(), made_up({MUST: "pass"}, device="cuda"))[0] == 2
    placed = {"device/results-are-on-the-batch-device": "pass"}
    assert decide(Gate(), made_up(placed, device="cuda"))[0] == 0
