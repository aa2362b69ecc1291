"""VMAS resets itself at construction, and so accepts a step before the first reset."""

import sys

import vmas

CLAUSES = ["lifecycle/step-before-reset-is-refused"]

if __name__ == "__main__":
    env = vmas.make_env("navigation", 2)
    try:
        env.step(env.get_random_actions())
    except Exception as error:
        print(f"seen: {error!r}\nexpected: an error")
    else:
        print("seen: the step returned\nexpected: an error")
        sys.exit(1)
