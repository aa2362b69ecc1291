"""A leaf that a final observation shares with the next first one is blamed on the right one."""

from typing import ClassVar

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from support.in_process import Closed


class Walkers(VectorEnv):
    """`gain` is the last step's. The fault is in one leaf: a stale gain, or a place taken late."""

    metadata: ClassVar = {"autoreset_mode": AutoresetMode.SAME_STEP}
    single_action_space = spaces.Box(-1, 1, (1,), float)
    single_observation_space = spaces.Dict(
        dict.fromkeys(["gain", "place"], spaces.Box(-9, 9, (1,), float))
    )

    def __init__(self, num_envs, stale):
        self.num_envs, self._stale, self._gain = num_envs, stale, np.zeros((num_envs, 1))
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._steps, self._place = 0, self.np_random.random((self.num_envs, 1))
        self._gain = self._gain * self._stale
        return {"gain": self._gain.copy(), "place": self._place.copy()}, {}

    def step(self, actions):
        self._steps, self._place = self._steps + 1, self._place + actions
        self._gain = np.sin(99 * self._place)
        seen, infos = {"gain": self._gain.copy(), "place": self._place.copy()}, {}
        late = np.full(self.num_envs, self._steps == 5)
        if late.any():
            final, seen = seen, self.reset()[0]
            if not self._stale:
                final["place"] = seen["place"].copy()
            infos = {"final_obs": final, "_final_obs": late.copy()}
        return seen, actions[:, 0].copy(), np.zeros_like(late), late, infos


@pytest.mark.parametrize("stale", [True, False])
def test_a_leaf_that_the_reset_leaves_is_no_fault_of_the_final_observation(stale):
    subject = Closed(lambda num_envs: Walkers(num_envs, stale))
    assert (subject.verdict("reset/same-step-keeps-final-observation") == "fail") is not stale
    assert (subject.verdict("reset/nothing-leaks-into-next-episode") == "fail") is stale
