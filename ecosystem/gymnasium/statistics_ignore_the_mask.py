"""After a masked reset, RecordEpisodeStatistics starts the count of the other rows again too."""

import sys

import numpy as np
from gymnasium import make_vec
from gymnasium.wrappers.vector import RecordEpisodeStatistics

CLAUSES = ["nested-keys/episode-statistics-survive-a-mask"]

recorder = RecordEpisodeStatistics(make_vec("MountainCar-v0", 2, max_episode_steps=3))
recorder.reset()
recorder.step([0, 0])
recorder.reset(options={"reset_mask": np.array([False, True])})
recorder.step([0, 0])
length = recorder.step([0, 0])[4]["episode"]["l"][0]
print(f"seen: row 0's episode had {length} steps\nexpected: 3")
sys.exit(int(length != 3))
