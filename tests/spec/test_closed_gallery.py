"""Relations catch each broken closed simulator under the right clause, and accuse no right one."""

import inspect

import pytest

from gallery.closed import (
    broken_resets,
    broken_robots,
    broken_rovers,
    broken_rows,
    broken_values,
    correct,
    lookalikes,
    sim,
)
from gallery.closed.expected import EXPECTED, ISOLATED, OPTIONS, named, short
from gallery.dialects import expected as dialects
from support.checks import check, having
from support.in_process import Closed
from vecspec.spec.clause import ON_BATCHES, ON_RECORDINGS, clauses


def subjects(*modules):
    return [
        f"{module.__name__}:{name}"
        for module in modules
        for name, value in vars(module).items()
        if inspect.isclass(value) and value.__module__ == module.__name__ and name[0] != "_"
    ]


@pytest.mark.parametrize("target", EXPECTED, ids=short)
def test_a_broken_simulator_fails_the_clause_that_names_its_fault(target):
    options = OPTIONS.get(target, {})
    if any(word in target for word in ISOLATED):
        assert having("fail", check(target, *named(target), **options)) == named(target)
    else:
        subject = Closed(target, **options)
        assert {subject.verdict(clause) for clause in named(target)} == {"fail"}


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    "target", [*subjects(correct), "gallery.closed.wrappers:NormalisedSimulator"], ids=short
)
def test_a_correct_simulator_fails_nothing(target):
    if any(word in target for word in ISOLATED):
        results = check(target, "reset/next-step", "seeding/same", "instances-are")
        assert results["ownership/instances-are-independent"].verdict == "unsupported"
        assert len(having("pass", results)) == len(results) - 1
    else:
        failures, passed = Closed(target).failures()
        assert failures == {}
        assert passed >= 20


@pytest.mark.sampled(2)
@pytest.mark.parametrize("target", subjects(lookalikes), ids=short)
def test_a_task_that_looks_like_a_fault_is_not_accused(target):
    subject = Closed(target)
    words = ("observation", "episode", "restarts", "autoreset-continues", "infos-reach", "noise")
    verdicts = {id: subject.verdict(id) for id in clauses() if any(word in id for word in words)}
    assert [id for id, verdict in verdicts.items() if verdict == "fail"] == []
    assert "pass" in verdicts.values()


def test_the_single_env_clears_what_only_looks_wrong():
    target, clause = f"{__file__}:LimitPaysNothing", "reset/ending-step-keeps-reward"
    (finding,) = Closed(target).evidence(clause).findings
    assert "--against" in finding.message
    against = f"{__file__}:SingleLimitPaysNothing"
    assert Closed(target, against=against).verdict(clause) == "pass"


class LimitPaysNothing(sim.Pucks):
    def pay(self):
        return super().pay() * (self.age < self.limit)


class SingleLimitPaysNothing(sim.SinglePuck):
    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        return observation, reward * (not truncated), terminated, truncated, info


def test_one_fault_turns_few_clauses_red(request):
    plain = [target for target in EXPECTED if not any(word in target for word in ISOLATED)]
    for target in plain[:: 1 if request.config.getoption("--whole-gallery") else 50]:
        subject = Closed(target, **OPTIONS.get(target, {}))
        failures, _ = subject.failures()
        assert named(target) <= failures.keys(), target
        assert len(failures) <= 4, (target, failures)


def test_every_broken_simulator_is_expected_to_fail_something():
    broken = subjects(broken_resets, broken_robots, broken_rovers, broken_rows, broken_values)
    assert set(broken) <= set(EXPECTED)


def test_every_closed_check_has_a_broken_simulator():
    closed = (ON_RECORDINGS, ON_BATCHES)
    checked = {id for id, item in clauses().items() for c in item.checks if c.serves in closed}
    shown = {clause for target in EXPECTED for clause in named(target)}
    assert shown <= checked <= shown | set(dialects.EXPECTED.values())
