"""Traits: the dialect that a subject claims to speak."""

from __future__ import annotations

import difflib
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from enum import StrEnum
from functools import partial
from typing import Any

from vecspec.spec.probes.layouts import DTYPES, Kind, Layout, kinds, leaf_names

MOST_REPEATS, MOST_REWARDS = 100, 1000


class Autoreset(StrEnum):
    """When a row whose episode has ended starts its next one."""

    NEXT_STEP = "next-step"
    SAME_STEP = "same-step"
    DISABLED = "disabled"


class Seeding(StrEnum):
    """What one integer seed means for the rows."""

    OFFSET = "offset"  # row i gets seed + i
    DISTINCT = "distinct"  # each row gets a stream of its own, by some other rule
    SHARED = "shared"  # all rows draw from one stream
    NONE = "none"  # reset takes no seed


class Flags(StrEnum):
    """How the end of an episode is reported."""

    TWO = "two"  # terminated and truncated
    THREE = "three"  # terminated, truncated and done
    ONE = "one"  # done, and perhaps a note that the episode was only truncated
    TRUNCATION_WINS = "truncation-wins"  # two flags that are never set together


class Rows(StrEnum):
    """The kind of sub-env that a subject batches."""

    GYMNASIUM = "gymnasium"
    TENSORDICT = "tensordict"
    BOTH = "both"  # TensorDict envs only where a witness cannot do without them
    PETTINGZOO = "pettingzoo"


class MaskForm(StrEnum):
    """How a Gymnasium vector env is told which rows to reset."""

    TENSOR = "tensor"  # options["reset_mask"], on the device of its observations
    INDICES = "indices"  # options["env_idx"], as ManiSkill has it
    ARRAY = "array"  # options["reset_mask"]


class Send(StrEnum):
    """The rows that can be sent actions, with their results taken by a later call."""

    NONE = "none"
    ANY = "any"  # named by their ids
    LAST = "last"  # those last returned
    ALL = "all"


class Receive(StrEnum):
    """How many rows a receive returns."""

    EXACTLY = "exactly"  # as many as the caller asks for
    AT_LEAST = "at-least"
    FIXED = "fixed"  # the subject's own batch size
    WITH_SEND = "with-send"  # those that are ready, and a send returns such a batch too


def _flag(text: str) -> bool:
    if text in ("true", "yes", "on", "1"):
        return True
    if text in ("false", "no", "off", "0"):
        return False
    raise ValueError("use true or false")


def _count(text: str, most: float = math.inf) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= most:
        raise ValueError(f"use a whole number from 1 {'up' if most == math.inf else f'to {most}'}")
    return int(text)


def _names(text: str) -> tuple[str, ...]:
    names = tuple(name.strip() for name in text.split(",") if name.strip())
    known = [*Kind, *DTYPES]
    if not set(names) <= set(known):
        raise ValueError(f"use some of {', '.join(known)}")
    return names


def _one_of(kind: type[StrEnum]) -> Callable[[str], StrEnum]:
    def parse(text: str) -> StrEnum:
        try:
            return kind(text.replace("_", "-"))
        except ValueError:
            raise ValueError(f"use one of {', '.join(kind)}") from None

    return parse


def _trait(default: Any, meaning: str, parse: Callable[[str], Any] = _flag) -> Any:
    return field(default=default, metadata={"meaning": meaning, "parse": parse})


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What a subject claims. `None` means that it cannot say, and the kit finds out by trying."""

    autoreset: Autoreset | None = _trait(
        None, "When an ended row restarts: next-step, same-step or disabled.", _one_of(Autoreset)
    )
    partial_reset: bool | None = _trait(None, "Reset takes a mask of rows.")
    mask_form: MaskForm | None = _trait(
        MaskForm.ARRAY,
        "The option in which a closed Gymnasium vector env takes those rows: array or tensor "
        "(`reset_mask`), or indices (`env_idx`).",
        _one_of(MaskForm),
    )
    seeding: Seeding | None = _trait(
        None,
        "What an integer seed means: offset (seed + row), distinct (some other stream for each "
        "row), shared (one stream) or none (reset takes no seed).",
        _one_of(Seeding),
    )
    seed_list: bool | None = _trait(None, "Reset takes one seed for each row.")
    separate_seeding: bool = _trait(
        False, "Seeding is a call of its own, which covers every row and may restart it."
    )
    seeds_count_in_mask: bool = _trait(
        False, "With a mask, a closed subject counts its seeds off among the chosen rows."
    )
    options: bool = _trait(True, "Reset passes options to the rows.")
    flags: Flags = _trait(
        Flags.TWO,
        "The done flags: two (terminated, truncated), three (done as well), one (done) or "
        "truncation-wins (two, never both set).",
        _one_of(Flags),
    )
    integer_flags: bool = _trait(False, "Done flags are the integers 0 and 1.")
    infos: bool = _trait(True, "The rows' infos are passed on.")
    final_observation: bool | None = _trait(
        True, "Same-step autoreset reports the final observation."
    )
    episode_statistics: bool | None = _trait(None, 'An ended row reports info["episode"].')
    text: bool | None = _trait(None, "Text spaces are supported.")
    refuses: tuple[str, ...] = _trait(
        (),
        "Spaces that the library documents as unsupported, separated by commas: dict, tuple, "
        "nested, discrete, scalar, empty, or a dtype such as float16.",
        _names,
    )
    lends_buffers: bool = _trait(False, "Returned arrays are valid only until the next call.")
    adds_to_input: bool = _trait(False, "Results are added to the TensorDict that was passed in.")
    tensordict: bool = _trait(False, "The subject speaks TensorDict.")
    rows: Rows = _trait(
        Rows.GYMNASIUM,
        "The sub-envs that it takes: gymnasium, tensordict, both (a `make(env_fns)` that also "
        "takes TensorDict envs) or pettingzoo.",
        _one_of(Rows),
    )
    alike_rows: bool = _trait(
        False, "The library builds its rows as copies of one sub-env, so their spaces never differ."
    )
    resets_when_built: bool = _trait(
        False, "Construction begins an episode in every row, so a step may come first."
    )
    tensors: bool = _trait(False, "Results are torch tensors.")
    closed: bool = _trait(False, "The subject is checked by relations between runs, not by probes.")
    loop: bool = _trait(False, "The subject is a training loop. Its parameters say so.")
    box_actions: bool = _trait(
        False, "A training loop gets Box actions, in place of Discrete ones."
    )
    functional: bool = _trait(False, "The caller holds the state and the keys, as in JAX.")
    wrapper: bool = _trait(False, "The subject wraps a vector env, and may change its values.")
    changes_observations: bool | None = _trait(None, "Observations are changed on purpose.")
    changes_rewards: bool | None = _trait(None, "Rewards are changed on purpose.")
    changes_actions: bool | None = _trait(None, "Actions are changed on purpose.")
    time_limit: int | None = _trait(
        None, "An episode is truncated on purpose after this many steps.", _count
    )
    action_repeat: int = _trait(
        1,
        "A step gives the sub-env its action this many times, or until the episode ends, and "
        "pays the sum.",
        partial(_count, most=MOST_REPEATS),
    )
    limit_counts_repeats: bool | None = _trait(
        None, "With both of those, the limit counts the sub-env's steps, and not the subject's."
    )
    reward_size: int | None = _trait(
        None,
        "Its sub-envs must pay vectors of this many rewards.",
        partial(_count, most=MOST_REWARDS),
    )
    deterministic: bool | None = _trait(None, "The same seed and actions give the same trace.")
    lockstep: bool = _trait(True, "A step covers every row. Without it, only `async` is checked.")
    send: Send = _trait(
        Send.NONE,
        "The rows that can be sent actions ahead of a receive: none, any (by id), last (those "
        "last returned) or all.",
        _one_of(Send),
    )
    receive: Receive = _trait(
        Receive.FIXED,
        "How many rows a receive returns: exactly or at-least (the number asked for), fixed (its "
        "own batch size) or with-send (those that are ready, which a send returns too).",
        _one_of(Receive),
    )
    receive_timeout: bool = _trait(False, "A receive takes a timeout.")
    single_instance: bool = _trait(False, "A process can hold only one instance, ever.")
    reuse_instance: bool | None = _trait(
        None, "A closed subject is built once, and the kit does what it can on that instance."
    )
    slow_start: bool | None = _trait(
        None, "Construction is costly, so the kit packs its witnesses and generates fewer."
    )
    width_multiple: int | None = _trait(
        None, "The number of rows must be a multiple of this.", _count
    )

    @property
    def changes_values(self) -> bool:
        return bool(self.changes_observations or self.changes_rewards or self.changes_actions)

    @property
    def restarts(self) -> bool:
        return self.autoreset in (Autoreset.NEXT_STEP, Autoreset.SAME_STEP)

    def leaves_alone(self, steps: int) -> bool:
        """Whether an episode of so many steps is neither repeated nor cut short on purpose."""
        return self.action_repeat == 1 and (self.time_limit or math.inf) > steps

    def takes(self, layout: Layout) -> bool:
        """Whether the subject claims every space in this layout."""
        used = {*kinds(layout), *leaf_names(layout)}
        if self.wrapper and "discrete-large" in used:
            return False  # a wrapper may one-hot encode it, which would take a terabyte
        return not used & {*self.refuses, *([Kind.TEXT] if self.text is False else [])}

    def as_json(self) -> dict[str, Any]:
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        return {name: _plain(value) for name, value in values.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, StrEnum):
        return value.value
    return list(value) if isinstance(value, tuple) else value


LOOP_DEFAULTS = Traits(loop=True, autoreset=Autoreset.NEXT_STEP, lends_buffers=True)
"""The env that a training loop is given, unless it declares another."""


def describes(traits: Traits, name: str) -> bool:
    """Whether a trait says anything about this kind of subject."""
    of_loops, shared = ("loop", "box_actions"), ("autoreset", "lends_buffers", "changes_rewards")
    return name in shared or (name in of_loops) == traits.loop


def meanings() -> dict[str, str]:
    """Each trait's name, and what it says."""
    return {item.name: item.metadata["meaning"] for item in fields(Traits)}


def spell(value: Any) -> str:
    """A trait's value as `--trait` takes it."""
    if isinstance(value, list | tuple):
        return ",".join(value)
    return str(value).lower()


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, with a space after it, if one is near."""
    return "".join(f"Did you mean {name}? " for name in difflib.get_close_matches(word, known, n=1))


def parse_traits(settings: Iterable[str]) -> dict[str, Any]:
    """Read `NAME=VALUE` settings into keyword arguments for `Traits`."""
    parsers = {item.name: item.metadata["parse"] for item in fields(Traits)}
    parsed = {}
    for setting in settings:
        given, equals, text = (part.strip() for part in setting.partition("="))
        name = given.lower().replace("-", "_")
        if name not in parsers:
            hint = suggestion(name, parsers)
            raise ValueError(f"unknown trait {given!r}. {hint}The traits: {', '.join(parsers)}")
        if not equals:
            raise ValueError(f"trait {given!r} has no value: write {name}=VALUE")
        try:
            parsed[name] = parsers[name](text.lower())
        except ValueError as error:
            raise ValueError(f"trait {name} cannot be {text!r}: {error}") from None
    return parsed
