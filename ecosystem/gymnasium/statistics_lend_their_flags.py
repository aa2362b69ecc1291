"""RecordEpisodeStatistics returns its own flags as `info["_episode"]`, and reads them later."""

import sys

import gymnasium as gym

CLAUSES = ["ownership/writing-to-results-is-harmless"]

inner = gym.make_vec("Acrobot-v1", 1, max_episode_steps=2)
envs, lengths = gym.wrappers.vector.RecordEpisodeStatistics(inner), []
envs.reset()
for _ in range(5):
    info = envs.step([1])[4]
    if "episode" in info:
        lengths.append(int(info["episode"]["l"][0]))
        info["_episode"][:] = False  # the caller ticks off the rows that it has logged
print(f"seen: episode lengths {lengths}\nexpected: [2, 2]")
sys.exit(lengths != [2, 2])
