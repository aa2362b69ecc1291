"""A step before the first reset is passed on to sub-envs that have no guard of their own."""

import sys

import gymnasium

CLAUSES = ["lifecycle/step-before-reset-is-refused"]


class Unguarded(gymnasium.Env):
    action_space = observation_space = gymnasium.spaces.Discrete(2)

    def step(self, action):
        return action, 1.0, False, False, {}


def outcome(envs):
    try:
        return f"rewards {envs.step(envs.action_space.sample())[1]}"
    except Exception:
        return "an error"
    finally:
        envs.close()


if __name__ == "__main__":
    kinds = gymnasium.vector.SyncVectorEnv, gymnasium.vector.AsyncVectorEnv
    outcomes = {outcome(kind([Unguarded] * 2)) for kind in kinds}
    print("seen:", *outcomes, "\nexpected: an error")
    sys.exit(outcomes != {"an error"})
