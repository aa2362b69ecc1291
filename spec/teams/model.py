"""The model of a batch of teams: what each call must return for each row."""

from __future__ import annotations

from collections.abc import Sequence

from vecspec.spec.probes import teams as rules
from vecspec.spec.probes.teams import Leaves, Team


class TeamModel:
    def __init__(self, teams: Sequence[Team], episodes_played: Sequence[int]) -> None:
        self._teams = teams
        self._positions = list(map(rules.unstarted, teams, episodes_played))

    def state(self) -> list[Leaves]:
        """The observations that the policy acts on next."""
        rows = enumerate(zip(self._teams, self._positions, strict=True))
        return [rules.observations(team, row, positions) for row, (team, positions) in rows]

    def reset(self, masks: Sequence[Leaves] | None = None) -> None:
        """Restart every row, or those in which an outermost mask is set."""
        for row, team in enumerate(self._teams):
            own = _outermost(masks[row]) if masks else {}
            if not own or any(mask.any() for mask in own.values()):
                self._positions[row] = rules.after_reset(team, self._positions[row], own)

    def step(self, tick: int) -> list[Leaves]:
        """Advance every row, and return what belongs under "next"."""
        outcomes = []
        for row, team in enumerate(self._teams):
            actions = rules.actions_for(team, row, tick)
            positions = self._positions[row] = rules.after_step(self._positions[row], actions)
            outcomes.append(
                rules.observations(team, row, positions)
                | rules.rewards(team, row, positions)
                | rules.flags(team, positions)
            )
        return outcomes

    def ended(self) -> list[Leaves]:
        """The masks that the flags call for. A root flag decides alone."""
        return [
            _outermost(rules.ended(*row)) for row in zip(self._teams, self._positions, strict=True)
        ]


def under_next(rows: list[Leaves]) -> list[Leaves]:
    return [{("next", *path): leaf for path, leaf in row.items()} for row in rows]


def _outermost(by_group: Leaves) -> Leaves:
    return {(): by_group[()]} if () in by_group else by_group
