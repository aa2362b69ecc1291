"""Runs a training loop on its witnesses, once for all clauses, and sums up what that showed."""

from __future__ import annotations

import itertools
import random
import sys
from collections.abc import Iterator, Sequence, Set
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from vecspec.conformance.driving.rig import Rig, subject_traceback
from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.reports.loop_table import tabulate_mistake
from vecspec.spec.clause import MUST, clauses
from vecspec.spec.loop.critic import value
from vecspec.spec.loop.entries import Collection, Columns, Unreadable, collected, read_columns
from vecspec.spec.loop.history import History
from vecspec.spec.loop.judge import judge
from vecspec.spec.loop.review import Aspect, Mistake, Review
from vecspec.spec.loop.summary import Summary, clause_for
from vecspec.spec.loop.witnesses import BATCHES, WITNESSES, LoopWitness
from vecspec.spec.probes.counters import Quirk
from vecspec.spec.probes.gymnasium_env import Journal
from vecspec.spec.probes.loop_env import LoopProbeEnv, ProbeBatch
from vecspec.spec.traits import Autoreset, Traits, spell
from vecspec.spec.verdicts import Finding, SubjectRaised

_LENT = (
    "Entries change after they were stored, when the env lends its buffers (as with copy=False)."
)
_COPY = "With an env that does not, that is right. Copy what the loop keeps, before the next step."


def summarise(rig: Rig) -> Summary:
    """Raises `CannotCheck` if what the loop returns cannot be read."""
    traits = rig.profile.traits
    try:
        summary = _attempt(rig, replace(traits, lends_buffers=False))
    except Unreadable as error:
        raise CannotCheck(str(error)) from None
    if summary.findings:
        summary = _with_advice(rig, summary)
    if traits.lends_buffers and Aspect.RUNNING in summary.held:
        summary = _with_lending(rig, summary)
    return summary


def _attempt(rig: Rig, traits: Traits, witnesses: Sequence[LoopWitness] = WITNESSES) -> Summary:
    try:
        runs = [run_loop(rig, witness, traits) for witness in witnesses]
    except SubjectRaised as raised:
        if raised.in_adapter:
            raise
        detail = subject_traceback(raised.error)
        found = Finding(clause_for(Aspect.RUNNING), f"The call {raised}.", detail=detail)
        return Summary({Aspect.RUNNING: found}, obstacles=dict.fromkeys(Aspect, Aspect.RUNNING))
    review = judge(runs, traits, rig.settings.tolerance)
    findings = {aspect: _finding(aspect, found, runs) for aspect, found in review.mistakes.items()}
    held = frozenset({Aspect.RUNNING, *review.held})
    return Summary(findings, tuple(review.keys), held, review.obstacles, _notes(review, runs))


def run_loop(rig: Rig, witness: LoopWitness, traits: Traits) -> Collection:
    """Without an autoreset mode, the loop gets constructors and builds its own batch."""
    seed, action = rig.settings.seed % 2**31, "control" if traits.box_actions else "discrete"
    quirks = (Quirk.REUSES_ARRAYS,) if traits.lends_buffers and not traits.autoreset else ()
    probes = [
        replace(probe, action=action, quirks=probe.quirks + quirks) for probe in witness.probes
    ]
    with ExitStack() as stack:
        journal = Journal()
        stack.callback(journal.discard)
        given: Any = [
            partial(LoopProbeEnv, p, row, journal.path, seed) for row, p in enumerate(probes)
        ]
        if traits.autoreset:
            given = ProbeBatch(given, traits.autoreset, traits.lends_buffers)
        _seed_generators(seed)
        results = _results(rig, given, witness, stack)
        calls = [(one.instance, one.state) for one in journal.read() if one.event != "close"]
    return collected(History(probes, calls), results, witness.steps)


def _seed_generators(seed: int) -> None:
    """So that a loop which draws its actions from these fails the same way each time."""
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def _results(rig: Rig, given: Any, witness: LoopWitness, stack: ExitStack) -> list[Columns]:
    """Each batch is copied before the next is asked for. A learner is done with it by then."""
    blame = clause_for(Aspect.RUNNING)
    label = f"collect({len(witness.probes)} rows, steps={witness.steps})"
    with rig.calling(label, blame=blame):
        returned = rig.source.call(given, value=value, steps=witness.steps)
    if not isinstance(returned, Iterator):
        return [read_columns(returned)]
    stack.callback(rig.attempt, "close", getattr(returned, "close", lambda: None), blame)
    results: list[Columns] = []
    for number in range(1, BATCHES + 1):
        with rig.calling(f"{label}, batch {number}", blame=blame):
            taken = list(itertools.islice(returned, 1))
        results += map(read_columns, taken)
    return results


def _finding(aspect: Aspect, mistakes: Sequence[Mistake], runs: Sequence[Collection]) -> Finding:
    def at_the_edge(mistake: Mistake) -> bool:
        step = mistake.place.departure if mistake.place else None
        return bool(step and step.end.ending and mistake.batch.ends_with(step))

    # From the middle of an episode, if there is one, lest the example seem to be about short ones.
    first = min(mistakes, key=lambda mistake: mistake.place is None or mistake.place.step < 2)
    message = first.message
    if len(mistakes) > 1:
        where = ", and only on a batch's last step" * all(map(at_the_edge, mistakes))
        message += f" This happens {len(mistakes)} times{where}."
    run = next(run for run in runs if first.batch in run.batches)
    return Finding(clause_for(aspect), message, tabulate_mistake(first, run))


def _notes(review: Review, runs: Sequence[Collection]) -> tuple[str, ...]:
    form = "yields batches of" if len(runs[0].batches) > 1 else "returns"
    notes = [f"It {form} {', '.join(review.keys)}.", *review.notes]
    if ignored := runs[0].batches[0].columns.ignored:
        notes.append(f"Its other keys are not checked: {', '.join(ignored)}.")
    return tuple(dict.fromkeys(notes))


def _other_envs(traits: Traits, raised: bool) -> list[dict[str, Any]]:
    """The traits that a user may have forgotten to declare."""
    modes = [mode for mode in Autoreset if traits.autoreset not in (None, mode)]
    changes: list[dict[str, Any]] = [{"autoreset": mode} for mode in modes if ProbeBatch.has(mode)]
    if raised and not traits.box_actions:
        changes += [{**change, "box_actions": True} for change in ({}, *changes)]
    return changes


def _with_advice(rig: Rig, summary: Summary) -> Summary:
    """Say with each failure on which other env the loop would be right."""
    traits, findings = replace(rig.profile.traits, lends_buffers=False), summary.findings
    for change in _other_envs(traits, Aspect.RUNNING in findings):
        mended = _mended(rig, replace(traits, **change), findings.keys())
        env = [f"{change['autoreset']} autoreset"] if "autoreset" in change else []
        env += ["Box actions"] * ("box_actions" in change)
        options = " ".join(f"--trait {name}={spell(one)}" for name, one in change.items())
        advice = (
            f"With {' and '.join(env)}, the loop would be right. If that is what it trains with, "
            f"check it with {options}."
        )
        if mended:
            told = {aspect: _told(findings[aspect], after=advice) for aspect in mended}
            return replace(summary, findings={**findings, **told})
    return summary


def _mended(rig: Rig, traits: Traits, wrong: Set[Aspect]) -> Set[Aspect]:
    """The wrong aspects that are right on another env, unless a MUST clause fails there."""
    for witnesses in (WITNESSES[-1:], WITNESSES):  # the smallest rules most envs out
        try:
            left = _attempt(rig, traits, witnesses).findings
        except Unreadable:
            return set()
        if wrong <= left.keys() or any(clauses()[f.clause].level is MUST for f in left.values()):
            return set()
    return wrong - left.keys()


def _with_lending(rig: Rig, owned: Summary) -> Summary:
    """Whatever goes wrong only with lent buffers is the mistake of keeping them."""
    kept = Aspect.KEPT
    try:
        lent = _attempt(rig, rig.profile.traits).findings
        new = [lent[aspect] for aspect in Aspect if aspect in lent and aspect not in owned.findings]
    except Unreadable as error:
        new = [Finding("", f"Then {error}.")]
    if new and kept not in owned.findings:
        found = replace(_told(new[0], _LENT, _COPY), clause=clause_for(kept))
        return replace(owned, findings={**owned.findings, kept: found})
    return owned if kept in owned.obstacles else replace(owned, held=owned.held | {kept})


def _told(finding: Finding, before: str = "", after: str = "") -> Finding:
    return replace(finding, message="\n".join(filter(None, (before, finding.message, after))))
