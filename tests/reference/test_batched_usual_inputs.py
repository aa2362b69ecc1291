"""The quick way of a step on the host gives what the general way does, errors included."""

from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from tensordict import TensorDict, lazy_stack

from support.batched_gym_rows import Echo, clocks
from support.batched_rows import squads, storages
from vecspec.reference import BatchedEnv
from vecspec.reference.batched import trees


def _arm():
    arm = spaces.Dict(force=spaces.Box(0, 1, (2,)))
    return Echo(spaces.Dict(arm=arm, gear=spaces.Discrete(3), seed=0))


# The rows, and one of their actions.
ROWS = {
    "flat": (clocks(1, 2, 9), "action"),
    "nested": ([_arm] * 3, ("action", "arm", "force")),
    "teams": (squads(1, 2, 9), ("red", "action")),
}


def _deviceless(state, _):
    return trees.mapped(state, lambda leaf: leaf, None)


def _with(key, make):
    return lambda state, _: state.set(key, make())


def _action(change):
    return lambda state, key: state.set(key, change(state.get(key)))


USUAL = {
    "plain": lambda state, _: state,
    "no device": _deviceless,
    "actions alone": lambda state, _: state.exclude("observation", "done"),
    "locked": lambda state, _: state.lock_(),
    "own leaf": _with("logits", lambda: torch.ones(3, 2, requires_grad=True)),
    "own group": _with("stats", lambda: TensorDict(mean=torch.ones(3, 4), batch_size=[3, 4])),
    "recurrent": _with(("next", "memory", "h"), lambda: torch.ones(3, 1)),
    "stale results": _with(("next", "done"), lambda: torch.ones(3, 1, dtype=torch.bool)),
    "strided action": _action(lambda it: it[:1].expand_as(it)),
}
UNUSUAL = {
    "mask": _with("_reset", lambda: torch.ones(3, 1, dtype=torch.bool)),
    "text": _with("note", lambda: "hello"),
    "empty group": _with("nothing", lambda: TensorDict(batch_size=[3])),
    "lazy": lambda state, _: lazy_stack(list(state.unbind(0))),
    "other dtype": _action(torch.Tensor.double),
    "gradient": _action(lambda it: it.float().requires_grad_()),
    "subclass": _action(lambda it: torch.nn.Parameter(it, requires_grad=False)),
    "meta action": lambda state, key: _action(lambda it: it.to("meta"))(_deviceless(state, 0), key),
    "other shape": _action(lambda it: it[..., None]),
    "group for a leaf": _action(lambda it: TensorDict(inner=it, batch_size=it.shape[:2])),
    "no action": lambda state, key: state.exclude(key),
}


def _spelled(data):
    """Everything that a caller can see of a result, in its order."""
    if trees.is_lazy(data) and trees.is_group(data):
        return [_spelled(part) for part in data.tensordicts]
    if trees.is_group(data):
        return data.batch_size, data.device, [(name, _spelled(it)) for name, it in data.items()]
    return type(data), data.tolist(), getattr(data, "dtype", None), data.requires_grad


def _history(env, change, key):
    seen, state = [], env.reset(seed=0)
    for call in (env.step_and_maybe_reset, env.step_and_maybe_reset, lambda it: [env.step(it)]):
        given = change(env.rand_action(state), key)
        try:
            results = call(given)
        except (KeyError, ValueError) as error:
            return [*seen, repr(error)]
        held = storages(given.exclude("note"))
        seen.append([(_spelled(it), len(storages(it.exclude("note")) & held)) for it in results])
        state = results[-1]
    return seen


@pytest.mark.filterwarnings("ignore:.*is rounded to that")
@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize("name", USUAL | UNUSUAL)
def test_both_ways_agree(rows, name):
    (env_fns, key), change = ROWS[rows], (USUAL | UNUSUAL)[name]
    with BatchedEnv(env_fns) as quick, BatchedEnv(env_fns) as general:
        general._results.on_host = False
        assert _history(quick, change, key) == _history(general, change, key)
        taken = quick._usual.take(change(quick.rand_action(quick.reset()), key))
        assert (taken is not None) == (name in USUAL)


def test_the_callers_action_can_still_be_resized():
    with BatchedEnv(clocks(2, 2)) as env:
        action = torch.ones(2, dtype=torch.int64)
        env.step(env.reset().set("action", action))
    assert len(action.resize_(100)) == 100


def test_frames_that_the_caller_keeps_outlast_later_steps():
    frame = spaces.Box(0, 255, (300, 300, 3), np.uint8)
    with BatchedEnv([partial(Echo, frame)] * 2) as env:
        state, kept = env.reset(), []
        for value in range(8):
            state["action"] = torch.full((2, *frame.shape), value, dtype=torch.uint8)
            transition, state = env.step_and_maybe_reset(state)
            kept.append((transition["action"][1], transition["next", "observation"][0].numpy()))
    assert all((part == value).all() for value, parts in enumerate(kept) for part in parts)


@pytest.mark.parametrize("known", [True, False])
def test_a_group_equals_the_one_that_tensordict_builds(known, monkeypatch):
    assert trees._FIELDS_ARE_KNOWN, "this release of tensordict has other fields"
    monkeypatch.setattr(trees, "_FIELDS_ARE_KNOWN", known)
    given = {"a": torch.ones(2)}, torch.Size([2]), torch.device("cpu")
    assert vars(trees.group(*given)) == vars(TensorDict(*given))
