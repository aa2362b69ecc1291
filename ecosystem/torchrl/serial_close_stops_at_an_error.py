"""When a row raises in close, SerialEnv leaves the later ones open."""

import sys

from torchrl.envs import PendulumEnv, SerialEnv

CLAUSES = ["lifecycle/close-goes-on-after-an-error"]
told = []


class Filmed(PendulumEnv):
    filming = False

    def close(self, **keywords):
        if Filmed.filming:
            told.append(self)
            raise OSError("the disk is full")


env = SerialEnv(3, Filmed)
env.reset()
Filmed.filming = True
try:
    env.close()
except OSError:
    print(f"seen: {len(told)} row was told to close\nexpected: 3")
Filmed.filming = False
sys.exit(len(told) != 3)
