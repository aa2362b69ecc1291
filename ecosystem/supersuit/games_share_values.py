"""Games in one process share the options of a reset, and an info's lists are a game's own."""

import sys

import supersuit
from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv

CLAUSES = ["ownership/each-row-gets-its-own-options", "ownership/info-values-survive-reuse"]


class Patience(ParallelEnv):
    agents = possible_agents = ("p",)
    observation_space = action_space = staticmethod(lambda agent: Discrete(5))
    render_mode = None

    def __init__(self):
        self.metadata, self.played = {}, []

    def reset(self, seed=None, options=None):
        self.played.clear()
        return {"p": (options or {}).pop("deck", 0)}, {"p": {}}

    def step(self, actions):
        self.played.append("ace")
        return {"p": 1}, {"p": 1}, {"p": True}, {"p": False}, {"p": {"played": self.played}}


if __name__ == "__main__":
    seen = []
    for workers in (0, 2):
        game = supersuit.pettingzoo_env_to_vec_env_v1(Patience())
        games = supersuit.concat_vec_envs_v1(game, 4, workers)
        decks = games.reset(options={"deck": 3})[0].tolist()
        seen.append((decks, games.step([0] * 4)[4][0]["played"]))
        games.close()
    print(f"seen: {seen}\nexpected: ([3, 3, 3, 3], ['ace']) from each")
    sys.exit(seen != [([3] * 4, ["ace"])] * 2)
