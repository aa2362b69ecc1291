"""A program's calls as lines of a script."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from vecspec.conformance.driving.run import actions_at
from vecspec.conformance.follow_up.standalone.apis import Gymnasium
from vecspec.conformance.follow_up.standalone.failure import Failure
from vecspec.conformance.follow_up.standalone.literals import dtype_name, literal
from vecspec.conformance.follow_up.standalone.plans import Detail, Plan
from vecspec.conformance.follow_up.standalone.sub_env import indented
from vecspec.spec.probes.layouts import space_of
from vecspec.spec.program import Overwrite, Reset, Step
from vecspec.spec.subject import PerRow
from vecspec.spec.values import map_arrays, split_rows

_LONGEST_LOOP = 24
_NAMED_ROWS = 2
_ENDS = {
    (True, False): "terminates",
    (False, True): "is truncated",
    (True, True): "sets both flags",
    (False, False): "ends",
}


class Calls:
    def __init__(self, failure: Failure, api: Gymnasium, plan: Plan) -> None:
        self.api, self._failure, self._calls = api, failure, failure.program.calls
        self._says_none = plan.whole and type(api) is Gymnasium
        steps = [tick for tick, call in enumerate(self._calls) if isinstance(call, Step)]
        varied = steps if plan.action is Detail.RECORDED else steps[-1:]
        self._actions = {t: self._choose(t, plan.action if t in varied else None) for t in steps}

    def _choose(self, tick: int, detail: Detail | None) -> tuple[Any, str]:
        """The actions of a step, and their source."""
        probes = self._failure.program.probes
        space, actions = space_of(probes[0].action), actions_at(probes, tick if detail else 0)
        if not detail:
            zeros = map_arrays(actions, np.zeros_like)
            actions = zeros if space.contains(split_rows(zeros)[0]) else actions
        elif detail is Detail.COUNTED and _is_a_range(space):
            ends = f"{space.low.flat[0]:g}, {space.high.flat[0]:g}"  # type: ignore[attr-defined]
            code = f"np.linspace({ends}, {actions.size}, dtype={dtype_name(space)})"
            code += f".reshape{actions.shape}"
            return eval(code, {"np": np}), code
        return actions, literal(self.api.actions(actions))

    def action(self, row: int, tick: int) -> Any:
        actions = self._actions[tick][0]
        return (actions if isinstance(actions, PerRow) else split_rows(actions))[row]

    def arguments(self, tick: int) -> dict[str, str]:
        call = self._calls[tick]
        if isinstance(call, Reset):
            every = self.api.reset_arguments(call, self._failure.program.width).items()
            return {name: code for name, code in every if code != "None" or self._says_none}
        return {"actions": self._actions[tick][1]} if isinstance(call, Step) else {}

    def is_overwritten(self, tick: int) -> bool:
        return Overwrite() in self._calls[tick + 1 : tick + 2]

    def lines(self, tick: int, wanted: Collection[str] = ()) -> tuple[list[str], list[str]]:
        """Those that name the `wanted` arguments, and those that make the call and name results."""
        call, arguments = self._calls[tick], self.arguments(tick)
        if isinstance(call, Overwrite):
            return [], []
        results = [name if name in wanted else "_" for name in self.api.returned(call)]
        target = f"{', '.join(results)} = " if set(results) != {"_"} else ""
        held = [name for name in arguments if name in wanted]
        if overwritten := self.is_overwritten(tick):
            target, held = "results = ", [name for name in arguments if name != "seed"]
        given = arguments | {name: name for name in held}
        if isinstance(call, Reset):
            making = self.api.reset(given, target)
        else:
            making = [f"{target}envs.step({given['actions']}){self._endings(tick)}"]
        making += [f"scribble([{', '.join(['results', *held])}])"] * overwritten
        return [f"{name} = {arguments[name]}" for name in held], making

    def _endings(self, tick: int) -> str:
        """A comment on the episodes that end at this step."""
        rights = [self._failure.right(row, tick) for row in range(self._failure.program.width)]
        ended = {row: right for row, right in enumerate(rights) if right.done}
        if len(ended) > _NAMED_ROWS:
            return f"  # {len(ended)} rows end"
        told = (
            f"row {row} {_ENDS[bool(r.terminated), bool(r.truncated)]}" for row, r in ended.items()
        )
        return f"  # {', '.join(told)}" if ended else ""


def _is_a_range(space: Any) -> bool:
    box = isinstance(space, spaces.Box) and space.dtype == np.float32 and space.low.ndim > 0
    return bool(box and space.low.size and float(space.high.flat[0]).is_integer())


def folded(calls: Sequence[Sequence[str]]) -> Iterator[str]:
    """The lines of these calls, with a loop for those that repeat."""
    bare = [[line.partition("  # ")[0] for line in lines] for lines in calls]
    start = 0
    while start < len(calls):
        saved, size, times = 0, 1, 1
        for length in range(1, _LONGEST_LOOP + 1):
            block, count = bare[start : start + length], 1
            while bare[start + count * length : start + (count + 1) * length] == block:
                count += 1
            if (gain := sum(map(len, block)) * (count - 1) - 2) > saved:
                saved, size, times = gain, length, count
        if saved:
            yield f"for _ in range({times}):"
            yield from indented(list(folded(bare[start : start + size])))
        else:
            yield from calls[start]
        start += size * times
