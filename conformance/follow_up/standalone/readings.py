"""Readings: expressions on a script's results that may show its failure, with their right values.

The right values are what the script's own sub-env returns when it is driven as the model says.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from vecspec.conformance.follow_up.standalone.apis import Gymnasium, Place
from vecspec.conformance.follow_up.standalone.failure import Failure, Visit
from vecspec.conformance.follow_up.standalone.literals import literal
from vecspec.spec.blame import Channel
from vecspec.spec.probes.counters import Quirk

_SHOWN_WHOLE = 16
"""Of an array with more numbers, the first wrong one is shown."""


class Reading(NamedTuple):
    seen: str
    expected: Any = None
    since: int | None = None
    """The call at which it has its right value, if it must stay as it is."""
    setup: tuple[str, ...] = ()


class Readings:
    """`scope` holds the results of the last call, and `visits` are the failing row's."""

    def __init__(
        self, failure: Failure, api: Gymnasium, scope: dict[str, Any], visits: Sequence[Visit]
    ) -> None:
        self._failure, self._api, self._scope, self._visits = failure, api, scope, visits
        self._row, self._right = failure.row, failure.right(failure.row)
        self._last = [v for v in visits if v.tick == len(failure.program.calls) - 1]
        self._steps = [visit.returned for visit in self._last if visit.state.step]

    def of_channel(self, space: Any) -> Iterator[Reading]:
        """The most telling first. `space` is the sub-env's observation space."""
        row, infos = self._row, self._scope["infos"]
        match self._failure.channel:
            case Channel.OBSERVATION | Channel.STEPS | Channel.RESTARTS:
                yield from self._observations(space, dtypes=False)
            case Channel.OBSERVATION_DTYPE:
                yield from self._observations(space, dtypes=True)
            case Channel.REWARD:
                yield from self._rewards()
            case Channel.FLAGS:
                yield from map(self._shape, ("terminated", "truncated", "dones"))
                flags = self._api.flags(row, self._right).items()
                yield from (Reading(f"bool({code})", it) for code, it in flags if it is not None)
            case Channel.FLAG_DTYPE:
                for code in self._api.flags(row, self._right):
                    yield Reading(f"np.asarray({code}).dtype.name", "bool")
            case Channel.FINAL_OBSERVATION:
                place = self._api.final_observation(row, infos)
                yield from (Reading(condition, True) for condition in place.present)
                final = self._steps[-1][0]
                yield from self._leaves(place, space, final, dtypes=False)
                if Quirk.ARRAY_LIKES not in self._failure.program.quirks:
                    yield from self._leaves(place, space, final, dtypes=True)
            case Channel.STRAY_FINAL:
                for find in (self._api.final_observation, self._api.final_info):
                    yield Reading(" and ".join(find(row, infos).present) or "False", False)
            case Channel.INFO | Channel.FINAL_INFO | Channel.STALE_INFO:
                yield from self._infos()
            case Channel.STATISTICS:
                yield from self._statistics()

    def _peek(self, code: str) -> Any:
        with suppress(Exception):
            return eval(code, self._scope)
        return None

    def _shape(self, name: str, of_row: tuple[int, ...] = ()) -> Reading:
        return Reading(f"tuple(np.shape({name}))", (self._failure.program.width, *of_row))

    def _rewards(self) -> Iterator[Reading]:
        nothing = np.zeros(self._failure.program.probes[0].reward_size or ())
        right = sum((step[1] for step in self._steps), nothing)
        yield self._shape("rewards", right.shape)
        code = f"rewards[{self._row}]"
        code = f"np.asarray({code}, float).tolist()" if right.ndim else f"float({code})"
        if np.isnan(right).any():  # it equals nothing, not even itself
            yield Reading(f"str({code})", str(right.tolist()))
        else:
            yield Reading(code, right.tolist())

    def _observations(self, space: Any, dtypes: bool) -> Iterator[Reading]:
        batch, right, row = self._scope["observations"], self._visits[-1].returned[0], self._row
        if self._failure.unlike("observation") and isinstance(space, spaces.Dict):
            setup = (
                "if isinstance(observations, dict):",
                f"    observation = {{key: rows[{row}] for key, rows in observations.items()}}",
                "else:",
                f"    observation = observations[{row}]",
            )
            with suppress(Exception):
                exec("\n".join(setup), self._scope)
            for reading in self._leaves(Place("observation"), space, right, dtypes):
                yield reading._replace(setup=setup)
            return
        in_parts = isinstance(space, spaces.Tuple) and isinstance(batch, list | tuple)
        listed = isinstance(batch, list | tuple) or getattr(batch, "dtype", None) == np.dtype(
            object
        )
        stacked = (in_parts and len(batch) == len(space)) or not listed
        place = Place("observations" + f"[{row}]" * (not stacked), stacked)
        yield from self._leaves(place, space, right, dtypes)

    def _leaves(self, place: Place, space: Any, right: Any, dtypes: bool) -> Iterator[Reading]:
        code, stacked, _ = place
        if isinstance(space, spaces.Dict | spaces.Tuple):
            named = isinstance(space, spaces.Dict)
            keys: Any = list(space.spaces) if named else range(len(space))
            if named and not dtypes:
                yield Reading(f'hasattr({code}, "keys") and sorted({code})', sorted(keys))
            elif not dtypes:
                yield Reading(f"len({code})", len(keys))
            for key in keys:
                inner = Place(f"{code}[{literal(key)}]", stacked)
                yield from self._leaves(inner, space[key], right[key], dtypes)
            return
        leaf = code + f"[{self._row}]" * stacked
        if isinstance(space, spaces.Text):
            yield from [Reading(f"str({leaf})", right)] * (not dtypes)
        elif dtypes and isinstance(space, spaces.Box):
            yield Reading(f"np.asarray({leaf}).dtype.name", space.dtype.name)
        elif dtypes:
            yield Reading(f'np.asarray({leaf}).dtype.kind in "biu"', True)
        else:
            yield from self._array(leaf, np.asarray(right, space.dtype))
        if stacked and not dtypes:
            yield Reading(f"len({code})", self._failure.program.width)

    def _array(self, code: str, right: Any) -> Iterator[Reading]:
        if right.size in range(1, _SHOWN_WHOLE + 1):
            yield Reading(f"np.asarray({code}).tolist()", right.tolist())
            return
        yield Reading(f"np.asarray({code}).shape", right.shape)
        seen = self._peek(f"np.asarray({code})")
        if np.shape(seen) == right.shape and len(wrong := np.argwhere(seen != right)):
            index = wrong[0].tolist()
            yield Reading(f"np.asarray({code}){index}.item()", right[tuple(index)].item())

    def _infos(self) -> Iterator[Reading]:
        keys, infos = self._failure.info_keys, self._scope["infos"]
        final = self._steps[-1][-1] if self._right.final_info is not None else None
        latest = self._visits[-1].returned[-1]
        if final is not None and "final info[" in self._failure.message:
            place, right, allowed = self._api.final_info(self._row, infos), final, latest
        else:
            place, right = self._api.info(self._row, infos), latest if self._last else {}
            allowed = final or ({} if self._last else latest)
        if not keys:
            return
        place = self._inside(place, keys)
        right, allowed = _at(right, keys), _at(allowed, keys)
        if self._failure.channel is not Channel.STALE_INFO:
            yield from (Reading(condition, True) for condition in place.present if right)
            yield from (_value(place, v) for v in right if not isinstance(v, dict))
        elif not right:
            # An earlier value of the row's own may be repeated.
            others = (f"{r.seen} != {literal(r.expected)}" for r in map(_value, [place], allowed))
            yield Reading(" and ".join([*place.present, *others]), False)

    def _inside(self, place: Place, keys: Sequence[str]) -> Place:
        """The row's entry under these keys of an info."""
        code, stacked, present = place
        for key in keys:
            holder = self._peek(code)
            present += (f"{literal(key)} in {code}",)
            if stacked and isinstance(holder, Mapping) and f"_{key}" in holder:
                present += (f"bool({code}[{literal('_' + key)}][{self._row}])",)
            elif stacked and self._failure.program.width > 1 and key == keys[-1]:
                masks = f"{code}.get({literal('_' + key)}, [True] * {self._failure.program.width})"
                present += (f"bool({masks}[{self._row}])",)
            code += f"[{literal(key)}]"
            if stacked and not isinstance(self._peek(code), Mapping):
                code, stacked = f"{code}[{self._row}]", False
        return Place(code, stacked, present)

    def _statistics(self) -> Iterator[Reading]:
        infos, row = self._scope["infos"], self._row
        places = [find(row, infos) for find in (self._api.info, self._api.final_info)]
        told = [" and ".join(self._inside(place, ["episode"]).present) for place in places]
        place, there = max(zip(places, told, strict=True), key=lambda p: bool(self._peek(p[1])))
        yield Reading(there, bool(self._right.done))
        if not self._right.done:
            return
        stepped = [visit for visit in self._visits if visit.state.step]
        length = stepped[-1].state.step
        said = {key: self._inside(place, ["episode", key]).code for key in "lr"}
        # They may be recorded inside a repeat of actions, or outside it.
        outside = math.ceil(length / self._failure.traits.action_repeat)
        if outside == length:
            yield Reading(f"int({said['l']})", length)
        else:
            yield Reading(f"int({said['l']}) in {(outside, length)}", True)
        if not self._failure.traits.changes_rewards:
            earned = float(sum(np.sum(visit.returned[1]) for visit in stepped[-length:]))
            yield Reading(f"round(float(np.sum({said['r']})), 1)", round(earned, 1))


def _at(info: Any, keys: Sequence[str]) -> list[Any]:
    """The entry under these keys, if there is one."""
    for key in keys:
        if not isinstance(info, dict) or key not in info:
            return []
        info = info[key]
    return [info]


def _value(place: Place, right: Any) -> Reading:
    return Reading(f"np.asarray({place.code}).tolist()", np.asarray(right).tolist())
