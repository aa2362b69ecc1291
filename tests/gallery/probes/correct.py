"""Batches that are right, each in a way that a careless checker would accuse."""

import concurrent.futures
import contextlib
import copy
import functools
import multiprocessing
import os
import time
import weakref

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gallery.probes import batch


class NextStep(batch.Batch):
    """Restarts a row in the step after its end."""


class SameStep(batch.SameStepBatch):
    """Restarts a row in the step that ends it."""


class AutoresetDisabled(batch.ManualBatch):
    """Restarts a row only when asked."""


class RefusesToStepEndedRows(batch.ManualBatch):
    """With autoreset disabled, raises until the rows that ended have been reset."""

    def finish(self, row, outcome):
        self.pending[row] = True
        return outcome

    def step_rows(self, actions):
        if any(self.pending):
            raise RuntimeError("reset the rows that ended before stepping again")
        return super().step_rows(actions)


class LendsBuffers(batch.Batch):
    """Returns the same observation arrays from every call, and says so with `copy = False`."""

    copy = False
    buffers = None

    def observations(self):
        fresh = super().observations()
        lent = fresh if self.buffers is None else self.buffers
        self.buffers = batch.map_leaves(self.refill, self.single_observation_space, lent, fresh)
        return self.buffers

    def refill(self, space, buffer, fresh):
        if not isinstance(buffer, np.ndarray):
            return fresh
        buffer[...] = fresh
        return buffer


class ExtraInfoKeys(batch.Batch):
    """Adds info keys of its own: one masked, one without a mask, one nested."""

    def merge(self, infos):
        merged = super().merge([{**info, "pool": {"busy": False}} for info in infos])
        merged["env_id"], merged["_env_id"] = np.arange(self.num_envs), np.ones(self.num_envs, bool)
        merged["queue_depth"] = np.zeros(self.num_envs, np.int32)
        return merged


class Float32Rewards(batch.Batch):
    """Returns rewards as float32."""

    reward_dtype = np.float32


class NoPartialReset(batch.Batch):
    """Refuses any reset mask with an error."""

    def masked_rows(self, mask):
        raise NotImplementedError("this batch resets all rows or none")


class NoSeedLists(batch.Batch):
    """Takes one integer seed, and refuses a list with an error."""

    def seeds(self, seed):
        if seed is not None and not isinstance(seed, (int, np.integer)):
            raise TypeError(f"the seed must be an integer, not {seed!r}")
        return super().seeds(seed)


class SpawnedSeeds(batch.Batch):
    """Derives the rows' seeds with a SeedSequence rather than by adding the row."""

    def spread(self, seed):
        children = np.random.SeedSequence(seed).spawn(self.num_envs)
        return [int(child.generate_state(1)[0]) for child in children]


class StepsInReverse(batch.SameStepBatch):
    """Steps the last row first."""

    def step_rows(self, actions):
        return [self.step_row(row, actions[row]) for row in reversed(self.rows)][::-1]


class StepsOnThreads(batch.Batch):
    """Steps its rows on a pool of threads."""

    @functools.cached_property
    def pool(self):
        return concurrent.futures.ThreadPoolExecutor(2)

    def step_rows(self, actions):
        futures = [self.pool.submit(self.step_row, row, actions[row]) for row in self.rows]
        concurrent.futures.wait(futures)
        return [future.result() for future in futures]

    def close_extras(self, **kwargs):
        self.pool.shutdown()
        super().close_extras()


class TriesOutSubEnvs(batch.Batch):
    """While it is built, steps a spare sub-env and then each row with a sampled action."""

    def build(self, env_fns):
        with contextlib.closing(env_fns[0]()) as spare:
            self.try_out(spare)
        return super().build(env_fns)

    def prepare(self):
        for env in self.envs:
            self.try_out(env)

    def try_out(self, env):
        env.reset()
        env.step(copy.deepcopy(env.action_space).sample())


class ColumnMajorOutputs(batch.Batch):
    """Returns observations in Fortran order, with Dict keys in reverse."""

    def stack(self, space, *leaves):
        stacked = super().stack(space, *leaves)
        return np.asfortranarray(stacked) if isinstance(stacked, np.ndarray) else stacked

    def observations(self):
        stacked = super().observations()
        return dict(reversed(stacked.items())) if isinstance(stacked, dict) else stacked


class ReadOnlyOutputs(batch.Batch):
    """Returns observations that cannot be written to."""

    def stack(self, space, *leaves):
        stacked = super().stack(space, *leaves)
        if isinstance(stacked, np.ndarray):
            stacked.flags.writeable = False
        return stacked


class KeepsUnlikeRows(batch.Batch):
    """Where the rows' spaces differ, takes and returns a tuple with one exact entry a row."""

    def check_spaces(self):
        self.unlike = set()
        for name in ("observation_space", "action_space"):
            each = [getattr(env, name) for env in self.envs]
            if any(space != each[0] for space in each[1:]):
                self.unlike.add(name)
                setattr(self, name, spaces.Tuple(each))

    def observations(self):
        if "observation_space" in self.unlike:
            return tuple(batch.own(observation) for observation in self.latest)
        return super().observations()

    def deal(self, actions):
        if "action_space" not in self.unlike:
            return super().deal(actions)
        self.require_width(actions, "actions")
        return [batch.own(action) for action in actions]


class PassThrough(gym.vector.VectorWrapper):
    """A bare wrapper, which like all of Gymnasium's has no `call`, `get_attr` or `set_attr`."""

    def __init__(self, env_fns):
        super().__init__(batch.Batch(env_fns))


class InfosAsList(batch.Batch):
    """Returns a list of infos, one a row."""

    def merge(self, infos):
        return list(infos)


class EpisodeStatistics(batch.Batch):
    """Reports each episode's return, length and wall time under `info["episode"]`."""

    def prepare(self):
        self.earned = [[] for _ in self.rows]
        self.began = [0.0] * self.num_envs

    def restart(self, row, seed=None, options=None):
        self.earned[row], self.began[row] = [], time.perf_counter()
        return super().restart(row, seed, options)

    def advance(self, row, action):
        outcome = super().advance(row, action)
        self.earned[row].append(outcome.reward)
        return outcome

    def finish(self, row, outcome):
        earned, elapsed = self.earned[row], time.perf_counter() - self.began[row]
        outcome = super().finish(row, outcome)
        outcome.info.setdefault("episode", {"r": sum(earned), "l": len(earned), "t": elapsed})
        return outcome


class SameStepEpisodeStatistics(EpisodeStatistics):
    """Reports episode statistics beside the first info of the next episode."""

    mode = gym.vector.AutoresetMode.SAME_STEP


def _serve(pipe, callers_end, env_fns):
    # With the inherited end closed, the caller's death shows as the end of the pipe.
    callers_end.close()
    envs = {}
    with contextlib.suppress(EOFError, ConnectionError):
        while (request := pipe.recv()) is not None:
            index, name, args, kwargs = request
            try:
                if index not in envs:
                    envs[index] = env_fns[index]()
                found = envs[index].get_wrapper_attr(name)
                pipe.send((None, found(*args, **kwargs) if callable(found) else found))
            except Exception as error:
                pipe.send((error, None))


def _stop(owner, process, pipe):
    if os.getpid() == owner:
        with contextlib.suppress(ConnectionError):
            pipe.send(None)
        process.join()
        pipe.close()


class _Worker:
    """A forked process that holds a slice of the rows."""

    def __init__(self, env_fns):
        context = multiprocessing.get_context("fork")
        self.pipe, far = context.Pipe()
        process = context.Process(target=_serve, args=(far, self.pipe, env_fns), daemon=True)
        process.start()
        far.close()
        self.process = process
        self.stop = weakref.finalize(self, _stop, os.getpid(), process, self.pipe)

    def ask(self, index, name, /, *args, **kwargs):
        self.pipe.send((index, name, args, kwargs))
        error, result = self.pipe.recv()
        if error is not None:
            raise error
        return result


class _Remote:
    """Stands for one sub-env of a worker."""

    def __init__(self, worker, index):
        self.ask = functools.partial(worker.ask, index)
        for name in ("observation_space", "action_space", "metadata", "render_mode"):
            setattr(self, name, self.ask(name))
        for name in ("reset", "step", "close", "set_wrapper_attr"):
            setattr(self, name, functools.partial(self.ask, name))


class WorkerProcesses(batch.Batch):
    """Keeps its rows in two forked workers; the first takes the odd row."""

    def build(self, env_fns):
        half = (len(env_fns) + 1) // 2
        shares = [share for share in (env_fns[:half], env_fns[half:]) if share]
        self.workers = [_Worker(share) for share in shares]
        self.places = [(w, index) for w, share in enumerate(shares) for index in range(len(share))]
        try:
            return [_Remote(self.workers[w], index) for w, index in self.places]
        except Exception:
            self.stop_workers()
            raise

    def call_row(self, row, name, args, kwargs):
        return self.envs[row].ask(name, *args, **kwargs)

    def close_extras(self, **kwargs):
        try:
            super().close_extras()
        finally:
            self.stop_workers()

    def stop_workers(self):
        for worker in self.workers:
            worker.stop()
