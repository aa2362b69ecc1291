"""SuperSuit steps games that were never reset, unless they refuse that themselves."""

import sys

import gymnasium
import supersuit as ss
from pettingzoo.utils import ParallelEnv

CLAUSES = ["lifecycle/step-before-reset-is-refused"]


class Lottery(ParallelEnv):
    def __init__(self):
        self.render_mode, self.metadata = None, {}
        self.possible_agents = self.agents = ["player"]
        self.action_space = self.observation_space = lambda _: gymnasium.spaces.Discrete(49)

    def step(self, tickets):
        return tickets, {"player": -1}, {"player": False}, {"player": False}, {}


def steps_unprepared(cpus):
    draws = ss.concat_vec_envs_v1(ss.pettingzoo_env_to_vec_env_v1(Lottery()), 2, cpus)
    try:
        return draws.step([6, 42]) is not None
    except (AssertionError, RuntimeError):
        return False
    finally:
        draws.close()


if __name__ == "__main__":
    stepped = [steps_unprepared(0), steps_unprepared(2)]
    print("seen: stepped", stepped, "\nexpected: an error from each")
    sys.exit(True in stepped)
