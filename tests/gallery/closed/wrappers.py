"""Wrappers that change values on purpose, around probes and around a closed simulator."""

import numpy as np
from gymnasium import spaces, vector
from gymnasium.wrappers import vector as wrappers

from gallery.closed import sim


class _Normalised(vector.VectorWrapper):
    """Subtracts the running mean of all rows' observations."""

    treats_finals = True

    def __init__(self, env):
        super().__init__(env)
        self.total, self.count = 0.0, 0
        shape = env.single_observation_space.shape
        self.single_observation_space = spaces.Box(-np.inf, np.inf, shape, np.float32)
        self.observation_space = vector.utils.batch_space(
            self.single_observation_space, self.num_envs
        )

    def change(self, observation):
        return (observation - self.total / self.count).astype(np.float32)

    def observe(self, observations):
        self.total, self.count = self.total + observations.mean(axis=0), self.count + 1
        return self.change(observations)

    def reset(self, *, seed=None, options=None):
        observations, infos = self.env.reset(seed=seed, options=options)
        return self.observe(observations), infos

    def step(self, actions):
        observations, *rest, infos = self.env.step(actions)
        observations = self.observe(observations)
        for row in np.flatnonzero(infos.get("_final_obs", [])) if self.treats_finals else ():
            infos["final_obs"][row] = self.change(infos["final_obs"][row])
        return observations, *rest, infos


class NormalisedSimulator(_Normalised):
    """Correct: running statistics couple the rows and outlive resets."""

    def __init__(self, num_envs):
        super().__init__(wrappers.ClipReward(sim.SameStep(num_envs), 0, 2))


class FinalObservationIsNotNormalised(NormalisedSimulator):
    """The final observations pass through as they are."""

    treats_finals = False


class FinalObservationIsNotScaled(_Normalised):
    """It halves the probes' observations, and not their final ones."""

    treats_finals = False

    def __init__(self, env_fns):
        super().__init__(vector.SyncVectorEnv(env_fns, autoreset_mode=sim.SAME))

    def change(self, observation):
        return observation / 2
