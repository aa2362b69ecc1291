"""Names the attributes of a simulator that a reset has left as they were.

That is said beside a failure, and never decides one: the kit cannot know what an attribute is for.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from vecspec.spec.closed import limits, runs
from vecspec.spec.closed.actions import Script
from vecspec.spec.closed.dialect.repeating import stepped_history
from vecspec.spec.closed.dialect.starts import Region
from vecspec.spec.closed.differences import equal
from vecspec.spec.closed.lab import Lab, Session
from vecspec.spec.closed.recording import Seen, point_of
from vecspec.spec.closed.relation import if_possible
from vecspec.spec.program import Reset
from vecspec.spec.traits import Seeding
from vecspec.spec.values import difference
from vecspec.spec.verdicts import Divergence


def beside_autoreset(lab: Lab, found: Divergence) -> Divergence:
    """Those that an autoreset leaves outside the values that explicit resets give them."""
    run, ends = runs.main(lab), runs.endings(lab, followed=1)
    ending = ([e for e in ends if e.row == found.row and e.following <= found.tick] or ends[:1])[-1]

    def work(session: Session) -> list[str]:
        lab.perform(session, run.script[: ending.following + 1])
        left, explicit = session.attributes(), []
        for _ in range(limits.MANY if left else 0):
            session.do(Reset())
            explicit.append(session.attributes())
        return [
            name
            for name, value in left.items()
            if all(name in one and one[name].shape == value.shape for one in explicit)
            and not Region.around(
                np.array([point_of(one[name][ending.row]) for one in explicit])
            ).holds(point_of(value[ending.row]))
            and not _is_result(run.at(ending.following, ending.row), value[ending.row])
        ]

    names, _ = if_possible(lab.using, work) or (None, None)
    return _with_hint(found, names, "an autoreset, and not an explicit reset")


def beside_reset(lab: Lab, found: Divergence) -> Divergence:
    """Those that differ after the same reset, between two instances with other pasts."""
    pasts: tuple[Script, Script]
    if lab.traits.seeding is Seeding.NONE:  # pasts of one length leave the generator alike
        short = runs.opening(lab)[: runs.calm(lab)]
        pasts, reset = (short, runs.varied(lab, short)), Reset()
    else:
        pasts, reset = ([], stepped_history(lab)), Reset(lab.seed)

    def after(script: Script) -> dict[str, Any]:
        def work(session: Session) -> dict[str, Any]:
            lab.perform(session, [*script, reset])
            stepped = session.recording.frames[len(script) - 1].rows[0]
            return {k: v for k, v in session.attributes().items() if not _is_result(stepped, v[0])}

        return lab.using(work)[0] or {}

    new, used = (if_possible(after, past) or {} for past in pasts)
    names = [name for name in used if name in new and difference(new[name], used[name])]
    return _with_hint(found, names, "a reset")


def _is_result(seen: Seen, value: Any) -> bool:
    """A buffer of rewards or flags is meant to keep what the last step returned."""
    flag = value.dtype == bool and value.ndim == 0
    return bool(flag or (seen.reward is not None and equal(seen.reward, point_of(value))))


def _with_hint(found: Divergence, names: list[str] | None, what: str) -> Divergence:
    listed = ", ".join(f"`{name}`" for name in (names or ())[: limits.ENOUGH])
    hint = f" Hint: these outlive {what}: {listed}." if listed else ""
    return replace(found, message=found.message + hint)
