"""AtariVectorEnv writes its autoreset mode into the metadata that all vector envs share."""

import sys

from ale_py.vector_env import AtariVectorEnv

CLAUSES = ["reset/declared-mode-is-not-shared"]

if __name__ == "__main__":
    first = AtariVectorEnv("breakout", 1, autoreset_mode="NextStep")
    AtariVectorEnv("breakout", 1, autoreset_mode="SameStep")
    declared = first.metadata["autoreset_mode"].value
    print(f"seen: the first env declares {declared}\nexpected: the first env declares NextStep")
    sys.exit(declared != "NextStep")
