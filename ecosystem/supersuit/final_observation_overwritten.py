"""The autoreset overwrites `terminal_observation` if the game returns its own board."""

import sys

import gymnasium
import numpy as np
import pettingzoo
import supersuit as ss

CLAUSES = ["ownership/final-observation-survives-reuse"]
BOARD = gymnasium.spaces.Box(0, 1, (3,), np.int8)


class OneMove(pettingzoo.ParallelEnv):
    def __init__(self):
        self.agents = self.possible_agents = ["x"]
        self.metadata, self.render_mode, self.board = {}, None, np.zeros(3, np.int8)

    def observation_space(self, agent):
        return BOARD

    def action_space(self, agent):
        return gymnasium.spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.board[:] = 0
        return {"x": self.board}, {}

    def step(self, moves):
        self.board[moves["x"]] = 1
        return [{"x": part} for part in (self.board, 1, True, False, {})]


if __name__ == "__main__":
    boards = []
    for workers in 0, 2:
        games = ss.concat_vec_envs_v1(ss.pettingzoo_env_to_vec_env_v1(OneMove()), 2, workers)
        games.reset()
        boards.append(games.step([1, 1])[-1][0]["terminal_observation"].tolist())
        games.close()
    print(f"seen: {boards}\nexpected: [0, 1, 0] twice")
    sys.exit(boards != [[0, 1, 0]] * 2)
