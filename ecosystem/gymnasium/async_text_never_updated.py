"""With shared memory, AsyncVectorEnv decodes Text observations once, before any was written."""

import sys

import gymnasium

CLAUSES = ["nested-keys/text-arrives-intact"]
WORD = "cab"


class Speaker(gymnasium.Env):
    observation_space = gymnasium.spaces.Text(5, charset="abc")
    action_space = gymnasium.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        return WORD, {}


if __name__ == "__main__":
    speakers = gymnasium.vector.AsyncVectorEnv([Speaker])
    (heard,), _ = speakers.reset()
    speakers.close()
    print(f"seen: {heard!r}\nexpected: {WORD!r}")
    sys.exit(heard != WORD)
