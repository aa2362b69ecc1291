"""If a game refills one info dict, the autoreset wipes it, and `terminal_observation` with it."""

import sys

from gymnasium import spaces
from pettingzoo import ParallelEnv
from supersuit import concat_vec_envs_v1, pettingzoo_env_to_vec_env_v1

CLAUSES = ["ownership/infos-survive-reuse"]


class Duel(ParallelEnv):
    possible_agents = agents = ("a",)
    action_space = observation_space = staticmethod(lambda _: spaces.Discrete(9))

    def __init__(self):
        self.notes, self.metadata, self.render_mode = {}, {}, None

    def step(self, actions):
        self.notes.update(winner="a")
        return {"a": 8}, {}, {"a": True}, {"a": False}, {"a": self.notes}

    def reset(self, *_, **__):
        self.notes.clear()
        return {"a": 0}, {"a": self.notes}


def ending_info(num_cpus):
    duels = concat_vec_envs_v1(pettingzoo_env_to_vec_env_v1(Duel()), 2, num_cpus)
    duels.reset()
    infos = duels.step([0, 0])[4]
    duels.close()
    return infos[0]


if __name__ == "__main__":
    seen = ending_info(0), ending_info(2)
    print(f"seen: {seen}\nexpected: the winner and a terminal_observation in each")
    sys.exit({} in seen)
