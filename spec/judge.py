"""Follows a run call by call, and notes where it leaves the model.

The verdict rests on what the subject returns and what the sub-envs are given. The journal of the
sub-envs' calls only says which call was the cause, so a subject may do its work early or late.
"""

from __future__ import annotations

from vecspec.spec import compare, model
from vecspec.spec.blame import Blame, Channel, Situation, Situations, Topic
from vecspec.spec.compare import Comparisons
from vecspec.spec.model import RowResult
from vecspec.spec.probes import counters as rules
from vecspec.spec.probes.counters import Probe, Quirk, State
from vecspec.spec.program import Call, Reset, Step
from vecspec.spec.traits import Autoreset, Traits
from vecspec.spec.verdicts import Divergence

_SHOWS_STATE = (Channel.OBSERVATION, Channel.REWARD, Channel.FLAGS)
_UNSUMMABLE = frozenset({Quirk.EXTREME_REWARDS, Quirk.NON_FINITE_REWARDS})


class Judge:
    def __init__(self, traits: Traits, probes: tuple[Probe, ...], blame: Blame) -> None:
        self.traits, self.probes, self._blame = traits, probes, blame
        self.states = [State(row) for row in range(len(probes))]
        self.divergences: dict[Channel, Divergence] = {}
        """The first divergence in each channel."""
        self.distinct: dict[tuple[Channel, str | None], Divergence] = {}
        """The first for each clause as well, so that one fault does not hide another."""
        self.lost = False
        """The sub-envs are no longer where the model has them, so nothing more can be judged."""
        self._history = _History(probes, traits)
        self._held: dict[Situations, set[Channel]] = {}
        self._suspects: dict[int, Divergence] = {}
        self._paths: list[list[State]] = []
        self._situations: list[Situations] = []

    def expect(self, call: Call, tick: int) -> Situations:
        """Prepare for a call, and return the situations that it puts the batch in."""
        rows = zip(self.probes, self.states, strict=True)
        self._paths = [model.visits(self.traits, probe, state, call, tick) for probe, state in rows]
        self._situations = self._history.enter(call, self.states, self._paths)
        return tuple(dict.fromkeys(situation for row in self._situations for situation in row))

    def take(
        self, call: Call, tick: int, results: list[RowResult | None], visited: list[list[State]]
    ) -> None:
        """Judge what the call that was expected last returned, and did to the sub-envs."""
        found: list[Divergence] = []
        for row, seen in enumerate(results):
            situations = self._situations[row]
            held = self._held.setdefault(situations, set())
            for channel, problem in self._compare_row(call, tick, row, seen, visited[row]):
                if problem:
                    found.append(Divergence(problem, row, tick, channel, situations))
                else:
                    held.add(channel)
        if self.lost:
            return
        shown = self.traits.changes_observations or any(s.channel in _SHOWS_STATE for s in found)
        if self._suspects and shown:
            self.lost = True
            found = [min(self._suspects.values(), key=lambda divergence: divergence.tick)]
        for divergence in found:
            if divergence.row not in self._suspects or self.lost:
                self.note(divergence)

    def compare_row(
        self, call: Call, tick: int, row: int, seen: RowResult, visited: list[State]
    ) -> Comparisons:
        """Judge one row's share of call number `tick`, where each row goes at its own pace."""
        path = model.visits(self.traits, self.probes[row], self.states[row], call, tick)
        self._paths, self._situations = [path] * len(self.probes), [()] * len(self.probes)
        for channel, problem in self._compare_row(call, tick, row, seen, visited):
            cause = self._suspects.get(row)
            yield channel, f"{cause.message}, and {problem}" if problem and cause else problem

    def note(self, divergence: Divergence) -> None:
        self.divergences.setdefault(divergence.channel, divergence)
        claimed = self._blame.claimant(divergence.situations, divergence.channel)
        self.distinct.setdefault((divergence.channel, claimed), divergence)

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
        for (channel, claimed), divergence in self.distinct.items():
            spoiled = divergence.situations if claimed else (*divergence.situations, Situation.ANY)
            right -= {(situation, channel) for situation in spoiled}
        return right

    def _compare_row(
        self, call: Call, tick: int, row: int, seen: RowResult | None, visited: list[State]
    ) -> Comparisons:
        state, path = self.states[row], self._paths[row]
        if row not in self._suspects:
            given = self._as_given(call, tick, visited)
            if mismatch := compare.compare_calls(path, given):
                self._suspects[row] = Divergence(
                    mismatch[1], row, tick, mismatch[0], self._situations[row]
                )
            else:
                by_rule = isinstance(call, Reset) and isinstance(call.seed, int)
                for expected, got in zip(path, given, strict=True):
                    yield from compare.compare_arguments(self.traits, expected, got, by_rule)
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
            yield from compare.compare_observations(
                probe, row, expected.observation, seen.observation
            )
        # A fault in every observation is not a second fault in the final ones.
        by_value &= not self.divergences.keys() & {Channel.OBSERVATION, Channel.OBSERVATION_DTYPE}
        yield from compare.compare_finals(traits, probe, row, expected, seen, by_value)
        if traits.infos:
            last = {} if path else rules.info(probe, state)
            yield from compare.compare_infos(expected, seen, last)
        if isinstance(call, Step):
            yield from compare.compare_step_values(traits, expected, seen)
            if traits.episode_statistics and _UNSUMMABLE.isdisjoint(probe.quirks):
                finished = model.last_step(path) if expected.done else None
                yield from compare.compare_statistics(traits, finished, seen)


_ENDING = {
    Autoreset.NEXT_STEP: Situation.ENDING_NEXT_STEP,
    Autoreset.SAME_STEP: Situation.RESTARTING,
    Autoreset.DISABLED: Situation.ENDING_DISABLED,
    None: Situation.ANY,
}


class _History:
    """Remembers what explicit resets did to each row since its last step."""

    def __init__(self, probes: tuple[Probe, ...], traits: Traits) -> None:
        self._probes, self._traits, self._started = probes, traits, False
        self._marks: list[Situation | None] = [None] * len(probes)

    def enter(self, call: Call, states: list[State], paths: list[list[State]]) -> list[Situations]:
        """Each row's situations at the next call."""
        if isinstance(call, Reset):
            found = [self._at_reset(call, state) for state in states]
            self._started = True
            return found
        boundary = any(s.step == 0 or self._ended(s) for s in map(model.last_step, paths))
        found = [self._at_step(path, boundary) for path in paths]
        self._marks = [None] * len(states)
        return found

    def _ended(self, state: State) -> bool:
        return model.ended(self._traits, self._probes[state.row], state)

    def _at_reset(self, call: Reset, state: State) -> Situations:
        row = state.row
        if not self._started:
            return (Situation.FIRST_RESET,)
        if call.rows is not None and row not in call.rows:
            self._marks[row] = self._marks[row] or Situation.AFTER_SPARED
            return (Situation.SPARED,) if call.rows else (Situation.EMPTY_MASK, Situation.SPARED)
        full = call.rows is None
        if self._ended(state):
            self._marks[row] = Situation.CANCELLED_BY_RESET if full else Situation.CANCELLED_BY_MASK
        elif self._marks[row] is Situation.AFTER_SPARED:
            self._marks[row] = None
        if call.rows is None:
            return (Situation.FULL_RESET,)
        every = len(set(call.rows)) == len(self._probes)
        return (Situation.FULL_MASK, Situation.CHOSEN) if every else (Situation.CHOSEN,)

    def _at_step(self, path: list[State], boundary: bool) -> Situations:
        traits, moved = self._traits, model.last_step(path)
        mark = self._marks[moved.row]
        if moved.step == 0:
            after_spared = (Situation.AUTORESET_AFTER_SPARED,) if mark else ()
            return (*after_spared, Situation.AUTORESET)
        own_flags = rules.flags(model.sub_env(traits, self._probes[moved.row]), moved)
        ends = self._ended(moved)
        found = (
            mark,
            Situation.AT_LIMIT if model.at_limit(traits, moved) else None,
            Situation.BOTH_FLAGS if all(own_flags) else None,
            _ENDING[traits.autoreset] if ends else None,
            Situation.BESIDE_BOUNDARY if boundary and not ends else None,
            Situation.FRESH if path[0].step == 1 and moved.episode > 0 else None,
        )
        return tuple(filter(None, found))
