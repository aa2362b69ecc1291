"""The two ends of a rollout: calling the policy, and stacking the steps over time."""

import itertools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from tensordict import TensorDictBase

from vecspec.reference.batched import masks, trees
from vecspec.reference.batched.keys import key_tree
from vecspec.reference.batched.streams import CPU

Policy: TypeAlias = Callable[[TensorDictBase], TensorDictBase]


def device_of(policy: object) -> torch.device | None:
    if not isinstance(policy, torch.nn.Module):
        return None
    return next((t.device for t in itertools.chain(policy.parameters(), policy.buffers())), None)


def call_policy(
    policy: Policy, state: TensorDictBase, device: torch.device | None
) -> TensorDictBase:
    """`state` with what `policy` sets, which runs on `device` if one is given."""
    chosen = policy(state if device is None else trees.moved(state, device))
    if not trees.is_group(chosen):
        raise TypeError(
            f"The policy returned a {type(chosen).__name__}. It must return the state "
            "TensorDict with the action set."
        )
    if chosen is state:
        return state
    if device is not None:
        if written := getattr(policy, "out_keys", None):  # The rest need not travel back.
            chosen = chosen.select(*written, strict=False)
        chosen = trees.moved(chosen, state.device or CPU)
    return trees.merged(state, chosen)


def check_output(
    out: TensorDictBase, batch_size: torch.Size, max_steps: int, *, may_stop: bool
) -> None:
    """Refuse an output that cannot fit, before any row has advanced."""
    size = out.batch_size
    if not size or size[:-1] != batch_size or (size[-1] != max_steps and not may_stop):
        raise ValueError(
            f"out must have batch size {[*batch_size, max_steps]}, but has {list(size)}."
        )


def over_time(steps: Sequence[TensorDictBase], out: TensorDictBase | None) -> TensorDictBase:
    first = _with_initial_state(steps[0], steps[1]) if len(steps) > 1 else steps[0]
    result = trees.stacked([first, *steps[1:]], first.ndim)
    if out is not None and out.batch_size[-1] >= len(steps):
        _write(out, result)
        result = out if out.batch_size == result.batch_size else out[..., : len(steps)]
    elif out is not None:
        raise ValueError(
            f"The rollout took {len(steps)} steps, but out has room for {out.batch_size[-1]}. "
            "Give it room for max_steps."
        )
    result.names = [*[None] * first.ndim, "time"]
    return result


def _with_initial_state(first: TensorDictBase, second: TensorDictBase) -> TensorDictBase:
    """Give the first step the zeros that a recurrent state starts from, so that all steps stack."""
    missing = {path for path, _ in trees.leaves(second)} - {path for path, _ in trees.leaves(first)}
    if not missing:
        return first
    keys = key_tree(missing)
    return trees.merged(masks.zeroed(trees.only(first.get("next"), keys), keys, None), first)


def _write(out: TensorDictBase, result: TensorDictBase) -> None:
    """Copy `result` to the first steps of `out`, into its own tensors where it has them."""
    if out.batch_size == result.batch_size:
        out.update(result, inplace=True)
    else:
        out[..., : result.batch_size[-1]] = result
