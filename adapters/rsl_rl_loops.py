"""rsl_rl's loop: its PPO and its storage, called as its `OnPolicyRunner` calls them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from vecspec.spec import Autoreset, Configuration


def collect(envs: Any, value: Any, steps: int) -> Iterator[dict[str, Any]]:
    import torch
    from rsl_rl.algorithms import PPO
    from rsl_rl.models import MLPModel
    from rsl_rl.storage import RolloutStorage
    from tensordict import TensorDict

    def grouped(observations: Any) -> Any:
        return TensorDict({"state": torch.from_numpy(observations)}, [envs.num_envs])

    seen, (width,) = grouped(envs.reset()[0]), envs.single_action_space.shape
    groups, gaussian = {"all": ["state"]}, {"class_name": "GaussianDistribution"}
    actor = MLPModel(seen, groups, "all", width, [4], distribution_cfg=gaussian)
    critic = MLPModel(seen, groups, "all", 1, [4])
    critic.forward = lambda observations: value(observations["state"])[:, None]
    storage = RolloutStorage("rl", envs.num_envs, steps, seen, [width])
    learner = PPO(actor, critic, storage)
    while True:
        with torch.no_grad():
            for _ in range(steps):
                observations, *results, _ = envs.step(learner.act(seen).numpy())
                rewards, terminated, truncated = map(torch.from_numpy, results)
                # Its `VecEnv` defines a time-out as a limit that is reached in a live state.
                seen, extras = grouped(observations), {"time_outs": truncated & ~terminated}
                learner.process_env_step(seen, rewards, terminated | truncated, extras)
            learner.compute_returns(seen)
        yield {
            "observations": storage.observations["state"],
            "actions": storage.actions,
            "rewards": storage.rewards,
            "targets": storage.returns,
            "gamma": learner.gamma,
            "lam": learner.lam,
        }
        storage.clear()


class RslRlLoops:
    serves: ClassVar[tuple[str, ...]] = ()
    libraries: ClassVar[tuple[str, ...]] = ("rsl_rl",)
    """Reports give the versions of these, although no class of theirs is served."""
    configurations: ClassVar[Sequence[Configuration]] = (
        Configuration(
            "rsl_rl-loop",
            collect,
            ("rsl_rl",),
            "rsl-rl",
            # Its `VecEnv` forbids an env to write over the observations that it has returned.
            traits={"autoreset": Autoreset.SAME_STEP, "box_actions": True, "lends_buffers": False},
        ),
    )
