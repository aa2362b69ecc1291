"""Follows a run call by call, and notes where it leaves the model.

The verdict rests on what the subject returns and what the sub-envs are given. The journal of the
sub-envs' calls only says which call was the cause, so a subject may do its work early or late.
"""

from __future__ import annotations

from typing import NamedTuple

from vecspec.spec import comparing, model
from vecspec.spec import probe as rules
from vecspec.spec.clause import claimant
from vecspec.spec.comparing import Comparisons
from vecspec.spec.model import RowResult
from vecspec.spec.probe import Probe, Quirk, State
from vecspec.spec.program import Call, Reset, Step
from vecspec.spec.situations import History, Situations
from vecspec.spec.topics import Channel, Situation, Topic
from vecspec.spec.traits import Traits

_SHOWS_STATE = (Channel.OBSERVATION, Channel.REWARD, Channel.FLAGS)
_UNSUMMABLE = frozenset({Quirk.EXTREME_REWARDS, Quirk.NON_FINITE_REWARDS})


class Slip(NamedTuple):
    """One thing that is wrong at one call."""

    channel: Channel
    situations: Situations
    tick: int
    row: int | None
    message: str


class Judge:
    def __init__(self, traits: Traits, probes: tuple[Probe, ...]) -> None:
        self.traits, self.probes = traits, probes
        self.states = [State(row) for row in range(len(probes))]
        self.slips: dict[Channel, Slip] = {}
        """The first slip in each channel."""
        self.distinct: dict[tuple[Channel, str | None], Slip] = {}
        """The first for each clause as well, so that one fault does not hide another."""
        self.lost = False
        """The sub-envs are no longer where the model has them, so nothing more can be judged."""
        self._history = History(probes, traits.autoreset)
        self._held: dict[Situations, set[Channel]] = {}
        self._suspects: dict[int, Slip] = {}
        self._paths: list[list[State]] = []
        self._situations: list[Situations] = []

    def expect(self, call: Call, tick: int) -> Situations:
        """Prepare for a call, and return the situations that it puts the batch in."""
        rows = zip(self.probes, self.states, strict=True)
        self._paths = [model.visits(self.traits, probe, state, call, tick) for probe, state in rows]
        self._situations = self._history.enter(call, self.states, self._paths)
        present = {situation for row in self._situations for situation in row}
        return tuple(situation for situation in Situation if situation in present)

    def take(
        self, call: Call, tick: int, results: list[RowResult | None], visited: list[list[State]]
    ) -> None:
        """Judge what the call that was expected last returned, and did to the sub-envs."""
        found: list[Slip] = []
        for row, seen in enumerate(results):
            situations = self._situations[row]
            held = self._held.setdefault(situations, set())
            for channel, problem in self._compare_row(call, tick, row, seen, visited[row]):
                if problem:
                    found.append(Slip(channel, situations, tick, row, problem))
                else:
                    held.add(channel)
        if self.lost:
            return
        shown = self.traits.changes_observations or any(s.channel in _SHOWS_STATE for s in found)
        if self._suspects and shown:
            self.lost = True
            found = [min(self._suspects.values(), key=lambda slip: slip.tick)]
        for slip in found:
            if slip.row not in self._suspects or self.lost:
                self.note(slip)

    def note(self, slip: Slip) -> None:
        self.slips.setdefault(slip.channel, slip)
        self.distinct.setdefault((slip.channel, claimant(slip.situations, slip.channel)), slip)

    def confirm(self, channel: Channel, situations: Situations = ()) -> None:
        self._held.setdefault(situations, set()).add(channel)

    def held(self) -> set[Topic]:
        """What was compared and found right, and was not found wrong at another call."""
        right: set[Topic] = {
            (situation, channel)
            for situations, channels in self._held.items()
            for situation in (*situations, Situation.ANY)
            for channel in channels
        }
        for (channel, claimed), slip in self.distinct.items():
            spoiled = slip.situations if claimed else (*slip.situations, Situation.ANY)
            right -= {(situation, channel) for situation in spoiled}
        return right

    def _compare_row(
        self, call: Call, tick: int, row: int, seen: RowResult | None, visited: list[State]
    ) -> Comparisons:
        state, path = self.states[row], self._paths[row]
        if row not in self._suspects:
            given = self._as_given(call, tick, visited)
            if mismatch := comparing.compare_calls(path, given):
                self._suspects[row] = Slip(
                    mismatch[0], self._situations[row], tick, row, mismatch[1]
                )
            else:
                by_rule = isinstance(call, Reset) and isinstance(call.seed, int)
                for expected, got in zip(path, given, strict=True):
                    yield from comparing.compare_arguments(self.traits, expected, got, by_rule)
                # A wrong argument is reported once; from here on the sub-env's own state counts.
                path = visited[len(visited) - len(path) :]
        yield Channel.STEPS, None
        yield Channel.RESTARTS, None
        if path:
            self.states[row] = path[-1]
        if visited and visited[-1] == self.states[row]:
            self._suspects.pop(row, None)
        if seen is not None:
            yield from self._compare_results(call, state, path, seen)
        elif path:
            yield Channel.OBSERVATION, "nothing was returned for the row"

    def _as_given(self, call: Call, tick: int, visited: list[State]) -> list[State]:
        """Count a run of resets as one, where a subject may start up or seed by resetting."""
        seeding = isinstance(call, Reset) and call.seed is not None and self.traits.separate_seeding
        if not visited or not (tick == 0 or seeding):
            return visited
        if visited[-1].step or (tick and any(state.step for state in visited)):
            return visited
        seeds = [state.seed for state in visited if state.seed is not None]
        return [visited[-1]._replace(seed=seeds[-1] if seeds else None)]

    def _compare_results(
        self, call: Call, state: State, path: list[State], seen: RowResult
    ) -> Comparisons:
        traits, row, probe = self.traits, state.row, self.probes[state.row]
        expected = model.result(traits, probe, state, call, path)
        by_value = not traits.changes_observations
        if by_value:
            yield from comparing.compare_observations(
                probe, row, expected.observation, seen.observation
            )
        # A fault in every observation is not a second fault in the final ones.
        by_value &= not self.slips.keys() & {Channel.OBSERVATION, Channel.OBSERVATION_DTYPE}
        yield from comparing.compare_finals(traits, probe, row, expected, seen, by_value)
        if traits.infos:
            last = {} if path else rules.info(probe, state)
            yield from comparing.compare_infos(expected, seen, last)
        if isinstance(call, Step):
            yield from comparing.compare_step_values(traits, expected, seen)
            if traits.episode_statistics and _UNSUMMABLE.isdisjoint(probe.quirks):
                finished = path[0] if expected.done else None
                yield from comparing.compare_statistics(traits, finished, seen)
