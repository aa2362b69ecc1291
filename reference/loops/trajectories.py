"""Splits a batch into padded trajectories."""

from typing import Any

import torch
from tensordict import (
    LazyStackedTensorDict,
    NonTensorData,
    TensorDict,
    TensorDictBase,
)

from vecspec.reference.batched.streams import CPU
from vecspec.reference.loops.endings import Endings, spread
from vecspec.reference.loops.stacking import is_non_tensor, name_time, stack_steps

TRAJ_IDS = ("collector", "traj_ids")
MASK = ("collector", "mask")


def split_trajectories(batch: TensorDictBase) -> TensorDictBase:
    """Pad `[*batch, time]` to `[trajectory, time]`, with `("collector", "mask")` on real frames.

    Trajectories come row by row, in the order they happened, padded with zeros to the longest.
    They are told apart by `("collector", "traj_ids")` or, in a batch without ids such as a
    rollout, by the done flags under "next". The input is unchanged, and gradients flow.
    """
    if batch.batch_dims == 0 or 0 in batch.batch_size:
        raise ValueError(
            f"Expected frames of shape [*batch, time], got batch size {list(batch.batch_size)}."
        )
    real = batch.get(MASK, torch.ones(batch.batch_size, dtype=torch.bool, device=CPU)).cpu()
    starts = real.clone()
    starts[..., 1:] &= _boundaries(batch) | ~real[..., :-1]

    first = starts.flatten().nonzero()
    lengths = torch.bincount(starts[real].cumsum(0) - 1)
    time = torch.arange(int(lengths.max()), device=CPU)
    mask = time < lengths[:, None]
    index = torch.unravel_index(first + time * mask, batch.batch_size)

    padded: TensorDictBase = _pick(batch, index, mask)
    ids = padded.get(TRAJ_IDS, None)
    if ids is None:
        ids = torch.arange(len(lengths), device=CPU)[:, None] * mask
    padded.set(TRAJ_IDS, ids).set(MASK, mask.to(ids.device))
    return name_time(padded)


def _boundaries(batch: TensorDictBase) -> torch.Tensor:
    """Bool `[*batch, time - 1]`: a new trajectory starts after this frame."""
    ids: torch.Tensor | None = batch.get(TRAJ_IDS, None)
    if ids is not None:
        return ids.reshape(batch.batch_size).diff().cpu() != 0
    if "next" not in batch.keys():  # noqa: SIM118
        raise KeyError(f'The batch has neither {TRAJ_IDS} nor done flags under "next" to split by.')
    return torch.from_numpy(Endings().ended(batch.get("next")))[..., :-1]


def _pick(node: Any, index: tuple[torch.Tensor, ...], mask: torch.Tensor) -> Any:
    """The frames of `node` at `index`, one tensor for each batch dimension, zero off `mask`."""
    ndim = len(index)
    if isinstance(node, torch.Tensor):
        frames = node[index]
        return torch.where(spread(mask, frames), frames, frames.new_zeros(()))
    if is_non_tensor(node):
        return _pick_objects(node, index, mask)
    if isinstance(node, LazyStackedTensorDict):
        return _pick_lazy(node, index, mask)
    if not isinstance(node, TensorDictBase):
        return type(node).from_tensordict(_pick(node.to_tensordict(), index, mask))
    return TensorDict(
        {key: _pick(child, index, mask) for key, child in node.items()},
        batch_size=[*mask.shape, *node.batch_size[ndim:]],
        device=node.device,
    )


def _pick_objects(node: Any, index: tuple[torch.Tensor, ...], mask: torch.Tensor) -> Any:
    if mask.ndim:
        picked = zip(zip(*index, strict=True), mask, strict=True)
        return torch.stack([_pick_objects(node, at, real) for at, real in picked])
    frame = node[tuple(int(at) for at in index)] if index else node
    return (
        frame
        if mask
        else NonTensorData(data=None, batch_size=frame.batch_size, device=frame.device)
    )


def _pick_lazy(
    stack: LazyStackedTensorDict, index: tuple[torch.Tensor, ...], mask: torch.Tensor
) -> Any:
    across, time_dim = stack.stack_dim, len(index) - 1
    if across > time_dim:
        parts = [_pick(part, index, mask) for part in stack.tensordicts]
        return LazyStackedTensorDict(*parts, stack_dim=across - len(index) + mask.ndim)
    if across == time_dim:
        dense = stack_steps(stack.tensordicts)
        if not (isinstance(dense, LazyStackedTensorDict) and dense.stack_dim == across):
            return _pick(dense, index, mask)
        if mask.ndim == 1:
            return _pick_ragged(stack, index, mask)
    elif mask.ndim == 1:
        # A trajectory stays in one row, so it has that row's keys and shapes.
        row = stack.tensordicts[int(index[across][0])]
        return _pick(row, index[:across] + index[across + 1 :], mask)
    trajectories = zip(zip(*index, strict=True), mask, strict=True)
    return LazyStackedTensorDict(*(_pick(stack, at, real) for at, real in trajectories))


def _pick_ragged(
    stack: LazyStackedTensorDict, index: tuple[torch.Tensor, ...], mask: torch.Tensor
) -> Any:
    """One trajectory whose steps differ in shapes. A padding frame has the shapes of the first."""
    frames = zip(zip(*index, strict=True), mask, strict=True)
    return LazyStackedTensorDict(
        *(_pick(stack.tensordicts[int(at[-1])], at[:-1], real) for at, real in frames)
    )
