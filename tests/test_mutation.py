"""The mutation benchmark counts what its page says that it counts."""

from dataclasses import replace
from importlib import import_module

import pytest

from support.checks import ROOT

SUBJECT = "gallery.closed.rovers:IsaacStyle"


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    monkeypatch.setattr("gc.freeze", lambda: None)
    module = import_module("mutation.__main__")
    monkeypatch.setitem(module.mutants.SUBJECTS, "simulators", (SUBJECT,))
    return module


def test_a_simulators_task_is_not_mutated(benchmark):
    population = benchmark.mutants.population("simulators")
    assert {mutant.function for mutant in population} == {"seed", "restart", "reset", "step"}
    assert not [m for m in population if m.function == "restart" and "= 1" in m.after]


@pytest.mark.parametrize(
    ("old", "new", "effect", "clause"),
    [
        ("len(ended) > 0", "len(ended)", "none", None),
        ("self.age += 1", "self.age += 2", "silent", "reset/declared-limit-is-real"),
        ("self.pay()", "self.paid", "raises", "reset/step-advances-each-row-once"),
    ],
)
def test_a_mutant_is_told_by_its_effect(benchmark, tmp_path, old, new, effect, clause):
    step = next(m for m in benchmark.mutants.population("simulators") if m.function == "step")
    mutant, path = replace(step, after=step.before.replace(old, new)), tmp_path / "log"
    known = "lifecycle/step-before-reset-is-refused"
    benchmark.Log(path, again=False).get(SUBJECT, lambda: [known])
    first = [known, "reset/declared-limit-is-real"]
    outcome = benchmark.judge(mutant, False, first, benchmark.Log(path, again=False))
    assert (outcome["effect"], outcome["clause"]) == (effect, clause)
