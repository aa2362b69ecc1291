"""A failing program with what the model says of it, if a script can express all that it has."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

from vecspec.spec import model
from vecspec.spec.blame import Channel
from vecspec.spec.clause import Clause, Witness
from vecspec.spec.model import RowResult
from vecspec.spec.probes.counters import Probe, Quirk, State
from vecspec.spec.program import Overwrite, Program, Reset, Step
from vecspec.spec.traits import Receive, Send, Traits

QUIRKS: dict[Quirk, tuple[str, ...]] = {
    Quirk.REUSES_ARRAYS: (),
    Quirk.REUSES_INFO: (),
    Quirk.STRAGGLES: (),
    Quirk.LAGS: (),
    Quirk.KEEPS_ACTIONS: (),
    Quirk.CONSUMES_OPTIONS: (),
    Quirk.DECLARES_LIMIT: (),
    Quirk.ARRAY_LIKES: ("observation",),
    Quirk.REVERSED_KEYS: ("observation", "action"),
    Quirk.STRIDED: ("observation", "action"),
    Quirk.MIXED_SCALARS: ("reward",),
    Quirk.MIXED_INFOS: ("info",),
    Quirk.SPARSE_INFOS: ("info",),
    Quirk.REUSES_INFO_VALUES: ("info",),
    Quirk.UNDERSCORE_INFOS: ("info",),
    Quirk.RAGGED_INFOS: ("info",),
    Quirk.SPARSE_REWARDS: ("reward",),
    Quirk.EXTREME_REWARDS: ("reward",),
    Quirk.NON_FINITE_REWARDS: ("reward",),
    Quirk.WILD_ACTIONS: ("action",),
}
"""The quirks that a script can have, each with the values that it takes from the probes for it."""

_FIELDS = {
    Probe: {"lengths", "endings", "observation", "action", "quirks", "reward_size"},
    Reset: {"seed", "rows", "options"},
    Step: set(),
    Overwrite: set(),
}


def is_expressible(program: Program, traits: Traits) -> bool:
    """Whether it has no feature but those that scripts were written for."""
    for part in (*program.probes, *program.calls):
        given = {item.name for item in fields(part) if getattr(part, item.name) != item.default}
        if type(part) not in _FIELDS or given - _FIELDS[type(part)]:
            return False
    shuffles = traits.send in (Send.ANY, Send.LAST) and traits.receive is Receive.FIXED
    return not shuffles and QUIRKS.keys() >= set(program.quirks)


class Visit(NamedTuple):
    """One call on a sub-env."""

    tick: int
    state: State
    returned: Any


@dataclass(frozen=True)
class Failure:
    clause: Clause
    program: Program
    traits: Traits
    message: str
    channel: Channel | None
    """`None` for a hang or a crash."""
    row: int = 0
    first: Sequence[State] = ()
    """The sub-envs after the first call, where the subject may have used them before it."""

    def unlike(self, space: str) -> bool:
        first, *others = (getattr(probe, space) for probe in self.program.probes)
        return any(other != first for other in others)

    @property
    def info_keys(self) -> list[str]:
        """The way to the entry of an info that is wrong."""
        named = re.search(r"info((?:\['\w+'\])+) is", self.message)
        return re.findall(r"\w+", named[1]) if named else []

    @property
    def may_refuse(self) -> bool:
        """Whether it has the unusual input of a witness at which the clause allows an error."""
        for witness in self.clause.witnesses:
            if isinstance(witness, Witness) and (witness.may_refuse or witness.refusal_passes):
                odd = (c for c in witness.program.calls if c not in (Step(), Reset(seed=11)))
                quirks = set(self.program.quirks) & set(witness.program.quirks)
                if quirks or any(call in self.program.calls for call in odd):
                    return self.channel not in (Channel.RAISED, None)
        return False

    @cached_property
    def _moves(self) -> list[list[tuple[State, list[State]]]]:
        """For each row and call: the sub-env's state before it, and those it must go through."""
        moves = []
        for row, probe in enumerate(self.program.probes):
            state, own = State(row), []
            for tick, call in enumerate(self.program.calls):
                path = model.visits(self.traits, probe, state, call, tick)
                if tick == 0 and self.first:
                    path = [self.first[row]]
                own.append((state, path))
                state = path[-1] if path else state
            moves.append(own)
        return moves

    def right(self, row: int, tick: int = -1) -> RowResult:
        """What the call must return for a probe."""
        state, path = self._moves[row][tick]
        probe, call = self.program.probes[row], self.program.calls[tick]
        return model.result(self.traits, probe, state, call, path)

    def agrees(self, visits: Sequence[Visit]) -> bool:
        """Whether a sub-env has ended its episodes where the model has the failing row's end."""
        lasts = {visit.tick: visit for visit in visits if visit.state.step}
        return all(
            self.right(self.row, tick).done
            == (any(back[2:4]) or model.at_limit(self.traits, state))
            for tick, state, back in lasts.values()
        )

    def visit(self, env: Any, row: int, action: Callable[[int], Any]) -> Iterator[Visit]:
        """Make the calls on one sub-env that a right subject would. `action` takes the tick."""
        for tick, (_, path) in enumerate(self._moves[row]):
            call = self.program.calls[tick]
            for state in path:
                if state.step:
                    yield Visit(tick, state, env.step(action(tick)))
                    continue
                options = copy.deepcopy(call.options) if isinstance(call, Reset) else None
                if tick == 0 and state.episode:
                    env.episode, env.calls = state.episode - 1, state.calls - 2
                    yield Visit(tick, state, env.reset(options=options))
                else:
                    yield Visit(tick, state, env.reset(seed=state.seed, options=options))
