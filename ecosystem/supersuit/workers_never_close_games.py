"""ProcConcatVec sends a close command that its workers do not know, so no game is ever closed."""

import sys
import tempfile
from pathlib import Path

import gymnasium
import pettingzoo
import supersuit as ss

CLAUSES = ["lifecycle/close-reaches-every-row"]


class Recorded(pettingzoo.ParallelEnv):
    def __init__(self, recording):
        self.recording, self.possible_agents = recording, ["camera"]
        self.render_mode, self.metadata = "rgb_array", {}

    def action_space(self, agent):
        return gymnasium.spaces.MultiBinary(1)

    observation_space = action_space

    def close(self):
        self.recording.touch()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        game = Recorded(Path(folder, "recording"))
        ss.concat_vec_envs_v1(ss.pettingzoo_env_to_vec_env_v1(game), 2, num_cpus=2).close()
        saved = game.recording.exists()
    print(f"seen: a game was closed: {saved}\nexpected: True")
    sys.exit(not saved)
