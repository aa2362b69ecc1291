"""A correct Gymnasium vector env, in steps so small that a fault overrides just one."""

from contextlib import ExitStack
from copy import deepcopy
from functools import cached_property
from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class Outcome(NamedTuple):
    """What one step gave one row, apart from its observation."""

    reward: float
    terminated: bool
    truncated: bool
    info: dict


def own(value):
    """A deep copy, quick for the types that envs usually return."""
    if value is None or isinstance(value, (int, float, str, np.number, np.bool_)):
        return value
    if type(value) is dict:
        return {key: own(item) for key, item in value.items()}
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.copy()
    return deepcopy(value)


def map_leaves(function, space, *values):
    """Rebuild the nesting of `space` from `function(leaf_space, *leaves)`."""
    if isinstance(space, spaces.Dict):
        return {
            key: map_leaves(function, part, *(value[key] for value in values))
            for key, part in space.spaces.items()
        }
    if isinstance(space, spaces.Tuple):
        return tuple(
            map_leaves(function, part, *(value[index] for value in values))
            for index, part in enumerate(space.spaces)
        )
    return function(space, *values)


def subspaces(space):
    """`space` and every space inside it."""
    yield space
    if isinstance(space, (spaces.Dict, spaces.Tuple)):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            yield from subspaces(part)


class Batch(VectorEnv):
    """Steps its rows one after another, with next-step autoreset."""

    mode = AutoresetMode.NEXT_STEP
    reward_dtype = np.float64

    def __init__(self, env_fns):
        self.envs = self.build(list(env_fns))
        self.num_envs = len(self.envs)
        self.rows = range(self.num_envs)
        self.metadata = self.declare()
        self.render_mode = self.envs[0].render_mode
        self.single_observation_space = self.envs[0].observation_space
        self.single_action_space = self.envs[0].action_space
        self.latest = [None] * self.num_envs
        self.pending = [False] * self.num_envs
        self.started = False
        try:
            self.check_spaces()
        except Exception:
            self.close()
            raise
        self.prepare()

    # Construction

    def build(self, env_fns):
        return [env_fn() for env_fn in env_fns]

    def declare(self):
        return {**self.envs[0].metadata, "autoreset_mode": self.mode}

    def check_spaces(self):
        for row in self.rows[1:]:
            self.require_alike(row, "observation_space")
            self.require_alike(row, "action_space")

    def require_alike(self, row, name):
        first, other = getattr(self.envs[0], name), getattr(self.envs[row], name)
        if first is not other and first != other:
            raise ValueError(f"row {row} has the {name} {other}, but row 0 has {first}")

    def prepare(self):
        """Where a subclass sets up state of its own."""

    # Batching a space costs more than a short run does, so it waits until someone asks.

    @cached_property
    def observation_space(self):
        return batch_space(self.single_observation_space, self.num_envs)

    @cached_property
    def action_space(self):
        return batch_space(self.single_action_space, self.num_envs)

    # Reset

    def reset(self, *, seed=None, options=None):
        self.require_open()
        seeds = self.seeds(seed)
        mask, options = self.split_options(options)
        rows = self.rows if mask is None else self.masked_rows(mask)
        if len(rows) < self.num_envs:
            self.require_started()
        infos = [{} for _ in self.rows]
        for row in rows:
            infos[row] = self.restart(row, seeds[row], self.options_for(row, options))
        self.cancel_autoresets(rows, masked=mask is not None)
        self.started = True
        return self.observations(), self.merge(infos)

    def seeds(self, seed):
        if seed is None:
            return [None] * self.num_envs
        if isinstance(seed, (int, np.integer)):
            return self.spread(int(seed))
        self.require_width(seed, "seeds")
        return [None if one is None else int(one) for one in seed]

    def spread(self, seed):
        return [seed + row for row in self.rows]

    def split_options(self, options):
        if options is None or "reset_mask" not in options:
            return None, options
        rest = dict(options)
        return rest.pop("reset_mask"), rest

    def masked_rows(self, mask):
        mask = np.asarray(mask)
        if mask.dtype != bool or mask.shape != (self.num_envs,):
            raise ValueError(f"reset_mask must be {self.num_envs} booleans, not {mask!r}")
        return np.flatnonzero(mask).tolist()

    def options_for(self, row, options):
        return own(options)

    def restart(self, row, seed=None, options=None):
        observation, info = self.envs[row].reset(seed=seed, options=options)
        self.record(row, observation)
        return self.own_info(info)

    def cancel_autoresets(self, rows, masked):
        for row in rows:
            self.pending[row] = False

    # Step

    def step(self, actions):
        self.require_open()
        self.require_started()
        outcomes = self.step_rows(self.deal(actions))
        rewards, terminated, truncated, infos = zip(*outcomes, strict=True)
        return (
            self.observations(),
            self.rewards(rewards),
            *self.flags(terminated, truncated),
            self.merge(infos),
        )

    def deal(self, actions):
        """One action a row, or an error before any row has moved."""
        space = self.single_action_space
        map_leaves(lambda _, leaf: self.require_width(leaf, "actions"), space, actions)
        return [self.action_for(row, actions) for row in self.rows]

    def action_for(self, row, actions):
        return map_leaves(
            lambda space, leaf: self.action_leaf(space, leaf[row]),
            self.single_action_space,
            actions,
        )

    def action_leaf(self, space, leaf):
        return own(leaf)

    def step_rows(self, actions):
        return [self.step_row(row, actions[row]) for row in self.rows]

    def step_row(self, row, action):
        if self.pending[row]:
            self.pending[row] = False
            return self.autoreset_step(row, action)
        outcome = self.advance(row, action)
        return self.finish(row, outcome) if self.ended(row, outcome) else outcome

    def advance(self, row, action):
        observation, reward, terminated, truncated, info = self.envs[row].step(action)
        self.record(row, observation)
        return Outcome(float(reward), bool(terminated), bool(truncated), self.own_info(info))

    def ended(self, row, outcome):
        return outcome.terminated or outcome.truncated

    def finish(self, row, outcome):
        if self.mode is AutoresetMode.SAME_STEP:
            final = self.final(row, outcome)
            return outcome._replace(info={**self.autoreset(row), **final})
        self.pending[row] = self.mode is AutoresetMode.NEXT_STEP
        return outcome

    def final(self, row, outcome):
        return {"final_obs": self.latest[row], "final_info": outcome.info}

    def autoreset(self, row):
        return self.restart(row)

    def autoreset_step(self, row, action):
        return Outcome(0.0, False, False, self.autoreset(row))

    # Results

    def record(self, row, observation):
        self.latest[row] = map_leaves(self.own_leaf, self.envs[row].observation_space, observation)

    def own_leaf(self, space, leaf):
        if not isinstance(space, ARRAY_SPACES):
            return own(leaf)
        array = np.asarray(leaf, space.dtype).copy()
        return array[()] if isinstance(space, spaces.Discrete) else array

    def own_info(self, info):
        return own(info)

    def observations(self):
        return map_leaves(self.stack, self.single_observation_space, *self.latest)

    def stack(self, space, *leaves):
        if isinstance(space, ARRAY_SPACES):
            return np.array(leaves, space.dtype)
        return tuple(own(leaf) for leaf in leaves)

    def rewards(self, rewards):
        return np.array(rewards, self.reward_dtype)

    def flags(self, terminated, truncated):
        return np.array(terminated, bool), np.array(truncated, bool)

    def merge(self, infos):
        """Gymnasium's layout: a column for each key, and under `_key` the rows that have it."""
        merged = {}
        for key in dict.fromkeys(key for info in infos for key in info):
            values = {row: info[key] for row, info in enumerate(infos) if key in info}
            if key == "final_obs":
                merged[key] = self.object_column(values)
            elif all(isinstance(value, dict) for value in values.values()):
                merged[key] = self.merge_nested([values.get(row, {}) for row in self.rows])
            else:
                merged[key] = self.column(values)
            merged[f"_{key}"] = self.presence(values)
        return merged

    def merge_nested(self, infos):
        return Batch.merge(self, infos)

    def presence(self, values):
        return np.array([row in values for row in self.rows])

    def column(self, values):
        numeric = (int, float, np.number, np.bool_, np.ndarray)
        if not all(isinstance(value, numeric) for value in values.values()):
            return self.object_column(values)
        arrays = [np.asarray(value) for value in values.values()]
        if any(a.shape != arrays[0].shape or a.dtype.kind not in "biufc" for a in arrays):
            return self.object_column(values)
        column = np.zeros((self.num_envs, *arrays[0].shape), self.column_dtype(arrays))
        if column.dtype == object:
            return self.object_column(values)
        for row, array in zip(values, arrays, strict=True):
            column[row] = array
        return column

    def column_dtype(self, arrays):
        dtype = np.result_type(*{array.dtype for array in arrays})
        promoted = (a for a in arrays if a.dtype != dtype and a.dtype.kind in "iu")
        # A float has no room for the low bits of a large integer.
        return dtype if all(a.astype(dtype).tolist() == a.tolist() for a in promoted) else object

    def object_column(self, values):
        column = np.full(self.num_envs, None, object)
        for row, value in values.items():
            column[row] = value
        return column

    # Attributes and lifecycle

    def call(self, name, *args, **kwargs):
        self.require_open()
        return tuple(self.call_row(row, name, args, kwargs) for row in self.rows)

    def call_row(self, row, name, args, kwargs):
        found = self.envs[row].get_wrapper_attr(name)
        return found(*args, **kwargs) if callable(found) else found

    def get_attr(self, name):
        return self.call(name)

    def set_attr(self, name, values):
        self.require_open()
        if not isinstance(values, (list, tuple)):
            values = [values] * self.num_envs
        self.require_width(values, "values")
        for env, value in zip(self.envs, values, strict=False):
            env.set_wrapper_attr(name, value)

    def render(self):
        return self.call("render")

    def close_extras(self, **kwargs):
        with ExitStack() as closing:  # it goes on after an error
            for env in reversed(self.envs):
                closing.callback(env.close)

    def require_width(self, values, what):
        if len(values) != self.num_envs:
            raise ValueError(f"got {len(values)} {what} for {self.num_envs} rows")

    def require_started(self):
        if not self.started:
            raise RuntimeError("reset every row first")

    def require_open(self):
        if self.closed:
            raise RuntimeError("the batch is closed")


class SameStepBatch(Batch):
    """Restarts a row in the step that ends it."""

    mode = AutoresetMode.SAME_STEP


class ManualBatch(Batch):
    """Restarts a row only when asked."""

    mode = AutoresetMode.DISABLED


class Wrapped(VectorWrapper):
    """A wrapper that builds its own batch and passes on attribute access."""

    inner = Batch

    def __init__(self, env_fns):
        super().__init__(self.inner(env_fns))
        self.call = self.env.call
        self.get_attr = self.env.get_attr
        self.set_attr = self.env.set_attr
