"""SerialEnv gives every row the caller's own options, so what one row pops, the next lacks."""

import sys

import gymnasium
from torchrl.envs import GymWrapper, SerialEnv

CLAUSES = ["ownership/each-row-gets-its-own-options"]
given = []


class Course(gymnasium.Wrapper):
    def reset(self, *, seed=None, options=None):
        given.append((options or {}).pop("track", None))
        return self.env.reset(seed=seed)


SerialEnv(2, lambda: GymWrapper(Course(gymnasium.make("CartPole-v1")))).reset(options={"track": 4})
print(f"seen: the rows got the tracks {given[-2:]}\nexpected: [4, 4]")
sys.exit(given[-2:] != [4, 4])
