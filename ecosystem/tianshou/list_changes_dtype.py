"""Without shared memory, observations that are lists come back as float64, whatever the space."""

import sys

import gymnasium
from tianshou.env import DummyVectorEnv, SubprocVectorEnv

CLAUSES = ["nested-keys/array-likes-are-converted"]


def listing():
    pole = gymnasium.make("CartPole-v1")
    return gymnasium.wrappers.TransformObservation(pole, lambda o: o.tolist(), None)


if __name__ == "__main__":
    dtypes = set()
    for venv in DummyVectorEnv([listing]), SubprocVectorEnv([listing]):
        dtypes.add(venv.reset()[0].dtype.name)
        venv.close()
    print(f"seen: {dtypes}\nexpected: float32")
    sys.exit(dtypes != {"float32"})
