"""nested-keys: the agents of a game."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from vecspec.spec.bench import Bench, Run
from vecspec.spec.clause import MUST, SHOULD, clause, closed, driven
from vecspec.spec.clauses import needs
from vecspec.spec.closed import runs
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.recording import Aspect
from vecspec.spec.model import RowResult
from vecspec.spec.probes.counters import ENDLESS
from vecspec.spec.probes.games import AGENTS, Game, Table, action_for, describe
from vecspec.spec.program import counters
from vecspec.spec.subject import Output
from vecspec.spec.traits import Autoreset, Seeding, Traits
from vecspec.spec.values import difference, show, snapshot
from vecspec.spec.verdicts import (
    Basis,
    Blocked,
    Divergence,
    Line,
    NotExercised,
    SubjectRaised,
    Unsupported,
)

_STAYING = (Game(2), Game(3, truncates=True), Game(5))
_LEAVING = (
    Game(4, absences=((AGENTS[0], 1, ENDLESS),)),
    Game(5, truncates=True, absences=((AGENTS[1], 1, 3), (AGENTS[2], 4, ENDLESS))),
    Game(3, truncates=True, absences=((AGENTS[2], 3, ENDLESS),)),
)
_STEPS = 11
"""Two whole games of the longest, and the step that restarts it."""

Seats = Mapping[str, RowResult]
"""One row's share of a call, for each agent that has one."""


def _expected(traits: Traits, table: Table, tick: int) -> Seats:
    """The model: a game is a sub-env whose episode ends when no agent is left."""
    if tick == 0 or not table.agents:
        observations, infos = table.reset()
        unpaid = (0, False, False, False) if tick else ()
        return {agent: RowResult(observations[agent], infos[agent], *unpaid) for agent in AGENTS}
    actions = {agent: action_for(table.row, agent, tick) for agent in AGENTS}
    observations, rewards, terminated, truncated, infos = table.step(actions)
    seats = {
        agent: RowResult(
            *(observations[agent], infos[agent], rewards[agent]),
            *(terminated[agent], truncated[agent], terminated[agent] or truncated[agent]),
        )
        for agent in observations
    }
    if table.agents or traits.autoreset is not Autoreset.SAME_STEP:
        return seats
    # Which info stands where at an ending is for the clauses on final infos.
    firsts, away = table.reset()[0], RowResult(None)
    return {
        agent: seats.get(agent, away)._replace(
            observation=firsts[agent], info=None, final_observation=observations.get(agent)
        )
        for agent in AGENTS
    }


def _problems(traits: Traits, expected: RowResult | None, seen: RowResult) -> Iterator[str | None]:
    if (expected is None or expected.reward is None) and seen.reward is not None:
        unpaid = difference(0, seen.reward) is None or difference(np.nan, seen.reward) is None
        yield None if unpaid else f"it is away, and was paid {show(seen.reward)}"
    if expected is None:
        return
    names = ["reward"] * (not traits.changes_rewards)
    names += [n for n in ("terminated", "truncated", "done") if getattr(seen, n) is not None]
    if not traits.changes_observations:
        names = ["observation", *names] + ["final_observation"] * bool(traits.final_observation)
    for name in names:
        wanted, got = getattr(expected, name), getattr(seen, name)
        if wanted is not None and (problem := difference(wanted, got)):
            if describe(wanted) and describe(got) not in (None, describe(wanted)):
                problem = f"expected {describe(wanted)}, saw {describe(got)}"
            yield f"its {name.replace('_', ' ')} is wrong: {problem}"
    if traits.infos and expected.info and seen.info is not None:
        problem = difference(expected.info["origin"], seen.info.get("origin"))
        yield problem and f"its info is wrong: {problem}"


class _Match:
    """An instance on games. It gives a dict by agent for each row, or a row for each agent."""

    def __init__(self, bench: Bench, run: Run, games: Sequence[Game]) -> None:
        self._bench, self._run, self._lines = bench, run, list[Line]()
        self._tables = [_table(games, None, row) for row in range(len(run.probes))]
        self._keyed = True
        self.divergence: Divergence | None = None
        """The first."""
        bench.lines = lambda: self.divergence.lines if self.divergence else self._lines

    def play(self) -> None:
        traits, subject = self._bench.traits, self._run.subject
        seed = None if traits.seeding is Seeding.NONE else 11
        output = self._call(f"reset(seed={seed})", partial(subject.reset, seed, None, None))
        self._keyed = isinstance(snapshot(output.observations), dict)
        self._judge(output, 0)
        for tick in range(1, _STEPS + 1):
            if traits.autoreset is Autoreset.DISABLED and not all(t.agents for t in self._tables):
                return
            rows = [[action_for(t.row, agent, tick) for agent in AGENTS] for t in self._tables]
            by_agent = dict(zip(AGENTS, np.stack(rows, axis=1), strict=True))
            actions = by_agent if self._keyed else np.concatenate(rows)
            self._judge(self._call("step", partial(subject.step, actions)), tick)

    def _call(self, label: str, call: Any) -> Output:
        self._lines.append((label, []))
        with self._bench.rig.calling(label):
            output: Output = call()
        return output

    def _judge(self, output: Output, tick: int) -> None:
        traits = self._bench.traits
        expected = [_expected(traits, table, tick) for table in self._tables]
        self._lines[-1] = (self._lines[-1][0], [_cell(seats) for seats in expected])
        for row, seats in enumerate(self._read(output)):
            for agent in AGENTS:
                wanted = expected[row].get(agent)
                problem = next(filter(None, _problems(traits, wanted, seats[agent])), None)
                if problem and not self.divergence:
                    message = f"At call {tick + 1}, {agent} of row {row}: {problem}."
                    self.divergence = Divergence(message, row, tick, lines=tuple(self._lines))

    def _read(self, output: Output) -> list[Seats]:
        width, size = len(self._tables), len(AGENTS)
        if not self._keyed:
            rows = self._run.read(output, width * size)
            return [dict(zip(AGENTS, rows[r * size :], strict=False)) for r in range(width)]
        return [
            {agent: RowResult(*(_of(agent, value) for value in row)) for agent in AGENTS}
            for row in self._run.read(output, width)
        ]


def _of(agent: str, value: Any) -> Any:
    return value.get(agent) if isinstance(value, dict) else value


def _cell(seats: Seats) -> str:
    """Who is there by the game's own account, and who ends."""
    there = {agent: seat for agent, seat in seats.items() if seat.done is not None} or seats
    return ", ".join(agent + " ends" * bool(seat.done) for agent, seat in there.items())


def _table(games: Sequence[Game], probe: object, row: int, journal: object = None) -> Table:
    return Table(games[row % len(games)], row)


def _play(bench: Bench, games: Sequence[Game]) -> Divergence | None:
    if not bench.traits.leaves_alone(max(game.length for game in games)):
        raise NotExercised("games know no time_limit or action_repeat: check it without them")
    with bench.open(counters(*[ENDLESS] * len(games)), partial(_table, games)) as run:
        match = _Match(bench, run, games)
        match.play()
        return match.divergence


def _require_model(bench: Bench, games: Sequence[Game]) -> None:
    if found := _play(bench, games):
        bench.fail(found.message, found.row)
    bench.required = True


@clause("nested-keys/agents-get-their-own-data", MUST, needs=[needs.GAMES], edition=2)
class AgentsGetTheirOwnData:
    """Each agent's observation, action, reward, flags and info reach that agent in that row.

    A game's dicts need not be in one order. Matched by position, one agent learns from another's
    reward.

    Example: A game lists its rewards in another order than its agents, and the hunter is paid the
    prey's reward.
    """

    @driven(Basis.MODEL, needs.SAME_ACTIONS)
    def check(bench: Bench) -> None:
        _require_model(bench, _STAYING)
        # A library that gives each agent a row needs one space for all.
        with suppress(SubjectRaised, NotExercised):
            _require_model(bench, [replace(game, unlike=True) for game in _STAYING])


@clause("nested-keys/agents-may-leave-and-return", MUST, needs=[needs.GAMES], edition=2)
class AgentsMayLeaveAndReturn:
    """While some agents of a game are away, the others get their own data, and the game goes on.

    It restarts when no agent is left. An agent that is away is paid 0 or NaN, and its other
    entries are the library's to fill.

    Example: The first of three agents leaves, and the observations of the other two each move up a
    place.
    """

    @driven(Basis.MODEL, needs.SAME_ACTIONS)
    def check(bench: Bench) -> None:
        try:
            if _play(bench, _STAYING):
                raise Blocked
            _require_model(bench, _LEAVING)
        except SubjectRaised as raised:
            if raised.in_adapter:
                raise
            raise Unsupported(f"it refuses such a game: {raised}") from None


@clause("nested-keys/accepts-agents-that-leave", SHOULD, needs=[needs.GAMES], edition=2)
class AcceptsAgentsThatLeave:
    """A game whose agents end at different steps is accepted.

    PettingZoo takes an agent out of every dict once it has ended.

    Example: One agent ends a step before the others, and the next step raises a `KeyError` with its
    name.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        _play(bench, _LEAVING)
        bench.required = True


@clause("nested-keys/agents-end-with-their-row", MUST, needs=[needs.CLOSED], edition=2)
class AgentsEndWithTheirRow:
    """When a row ends, also at a limit, the flags of all its agents say so.

    A multi-agent loss reads the agents' flags, and would bootstrap across the restart.

    Example: A row is truncated at its limit, and `("agents", "done")` is false for all its agents.
    """

    @closed(Basis.SINGLE_RUN)
    def agents_flags_follow_the_rows(lab: Lab) -> Divergence | None:
        run = runs.main(lab)
        if Aspect.AGENTS not in run.audited:
            runs.endings(lab, run)
            raise Unsupported("needs flags for the agents beside those of the row")
        return run.audited[Aspect.AGENTS]
