"""Correct pools with a thread for each row, in steps so small that a fault overrides just one."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from gallery.closed.sim import Pucks, SinglePuck
from gallery.probes.batch import Batch, map_leaves, own


class Pool(Batch):
    """The reference's shape: any rows are sent, and a receive is told how many to wait for."""

    def prepare(self):
        self.workers = [ThreadPoolExecutor(1) for _ in self.rows]
        self.jobs, self.ready, self.changed = {}, [], threading.Condition()

    def worker_of(self, row):
        return self.workers[row]

    def reset(self, *, seed=None, options=None):
        if "reset_mask" not in (options or {}):
            self.settle()
        elif self.jobs.keys() & set(np.flatnonzero(options["reset_mask"])):
            raise RuntimeError("a row to reset is in flight")
        return super().reset(seed=seed, options=options)

    def settle(self):
        self.wait(len(self.jobs), None)
        self.jobs, self.ready = {}, []

    def step(self, actions):
        self.require_idle(self.rows)
        return super().step(actions)

    def send(self, actions, env_id):
        rows = self.checked(actions, env_id)
        for place, row in enumerate(rows):
            self.launch(row, self.step_sent, row, self.sent_action(place, actions))

    def checked(self, actions, env_id):
        rows = [int(row) for row in env_id]
        self.require_ids(actions, rows)
        self.require_idle(rows)
        return rows

    def require_ids(self, actions, rows):
        if len(actions) != len(rows) or len(set(rows) & set(self.rows)) != len(rows):
            raise ValueError("give one action for each of some distinct rows")

    def require_idle(self, rows):
        if self.jobs.keys() & set(rows):
            raise RuntimeError("a row is in flight")

    def sent_action(self, place, actions):
        return own(actions[place])

    def step_sent(self, row, action):
        return self.step_row(row, action)

    def launch(self, row, *work):
        self.jobs[row] = self.worker_of(row).submit(*work)
        self.jobs[row].add_done_callback(lambda job: self.announce(row))

    def announce(self, row):
        with self.changed:
            self.ready.append(row)
            self.changed.notify_all()

    def recv(self, batch_size=None, timeout=None):
        return self.take(batch_size or len(self.jobs), timeout)

    def take(self, count, timeout=None):
        self.require_in_flight(count)
        self.wait(count, timeout)
        rows = self.choose(count)
        for row in rows:
            self.ready.remove(row)
        return self.pack(rows, [self.outcome(row, self.jobs.pop(row)) for row in rows])

    def require_in_flight(self, count):
        if not 0 < count <= len(self.jobs):
            raise ValueError(f"only {len(self.jobs)} rows are in flight")

    def wait(self, count, timeout):
        with self.changed:
            if not self.changed.wait_for(lambda: len(self.ready) >= count, timeout):
                raise TimeoutError

    def choose(self, count):
        return self.ready[:count]

    def outcome(self, row, job):
        if job.exception():
            raise RuntimeError(f"row {row} failed") from job.exception()
        return job.result()

    def pack(self, rows, outcomes):
        rewards, terminated, truncated, infos = zip(*outcomes, strict=True)
        space, latest = self.single_observation_space, [self.latest[row] for row in rows]
        told = [{**info, "env_id": row} for row, info in zip(self.ids(rows), infos, strict=True)]
        flags = self.flags(terminated, truncated)
        return map_leaves(self.stack, space, *latest), self.rewards(rewards), *flags, told

    def ids(self, rows):
        return rows

    def close_extras(self, **kwargs):
        for worker in getattr(self, "workers", ()):
            worker.shutdown()
        super().close_extras()


class EnvPoolLike:
    """A class of no library, with no lockstep: a reset is queued, and a batch has two rows."""

    inner, batch_size = Pool, 2

    def __init__(self, env_fns):
        self.pool = self.inner(env_fns)
        self.num_envs, self.close = self.pool.num_envs, self.pool.close
        self.observation_space = self.pool.single_observation_space
        self.action_space = self.pool.single_action_space

    def async_reset(self, seed=None):
        self.pool.settle()
        for row, one in enumerate(self.pool.seeds(seed)):
            self.pool.launch(row, self.first, row, one)

    def first(self, row, seed):
        self.pool.pending[row] = False
        return 0.0, False, False, self.pool.restart(row, seed)

    def send(self, action, env_id):
        self.pool.send(action, env_id)

    def recv(self):
        return self.pool.take(self.batch_size)


class _Puck(SinglePuck):
    metadata, render_mode = {}, None
    observation_space, action_space = (
        getattr(Pucks(1), f"single_{name}_space") for name in ("observation", "action")
    )
    stream = np.random.default_rng()

    def close(self):
        pass


def closed(kind):
    """A target that makes a closed simulator of a pool."""
    return lambda num_envs: kind([_Puck] * num_envs)
