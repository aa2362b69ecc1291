"""One task in the interface of each JAX library. Importing this module starts JAX's threads."""

from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces


def _begin(key):
    return {"at": jax.random.uniform(key, (2,), minval=-0.1, maxval=0.1), "age": jnp.int32(0)}


def _move(state, push):
    """The next state, the reward and both flags."""
    at = state["at"] + jnp.array([0.3 * state["at"][1], 0.3 * push])
    return {"at": at, "age": state["age"] + 1}, 2 - at[0] ** 2, abs(at[0]) > 1, state["age"] >= 11


def _either(done, first, second):
    def choose(ours, theirs):
        return jnp.where(done.reshape(done.shape + (1,) * (ours.ndim - done.ndim)), ours, theirs)

    return jax.tree.map(choose, first, second)


class GymnaxStyle:
    default_params = 1.0

    def __init__(self, num_envs):
        pass

    def observation_space(self, params):
        return spaces.Box(-9, 9, (2,))

    def action_space(self, params):
        return spaces.Discrete(3)

    def reset(self, key, params):
        state = _begin(key)
        return state["at"], state

    def step(self, key, state, action, params):
        moved, reward, fell, late = _move(state, params * (action - 1))
        state = _either(fell | late, _begin(key), moved)
        return state["at"], state, reward, fell, late, {"final_observation": moved["at"]}


class _BraxState(NamedTuple):
    obs: Any
    reward: Any
    done: Any
    info: dict


class BraxStyle:
    """Batched already: it takes a key for each row, and keeps it in the state."""

    action_size = 1

    def __init__(self, num_envs):
        pass

    def reset(self, keys):
        task, zeros = jax.vmap(_begin)(keys), jnp.zeros(len(keys))
        info = {"task": task, "keys": keys, "truncation": zeros}
        return _BraxState(task["at"], zeros, zeros, info)

    def step(self, state, action):
        moved, reward, fell, late = jax.vmap(_move)(state.info["task"], action[:, 0])
        keys, draws = jax.vmap(jax.random.split, out_axes=1)(state.info["keys"])
        task = _either(fell | late, jax.vmap(_begin)(draws), moved)
        info = {"task": task, "keys": keys, "truncation": (late & ~fell).astype(float)}
        return _BraxState(task["at"], self.pay(reward), (fell | late).astype(float), info)

    def pay(self, reward):
        return reward


class _Observation(NamedTuple):
    at: Any
    action_mask: Any


class _TimeStep(NamedTuple):
    step_type: Any
    reward: Any
    discount: Any
    observation: Any
    extras: dict

    def last(self):
        return self.step_type == 2


def _spec(shape, dtype=np.float32, **more):
    return SimpleNamespace(shape=shape, dtype=dtype, **more)


class JumanjiStyle:
    """Never restarts. An illegal action pays NaN."""

    observation_spec = SimpleNamespace(_specs={"at": _spec((2,)), "action_mask": _spec((3,), bool)})
    action_spec, reward_spec = _spec((), np.int32, num_values=3), _spec(())

    def __init__(self, num_envs):
        pass

    def observe(self, state):
        return _Observation(state["at"], jnp.arange(3) != state["age"] % 3)

    def reset(self, key):
        state = _begin(key)
        return state, _TimeStep(jnp.int8(0), jnp.zeros(()), jnp.ones(()), self.observe(state), {})

    def step(self, state, action):
        moved, reward, fell, late = _move(state, action - 1)
        reward = jnp.where(self.observe(state).action_mask[action], reward, jnp.nan)
        kind = jnp.int8(1) + (fell | late)
        return moved, _TimeStep(kind, reward, 1.0 - fell, self.observe(moved), {})


class _Game(NamedTuple):
    observation: Any
    rewards: Any
    terminated: Any
    truncated: Any
    legal_action_mask: Any
    task: dict


class PgxStyle:
    """Pays each of two players, and NaN for an illegal move. A finished game stays as it is."""

    num_actions, num_players = 3, 2

    def __init__(self, num_envs):
        pass

    def show(self, task, reward, over):
        legal = jnp.arange(3) != task["age"] % 3
        return _Game(task["at"], jnp.array([reward, -reward]), over, jnp.bool_(False), legal, task)

    def init(self, key):
        return self.show(_begin(key), 0.0, jnp.bool_(False))

    def step(self, state, action, key):
        moved, reward, fell, late = _move(state.task, action - 1)
        reward = jnp.where(state.legal_action_mask[action], reward, jnp.nan)
        still = state._replace(rewards=jnp.zeros(2))
        return _either(state.terminated, still, self.show(moved, reward, fell | late))
