"""Rows of different shapes are accepted, and a NumPy error comes from the first reset."""

import sys

import gymnasium as gym
from pettingzoo.utils.env import ParallelEnv
from supersuit import vector

CLAUSES = ["heterogeneous/refusal-comes-at-construction"]


class Lidar(ParallelEnv):
    metadata, possible_agents, render_mode = {}, ("car",), None
    rays = 2

    def observation_space(self, agent):
        return gym.spaces.Box(0, 1, (self.rays,))

    action_space = observation_space

    def reset(self, **_):
        return {"car": self.observation_space("car").sample()}, {}


class FineLidar(Lidar):
    rays = 5


if __name__ == "__main__":
    rows = [lambda: vector.MarkovVectorEnv(Lidar()), lambda: vector.MarkovVectorEnv(FineLidar())]
    late, first = 0, Lidar().observation_space("car")
    for construct in map(vector.MakeCPUAsyncConstructor, (1, 2)):
        cars = construct(rows, first, first)
        try:
            cars.reset()
        except ValueError as error:
            late += 1
            print(f"seen: {type(cars).__name__} was built, and its reset raised {error!r}")
        cars.close()
    print("expected: a refusal at construction")
    sys.exit(late > 0)
