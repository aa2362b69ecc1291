"""Recordings: what a closed subject returned, call by call, in a form that is cheap to compare."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vecspec.spec.closed.actions import Act, Script
from vecspec.spec.model import RowResult
from vecspec.spec.program import Reset
from vecspec.spec.traits import Autoreset
from vecspec.spec.values import Missing, leaves, show
from vecspec.spec.verdicts import Divergence, Finding, Line

Point: TypeAlias = NDArray[np.float64]
"""All the numbers of a nested value, in one vector."""

LARGE, _CHUNKS = 1024, 256
_NUMBERS = (np.ndarray, np.generic)
_KNOWN = (*_NUMBERS, int, float, str, bytes, Missing, type(None))


def condense(value: Any) -> Any:
    """`value` with each large array summarised, so that thousands of screens fit in memory."""
    if value is None or (type(value) is np.ndarray and value.size <= LARGE):
        return value
    if isinstance(value, dict):
        return {key: condense(value[key]) for key in sorted(value, key=str)}
    if isinstance(value, list | tuple):
        return tuple(map(condense, value))
    if isinstance(value, np.ndarray) and value.size > LARGE and value.dtype.kind in "biuf":
        flat = np.ascontiguousarray(value).ravel()
        edges = np.linspace(0, flat.size, _CHUNKS, endpoint=False).astype(int)
        means = np.add.reduceat(flat, edges, dtype=np.float64) * _CHUNKS / flat.size
        return means if flat.dtype.kind == "f" else np.append(means, zlib.crc32(flat.tobytes()))
    return value if isinstance(value, _KNOWN) else type(value).__name__


def point_of(value: Any) -> Point:
    if isinstance(value, _NUMBERS) and value.dtype.kind in "biuf":
        return np.asarray(value, np.float64).ravel() + 0.0  # so that -0.0 has the bytes of 0.0
    if isinstance(value, dict | list | tuple):
        return np.concatenate([np.empty(0), *map(point_of, leaves(value))])
    number = value if isinstance(value, int | float) else zlib.crc32(repr(value).encode())
    return np.array([number], np.float64)


def _is_set(flag: Any) -> bool:
    if isinstance(flag, np.generic):
        return bool(flag)
    return flag is not None and not isinstance(flag, Missing) and bool(point_of(flag).any())


class Seen(NamedTuple):
    """One row's share of one call."""

    observation: Any
    point: Point
    reward: Point | None = None
    terminated: bool = False
    truncated: bool = False
    final: Any = None

    @classmethod
    def of(cls, result: RowResult) -> Seen:
        observation = condense(result.observation)
        truncated = _is_set(result.truncated)
        if result.terminated is None:
            terminated = _is_set(result.done) and not truncated
        else:
            terminated = _is_set(result.terminated)
        return cls(
            observation,
            point_of(observation),
            None if result.reward is None else point_of(result.reward),
            terminated,
            truncated,
            condense(result.final_observation),
        )

    @property
    def ended(self) -> bool:
        return self.terminated or self.truncated

    @property
    def last_point(self) -> Point:
        """What an ending step shows of the old episode."""
        return self.point if self.final is None else point_of(self.final)

    @property
    def paid(self) -> bool:
        return self.reward is not None and bool(self.reward.any())

    @property
    def flags(self) -> str:
        names = ["terminated"] * self.terminated + ["truncated"] * self.truncated
        return " and ".join(names) or "no flag"

    def __str__(self) -> str:
        numbers = ", ".join(f"{number:.3g}" for number in self.point[:3])
        parts = [f"[{numbers}{', ...' * (len(self.point) > 3)}]"]
        if self.reward is not None:
            parts.append(f"pays {self.reward.sum():.3g}")
        return ", ".join(parts + [self.flags] * self.ended)


@dataclass(eq=False)
class Frame:
    """One call. Most of a long run is only ever compared, so its rows are read on demand."""

    call: Reset | Act
    ended: tuple[int, ...]
    read_rows: Callable[[], tuple[Seen, ...]]
    read_infos: Callable[[], tuple[tuple[Any, Any], ...]]
    digest: bytes | None = None
    """Two frames that have the same one have equal rows."""

    @cached_property
    def rows(self) -> tuple[Seen, ...]:
        """A row that the call did not return keeps its last observation."""
        return self.read_rows()

    @cached_property
    def infos(self) -> tuple[tuple[Any, Any], ...]:
        """Each row's info and final info."""
        return self.read_infos()

    def __reduce__(self) -> tuple[Any, ...]:
        return Frame, (self.call, self.ended, self.read_rows, self.read_infos, self.digest)


class Episode(NamedTuple):
    """An episode that ended."""

    row: int
    began: int
    """The call that returned its first observation."""
    tick: int
    following: int
    """The call that returns the next episode's first observation."""
    kind: str

    @property
    def length(self) -> int:
        return self.tick - self.began


class Aspect(StrEnum):
    """What an audit can tell from the subject's own objects, before they are copied."""

    SPACE = auto()
    REWARD = auto()
    FLAG_SHAPE = auto()
    FLAG_DTYPE = auto()
    DONE = auto()
    AGENTS = auto()
    TIME_OUT = auto()
    KEPT = auto()
    ACTIONS = auto()
    RESET_ARGUMENTS = auto()
    SPARED_ROWS = auto()
    DEVICE = auto()
    TRANSFER = auto()


@dataclass
class Recording:
    num_envs: int
    frames: list[Frame] = field(default_factory=list)
    audited: dict[Aspect, Divergence | None] = field(default_factory=dict)
    """Each aspect that was looked at, and the first thing that was wrong with it."""
    by_number: bool = False
    """A masked reset named the rows that it returned, as a library does that takes row numbers."""
    error: Finding | None = None
    """What the subject raised, under the clause that answers for that kind of call."""
    failed_call: str = ""
    drew_from: tuple[str, ...] = ()
    """The global generators that the subject has seeded or drawn from."""

    @property
    def script(self) -> Script:
        return [frame.call for frame in self.frames]

    @property
    def rows(self) -> range:
        return range(len(self.frames[0].rows))

    def at(self, tick: int, row: int) -> Seen:
        return self.frames[tick].rows[row]

    def info(self, tick: int, row: int) -> Any:
        return self.frames[tick].infos[row][0]

    def endings(self, mode: Autoreset | None) -> list[Episode]:
        found: list[Episode] = []
        began = [0 for _ in self.rows]
        for tick, frame in enumerate(self.frames):
            if isinstance(frame.call, Reset):
                chosen = self.rows if frame.call.rows is None else frame.call.rows
                # A spared row sits this call out, so it does not count towards its length.
                began = [tick if row in chosen else old + 1 for row, old in enumerate(began)]
                continue
            for row in (row for row in frame.ended if tick > began[row]):
                following = tick + (mode is Autoreset.NEXT_STEP)
                found.append(Episode(row, began[row], tick, following, frame.rows[row].flags))
                began[row] = following
        return found

    def lines(self, tick: int) -> tuple[Line, ...]:
        """The calls up to this one. Those that a table would leave out are left blank."""
        return tuple(
            (str(f.call), list(map(str, f.rows))) if index < 4 or index > tick - 12 else ("", [])
            for index, f in enumerate(self.frames[: tick + 1])
        )

    def divergence(self, tick: int, row: int | None, message: str) -> Divergence:
        where = f"At call {tick + 1}" + ("" if row is None else f", row {row}")
        return Divergence(f"{where}: {message}.", row, tick, lines=self.lines(tick))


def entries(observation: Any, numbers: Iterable[int]) -> str:
    """The names of these numbers of an observation's point, such as `obs['policy'][2]`."""

    def names(value: Any, path: str) -> Iterator[str]:
        if isinstance(value, dict | tuple):
            for key, part in value.items() if isinstance(value, dict) else enumerate(value):
                yield from names(part, f"{path}[{key!r}]")
        elif not isinstance(value, np.ndarray) or len(np.ravel(value)) in (_CHUNKS, _CHUNKS + 1):
            yield from [path] * len(point_of(value))  # it may be a summary
        else:
            yield from (path + (str(list(at)) if at else "") for at in np.ndindex(value.shape))

    every = list(names(observation, "obs"))
    chosen = list(dict.fromkeys(every[number] for number in numbers if number < len(every)))
    return ", ".join(chosen[:6]) + f" and {len(chosen) - 6} more" * (len(chosen) > 6)


def shown(point: Point | None) -> str:
    """A reward or another short vector, for a message."""
    return "nothing" if point is None else show(point[0] if len(point) == 1 else point)
