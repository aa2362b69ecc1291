"""The kit catches each broken batch under the right clause, and accuses no correct one."""

import importlib
import inspect
import pkgutil
import statistics

import pytest

import gallery
from gallery import probes
from gallery.probes import expected
from support.checks import check, having
from support.follow_ups import followed_up
from support.in_process import Surveyed
from vecspec.spec.blame import Channel, Situation
from vecspec.spec.clause import EDITION, blame_in, clauses

BROKEN = expected.EXPECTED
SLOW_TO_SHRINK = ("EpisodeCountWraps", "SlowAutoresetIsLeftBehind", "SlowStepRaises")


def modules(prefix):
    names = (found.name for found in pkgutil.iter_modules(probes.__path__))
    return [
        importlib.import_module(f"gallery.probes.{name}")
        for name in names
        if name.startswith(prefix)
    ]


def subjects(prefix):
    return [
        f"{module.__name__}:{name}"
        for module in modules(prefix)
        for name, value in vars(module).items()
        if inspect.isclass(value) and value.__module__ == module.__name__ and name[0] != "_"
    ]


def named(ids):
    return {ids} if isinstance(ids, str) else set(ids)


def patience(target):
    return {"timeout": 3} if "Hangs" in target else {}


@pytest.mark.parametrize("target", BROKEN, ids=lambda target: target.partition(":")[2])
def test_a_broken_batch_fails_the_clause_that_names_its_fault(target):
    ids = named(BROKEN[target])
    if target.endswith(SLOW_TO_SHRINK):
        (id,) = ids
        assert id in {found.clause for found in Surveyed(target).evidence(id).suspects}
        return
    ways = [{}, {"isolated": True}, {"every_witness": True}]  # the cheapest first
    if patience(target) or any(id.startswith("lifecycle/") for id in ids):
        ways = [{"isolated": True}, {"isolated": True, "every_witness": True}]
    reports = (followed_up(target, *ids, **way, **patience(target)) for way in ways)
    assert any({result.verdict for result in one.results} == {"fail"} for one in reports)


def test_one_fault_turns_few_clauses_red(request):
    sample = list(BROKEN)[:: 1 if request.config.getoption("--whole-gallery") else 60]
    results = {target: check(target, **patience(target)) for target in sample}
    red = {target: having("fail", one) for target, one in results.items()}
    print(*(f"{len(ids)} {target} {sorted(ids)}" for target, ids in red.items()), sep="\n")
    assert not any(having("error", one) for one in results.values())
    assert all(named(BROKEN[target]) <= ids for target, ids in red.items())
    assert statistics.median(map(len, red.values())) <= 3


@pytest.mark.sampled(7)
@pytest.mark.parametrize("target", subjects("correct"), ids=lambda name: name.partition(":")[2])
def test_a_correct_batch_fails_nothing(target):
    results = check(target)
    assert {id: results[id] for id in having("fail", results) | having("error", results)} == {}
    assert len(having("pass", results)) >= 70


def test_every_broken_batch_is_expected_to_fail_something():
    assert set(subjects("broken_")) == set(BROKEN)


def test_every_clause_has_a_broken_subject():
    kinds = (found.name for found in pkgutil.iter_modules(gallery.__path__) if found.ispkg)
    tables = (
        importlib.import_module(f"gallery.{kind}.expected").EXPECTED.values() for kind in kinds
    )
    shown = {id for table in tables for ids in table for id in named(ids)}
    assert set(clauses()) == shown


def test_each_kind_of_divergence_has_exactly_one_clause():
    topics = [topic for item in clauses().values() for topic in item.answers_for]
    assert len(topics) == len(set(topics))
    assert all(
        blame_in(EDITION).owner([Situation.ANY], channel) in clauses() for channel in Channel
    )
