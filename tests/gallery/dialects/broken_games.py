"""Batches of games with one fault each. A game of one agent shows none of them."""

import numpy as np

from gallery.dialects.correct_games import ByAgent


class MatchesAgentsByPosition(ByAgent):
    """Reads the rewards and flags in the order of their dicts."""

    def column(self, rows):
        if any(len(row) < len(self.possible_agents) for row in rows):
            return super().column(rows)
        table = np.array([list(row.values()) for row in rows])
        return dict(zip(self.possible_agents, table.T, strict=True))


class SortsTheActions(ByAgent):
    """Hands the actions out in the order of the agents' names."""

    def share(self, actions, row):
        return {a: batch[row] for a, batch in zip(sorted(actions), actions.values(), strict=True)}


class RestartsWhenOneAgentEnds(ByAgent):
    """Takes any agent's end for that of the game."""

    def is_over(self, game, terminated, truncated):
        return any(terminated.values()) or any(truncated.values())


class PaysTheAbsent(ByAgent):
    """Leaves an agent's last reward in the buffer while it is away."""

    def advance(self, game, actions):
        observations, rewards, *rest = super().advance(game, actions)
        paid = vars(self).setdefault("paid", {}).setdefault(id(game), {})
        paid.update(rewards)
        return observations, dict(paid), *rest


class NeedsEveryAgent(ByAgent):
    """Looks every possible agent up in every dict."""

    def column(self, rows):
        return {agent: np.array([row[agent] for row in rows]) for agent in self.possible_agents}
