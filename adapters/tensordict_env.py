"""What the adapters of TensorDict envs share: `step_and_maybe_reset` as same-step autoreset."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from vecspec.spec import Autoreset, Flags, Output, PerRow, Traits, handed


class TensorDictAdapter:
    """The transition's "next" is the final observation, and the state holds the fresh one."""

    adds_to_input: ClassVar[bool] = False
    lent_width: int | None = None
    """The batch size of each reset, for an env that has none of its own."""

    def __init__(self, env: Any) -> None:
        self.tensordict_env = env
        self._state: Any = None
        self._received: dict[int, Any] = {}
        """The state of each row that has come back by itself since the last whole one."""

    @property
    def traits(self) -> Traits:
        return Traits(
            autoreset=Autoreset.SAME_STEP,
            partial_reset=True,
            flags=Flags.THREE if "truncated" in self.tensordict_env.done_keys else Flags.ONE,
            infos=False,
            text=False,
            refuses=("longdouble",),  # torch has no such dtype
            adds_to_input=self.adds_to_input,
            tensordict=True,
            tensors=True,
        )

    def step(self, actions: Any) -> Output:
        env = self.tensordict_env
        given = self._hand(self._input(actions, self._action_entries))
        transition, state = env.step_and_maybe_reset(given)
        return self._stepped(transition, self._keep(state))

    def _stepped(self, transition: Any, state: Any, rows: Any = None) -> Output:
        env, outcome = self.tensordict_env, transition.get("next")
        names = ("terminated", "truncated", "done") if "truncated" in env.done_keys else ("done",)
        flags = {name: _column(outcome, [name]) for name in names if name in env.done_keys}
        groups = [key for key in _named(env.done_keys, "done") if key != "done"]
        agents = _column(outcome, groups) if flags and groups else None
        flags = flags or {"done": _column(outcome, groups)}
        return Output(
            self._observe(state),
            _column(outcome, env.reward_keys),
            final_observations=self._observe(outcome),
            has_final=flags.get("done"),
            infos=self._infos(state),
            agents_done=agents,
            rows=rows,
            raw=(transition, state),
            **flags,
        )

    def close(self) -> None:
        self.tensordict_env.close()

    def _restart(self, mask: Any, **keywords: Any) -> Output:
        env, given = self.tensordict_env, None
        if mask is not None:
            keys = ["_reset"] if "done" in env.done_keys else env.reset_keys
            given = self._hand(self._input(mask, lambda m: dict.fromkeys(keys, m[:, None])))
        elif self.lent_width:
            from tensordict import TensorDict

            given = TensorDict(batch_size=[self.lent_width], device=env.device)
        state = env.reset(given, **keywords)
        return Output(self._observe(self._keep(state)), infos=self._infos(state), raw=state)

    def _infos(self, state: Any) -> dict[str, Any] | None:
        """A mask of legal actions is an observation's entry of its own."""
        masked = "action_mask" in self.tensordict_env.observation_keys
        return {"action_mask": state.get("action_mask")} if masked else None

    def _keep(self, state: Any) -> Any:
        # In this dialect the state is an argument of the next call, so the caller needs its own.
        # What the kit is shown is still the library's.
        self._state, self._received = _own(state), {}
        return state

    def _to_send(self, actions: Any, rows: Any, id_key: str) -> Any:
        """The states of these rows, with the actions. Wrong ids are for the library to refuse."""
        import torch

        chosen = [int(rows[n % len(rows)]) % len(self._state) for n in range(_length(actions))]
        states = [self._received.get(row, self._state[row]).exclude(id_key) for row in chosen]
        return _with(torch.stack(states), self._action_entries(actions))

    def _from_recv(self, transition: Any, state: Any, rows: Any) -> Output:
        self._received |= zip(map(int, rows), _own(state).unbind(0), strict=True)
        return self._stepped(transition, state, rows)

    def _hand(self, given: Any) -> Any:
        # A library that adds to its input may replace entries, but not write to their tensors.
        handed(list(_tensors(given)) if self.adds_to_input else given)
        return given

    def _input(self, values: Any, entries: Any) -> Any:
        """The last state with `entries(values)` set, or those alone if their length is another."""
        from tensordict import LazyStackedTensorDict, TensorDict

        env, width = self.tensordict_env, _length(values)
        state = self._state
        if state is None or (state.batch_size[0] != width and not self.lent_width):
            state = TensorDict(batch_size=[width], device=env.device)
        if isinstance(values, PerRow):
            rows = zip(state.unbind(0), values, strict=True)
            return LazyStackedTensorDict(*(_with(row, entries(value)) for row, value in rows))
        return _with(state, entries(values))

    def _action_entries(self, action: Any) -> Mapping[Any, Any]:
        names = top_names(self.tensordict_env.action_keys)
        return {"action": action} if names == ["action"] else action

    def _observation_names(self) -> list[str]:
        names = top_names(self.tensordict_env.observation_keys)
        return ["observation"] if "observation" in names else names

    def _observe(self, data: Any) -> Any:
        if _is_lazy(data):
            return PerRow(map(self._observe, data.unbind(0)))
        names = self._observation_names()
        if names in (["observation"], ["pixels"]):  # GymWrapper gives an image the second name
            return _tree(data.get(names[0], None))
        keys = [key for key in self.tensordict_env.observation_keys if _top(key) in names]
        return _tree(data.select(*keys, strict=False))


def _own(state: Any) -> Any:
    return state.apply(lambda leaf: leaf.clone())  # TensorDict.clone fails on uint16


def top_names(keys: Sequence[Any]) -> list[str]:
    """The entries at the root that hold these keys."""
    return list(dict.fromkeys(map(_top, keys)))


def _top(key: Any) -> str:
    return key if isinstance(key, str) else str(key[0])


def _named(keys: Sequence[Any], name: str) -> list[Any]:
    return [key for key in keys if name in (key, key[-1])]


def _column(data: Any, keys: Sequence[Any]) -> Any:
    """The entry under the one key without its trailing dimension, or a dict for several keys."""
    found = {key: data.get(key).squeeze(-1) for key in keys}
    return found[keys[0]] if len(keys) == 1 else found


def _is_lazy(data: Any) -> bool:
    return "tensordicts" in getattr(data, "__dict__", ())


def _tree(value: Any) -> Any:
    """A group as a dict, or as a tuple if its keys are "0", "1", ..."""
    if _is_lazy(value):
        return PerRow(map(_tree, value.unbind(0)))
    if not isinstance(value, Mapping):
        return value
    items = {name: _tree(item) for name, item in value.items()}
    positions = [str(index) for index in range(len(items))]
    return tuple(map(items.get, positions)) if items and set(items) == set(positions) else items


def _tensors(value: Any) -> Iterator[Any]:
    if not isinstance(value, Mapping):
        yield value
        return
    for item in vars(value)["tensordicts"] if _is_lazy(value) else value.values():
        yield from _tensors(item)


def _length(batch: Any) -> int:
    while isinstance(batch, Mapping | tuple):
        batch = next(iter(batch.values() if isinstance(batch, Mapping) else batch))
    return len(batch)


def _with(state: Any, entries: Mapping[Any, Any]) -> Any:
    """A shallow copy of `state`, with tensors that view the arrays in `entries`."""
    import torch

    def put(key: tuple[str, ...], value: Any) -> None:
        if not isinstance(value, Mapping | tuple):
            result.set(key, torch.as_tensor(value))
            return
        for name, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            put((*key, *name) if isinstance(name, tuple) else (*key, str(name)), item)

    result = state.copy()
    put((), entries)
    return result
