"""What TorchRL's batched envs ask of each row. Workers import this for its functions."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from tensordict import TensorDict
from torchrl import data as specs
from torchrl._utils import seed_generator
from torchrl.envs import EnvBase, TransformedEnv

from vecspec.reference.batched import masks
from vecspec.reference.batched.gymnasium_rows import GymnasiumRows

if TYPE_CHECKING:
    from vecspec.reference.batched.env import BatchedEnv


class Each(list[Any]):
    """An attribute of each row, whose own attributes can be read for all rows at once."""

    def __getattr__(self, name: str) -> "Each":
        if name.startswith("_"):
            raise AttributeError(name)
        return Each(getattr(item, name) for item in self)

    def __call__(self, *args: Any, **kwargs: Any) -> "Each":
        """Call each item. As with ``ParallelEnv``, one that is no function gives its value."""
        return Each(item(*args, **kwargs) if callable(item) else item for item in self)


def allow_steps(env: "BatchedEnv") -> None:
    """TorchRL leaves it to a row whether it can step before its first reset."""
    if env._untouched and not isinstance(env._rows, GymnasiumRows):
        env._engine.reset("apply", _nothing, every_row=True)
        env._untouched = False


def allow_masks(env: "BatchedEnv") -> None:
    """As `allow_steps`, for a reset of some rows. Gymnasium rows have no state before theirs."""
    allow_steps(env)
    if env._untouched:
        env.reset()


def _nothing(row: object) -> None:
    pass


def set_seeds(env: "BatchedEnv", rows: Sequence[int], seed: int, static: bool) -> int:
    """Seed the rows as a chain, and return its next seed."""
    seeds: list[int | None] = [None] * env.batch_size[0]
    gymnasium = isinstance(env._rows, GymnasiumRows)
    # A row that is a batch may take several seeds, and only it can say how many.
    one_by_one = not gymnasium and len(env.batch_size) > 1
    for row in rows:
        seeds[row] = seed
        if one_by_one:
            seed = env._apply(partial(_set_seed, static=static), _only(row, seed, len(seeds)))[row]
        elif not static:
            seed = seed_generator(seed)
    if gymnasium:
        # As TorchRL's wrapper does, so that the next reset gives the episode that it gives there.
        if len(rows) < len(seeds):
            allow_masks(env)
        env.reset(masks.of_rows(TensorDict(batch_size=env.batch_size), rows), seed=seeds)
        return seed
    env._engine.note_seeds(seeds)
    if not one_by_one:
        env._apply(partial(_set_seed, static=static), seeds)
    return seed


def _only(row: int, item: Any, count: int) -> list[Any]:
    return [item if index == row else None for index in range(count)]


def _set_seed(row: Any, seed: int | None, *, static: bool) -> Any:
    if seed is None:
        return None
    if isinstance(row, EnvBase):
        return row.set_seed(seed, static_seed=static)
    row.set_seed(seed)
    return seed if static else seed_generator(seed)


def draws_from_spec(row: Any) -> bool:
    """Whether the row's `rand_action` is a draw from an action spec that has no mask."""
    if not isinstance(row, EnvBase):
        return False
    leaves = row.full_action_spec.values(True, True)
    if any(
        isinstance(it, specs.NonTensor) or getattr(it, "mask", None) is not None for it in leaves
    ):
        return False
    while isinstance(row, TransformedEnv):
        row = row.base_env
    return getattr(row.rand_action, "__func__", None) is EnvBase.rand_action


def load_each(env: "BatchedEnv", state_dict: Mapping[str, Any], keywords: dict[str, Any]) -> None:
    """Load a state dict of TorchRL's own. An empty one is what its collectors saved of any env."""
    count = env.batch_size[0]
    each = [state_dict] * count
    if "worker0" in state_dict:
        if list(state_dict) != (names := [f"worker{row}" for row in range(count)]):
            raise ValueError(
                f"The state dict has {len(state_dict)} rows, but this env has {count}."
            )
        each = [state_dict[name] for name in names]
    if not any(each):
        return
    if isinstance(env._rows, GymnasiumRows):
        raise ValueError("This state dict is of TorchRL envs, but the rows are Gymnasium envs.")
    env._apply(partial(_load, **keywords), each)


def _load(row: Any, state_dict: Mapping[str, Any], **keywords: Any) -> None:
    row.load_state_dict(state_dict, **keywords)


def write_back(env: "BatchedEnv", sources: dict[int, Any]) -> None:
    refusal = NotImplementedError("These rows take no snapshot writeback: they lack __setitem__.")
    if isinstance(env._rows, GymnasiumRows):
        raise refusal
    if not all(env._apply(_write_back, [sources.get(row) for row in range(env.batch_size[0])])):
        raise refusal


def _write_back(row: Any, source: Any) -> bool:
    if source is not None and hasattr(type(row), "__setitem__"):
        row[:] = source
        return True
    return source is None
