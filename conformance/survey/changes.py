"""Tells a subject that changes the probes' values on purpose from one that mixes them up."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from vecspec.conformance.driving.rig import Rig
from vecspec.conformance.driving.run import Run
from vecspec.conformance.survey.tools import (
    try_calls,
)
from vecspec.spec import model
from vecspec.spec.clauses.witnesses import LIVE
from vecspec.spec.probes import counters as rules
from vecspec.spec.probes.counters import State
from vecspec.spec.program import Reset, steps
from vecspec.spec.values import difference, leaves


def note_on_changes(names: Sequence[str]) -> str:
    what = " and ".join(name.removeprefix("changes_") for name in names)
    return (
        f"It changes the probes' {what}, so these are checked by relations between runs. "
        f"If that is a fault, pass --trait {names[0]}=false."
    )


def changed_on_purpose(run: Run) -> dict[str, bool]:
    """A value counts as changed on purpose only if that happens in every row, and is no mix-up."""
    observations, rewards, actions = [], [], []
    for tick, record in enumerate(run.records):
        for row, (seen, visited) in enumerate(zip(record.results, record.visited, strict=True)):
            if seen is None or not visited:
                continue
            probe, state = run.probes[row], visited[-1]
            observations.append((row, rules.observe(probe, state), seen.observation))
            if state.step:
                rewards.append((row, _paid(run, visited), seen.reward))
                given = rules.after_step(probe, state, rules.action_for(probe, row, tick))
                actions.append((row, given.action, state.action))
    traits, width = run.judge.traits, len(run.probes)
    varied = any(difference(observations[0][2], seen) for *_, seen in observations)
    lost = varied and not any(_traceable(wanted, seen) for _, wanted, seen in observations)
    return {
        "changes_observations": bool(traits.changes_observations)
        or ((traits.wrapper or lost) and varied and _transformed(observations, width)),
        "changes_rewards": traits.wrapper and _transformed(rewards, width),
        "changes_actions": bool(traits.changes_actions)
        or (traits.wrapper and _transformed(actions, width)),
    }


def clips_rewards(rig: Rig) -> bool:
    """Whether rewards are held within bounds so wide that a few steps do not reach them."""
    run, _ = try_calls(rig, LIVE, [Reset(11), *steps(60)])
    paid = [
        (_paid(run, visited), seen.reward)
        for record in run.records[1:]
        for seen, visited in zip(record.results, record.visited, strict=True)
        if seen and visited and visited[-1].step
    ]
    with suppress(TypeError, ValueError):
        wanted, got = np.array(paid, float).T
        return bool((wanted != got).any() and (wanted.clip(got.min(), got.max()) == got).all())
    return False


def _paid(run: Run, visited: list[State]) -> Any:
    return model.paid(run.probes[visited[-1].row], visited[-run.judge.traits.action_repeat :])


def _traceable(wanted: Any, seen: Any) -> bool:
    """Whether the probe's value is still there, if only in part or in another shape."""
    with suppress(TypeError, ValueError):
        ours, theirs = (np.ravel(next(leaves(value))).astype(float) for value in (wanted, seen))
        return bool(ours[2] and np.array_equal(ours[1:3], theirs[1:3]))
    return False


def _transformed(values: list[tuple[int, Any, Any]], width: int) -> bool:
    def explained(wanted: Any, seen: Any) -> bool:
        if any(difference(other, seen) is None for _, other, _ in values):
            return True
        with suppress(TypeError, ValueError):  # by rounding, or by a stray dimension
            ours, theirs = np.asarray(wanted, float).ravel(), np.asarray(seen, float).ravel()
            whole = np.array_equal(theirs, np.trunc(ours)) or np.array_equal(theirs, np.round(ours))
            return whole or np.allclose(theirs, ours, rtol=2e-3, atol=0)
        return False

    return len({row for row, wanted, seen in values if not explained(wanted, seen)}) == width
