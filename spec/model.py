"""The model: what a batched env is, as pure functions. Rows never look at each other."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from vecspec.spec.probes import counters as rules
from vecspec.spec.probes.counters import ENDLESS, Probe, State
from vecspec.spec.program import Call, Program, Reset, Step
from vecspec.spec.traits import Autoreset, Flags, Traits


class RowResult(NamedTuple):
    """One row's share of what a call returns. `None` is a value that is absent or left open."""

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


def sub_env(traits: Traits, probe: Probe) -> Probe:
    """The probe that the subject is given, since a program counts the subject's own steps.

    Where actions are repeated, some of its episodes end in the midst of a repeat.
    """
    if (times := traits.action_repeat) == 1:
        return probe
    lengths = (n if n >= ENDLESS else (n - 1) * times + 1 + n % times for n in probe.lengths)
    return replace(probe, lengths=tuple(lengths))


def at_limit(traits: Traits, state: State) -> bool:
    """Whether a step that leaves the sub-env in this state reaches the subject's time limit."""
    times = 1 if traits.limit_counts_repeats else traits.action_repeat
    return traits.time_limit is not None and state.step > (traits.time_limit - 1) * times


def ended(traits: Traits, probe: Probe, state: State) -> bool:
    return rules.ended(sub_env(traits, probe), state) or at_limit(traits, state)


def last_step(path: list[State]) -> State:
    """The state that a step's results come from: the last, unless an autoreset follows it."""
    return path[-1] if path[-1].step or len(path) == 1 else path[-2]


def visits(traits: Traits, probe: Probe, state: State, call: Call, tick: int) -> list[State]:
    """The states that call number `tick` must take a sub-env through."""
    if isinstance(call, Reset) and (call.rows is None or state.row in call.rows):
        return [rules.after_reset(state, seed_for(call, state.row), call.options)]
    if not isinstance(call, Step):
        return []
    if traits.autoreset is Autoreset.NEXT_STEP and ended(traits, probe, state):
        return [rules.after_reset(state, None, None)]
    action, inner = rules.action_for(probe, state.row, tick), sub_env(traits, probe)
    path = [rules.after_step(probe, state, action)]
    while len(path) < traits.action_repeat and not rules.ended(inner, path[-1]):
        if traits.limit_counts_repeats and at_limit(traits, path[-1]):
            break
        path.append(rules.after_step(probe, path[-1], action))
    if traits.autoreset is Autoreset.SAME_STEP and ended(traits, probe, path[-1]):
        path.append(rules.after_reset(path[-1], None, None))
    return path


def paid(probe: Probe, path: list[State]) -> Any:
    """The sum of the rewards along a path."""
    nothing = np.zeros(probe.reward_size) if probe.reward_size else 0
    return sum((rules.reward(probe, state) for state in path if state.step), nothing)


def result(traits: Traits, probe: Probe, state: State, call: Call, path: list[State]) -> RowResult:
    """What the call must return for a row whose sub-env went from `state` along `path`."""
    if not path:
        return RowResult(rules.observe(probe, state), info={})
    latest = RowResult(rules.observe(probe, path[-1]), rules.info(probe, path[-1]))
    if isinstance(call, Reset):
        return latest
    stepped, reward = last_step(path), paid(probe, path)
    if stepped.step == 0:
        return latest._replace(reward=reward, terminated=False, truncated=False, done=False)
    terminated, truncated = rules.flags(sub_env(traits, probe), stepped)
    # Libraries differ on whether their limit truncates an episode that terminates at it.
    either = terminated and not truncated and at_limit(traits, stepped)
    truncated = truncated or (at_limit(traits, stepped) and not terminated)
    restarted = path[-1].step == 0
    found = RowResult(
        latest.observation,
        latest.info,
        reward,
        terminated=terminated and not (truncated and traits.flags is Flags.TRUNCATION_WINS),
        truncated=truncated and not (terminated and traits.flags is Flags.ONE),
        done=terminated or truncated,
        final_observation=rules.observe(probe, stepped) if restarted else None,
        final_info=rules.info(probe, stepped) if restarted else None,
    )
    if either and traits.flags is Flags.TRUNCATION_WINS:
        return found._replace(terminated=None, truncated=None)
    return found._replace(truncated=None) if either and traits.flags is not Flags.ONE else found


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
