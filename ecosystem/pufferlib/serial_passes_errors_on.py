"""Serial passes a row's error on as it is: with no id in a send, and before later rows close."""

import sys

import gymnasium
import numpy as np
from pufferlib import vector
from pufferlib.emulation import GymnasiumPufferEnv

CLAUSES = ["async/error-names-its-row", "lifecycle/close-goes-on-after-an-error"]


class Faulty(gymnasium.Wrapper):
    closes = 0

    def step(self, action):
        raise OSError("the sensor is gone")

    def close(self):
        Faulty.closes += 1
        self.step(None)


if __name__ == "__main__":
    row, errors = lambda: GymnasiumPufferEnv(Faulty(gymnasium.make("CartPole-v1"))), []
    envs = vector.make(row, backend=vector.Serial, num_envs=3)
    envs.reset()
    for call in (lambda: envs.send(np.zeros(3, int)), envs.close):
        try:
            call()
        except OSError as error:
            errors.append(error)
    print(f"seen: {errors[0]!r}, and {Faulty.closes} close\nexpected: row 0's id, and 3 closes")
    sys.exit("0" not in str(errors[0]) and Faulty.closes < 3)
