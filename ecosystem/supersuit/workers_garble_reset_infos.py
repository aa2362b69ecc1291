"""With worker processes, reset returns each worker's packed infos, not a dict for each row."""

import sys

import supersuit
from gymnasium import spaces
from pettingzoo import ParallelEnv

CLAUSES = ["nested-keys/infos-reach-their-row", "nested-keys/agents-get-their-own-data"]
INFO = {"map": "forest"}


class Level(ParallelEnv):
    render_mode = None

    def __init__(self):
        self.metadata, self.possible_agents = {}, ["hero"]
        self.observation_space = self.action_space = lambda agent: spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        return {"hero": 0}, {"hero": INFO}


if __name__ == "__main__":
    level = supersuit.pettingzoo_env_to_vec_env_v1(Level())
    levels = supersuit.concat_vec_envs_v1(level, 3, num_cpus=2)
    _, infos = levels.reset()
    levels.close()
    print(f"seen: {infos}\nexpected: {[INFO] * 3}")
    sys.exit(infos != [INFO] * 3)
