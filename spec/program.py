"""Programs: the rows of a batch and the calls to make on it, as plain data."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from vecspec.spec.probes.counters import Ending, Probe, Quirk
from vecspec.spec.probes.layouts import check_layout
from vecspec.spec.traits import MOST_REWARDS


@dataclass(frozen=True)
class Reset:
    """A full reset or, with `rows`, a masked one."""

    seed: int | tuple[int | None, ...] | None = None
    rows: tuple[int, ...] | None = None
    options: dict[str, Any] | None = None

    def __str__(self) -> str:
        parts = {"seed": self.seed, "rows": self.rows, "options": self.options}
        shown = (
            f"{name}={list(value) if isinstance(value, tuple) else value}"
            for name, value in parts.items()
            if value is not None
        )
        return f"reset({', '.join(shown)})"


@dataclass(frozen=True)
class Step:
    """A step. The actions follow from the row and the call's position."""

    def __str__(self) -> str:
        return "step"


@dataclass(frozen=True)
class Overwrite:
    """The caller writes over all that the previous call was given and returned."""

    def __str__(self) -> str:
        return "overwrite last call's values"


Call: TypeAlias = Reset | Step | Overwrite


@dataclass(frozen=True)
class Program:
    probes: tuple[Probe, ...]
    calls: tuple[Call, ...]

    @property
    def width(self) -> int:
        return len(self.probes)

    @property
    def quirks(self) -> tuple[Quirk, ...]:
        """Those that any of its probes has."""
        return tuple(dict.fromkeys(quirk for probe in self.probes for quirk in probe.quirks))

    def with_probes(self, **changes: Any) -> Program:
        return replace(self, probes=tuple(replace(probe, **changes) for probe in self.probes))

    def with_calls(self, calls: Iterable[Call]) -> Program:
        return replace(self, calls=tuple(calls))

    def as_json(self) -> dict[str, Any]:
        calls: list[dict[str, Any]] = []
        for call, repeats in itertools.groupby(self.calls):
            if isinstance(call, Step):
                calls.append({"call": "step", "times": len(list(repeats))})
            else:
                calls += [{"call": type(c).__name__.lower(), **_given(c)} for c in repeats]
        return {"probes": [_given(probe) for probe in self.probes], "calls": calls}

    @classmethod
    def from_json(cls, data: Any) -> Program:
        try:
            probes = tuple(map(_read_probe, data["probes"]))
            calls = [call for entry in data["calls"] for call in _read_calls(entry, len(probes))]
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"not a program ({type(error).__name__}: {error})") from None
        if not probes:
            raise ValueError("a program needs at least one probe")
        return cls(probes, tuple(calls))


def _given(item: Probe | Call) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, tuple):
            return [str(part) if isinstance(part, str) else part for part in value]
        return value

    return {name: plain(value) for name, value in vars(item).items() if value is not None}


def _read_probe(entry: Any) -> Probe:
    check_layout(entry["observation"])
    check_layout(entry["action"])
    lengths, endings = tuple(map(int, entry["lengths"])), tuple(map(Ending, entry["endings"]))
    if not lengths or not endings or min(lengths) < 1:
        raise ValueError("a probe needs at least one ending, and lengths from 1 up")
    quirks = tuple(map(Quirk, entry["quirks"]))
    if (size := entry.get("reward_size")) is not None and size not in range(1, MOST_REWARDS + 1):
        raise ValueError(f"a reward has 1 to {MOST_REWARDS} entries, not {size!r:.80}")
    size = size and int(size)
    return Probe(lengths, endings, entry["observation"], entry["action"], quirks, size)


def _read_calls(entry: Any, width: int) -> list[Call]:
    if entry["call"] == "step":
        return steps(entry.get("times", 1))
    if entry["call"] == "overwrite":
        return [Overwrite()]
    if entry["call"] != "reset":
        raise ValueError(f"unknown call {entry['call']!r}")
    seed, rows = (tuple(v) if isinstance(v, list) else v for v in map(entry.get, ("seed", "rows")))
    if any(row not in range(width) for row in rows or ()):
        raise ValueError(f"rows {list(rows)} do not fit a batch of {width}")
    if isinstance(seed, tuple) and len(seed) != width:
        raise ValueError(f"seeds {list(seed)} do not fit a batch of {width}")
    return [Reset(seed, rows, entry.get("options"))]


def steps(count: int) -> list[Call]:
    return [Step()] * count


def counters(*lengths: int | tuple[int, ...], **shared: Any) -> tuple[Probe, ...]:
    """One probe for each episode length, or cycle of lengths."""
    return tuple(Probe((n,) if isinstance(n, int) else n, **shared) for n in lengths)


def program(probes: Sequence[Probe], *calls: Call) -> Program:
    """A program that starts with a seeded reset."""
    return Program(tuple(probes), (Reset(seed=11), *calls))
