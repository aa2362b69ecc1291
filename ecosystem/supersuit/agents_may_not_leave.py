"""SuperSuit refuses a game whose agents end at different steps, unless it has `black_death`."""

import sys

import gymnasium
import supersuit as ss
from pettingzoo.utils import ParallelEnv

CLAUSES = ["nested-keys/accepts-agents-that-leave"]


class Duel(ParallelEnv):
    def __init__(self):
        self.render_mode, self.metadata, self.possible_agents = None, {}, ["winner", "loser"]
        self.action_space = self.observation_space = lambda _: gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, 0), {agent: {} for agent in self.agents}

    def step(self, moves):
        self.agents, nobody = ["winner"], dict.fromkeys(moves, False)
        infos = {agent: {} for agent in moves}
        return moves, dict.fromkeys(moves, 0.0), nobody | {"loser": True}, nobody, infos


if __name__ == "__main__":
    duels = ss.pettingzoo_env_to_vec_env_v1(Duel())
    duels.reset()
    try:
        duels.step([0, 1])
    except AssertionError as error:
        print("seen:", error, "\nexpected: a step on which one of the two agents ends")
        sys.exit(1)
