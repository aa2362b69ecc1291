"""ShmemVectorEnv has no shared buffer for float16, and raises KeyError."""

import sys

import numpy as np
from gymnasium import make, wrappers
from tianshou.env import ShmemVectorEnv

CLAUSES = ["nested-keys/accepts-every-dtype"]

if __name__ == "__main__":
    print("expected: an env")
    try:
        ShmemVectorEnv([lambda: wrappers.DtypeObservation(make("Pendulum-v1"), np.float16)]).close()
    except KeyError as missing:
        print(f"seen: {missing!r}")
        sys.exit(1)
    print("seen: an env")
