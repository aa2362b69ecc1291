"""Attributes are written to the innermost env. They are read from it, or from the outermost."""

import sys
from contextlib import suppress

import gymnasium
from tianshou import env

CLAUSES = [
    "lifecycle/attribute-reads-find-their-owner",
    "lifecycle/attribute-writes-find-their-owner",
]


def make():
    return gymnasium.Wrapper(gymnasium.make("CartPole-v1"))


def tried(kind):
    """What a read of TimeLimit's attribute gives, and whether a write to it has an effect."""
    envs, read = kind([make]), ["AttributeError"]
    with suppress(AttributeError):
        read = envs.get_env_attr("_max_episode_steps")
    envs.set_env_attr("_max_episode_steps", 1)
    envs.reset()
    truncated = bool(envs.step([0])[3][0])
    envs.close()
    return read[0], truncated


if __name__ == "__main__":
    seen = [tried(k) for k in (env.DummyVectorEnv, env.SubprocVectorEnv, env.ShmemVectorEnv)]
    print(f"seen: {seen}\nexpected: (500, True) from each")
    sys.exit(seen != [(500, True)] * 3)
