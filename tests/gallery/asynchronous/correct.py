"""Pools that are unusual, and right."""

import random
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from gymnasium.vector import AutoresetMode

from gallery.asynchronous.pools import EnvPoolLike, Pool, closed


class SameStepSorted(Pool):
    mode = AutoresetMode.SAME_STEP

    def choose(self, count):
        return sorted(super().choose(count))


class ManualRefusesResets(Pool):
    mode = AutoresetMode.DISABLED

    def reset(self, *, seed=None, options=None):
        self.require_idle(self.rows)
        return super().reset(seed=seed, options=options)


class TwoWorkersByLot(Pool):
    """Rows queue behind each other, and a receive picks among the ready ones at random."""

    def prepare(self):
        super().prepare()
        self.workers, self.lots = [ThreadPoolExecutor(1) for _ in "12"], random.Random(0)

    def worker_of(self, row):
        return self.workers[row % 2]

    def choose(self, count):
        return self.lots.sample(list(self.ready), count)


class StepsInTheSend(Pool):
    def launch(self, row, function, *arguments):
        self.jobs[row] = job = Future()
        try:
            job.set_result(function(*arguments))
        except Exception as error:
            job.set_exception(error)
        self.announce(row)


class TimeoutReturnsWhatIsReady(Pool):
    def recv(self, batch_size=None, timeout=None):
        try:
            return super().recv(batch_size, timeout)
        except TimeoutError:
            return self.take(len(self.ready)) if self.ready else None


class SplitsItsStep(Pool):
    """Gymnasium's shape."""

    send = recv = None

    def step_async(self, actions):
        Pool.send(self, actions, self.rows)

    def step_wait(self, timeout=None):
        return self.take(self.num_envs, timeout)

    def choose(self, count):
        return list(self.rows)


class Alternates(EnvPoolLike):
    """ALE's and PufferLib's shape: the actions are for the rows last returned."""

    last = None

    def async_reset(self, seed=None):
        super().async_reset(seed)
        self.last = None

    def send(self, actions):
        if self.last is None:
            raise RuntimeError("receive first")
        super().send(actions, self.last)
        self.last = None

    def recv(self):
        if self.last is not None:
            raise RuntimeError("send first")
        result = super().recv()
        self.last = np.array([info["env_id"] for info in result[-1]])
        return result


class OfNoLibrary:
    """The reference's shape, with no base class."""

    def __init__(self, env_fns):
        self.pool = Pool(env_fns)
        self.num_envs, self.step, self.close = self.pool.num_envs, self.pool.step, self.pool.close
        self.single_observation_space = self.pool.single_observation_space
        self.single_action_space = self.pool.single_action_space

    def reset(self, *, seed=None, options=None):
        return self.pool.reset(seed=seed, options=options)

    def send(self, actions, env_id):
        self.pool.send(actions, env_id)

    def recv(self, batch_size=None, timeout=None):
        return self.pool.recv(batch_size, timeout)


class SameStepUndeclared(EnvPoolLike):
    inner = SameStepSorted


closed_pool, closed_without_lockstep = closed(Pool), closed(EnvPoolLike)
