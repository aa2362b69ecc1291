"""The `async` contract catches each broken pool under one clause, and accuses no correct one."""

import pytest

from gallery.asynchronous import broken, correct, pools
from gallery.asynchronous.expected import EXPECTED
from gallery.probes.batch import Batch
from support.checks import check, having
from support.in_process import Surveyed
from vecspec.conformance.errors import CannotCheck
from vecspec.spec.clause import clauses

ASYNC = [id for id in clauses() if id.startswith("async/")]
SLOW_ROW = "async/slow-row-holds-up-no-other"


def verdicts(target, ids=ASYNC):
    subject = Surveyed(target)
    return {id: subject.evidence(id).verdict for id in ids}


def targets(module):
    return [
        f"{module.__name__}:{name}"
        for name, value in vars(module).items()
        if name.startswith("closed_")
        or (getattr(value, "__module__", "") == module.__name__ and name[0] != "_")
    ]


def short(target):
    return target.partition(":")[2]


def test_every_broken_pool_is_expected_to_fail_something():
    assert set(targets(broken)) == set(EXPECTED)


@pytest.mark.parametrize("target", EXPECTED, ids=short)
def test_a_broken_pool_fails_the_clause_that_names_its_fault(target):
    clause = EXPECTED[target]
    if "Hangs" in target:
        assert check(target, clause, timeout=3)[clause].finding.fatal
    else:
        assert verdicts(target, [clause]) == {clause: "fail"}


@pytest.mark.parametrize("name", ["IdsSorted", "SendSortsIdsAlone", "ActionIsAView"])
def test_one_fault_fails_one_clause(name):
    target = f"{broken.__name__}:{name}"
    assert [id for id, verdict in verdicts(target).items() if verdict == "fail"] == [
        EXPECTED[target]
    ]


def test_the_plain_pool_passes_every_clause():
    assert set(verdicts(pools.Pool).values()) == {"pass"}


@pytest.mark.sampled(4)
@pytest.mark.parametrize("target", targets(correct), ids=short)
def test_a_correct_pool_fails_nothing(target):
    found = verdicts(target)
    assert [id for id, verdict in found.items() if verdict == "fail"] == []
    assert found["async/history-equals-lockstep"] == "pass"
    assert list(found.values()).count("pass") >= 8


def test_a_class_of_no_library_is_checked_in_lockstep_as_well():
    subject = Surveyed(correct.OfNoLibrary)
    assert (subject.traits.send, subject.traits.receive) == ("any", "exactly")
    assert subject.verdict("reset/mask-spares-other-rows") == "pass"


def test_rows_that_run_in_the_caller_do_not_pass_what_they_cannot_fail():
    ids = ["async/timeout-bounds-the-call", "async/timeout-loses-nothing", SLOW_ROW]
    assert set(verdicts(correct.StepsInTheSend, ids).values()) == {"not-exercised"}


def test_a_fault_that_lockstep_has_as_well_is_not_reported_again():
    class PaysDouble(pools.Pool):
        def rewards(self, rewards):
            return 2 * super().rewards(rewards)

    assert "fail" not in verdicts(PaysDouble, ASYNC[:4]).values()


def test_a_failure_replays_call_for_call():
    clause = "async/one-result-for-each-request"
    first, second = (Surveyed(broken.IdsSorted).evidence(clause).findings for _ in range(2))
    assert first == second
    assert "the result under its id is row" in first[0].message


def test_a_subject_without_send_is_unsupported_and_never_built():
    built = []
    subject = Surveyed(lambda env_fns: built.append(1) or Batch(env_fns))
    built.clear()
    assert {subject.evidence(id).verdict for id in ASYNC} == {"unsupported"}
    assert not built


def test_a_pool_without_lockstep_gets_the_async_contract_alone():
    results = check("gallery.asynchronous.pools:EnvPoolLike", "reset/", "async/history")
    assert set(results) - having("unsupported", results) == {"async/history-equals-lockstep"}
    assert having("pass", results) == {"async/history-equals-lockstep"}


def test_edition_1_refuses_a_pool_without_lockstep():
    with pytest.raises(CannotCheck, match="rows that step together"):
        Surveyed(pools.EnvPoolLike, edition=1)
