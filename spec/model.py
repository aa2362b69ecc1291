"""The model: what a batched env is, as pure functions. Rows never look at each other."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from vecspec.spec.probes import counters as rules
from vecspec.spec.probes.counters import Probe, State
from vecspec.spec.program import Call, Program, Reset, Step
from vecspec.spec.traits import Autoreset, Flags, Traits


class RowResult(NamedTuple):
    """One row's share of what a call returns. `None` is a value that is not there."""

    observation: Any
    info: dict[str, Any] | None = None
    reward: Any = None
    terminated: Any = None
    truncated: Any = None
    done: Any = None
    final_observation: Any = None
    final_info: dict[str, Any] | None = None
    agents_done: Any = None


def seed_for(call: Reset, row: int) -> int | None:
    if isinstance(call.seed, int):
        return call.seed + row
    return None if call.seed is None else call.seed[row]


def visits(traits: Traits, probe: Probe, state: State, call: Call, tick: int) -> list[State]:
    """The states that call number `tick` must take a sub-env through."""
    if isinstance(call, Reset) and (call.rows is None or state.row in call.rows):
        return [rules.after_reset(state, seed_for(call, state.row), call.options)]
    if not isinstance(call, Step):
        return []
    if traits.autoreset is Autoreset.NEXT_STEP and rules.ended(probe, state):
        return [rules.after_reset(state, None, None)]
    stepped = rules.after_step(probe, state, rules.action_for(probe, state.row, tick))
    if traits.autoreset is Autoreset.SAME_STEP and rules.ended(probe, stepped):
        return [stepped, rules.after_reset(stepped, None, None)]
    return [stepped]


def result(traits: Traits, probe: Probe, state: State, call: Call, path: list[State]) -> RowResult:
    """What the call must return for a row whose sub-env went from `state` along `path`."""
    if not path:
        return RowResult(rules.observe(probe, state), info={})
    latest = RowResult(rules.observe(probe, path[-1]), rules.info(probe, path[-1]))
    if isinstance(call, Reset):
        return latest
    stepped = path[0]
    if stepped.step == 0:
        return latest._replace(reward=0, terminated=False, truncated=False, done=False)
    terminated, truncated = rules.flags(probe, stepped)
    restarted = len(path) > 1
    return RowResult(
        latest.observation,
        latest.info,
        rules.reward(probe, stepped),
        terminated=terminated and not (truncated and traits.flags is Flags.TRUNCATION_WINS),
        truncated=truncated and not (terminated and traits.flags is Flags.ONE),
        done=terminated or truncated,
        final_observation=rules.observe(probe, stepped) if restarted else None,
        final_info=rules.info(probe, stepped) if restarted else None,
    )


def advance(
    traits: Traits, probes: tuple[Probe, ...], states: list[State], call: Call, tick: int
) -> list[State]:
    """Each sub-env's state after the call."""
    pairs = zip(probes, states, strict=True)
    return [[state, *visits(traits, probe, state, call, tick)][-1] for probe, state in pairs]


def trace(traits: Traits, program: Program) -> Iterator[list[RowResult]]:
    """What each call of the program must return."""
    states = [State(row) for row in range(program.width)]
    for tick, call in enumerate(program.calls):
        yield [
            result(traits, probe, state, call, visits(traits, probe, state, call, tick))
            for probe, state in zip(program.probes, states, strict=True)
        ]
        states = advance(traits, program.probes, states, call, tick)
