"""Outside jit, AutoResetWrapper.step rewinds info["steps"] in the state that it was given."""

import sys

import jax
from brax import envs

CLAUSES = ["ownership/state-is-not-mutated"]

if __name__ == "__main__":
    env = envs.training.wrap(envs.get_environment("fast"), episode_length=1)
    action = jax.numpy.zeros((1, 1))
    ended = env.step(env.reset(jax.random.split(jax.random.PRNGKey(0), 1)), action)
    expected = float(ended.info["steps"][0])
    env.step(ended, action)
    seen = float(ended.info["steps"][0])
    print(f"seen: the old state has {seen} steps\nexpected: it still has {expected}")
    sys.exit(seen != expected)
