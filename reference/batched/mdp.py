"""From a transition to the state that follows it."""

from functools import lru_cache
from typing import Any

from tensordict import TensorDict, TensorDictBase
from torch import Tensor

from vecspec.reference.batched import trees
from vecspec.reference.batched.keys import Key, KeyTree, key_tree


def step_mdp(
    tensordict: TensorDictBase,
    *,
    keep_other: bool = True,
    exclude_reward: bool = True,
    exclude_done: bool = False,
    exclude_action: bool = True,
    action_keys: Key | list[Key] = "action",
    reward_keys: Key | list[Key] = "reward",
    done_keys: Key | list[Key] = "done",
    next_tensordict: TensorDictBase | None = None,
) -> TensorDictBase:
    """Promote what is under ``"next"`` to the root.

    The input is unchanged and no tensor is copied. Dropping a nested leaf keeps its siblings.

    Args:
        tensordict: A transition, dense or lazily stacked.
        keep_other: Keep the root's entries that ``"next"`` does not replace.
        exclude_reward: Drop `reward_keys`.
        exclude_done: Drop `done_keys`.
        exclude_action: Drop `action_keys`.
        action_keys: One key, or a list of keys. A tuple is one nested key.
        reward_keys: Likewise.
        done_keys: Likewise.
        next_tensordict: A TensorDict to write the result into and return.
    """
    actions = _several(action_keys)
    excluded = (
        (actions if exclude_action else ())
        + (_several(reward_keys) if exclude_reward else ())
        + (_several(done_keys) if exclude_done else ())
    )
    kept = None if keep_other else _tree(() if exclude_action else actions)
    state = _promote(tensordict, _tree(excluded), kept)
    if any(names := tensordict.names):
        state.names = names
    return state if next_tensordict is None else next_tensordict.update(state)


def _several(keys: Key | list[Key]) -> tuple[Key, ...]:
    return (keys,) if isinstance(keys, (str, tuple)) else tuple(keys)


_tree = lru_cache(maxsize=256)(key_tree)


def _promote(transition: TensorDictBase, dropped: KeyTree, kept: KeyTree | None) -> TensorDictBase:
    if trees.is_lazy(transition):
        parts = [_promote(part, dropped, kept) for part in transition.tensordicts]
        return trees.lazy_stack(parts, transition.stack_dim)
    root = trees.entries(transition)
    outcome = root.pop("next", None)
    if not trees.is_group(outcome):
        raise KeyError(
            f'step_mdp needs a TensorDict under "next", but the keys are {list(transition.keys())}.'
            " Pass it what step() returned."
        )
    if kept is not None:
        root = trees.entries(trees.only(transition, kept)) if kept else {}
    state = _joined(transition, root, outcome, dropped)
    return transition.empty() if state is None else state


def _joined(
    old: TensorDictBase, below: dict[str, Any], new: TensorDictBase, dropped: KeyTree
) -> TensorDictBase | None:
    """`new` over `below`, which are entries of `old`, less the dropped keys and empty groups."""
    size, device = new.batch_size, new.device
    if type(new) is not TensorDict or old.batch_size != size or old.device != device:
        under = trees.group(below, old.batch_size, old.device)
        return trees.pruned(trees.merged(under, new), dropped)
    # The usual case, in one pass and with one new TensorDict for each group.
    joined = below.copy()
    joined.update(new.items())
    result = {}
    for name, value in joined.items():
        inner = dropped.get(name, trees.NOTHING)
        if inner is None:
            continue
        if type(value) is not Tensor and trees.is_group(value):
            other = below.get(name)
            if other is value or not trees.is_group(other):
                value = trees.pruned(value, inner)
            elif type(other) is TensorDict:
                value = _joined(other, trees.entries(other), value, inner)
            else:
                value = trees.pruned(trees.merged(other, value), inner)
            if value is None:
                continue
        result[name] = value
    return trees.group(result, size, device) if result else None
