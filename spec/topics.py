"""The vocabulary of blame: what went wrong (a channel), and what it took to show it (a cause).

A clause answers for some pairs of the two, so each divergence is reported under one clause.
"""

from __future__ import annotations

from enum import StrEnum, auto
from typing import TypeAlias

from vecspec.spec.layouts import Kind
from vecspec.spec.probe import Quirk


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


class Situation(StrEnum):
    """Where a row stands at a call."""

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


Cause: TypeAlias = Situation | Feature | Quirk | Kind
Topic: TypeAlias = tuple[Cause, Channel | None]
"""A cause and a channel; `None` stands for every channel."""


def on(causes: Cause | tuple[Cause, ...], *channels: Channel) -> list[Topic]:
    """The topics of these causes on these channels, or on all channels if none is named."""
    every = causes if isinstance(causes, tuple) else (causes,)
    return [(cause, channel) for cause in every for channel in channels or (None,)]
