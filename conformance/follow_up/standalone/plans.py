"""Plans: how much of the probes a script's sub-env has, from the least to all of it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

from vecspec.conformance.follow_up.standalone.failure import QUIRKS, Failure
from vecspec.spec.blame import Channel
from vecspec.spec.probes.counters import Probe, State, info
from vecspec.spec.traits import Seeding


class Detail(IntEnum):
    CONSTANT = 0
    COUNTED = 1
    """A short formula that tells the rows and the calls apart."""
    RECORDED = 2
    """The probes' very values, for a fault that depends on them."""


@dataclass(frozen=True)
class Plan:
    observation: Detail = Detail.CONSTANT
    reward: Detail = Detail.CONSTANT
    info: Detail = Detail.CONSTANT
    action: Detail = Detail.CONSTANT
    info_key: str | None = None
    """The only key of its infos."""
    whole: bool = False
    """It has what the message does not point to as well, such as a count of calls."""


_PARTS = ("observation", "reward", "info", "action")
_SHOWN_BY = {
    **dict.fromkeys((Channel.STEPS, Channel.RESTARTS, Channel.OBSERVATION), "observation"),
    Channel.FINAL_OBSERVATION: "observation",
    **dict.fromkeys((Channel.INFO, Channel.STALE_INFO, Channel.FINAL_INFO), "info"),
    **dict.fromkeys((Channel.ACTION, Channel.ACTIONS_GIVEN, Channel.KEPT_ACTION), "action"),
    Channel.REWARD: "reward",
}


def plans(failure: Failure) -> list[Plan]:
    shown = [part for channel, part in _SHOWN_BY.items() if channel is failure.channel]
    if failure.channel is Channel.KEPT:
        shown = [part for part in _PARTS if part in failure.message.partition(" that call")[0]]
    if noted(failure) == "place":
        shown = []
    recorded = [part for quirk in failure.program.quirks for part in QUIRKS[quirk]]
    recorded += ["action"] * failure.unlike("action")

    def plan(parts: Any, detail: Detail) -> Plan:
        levels: dict[str, Any] = dict.fromkeys(parts, detail)
        levels |= dict.fromkeys(recorded, Detail.RECORDED)
        return Plan(**levels)

    least = plan(shown, Detail.COUNTED)
    keys = failure.info_keys[:1] or _unusual_info_keys(failure.program.probes[0])
    ladder = [replace(least, info_key=key) for key in keys]
    ladder += [least, replace(least, whole=True), plan(shown, Detail.RECORDED)]
    ladder += [replace(plan(_PARTS, d), whole=True) for d in (Detail.COUNTED, Detail.RECORDED)]
    return ladder


def _unusual_info_keys(probe: Probe) -> list[str]:
    def keys(one: Probe) -> set[str]:
        return {key for step in range(4) for key in info(one, State(0, step=step))}

    return sorted(keys(probe) - keys(Probe()), reverse=True)


def noted(failure: Failure) -> str | None:
    """What the sub-env must note in a file, where no returned value shows the fault."""
    channel, traits = failure.channel, failure.traits
    if channel is Channel.SEED:
        by_rule = "without a seed" in failure.message and traits.seeding is Seeding.DISTINCT
        return "seeded" if by_rule else "seed"
    if channel is Channel.RESEED:
        return "seed" if "reset with seed" in failure.message else "generator"
    if channel in (Channel.STEPS, Channel.RESTARTS):
        return "place" if traits.changes_observations else None
    others: dict[Channel | None, str] = {
        Channel.OPTIONS: "options",
        Channel.STALE_OPTIONS: "options",
        Channel.ACTION: "action",
        Channel.ACTION_DTYPE: "dtype",
        Channel.KEPT_ACTION: "kept",
    }
    return others.get(channel)
