"""At an autoreset, the new info replaces that of the ending step under any key that both have."""

import sys

import supersuit
from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv

CLAUSES = ["reset/same-step-keeps-final-info"]


class Match(ParallelEnv):
    metadata, render_mode, possible_agents = {}, None, ["p"]
    observation_space = action_space = staticmethod(lambda agent: Discrete(2))

    def reset(self, seed=None, options=None):
        self.agents = ["p"]
        return {"p": 0}, {"p": {"goals": 0}}

    def step(self, actions):
        return {"p": 1}, {"p": 1.0}, {"p": True}, {"p": False}, {"p": {"goals": 3}}


if __name__ == "__main__":
    goals = []
    for cpus in (0, 2):
        envs = supersuit.concat_vec_envs_v1(
            supersuit.pettingzoo_env_to_vec_env_v1(Match()), 2, cpus
        )
        envs.reset()
        goals += [info["goals"] for info in envs.step([0, 0])[4]]
        envs.close()
    print(f"seen: {goals} goals\nexpected: 3 in each row")
    sys.exit(set(goals) != {3})
