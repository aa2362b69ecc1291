"""Brax's AutoResetWrapper puts a row back at its first start, so no later episode draws one."""

import sys

import jax
from brax import envs

CLAUSES = ["seeding/episodes-begin-differently"]

if __name__ == "__main__":
    pendulum = envs.get_environment("inverted_pendulum", backend="spring")
    env = envs.training.wrap(pendulum, episode_length=1)
    first = jax.jit(env.reset)(jax.random.split(jax.random.PRNGKey(0), 1))
    second = jax.jit(env.step)(first, jax.numpy.zeros((1, 1)))
    print(f"seen: the starts {first.obs[0]} and {second.obs[0]}\nexpected: two different ones")
    sys.exit(bool((first.obs == second.obs).all()))
