"""The batched env that meets every clause, and the loops on top of it.

Each name is imported when it is first used, so that workers and NumPy users never load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vecspec.reference.batched.env import BatchedEnv as BatchedEnv
    from vecspec.reference.batched.mdp import step_mdp as step_mdp
    from vecspec.reference.batched.model_env import ModelEnv as ModelEnv
    from vecspec.reference.batched.transformed_env import TransformedEnv as TransformedEnv
    from vecspec.reference.batched.transforms import ObservationMap as ObservationMap
    from vecspec.reference.batched.transforms import StepCounter as StepCounter
    from vecspec.reference.engine.compiled import row_loop as row_loop
    from vecspec.reference.engine.errors import RowError as RowError
    from vecspec.reference.engine.errors import WorkerDied as WorkerDied
    from vecspec.reference.engine.errors import WorkerTimeout as WorkerTimeout
    from vecspec.reference.gym_vector_env import GymVectorEnv as GymVectorEnv
    from vecspec.reference.loops.actor_critic import env_loop as env_loop
    from vecspec.reference.loops.collector import Collector as Collector
    from vecspec.reference.loops.pool import CollectorPool as CollectorPool
    from vecspec.reference.loops.pool_crew import CollectorError as CollectorError
    from vecspec.reference.loops.trajectories import split_trajectories as split_trajectories

_MODULES = {
    "BatchedEnv": "batched.env",
    "ModelEnv": "batched.model_env",
    "ObservationMap": "batched.transforms",
    "StepCounter": "batched.transforms",
    "TransformedEnv": "batched.transformed_env",
    "step_mdp": "batched.mdp",
    "Collector": "loops.collector",
    "CollectorError": "loops.pool_crew",
    "CollectorPool": "loops.pool",
    "GymVectorEnv": "gym_vector_env",
    "RowError": "engine.errors",
    "WorkerDied": "engine.errors",
    "WorkerTimeout": "engine.errors",
    "env_loop": "loops.actor_critic",
    "row_loop": "engine.compiled",
    "split_trajectories": "loops.trajectories",
}
__all__ = [*_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        module = import_module(f"{__name__}.{_MODULES[name]}")
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in ("torch", "tensordict"):
            raise
        raise ModuleNotFoundError(
            f"{name} needs {error.name}, which is in the extra `torch`: "
            "pip install 'vecspec[torch]'",
            name=error.name,
        ) from error
    globals()[name] = getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
