"""The source of a script's sub-env: a plain Gymnasium env with only what its plan asks for."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from gymnasium import spaces

from vecspec.conformance.follow_up.standalone.failure import Failure
from vecspec.conformance.follow_up.standalone.habits import habits
from vecspec.conformance.follow_up.standalone.literals import (
    dtype_name,
    literal,
    nested,
    space_code,
)
from vecspec.conformance.follow_up.standalone.plans import Detail, Plan
from vecspec.spec import model
from vecspec.spec.blame import Channel
from vecspec.spec.probes.counters import ENDLESS, Ending, Quirk, action_for
from vecspec.spec.probes.gymnasium_env import ProbeEnv
from vecspec.spec.probes.layouts import Layout, fill, space_of

_INLINE = 30
"""An expression that is no longer than this needs no method of its own."""
_COUNTERS = {
    "episode": (["self.episode = 0 if seed is not None else self.episode + 1"], []),
    "t": (["self.t = 0"], ["self.t += 1"]),
    "calls": (["self.calls = 0 if seed is not None else self.calls + 1"], ["self.calls += 1"]),
}
"""What a reset and a step do to each counter."""


class SubEnv:
    def __init__(self, failure: Failure, plan: Plan) -> None:
        self._failure, self._plan, self._quirks = failure, plan, failure.program.quirks
        self._probes = [model.sub_env(failure.traits, probe) for probe in failure.program.probes]
        self._rowed = ["self.row"] * (len(self._probes) > 1)
        self._setup: list[str] = []
        self._methods: list[str] = []
        tally = plan.whole and failure.channel in (Channel.STEPS, Channel.RESTARTS)
        self._stamp = [*self._rowed, "self.episode", "self.t", *["self.calls"] * tally]
        self.lines = self._class()

    def legend(self, right: Any) -> str:
        """A comment that names the numbers of a right value, if that is a counted stamp."""
        alone = self._probes[0].observation == "stamp" and self._plan.observation is Detail.COUNTED
        fits = alone and isinstance(right, list) and len(right) == len(self._stamp)
        return f"  # {', '.join(self._stamp).replace('self.', '')}" * fits

    def constructors(self) -> str:
        """The source of `env_fns`."""
        width = len(self._probes)
        given = {"row": "row", "log": "Path(folder.name, str(row))"}
        arguments = ", ".join(given[name] for name in self._parameters)
        if not arguments:
            return "[SubEnv]" + f" * {width}" * (width > 1)
        return f"[partial(SubEnv, {arguments}) for row in range({width})]"

    def _class(self) -> list[str]:
        observation, reward = self._observation(), self._reward()
        first_info, info = self._infos()
        every = list(habits(self._failure, self._plan))
        at_reset, at_step, head = ([*chain(*lines)] for lines in zip(*every, strict=True))
        ending, flags = self._flags()
        reset = [*at_reset, *_returning([observation], first_info)]
        step = [*at_step, *ending, *_returning([observation, reward, flags], info)]
        head = self._spaces() + head
        used = set(
            re.findall(r"self\.(\w+)", "\n".join(reset + step + self._methods + self._setup))
        )
        counters = [name for name in _COUNTERS if name in used]
        if counters:
            starts = ("0" if name == "t" else "-1" for name in counters)
            head.append(f"{', '.join(counters)} = {', '.join(starts)}")
        self._parameters = [name for name in ("row", "log") if name in used]
        setup = [*(f"self.{name} = {name}" for name in self._parameters), *self._setup]
        reset = [
            "super().reset(seed=seed)",
            *(x for n in counters for x in _COUNTERS[n][0]),
            *reset,
        ]
        body = [
            *head,
            *(_method("__init__", setup, *self._parameters) if setup else []),
            *_method("reset", reset, "*, seed=None, options=None"),
            *_method("step", [*(x for n in counters for x in _COUNTERS[n][1]), *step], "action"),
            *self._methods,
        ]
        return ["class SubEnv(gym.Env):", *indented(body if head else body[1:])]

    def _spaces(self) -> list[str]:
        lines = []
        for name in ("observation", "action"):
            own = name == "observation" and self._plan.observation is not Detail.RECORDED
            layouts = (getattr(probe, name) for probe in self._probes)
            each = [[space_code(self._space(x) if own else space_of(x))] for x in layouts]
            if self._failure.unlike(name):
                self._setup.append(f"self.{name}_space = {_lookup(each, '')}")
            else:
                lines.append(f"{name}_space = {each[0][0]}")
        return lines

    def _space(self, layout: Layout) -> Any:
        """The probe's, with a stamp that holds only the counters."""
        if isinstance(layout, dict):
            return spaces.Dict([(key, self._space(part)) for key, part in layout.items()])
        if isinstance(layout, list):
            return spaces.Tuple([self._space(part) for part in layout])
        counted = self._plan.observation is Detail.COUNTED
        own = spaces.Box(0, 65536, (len(self._stamp) if counted else 2,), np.float32)
        return own if layout == "stamp" else space_of(layout)

    def _observation(self) -> str:
        layout, detail, lines = self._probes[0].observation, self._plan.observation, []
        if detail is Detail.RECORDED:
            code = self._recorded(lambda returned: literal(returned[0]))
        else:
            code = _lookup([[nested(p.observation, self._leaf)] for p in self._probes], "")
        if re.search(r"\bn %", code):
            lines = [f"n = {'7 * self.row + ' * len(self._rowed)}self.calls + 1"]
        if Quirk.REUSES_ARRAYS in self._quirks:
            if isinstance(layout, str) and isinstance(fill(layout, 0), np.ndarray):
                space = "self.observation_space"
                self._setup.append(f"self.buffer = np.empty({space}.shape, {space}.dtype)")
                lines.append(f"self.buffer[...] = {code}  # one array, for every observation")
            else:
                self._setup.append("self.buffer = None")
                lines.append(f"self.buffer = refill(self.buffer, {code})")
            code = "self.buffer"
        return self._expression("observe", lines, code)

    def _leaf(self, name: str) -> str:
        if self._plan.observation is Detail.CONSTANT:
            return _in_space(self._space(name), None)
        stamp = f"np.array([{', '.join(self._stamp)}], np.float32)"
        return stamp if name == "stamp" else _in_space(space_of(name), "n")

    def _reward(self) -> str:
        if self._plan.reward is Detail.RECORDED:
            code = self._recorded(lambda back: literal(back[1]) if len(back) > 2 else None)
            return self._expression("reward", [], code)
        terms = ["10 * self.row"] * len(self._rowed) + ["self.t", "0.5"]
        counted = self._plan.reward is Detail.COUNTED
        code = " + ".join(terms) if counted else "1.0"
        if size := self._probes[0].reward_size:
            code = f"np.arange({size}, dtype=np.float32) * 100 + {code}"
        return self._expression("reward", [], code)

    def _infos(self) -> tuple[str, str]:
        """That of a reset, and that of a step."""

        def needed(info: dict[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in info.items() if self._plan.info_key in (key, None)}

        def counted(**own: str) -> str:
            terms = ["100 * self.row"] * len(self._rowed) + ["10 * self.episode", "self.t"]
            told = needed({"origin": " + ".join(terms), **own})
            return nested(dict(told), str)

        infos = "{}", "{}"
        if self._plan.info is Detail.RECORDED:
            code = self._recorded(lambda returned: literal(needed(returned[-1])))
            infos = (code := self._expression("info", [], code)), code
        elif self._plan.info is Detail.COUNTED:
            infos = counted(start="self.episode"), counted(tick="self.t")
        lines = []
        if Quirk.REUSES_INFO_VALUES in self._quirks:
            lines.append("info = {key: refill(self.told.get(key), info[key]) for key in info}")
        if Quirk.REUSES_INFO in self._quirks:
            lines += ["self.told.clear()  # one dict, for every info", "self.told.update(info)"]
        elif lines:
            lines.append("self.told = info")
        else:
            return infos
        self._setup.append("self.told = {}")
        self._methods += _method("tell", [*lines, "return self.told"], "info")
        return f"self.tell({infos[0]})", f"self.tell({infos[1]})"

    def _flags(self) -> tuple[list[str], str]:
        """The lines that work them out, and the two as they are returned."""
        mortal = [probe for probe in self._probes if min(probe.lengths) < ENDLESS]
        lines, flags = [], ["False", "False"]
        if mortal:
            lengths = [
                [str(n) if n < ENDLESS else "np.inf" for n in p.lengths] for p in self._probes
            ]
            over = f"self.t >= {_lookup(lengths, 'self.episode')}"
            for place, (name, other) in enumerate(
                (("terminated", Ending.TRUNCATED), ("truncated", Ending.TERMINATED))
            ):
                ends = ((p if p in mortal else mortal[0]).endings for p in self._probes)
                sets = _lookup([[str(e is not other) for e in row] for row in ends], "self.episode")
                if sets != "False":
                    lines.append(f"{name} = {over}" + f" and {sets}" * (sets != "True"))
                    flags[place] = name
        for_flags = self._plan.whole or self._failure.channel is not Channel.REWARD
        if Quirk.MIXED_SCALARS in self._quirks and for_flags:
            lines.append("flag = np.bool_ if self.row % 3 else bool")
            flags = [f"flag({flag})" for flag in flags]
        return lines, ", ".join(flags)

    def _expression(self, name: str, lines: list[str], code: str) -> str:
        if not lines and len(code) <= _INLINE:
            return code
        self._methods += _method(name, [*lines, f"return {code}"])
        return f"self.{name}()"

    def _recorded(self, spell: Callable[[Any], str | None]) -> str:
        """What the probes return in a right run, by the calls since the last seed."""
        rows = []
        for row, probe in enumerate(self._probes):
            visits = self._failure.visit(ProbeEnv(probe, row), row, partial(action_for, probe, row))
            rows.append({v.state.calls - 1: code for v in visits if (code := spell(v.returned))})
        count = 1 + max((place for row in rows for place in row), default=0)
        spare = next((code for row in rows for code in row.values()), "1.0")
        lasts = [[spare, *row.values()][-1] for row in rows]
        table = [
            [r.get(n, last) for n in range(count)] for r, last in zip(rows, lasts, strict=True)
        ]
        return _lookup(table, "self.calls")


def indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]


def _method(name: str, body: list[str], *parameters: str) -> list[str]:
    return ["", f"def {name}({', '.join(('self', *parameters))}):", *indented(body)]


def _returning(values: list[str], info: str) -> list[str]:
    if len(info) <= _INLINE // 2:
        return [f"return {', '.join(values)}, {info}"]
    return [f"info = {info}", f"return {', '.join(values)}, info"]


def _lookup(rows: Sequence[Sequence[str]], counter: str) -> str:
    """The entry of this row's cycle at the counter, without an index that makes no difference."""
    period = math.lcm(*(len(row) for row in rows if len(set(row)) > 1))
    cycles = [", ".join(row[n % len(row)] for n in range(period)) for row in rows]
    entries = [f"[{cycle}]" if period > 1 else cycle for cycle in cycles]
    code = entries[0] if len(set(entries)) == 1 else f"[{', '.join(entries)}][self.row]"
    return code + f"[{counter} % {period}]" * (period > 1)


def _in_space(space: Any, counter: str | None) -> str:
    """A value of a leaf that follows the counter, or else a constant one."""

    def cycle(low: Any, count: int, step: float = 1) -> str:
        if counter is None:
            return str(low)
        return f"{low} + " * bool(low) + f"{counter} % {count}" + f" * {step}" * (step != 1)

    if isinstance(space, spaces.Text):
        return f'"abcdefgh"[: {cycle(1, 8)}]' if counter else '"a"'
    if isinstance(space, spaces.Discrete):
        return f"np.int64({cycle(int(space.start), min(int(space.n), 100))})"
    if isinstance(space, spaces.MultiDiscrete):
        return f"np.array({space.start.tolist()})" + f" + {cycle(0, 3)}" * bool(counter)
    low, high = 0.0, 1.0
    if isinstance(space, spaces.Box) and space.low.size:
        low, high = max(float(space.low.flat[0]), 0), min(float(space.high.flat[0]), 99)
    coarse = space.dtype.kind != "f" or high == 99
    number = cycle(0, int(high) + 1) if coarse else cycle(low or 0, 8, (high - low) / 8)
    if number == "0":
        return f"np.zeros({space.shape}, {dtype_name(space)})"
    return f"np.full({space.shape}, {number}, {dtype_name(space)})"
