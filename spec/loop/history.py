"""What really happened while a loop ran, from the calls that its probes recorded."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vecspec.spec.loop.critic import value_at
from vecspec.spec.probes import counters as rules
from vecspec.spec.probes.counters import Ending, Probe, State
from vecspec.spec.probes.loop_env import reward

_ENDINGS = {(True, False): Ending.TERMINATED, (False, True): Ending.TRUNCATED}
_ENDINGS[True, True] = Ending.BOTH


@dataclass(eq=False)
class Place:
    """One observation that a probe returned."""

    row: int
    episode: int
    step: int
    value: float
    ending: Ending | None
    """Set on a final observation."""
    arrival: Transition | None = field(default=None, repr=False)
    departure: Transition | None = field(default=None, repr=False)
    restart: Place | None = field(default=None, repr=False)
    """The first observation of the episode that was begun from here."""
    overrun: bool = False
    """The row was stepped from here, although its episode had ended."""

    def __str__(self) -> str:
        if self.step == 0:
            return f"the first observation of row {self.row}, episode {self.episode}"
        if self.ending:
            return f"the final observation of row {self.row}, episode {self.episode}"
        return f"the observation after row {self.row}, episode {self.episode}, step {self.step}"


@dataclass(eq=False)
class Transition:
    """One step of one row within an episode."""

    start: Place
    end: Place
    action: tuple[float, ...]
    reward: float
    previous: Transition | None = field(default=None, repr=False)
    following: Transition | None = field(default=None, repr=False)
    """Its neighbours in its row, also across an ending."""

    @property
    def terminated(self) -> bool:
        return self.end.ending in (Ending.TERMINATED, Ending.BOTH)

    def __str__(self) -> str:
        return f"row {self.end.row}, episode {self.end.episode}, step {self.end.step}"


class History:
    """`calls` holds the instance and the state of a probe after each reset and step, in order."""

    def __init__(self, probes: Sequence[Probe], calls: Iterable[tuple[int, State]]) -> None:
        self.transitions: list[Transition] = []
        self.lives: dict[int, list[Transition]] = {}
        """The transitions of each probe instance that was stepped."""
        self._places: dict[bytes, Place] = {}
        latest: dict[int, Place] = {}
        for instance, state in calls:
            probe, before = probes[state.row], latest.get(instance)
            observation = rules.observe(probe, state)
            ending = _ENDINGS.get(rules.flags(probe, state))
            where = state.row, state.episode, state.step
            place = Place(*where, value_at(*where), ending)
            latest[instance] = self._places[observation.tobytes()] = place
            if before is None:
                continue
            if state.step == 0:
                before.restart = place
            elif before.ending:
                before.overrun = True
            else:
                step = Transition(before, place, _numbers(state.action), reward(probe, state))
                self._add(step, self.lives.setdefault(instance, []))

    def _add(self, step: Transition, life: list[Transition]) -> None:
        step.start.departure = step.end.arrival = step
        if life:
            step.previous, life[-1].following = life[-1], step
        life.append(step)
        self.transitions.append(step)

    def place_of(self, observation: Any) -> Place | None:
        return self._places.get(np.asarray(observation, np.float32).tobytes())


def _numbers(action: str) -> tuple[float, ...]:
    """The numbers in a probe's description of its action."""
    return tuple(map(float, re.findall(r"-?(?:\d[\d.]*(?:e[-+]?\d+)?|inf)|nan", action)))
