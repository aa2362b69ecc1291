"""Batches that limit time, repeat actions or pay vectors on purpose."""

import gymnasium as gym
import numpy as np

from gallery.probes import batch


class Repeat(gym.Wrapper):
    """Gives a sub-env each action several times, or until its episode ends."""

    def __init__(self, env, times):
        super().__init__(env)
        self.times = times

    def step(self, action):
        total = 0.0
        for _ in range(self.times):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += reward
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info


def wrapped(env_fns, wrap, kind=batch.Batch):
    return kind([lambda env_fn=env_fn: wrap(env_fn()) for env_fn in env_fns])


def limited(env_fns, limit, kind=batch.Batch):
    return wrapped(env_fns, lambda env: gym.wrappers.TimeLimit(env, limit), kind)


class RewardVectors(batch.SameStepBatch):
    """Passes on each reward in the shape that its sub-env gave it."""

    def advance(self, row, action):
        observation, reward, terminated, truncated, info = self.envs[row].step(action)
        self.record(row, observation)
        paid = np.array(reward, float)
        return batch.Outcome(paid, bool(terminated), bool(truncated), self.own_info(info))


class NeedsRewardSpace(RewardVectors):
    """Takes only sub-envs with several objectives, whose number it reads from the first."""

    mode = gym.vector.AutoresetMode.NEXT_STEP

    def prepare(self):
        self.reward_shape = self.envs[0].unwrapped.reward_space.shape

    def rewards(self, rewards):
        return np.array([np.broadcast_to(reward, self.reward_shape) for reward in rewards], float)


class TwoObjectives(NeedsRewardSpace):
    """Its buffer holds two rewards for each row."""

    def prepare(self):
        self.reward_shape = (2,)
