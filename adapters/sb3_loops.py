"""Stable-Baselines3's loops: `learn` on a `DummyVecEnv`, with no gradient steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from vecspec.spec import Configuration


def _learning(kind: str, env_fns: Sequence[Callable[[], Any]], **keywords: Any) -> Any:
    import stable_baselines3
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.vec_env import DummyVecEnv

    envs = DummyVecEnv(list(env_fns))
    model = getattr(stable_baselines3, kind)("MlpPolicy", envs, device="cpu", **keywords)
    model.set_logger(Logger(None, []))
    model.train = lambda *arguments, **keywords: None
    return model


def _rollout_buffer(env_fns: Any, value: Any, steps: int) -> Iterator[dict[str, Any]]:
    model = _learning("PPO", env_fns, n_steps=steps, batch_size=steps)
    act = model.policy.forward

    def forward(observations: Any) -> tuple[Any, Any, Any]:
        actions, _, log_probs = act(observations)
        return actions, value(observations)[:, None], log_probs

    model.policy.forward = forward
    model.policy.predict_values = lambda observations: value(observations)[:, None]
    while True:
        buffer = model.learn(steps * len(env_fns), reset_num_timesteps=False).rollout_buffer
        yield {
            "observations": buffer.observations,
            "actions": buffer.actions,
            "rewards": buffer.rewards,
            "targets": buffer.returns,
            "gamma": model.gamma,
            "lam": model.gae_lambda,
        }


def _replay_buffer(env_fns: Any, value: Any, steps: int) -> Iterator[dict[str, Any]]:
    size = steps * len(env_fns)
    model = _learning("DQN", env_fns, buffer_size=size, train_freq=steps, learning_starts=10**9)
    while True:
        # Only `sample` says which flag the learner gets. This many draws miss one entry in 10^17.
        drawn = model.learn(size, reset_num_timesteps=False).replay_buffer.sample(40 * size)
        _, each = np.unique(drawn.observations.numpy(), axis=0, return_index=True)
        yield {
            "observations": drawn.observations[each],
            "actions": drawn.actions[each],
            "rewards": drawn.rewards[each],
            "next_observations": drawn.next_observations[each],
            "terminated": drawn.dones[each],
        }


class Sb3Loops:
    serves: ClassVar[tuple[str, ...]] = ()
    configurations: ClassVar[Sequence[Configuration]] = (
        Configuration("sb3-loop/rollout-buffer", _rollout_buffer, ("stable_baselines3",), "sb3"),
        Configuration("sb3-loop/replay-buffer", _replay_buffer, ("stable_baselines3",), "sb3"),
    )
