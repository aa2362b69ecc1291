"""When a sub-env raises in close, SyncVectorEnv leaves the later ones open."""

import contextlib
import sys

import gymnasium as gym

CLAUSES = ["lifecycle/close-goes-on-after-an-error"]
closed = []


class Recorder(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def close(self):
        closed.append(self)
        if len(closed) == 1:
            raise OSError("the disk is full")


envs = gym.vector.SyncVectorEnv([Recorder] * 3)
with contextlib.suppress(OSError):
    envs.close()
print(f"seen: {len(closed)} sub-env was told to close\nexpected: 3")
sys.exit(len(closed) != 3)
