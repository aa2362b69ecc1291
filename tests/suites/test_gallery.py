"""What `nox -s gallery` checks: every subject, where the project's tests take a sample."""

import pytest

from gallery.closed import expected as closed
from gallery.probes import expected as probes
from gallery.tensordict import expected as tensordict
from support import ledger
from support.checks import check, having
from support.follow_ups import statuses
from vecspec.spec.clause import clauses

BROKEN = {**probes.EXPECTED, **closed.EXPECTED, **tensordict.ON_CPU}


def options(target):
    return {"timeout": 5} if "Hangs" in target else closed.OPTIONS.get(target, {})


@pytest.mark.parametrize("slow_start", ["slow_start=false", "slow_start=true"])
@pytest.mark.parametrize("isolation", ["fork", "spawn"])
@pytest.mark.parametrize("target", BROKEN)
def test_a_broken_subject_is_caught(target, isolation, slow_start):
    ids = {BROKEN[target]} if isinstance(BROKEN[target], str) else set(BROKEN[target])
    results = check(target, *ids, isolation=isolation, traits=[slow_start], **options(target))
    assert ids <= having("fail", results)


@pytest.mark.parametrize("target", ledger.recorded())
def test_the_verdicts_of_edition_1_are_those_of_the_ledger(target):
    seen = {id: one.verdict for id, one in check(target, edition=1, **options(target)).items()}
    mend = f"If the ledger was wrong, its line becomes:\n{ledger.line(target, seen)}"
    assert seen == ledger.recorded()[target], mend


@pytest.mark.parametrize("target", probes.EXPECTED)
def test_a_stand_alone_script_tells_a_broken_subject_from_a_correct_one(target):
    ids = {BROKEN[target]} if isinstance(BROKEN[target], str) else set(BROKEN[target])
    pooled = [id for id in ids if clauses()[id].answers_for]
    isolated = "Hangs" in target
    seen = {statuses(target, id, isolated=isolated, **options(target)) for id in pooled} - {None}
    if not seen:
        pytest.skip("it does not fail on a program in Gymnasium's API")
    assert seen == {(1, 0)}
