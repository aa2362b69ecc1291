"""Drives a BatchedEnv row by row, and compares each row with its history in lockstep."""

from contextlib import suppress
from functools import cache, partial

import torch
from gymnasium import spaces
from tensordict import TensorDict

from support.batched_gym_rows import Clock, Errand, clocks
from support.batched_rows import Diary, rivals, squads
from vecspec.reference import BatchedEnv
from vecspec.reference.batched import masks, trees


class Parrot(Errand):
    """Takes text, and says it back."""

    def __init__(self, length):
        super().__init__(length)
        self.action_space = spaces.Text(9)

    def step(self, action):
        observation, *rest = super().step(action)
        return {**observation, "mission": action}, *rest


ROWS = {
    "clocks": clocks(1, 2, 3, 9),
    "unlike clocks": [partial(Clock, length, 3 + length) for length in (1, 2, 3, 9)],
    "text": [partial(Parrot, length) for length in (1, 2, 3, 9)],
    "squads": squads(1, 2, 3, 9),
    "rows that are batches": squads([1, 2], [2, 2], [3, 1], [9, 9], batch_size=[2]),
    "unlike teams": [rivals(red) for red in ([1], [2, 9], [3], [9, 1, 2])],
    "ragged": [partial(Diary, length) for length in (1, 2, 3, 9)],
}


@cache
def _examples(env):
    fake = env.fake_tensordict()
    return [{key: fake[row].get(key) for key in env.action_keys} for row in range(len(fake))]


def act(env, state):
    """A recurrent policy, whose action follows from what a row remembers."""
    size = state.batch_size
    memory = state.get("memory", torch.zeros(*size, 1, device=state.device)) + 1
    ids = state.get("env_id", torch.arange(len(state))).reshape(len(state), -1)[:, 0].tolist()
    actions = []
    for row, seen in zip(ids, memory, strict=True):
        actions.append(TensorDict(batch_size=size[1:], device=state.device))
        for key, like in _examples(env)[row].items():
            if isinstance(like, torch.Tensor):
                number = masks.spread_over(seen[..., 0] % 8 + 1, like.ndim)
                actions[-1][key] = number.to(like.dtype).expand_as(like).clone()
            else:
                actions[-1][key] = f"say {int(seen)}"
    acted = trees.joined([it.unsqueeze(0) for it in actions])
    written = TensorDict(next={"memory": memory}, batch_size=size, device=state.device)
    return trees.merged(trees.merged(state, acted), written)


def plain(row):
    """One row's leaves as plain values. The memory of a first step may be absent, or zero."""
    found = {path: it.tolist() for path, it in trees.leaves(row) if path != ("env_id",)}
    return {path: it for path, it in found.items() if path != ("memory",) or row["memory"].any()}


def lockstep_histories(env_fns, steps=20):
    with BatchedEnv(env_fns, is_init=True) as env:
        state, histories = env.reset(seed=0), [[] for _ in env_fns]
        for _ in range(steps):
            transition, state = env.step_and_maybe_reset(act(env, state))
            for row, history in enumerate(histories):
                history.append((plain(transition[row]), plain(state[row])))
    return histories


def run_program(env, start, histories, program):
    """`start` is a state dict from after the first reset. Each call has an order and a count."""

    def begin():
        env.load_state_dict(start)
        state = env.reset(
            TensorDict(_reset=torch.zeros(env.batch_size).bool(), batch_size=env.batch_size)
        )
        idle.update({row: with_id(trees.taken(state, [row]), row) for row in range(len(histories))})
        steps.update(dict.fromkeys(idle, 0))

    def with_id(state, row):
        return state.set("env_id", torch.full(state.batch_size, row, device=state.device))

    def receive(**wanted):
        transition, state = env.recv(**wanted)
        rows = state["env_id"].reshape(len(state), -1)[:, 0].tolist()
        assert rows == wanted.get("env_id", sorted(rows)) and idle.keys().isdisjoint(rows)
        assert len(rows) == wanted.get("batch_size", len(rows))
        for at, row in enumerate(rows):
            assert (plain(transition[at]), plain(state[at])) == histories[row][steps[row]]
            idle[row], steps[row] = trees.taken(state, [at]), steps[row] + 1

    idle, steps = {}, {}
    begin()
    for call, order, count in program:
        free, busy = ([row for row in order if (row in idle) == it][:count] for it in (True, False))
        if call == "send" and free:
            parts = [idle.pop(row) for row in free]
            for part in parts:
                part.setdefault("memory", torch.zeros(*part.batch_size, 1, device=part.device))
            env.send(act(env, trees.joined(parts)))
        elif call == "recv" and busy:
            receive(batch_size=len(busy))
        elif call == "recv by id" and busy:
            receive(env_id=busy)
        elif call == "poll" and busy:
            with suppress(TimeoutError):
                receive(timeout=0)
        elif call == "reset":
            env.reset()
            begin()
    if len(idle) < len(histories):
        receive()
