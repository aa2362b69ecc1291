"""SyncVectorEnv goes on stepping its sub-envs after close, where AsyncVectorEnv raises."""

import sys

import gymnasium as gym

CLAUSES = ["lifecycle/use-after-close-is-refused"]

if __name__ == "__main__":
    closed = gym.make_vec("MountainCar-v0", 2, vectorization_mode="sync")
    closed.reset()
    closed.close()
    print("expected: an error")
    try:
        rewards = closed.step(closed.action_space.sample())[1]
    except Exception as refusal:
        print(f"seen: {refusal!r}")
    else:
        print(f"seen: a step with the rewards {rewards}")
        sys.exit(1)
