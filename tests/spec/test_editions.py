"""An edition is a fixed set of clauses, checks and blame, whatever a later one adds."""

import importlib
import sys
from types import ModuleType

import pytest

from support.checks import ROOT
from support.in_process import Surveyed
from vecspec.spec.blame import PRECEDENCE, Channel, Feature, Situation, on
from vecspec.spec.clause import (
    CONTRACTS,
    EDITION,
    FOLDERS,
    MUST,
    SHOULD,
    Witness,
    blame_in,
    clause,
    clauses,
    driven,
)
from vecspec.spec.clauses import reset
from vecspec.spec.probes.counters import Quirk
from vecspec.spec.probes.layouts import Kind
from vecspec.spec.program import counters, program, steps
from vecspec.spec.verdicts import Basis

LATER = EDITION + 1
CORRECT = "gallery.probes.correct:NextStep"


@clause("reset/later-rule", MUST, edition=LATER)
class LaterRule:
    """A reward is right beside a truncation.

    It is a more particular cause than the one that the latest edition blames.
    """

    answers_for = on(Feature.TRUNCATION, Channel.REWARD)
    witnesses = (program(counters(2, 2), *steps(1)),)


@clause("reset/strengthened-rule", MUST, since={LATER: {"level": SHOULD}})
class StrengthenedRule:
    """A later edition asks more.

    The edition before it must not.
    """

    witnesses = (Witness(program(counters(2), *steps(1)), edition=LATER),)

    @driven(Basis.SINGLE_RUN)
    def check(bench):
        bench.require(True, "")

    @driven(Basis.EXACT, edition=LATER)
    def stronger(bench):
        bench.require(False, "Only the later edition sees this.")


@pytest.fixture
def later_edition(monkeypatch):
    section = ModuleType(__name__)
    section.LaterRule, section.StrengthenedRule = LaterRule, StrengthenedRule
    monkeypatch.setitem(sys.modules, f"{reset.__name__}.later", section)
    monkeypatch.setattr(reset, "SECTIONS", (*reset.SECTIONS, "later"))
    for cached in (clauses, blame_in):
        cached.cache_clear()
    yield
    for cached in (clauses, blame_in):
        cached.cache_clear()


def test_edition_1_has_the_order_the_levels_and_the_blame_that_were_released():
    lines = [
        " ".join(
            [c.id, c.level, *(f"{cause}:{channel or '*'}" for cause, channel in c.answers_for)]
        )
        for c in clauses(1).values()
    ]
    assert lines == (ROOT / "tests/formats/1/blame.txt").read_text().splitlines()


@pytest.mark.parametrize(
    ("edition", "blamed"),
    [(EDITION, "reset/next-step-pays-nothing"), (LATER, "reset/later-rule")],
)
def test_a_later_clause_takes_blame_only_in_its_edition(later_edition, edition, blamed):
    subject = Surveyed("gallery.probes.broken_autoreset:StaleRewardOnAutoreset", edition=edition)
    suspects = subject.evidence("reset/next-step-clears-flags").suspects
    assert blamed in {finding.clause for finding in suspects} <= clauses(edition).keys()


def test_a_later_check_witness_and_level_count_only_in_their_edition(later_edition):
    id = "reset/strengthened-rule"
    now, later = (Surveyed(CORRECT, edition=n).evidence(id) for n in (EDITION, LATER))
    assert (now.verdict, now.basis) == ("pass", "single-run")
    assert (later.verdict, later.basis) == ("fail", "exact")
    forms = [(clauses(n)[id].level, len(clauses(n)[id].witnesses)) for n in (EDITION, LATER)]
    assert forms == [(MUST, 0), (SHOULD, 1)]


def test_every_cause_has_one_place_in_the_order_of_precedence():
    assert sorted(PRECEDENCE) == sorted({*Feature, *Quirk, *Kind, *Situation})


def test_blame_goes_by_precedence_and_not_by_the_order_given():
    causes = [Situation.FRESH, Feature.OBSERVATION_SPACE, Quirk.STRIDED]
    owners = {blame_in(1).owner(given, Channel.OBSERVATION) for given in (causes, causes[::-1])}
    assert owners == {"nested-keys/memory-layout-does-not-matter"}


@pytest.mark.parametrize("contract", CONTRACTS)
def test_every_file_with_a_clause_is_a_section(contract):
    name = FOLDERS.get(contract, contract)
    files = (ROOT / "spec/clauses" / name).glob("*.py")
    written = {path.stem for path in files if "@clause(" in path.read_text(encoding="utf-8")}
    assert written == set(importlib.import_module(f"vecspec.spec.clauses.{name}").SECTIONS)
