"""Rows on the CPU and on a GPU are refused, although the batch is given a device. Needs a GPU."""

import sys
from functools import partial

from torchrl.envs import GymEnv, SerialEnv

CLAUSES = ["device/mixed-rows-need-a-batch-device"]


if __name__ == "__main__":
    rows = [partial(GymEnv, "CartPole-v1", device=device) for device in ("cpu", "cuda:0")]
    rows[1]().reset()  # without a GPU, stop here
    seen = "no error"
    try:
        SerialEnv(2, rows, device="cuda:0").reset()
    except RuntimeError as error:
        seen = repr(error)
    print(f"seen: {seen}\nexpected: no error")
    sys.exit(seen != "no error")
