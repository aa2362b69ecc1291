"""Tianshou steps sub-envs that were never reset, unless they refuse that themselves."""

import sys
from contextlib import suppress

from gymnasium.envs.toy_text import BlackjackEnv
from tianshou.env import DummyVectorEnv, ShmemVectorEnv, SubprocVectorEnv

CLAUSES = ["lifecycle/step-before-reset-is-refused"]


class Dealt(BlackjackEnv):
    """Has a hand from the start, so nothing of its own goes wrong without a reset."""

    def __init__(self):
        super().__init__()
        self.player, self.dealer = [2, 3], [4, 5]


if __name__ == "__main__":
    accepted = 0
    for kind in DummyVectorEnv, SubprocVectorEnv, ShmemVectorEnv:
        table = kind([Dealt])
        with suppress(AssertionError, RuntimeError):
            table.step([1])
            accepted += 1
        table.close()
    print(f"seen: {accepted} of 3 vector envs stepped\nexpected: none")
    sys.exit(accepted > 0)
