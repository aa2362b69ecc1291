"""Blame: the one clause under which a divergence from the model is reported.

A divergence has a channel (what went wrong) and causes (what it took to show it). The rule is:
shrink the program; take its causes in the order of precedence; report the first clause of the
chosen edition that answers for that cause on the channel that diverged.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import TypeAlias

from vecspec.spec.probes.counters import Ending, Probe, Quirk
from vecspec.spec.probes.layouts import Kind, kinds
from vecspec.spec.program import Overwrite, Program, Reset


class Channel(StrEnum):
    """The part of a call that diverged from the model."""

    RAISED = auto()
    STEPS = auto()  # a step of a sub-env is missing, surplus, or comes after a reset
    RESTARTS = auto()  # a reset of a sub-env is missing or surplus
    SEED = auto()
    RESEED = auto()  # a seed that nobody gave
    OPTIONS = auto()
    STALE_OPTIONS = auto()
    ACTION = auto()
    ACTION_DTYPE = auto()
    OBSERVATION = auto()
    OBSERVATION_DTYPE = auto()
    REWARD = auto()
    FLAGS = auto()
    FLAG_DTYPE = auto()
    DONE = auto()
    INFO = auto()
    STALE_INFO = auto()
    FINAL_OBSERVATION = auto()
    FINAL_INFO = auto()
    STRAY_FINAL = auto()  # final data for a row that did not end
    STATISTICS = auto()
    KEPT = auto()  # a value that an earlier call returned
    ACTIONS_GIVEN = auto()
    RESET_ARGUMENTS = auto()
    KEPT_ACTION = auto()  # one that a sub-env was given at an earlier step


class Situation(StrEnum):
    """Where a row stands at a call, in the order of precedence for a call that raises."""

    ANY = auto()
    CONSTRUCTION = auto()
    CLOSE = auto()
    FIRST_RESET = auto()
    FULL_RESET = auto()
    FULL_MASK = auto()
    EMPTY_MASK = auto()
    CHOSEN = auto()  # inside the mask
    SPARED = auto()  # outside the mask
    AFTER_SPARED = auto()  # the first step of a live row after it was spared
    AUTORESET = auto()  # next-step: the step after the ending one
    AUTORESET_AFTER_SPARED = auto()
    CANCELLED_BY_RESET = auto()  # the first step after a full reset of an ended row
    CANCELLED_BY_MASK = auto()
    AT_LIMIT = auto()  # the step that reaches a declared time limit
    BOTH_FLAGS = auto()
    RESTARTING = auto()  # same-step: the ending step
    ENDING_NEXT_STEP = auto()
    ENDING_DISABLED = auto()
    FRESH = auto()  # the first step of a later episode
    BESIDE_BOUNDARY = auto()  # a plain step while another row ends or restarts


class Feature(StrEnum):
    """Something that a program has beyond plain counters, besides the probes' quirks."""

    OVERWRITE = auto()
    UNLIKE_ROWS = auto()
    OBSERVATION_SPACE = auto()
    ACTION_SPACE = auto()
    TRUNCATION = auto()
    SEED_LIST = auto()
    SEED_ZERO = auto()
    SPARING_MASK = auto()  # a masked reset that leaves some row out
    REWARD_VECTORS = auto()


Cause: TypeAlias = Situation | Feature | Quirk | Kind
Topic: TypeAlias = tuple[Cause, Channel | None]
"""A cause and a channel; `None` stands for every channel."""


Situations: TypeAlias = tuple[Situation, ...]

PRECEDENCE: tuple[Cause, ...] = (
    *(Feature.OVERWRITE, Feature.UNLIKE_ROWS, *Quirk, *Kind),
    *(Feature.REWARD_VECTORS, Feature.OBSERVATION_SPACE, Feature.ACTION_SPACE, Feature.TRUNCATION),
    *(Feature.SEED_ZERO, Feature.SEED_LIST, Feature.SPARING_MASK),
    *(Situation.CONSTRUCTION, Situation.CLOSE, Situation.FIRST_RESET, Situation.FULL_RESET),
    *(Situation.FULL_MASK, Situation.EMPTY_MASK, Situation.CHOSEN, Situation.SPARED),
    *(Situation.AUTORESET_AFTER_SPARED, Situation.AUTORESET),
    *(Situation.CANCELLED_BY_RESET, Situation.CANCELLED_BY_MASK),
    *(Situation.AT_LIMIT, Situation.BOTH_FLAGS),
    *(Situation.RESTARTING, Situation.ENDING_NEXT_STEP, Situation.ENDING_DISABLED),
    *(Situation.AFTER_SPARED, Situation.BESIDE_BOUNDARY, Situation.FRESH, Situation.ANY),
)
"""Every cause, the most particular first. To reorder two makes known-failures files stale."""

_RANK = {cause: rank for rank, cause in enumerate(PRECEDENCE)}
# A call that raises names no row, so the situations of all its rows compete.
_RANK_IF_RAISED = _RANK | {cause: len(_RANK) + rank for rank, cause in enumerate(Situation)}


def on(causes: Cause | tuple[Cause, ...], *channels: Channel) -> tuple[Topic, ...]:
    """The topics of these causes on these channels, or on all channels if none is named."""
    every = causes if isinstance(causes, tuple) else (causes,)
    return tuple((cause, channel) for cause in every for channel in channels or (None,))


def features(program: Program, plain: Probe) -> set[Cause]:
    """What the program has beyond counters with the spaces of `plain`."""
    probes = program.probes
    seeds = [call.seed for call in program.calls if isinstance(call, Reset)]
    masks = [c.rows for c in program.calls if isinstance(c, Reset) and c.rows is not None]
    lists = [seed for seed in seeds if isinstance(seed, tuple)]
    observations = [p.observation for p in probes if p.observation != plain.observation]
    actions = [p.action for p in probes if p.action != plain.action]
    first, *others = ((probe.observation, probe.action) for probe in probes)
    present = {
        Feature.OVERWRITE: Overwrite() in program.calls,
        Feature.UNLIKE_ROWS: any(other != first for other in others),
        Feature.OBSERVATION_SPACE: observations,
        Feature.ACTION_SPACE: actions,
        Feature.TRUNCATION: any(set(probe.endings) != {Ending.TERMINATED} for probe in probes),
        Feature.SEED_ZERO: 0 in seeds or any(0 in seed for seed in lists),
        Feature.SEED_LIST: lists,
        Feature.SPARING_MASK: any(len(rows) < program.width for rows in masks),
        Feature.REWARD_VECTORS: probes[0].reward_size != plain.reward_size,
    }
    return {
        *(feature for feature, holds in present.items() if holds),
        *(quirk for probe in probes for quirk in probe.quirks),
        *(kind for layout in observations[:1] for kind in kinds(layout, plain.observation)),
        *(kind for layout in actions[:1] for kind in kinds(layout, plain.action)),
    }


@dataclass(frozen=True)
class Blame:
    """Which clause answers for each topic in one edition. `clause.blame_in` gives it."""

    owners: Mapping[Topic, str]

    def claimant(self, causes: Iterable[Cause], channel: Channel) -> str | None:
        """The clause that answers for the first of these causes that has one."""
        rank = _RANK_IF_RAISED if channel is Channel.RAISED else _RANK
        ordered = sorted(causes, key=rank.__getitem__)
        topics = ((cause, key) for cause in ordered for key in (channel, None))
        return next(filter(None, map(self.owners.get, topics)), None)

    def claims(self, causes: Iterable[Cause], channel: Channel) -> frozenset[str]:
        """Each clause that answers for one of the causes. Shrinking may leave any of them."""
        return frozenset(filter(None, (self.claimant([cause], channel) for cause in causes)))

    def owner(self, causes: Iterable[Cause], channel: Channel) -> str:
        """The clause to report; empty if the edition does not judge this channel."""
        return self.claimant(causes, channel) or self.owners.get((Situation.ANY, channel), "")

    def excusing(self, clauses: Collection[str]) -> Blame:
        """The blame in which these clauses take only what has no particular cause."""
        owners = self.owners.items()
        return Blame({t: id for t, id in owners if t[0] is Situation.ANY or id not in clauses})
