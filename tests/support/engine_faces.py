"""The engine's two faces behind one interface, for tests that run on both."""

import numpy as np
import pytest

from vecspec import reference
from vecspec.reference import GymVectorEnv


class GymFace:
    def __init__(self, env_fns, num_workers=1, **settings):
        self.env = GymVectorEnv(env_fns, num_workers=num_workers, **settings)
        self.rows, self.reset, self.close = len(env_fns), self.env.reset, self.env.close

    def step(self, rows=None):
        return self.env.step(np.zeros(rows or self.rows, np.int64))[0].tolist()


class TensorDictFace:
    def __init__(self, env_fns, num_workers=1, **settings):
        self.tensordict = pytest.importorskip("tensordict")
        self.env = reference.BatchedEnv(env_fns, num_workers=num_workers, **settings)
        self.rows, self.reset, self.close = len(env_fns), self.env.reset, self.env.close

    def step(self, rows=None):
        actions = np.zeros(rows or self.rows, np.int64)
        state = self.tensordict.TensorDict({"action": actions}, [len(actions)])
        return self.env.step(state)["next", "observation"].tolist()


both_faces = pytest.mark.parametrize("face", [GymFace, TensorDictFace])
