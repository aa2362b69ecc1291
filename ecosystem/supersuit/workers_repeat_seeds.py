"""Each worker's seeds start at the seed plus its number, not its first row, so rows share seeds."""

import sys

import gymnasium as gym
from pettingzoo import ParallelEnv
from supersuit import concat_vec_envs_v1, pettingzoo_env_to_vec_env_v1

CLAUSES = ["seeding/rows-get-distinct-streams"]


class ShowsItsSeed(ParallelEnv):
    possible_agents, render_mode, metadata = ("only",), None, {}

    def reset(self, seed=None, options=None):
        return {"only": seed}, {}

    def observation_space(self, agent):
        return gym.spaces.Discrete(1000)

    def action_space(self, agent):
        return gym.spaces.Discrete(1)


if __name__ == "__main__":
    six = concat_vec_envs_v1(pettingzoo_env_to_vec_env_v1(ShowsItsSeed()), 6, num_cpus=2)
    seeds = six.reset(seed=100)[0].tolist()
    six.close()
    print(f"seen: {seeds}\nexpected: six different seeds")
    sys.exit(len(set(seeds)) < 6)
