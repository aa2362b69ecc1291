"""A batch with more actions than rows is accepted, and the rest are dropped."""

import sys
from contextlib import suppress

import gymnasium as gym
import pettingzoo
import supersuit

CLAUSES = ["lifecycle/wrong-length-is-refused"]


class Echo(pettingzoo.ParallelEnv):
    render_mode, metadata = None, {}
    agents = possible_agents = ("voice",)

    def action_space(self, agent):
        return gym.spaces.Discrete(10)

    observation_space = action_space

    def reset(self, seed=None, options=None):
        return {"voice": 0}, {}

    def step(self, actions):
        return actions, {}, {"voice": False}, {"voice": False}, {}


if __name__ == "__main__":
    echoes, one = [], supersuit.pettingzoo_env_to_vec_env_v1(Echo())
    for two_rows in (supersuit.concat_vec_envs_v1(one, 2, num_cpus=n) for n in (0, 2)):
        two_rows.reset()
        with suppress(ValueError, AssertionError):
            echoes.append(two_rows.step([7, 8, 9])[0].tolist())
        two_rows.close()
    print(f"seen: the actions [7, 8, 9] gave {echoes}\nexpected: an error each time")
    sys.exit(bool(echoes))
