"""All VMAS envs in a process draw from one stream, so seeding one changes another's episodes."""

import sys

import vmas

CLAUSES = ["ownership/instances-are-independent"]

if __name__ == "__main__":
    training, evaluation = (vmas.make_env("navigation", 1) for _ in range(2))
    training.reset(seed=0)
    expected = training.reset()[0][0, :2].tolist()
    training.reset(seed=0)
    evaluation.reset(seed=1)
    seen = training.reset()[0][0, :2].tolist()
    print(f"seen: the second episode starts at {seen}\nexpected: it starts at {expected}")
    sys.exit(seen != expected)
