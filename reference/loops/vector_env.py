"""Presents a Gymnasium `VectorEnv` to the loops."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv
from tensordict import NonTensorData, TensorDict, TensorDictBase

from vecspec.reference.batched import trees
from vecspec.reference.batched.keys import FLAGS, RESET, Key, listed
from vecspec.reference.batched.results import ROW_FAILED
from vecspec.reference.batched.streams import CPU
from vecspec.reference.engine.infos import snapshot
from vecspec.reference.engine.leaves import cast_exactly, leaves, parse
from vecspec.reference.gym_vector_env import GymVectorEnv
from vecspec.reference.loops.endings import Rows
from vecspec.reference.loops.env_protocol import LoopEnv, require_loop_env
from vecspec.reference.loops.stacking import is_non_tensor

_OWN_KEYS = frozenset({"observation", "action", "reward", "next", RESET, ROW_FAILED, *FLAGS})
_Stepped = tuple[TensorDictBase, TensorDictBase]


def as_loop_env(env: Any, *, needs_partial_reset: bool = False) -> LoopEnv:
    """`env` as the loops step it. What is not a batch is refused."""
    if isinstance(env, VectorEnv):
        return VectorEnvAsLoopEnv(env, needs_partial_reset=needs_partial_reset)
    require_loop_env(env)
    loop_env: LoopEnv = env
    return loop_env


def stepping(env: LoopEnv) -> Rows | None:
    """The rows for which the next step is a real one, or None if that is always all."""
    return ~env.idle if isinstance(env, VectorEnvAsLoopEnv) and env.idle is not None else None


class VectorEnvAsLoopEnv:
    """A vector env in any autoreset mode, with the keys that `BatchedEnv` gives Gymnasium rows."""

    def __init__(self, env: VectorEnv[Any, Any, Any], *, needs_partial_reset: bool) -> None:
        self._env = env
        self.batch_size = torch.Size([env.num_envs])
        single = env.single_observation_space
        stacks = single.shape is not None or isinstance(single, spaces.Dict)
        if stacks and isinstance(env.observation_space, spaces.Tuple):
            raise TypeError(
                f"The rows of this {type(env).__name__} differ in their observation spaces. "
                "Use BatchedEnv on its sub-envs, which keeps each row's shapes and dtypes."
            )
        mode = _autoreset_mode(env)
        partial_reset = mode == "Disabled" or _takes_masks(env, mode)
        if needs_partial_reset and not partial_reset:
            raise ValueError(
                f"max_frames_per_traj resets single rows, which {type(env).__name__} is not known "
                "to do. Give its sub-envs a time limit instead."
            )
        self._same_step = mode == "SameStep"
        # The rows that will spend the next step on their autoreset, where that cannot be avoided.
        self.idle = None if self._same_step or partial_reset else np.zeros(env.num_envs, bool)
        self._action_space = copy.deepcopy(env.action_space)
        self._seed: int | None = None
        self._every_row = range(env.num_envs)
        self._sent: dict[tuple[int, ...], TensorDictBase] = {}
        restarts = getattr(env.unwrapped, "on_failure", None) == "restart"
        self._flags = (*FLAGS, ROW_FAILED) if restarts else FLAGS

    @property
    def action_keys(self) -> list[Key]:
        found = leaves(parse(self._env.single_action_space))
        return listed(("action", *map(str, leaf.path)) for leaf in found)

    @property
    def action_space(self) -> Any:
        """That of one row, or a list where each row may have bounds of its own."""
        env, inner = self._env, self._env.unwrapped
        if isinstance(inner, GymVectorEnv) and env.action_space is inner.action_space:
            return list(inner.get_attr("action_space"))
        return env.single_action_space

    def set_seed(self, seed: int) -> int:
        self._seed = seed
        self._action_space.seed(seed)
        return seed + self._env.num_envs

    def reset(self, tensordict: TensorDictBase | None = None) -> TensorDictBase:
        if tensordict is not None:
            rows = np.asarray(tensordict.pop(RESET)).reshape(-1)
            return self._restart(tensordict, rows, self._reset_rows(rows, self._every_row))
        observation, _ = self._env.reset(seed=self._seed)
        self._seed = None
        if self.idle is not None:
            self.idle[:] = False
        return self._state(self._observation(observation, self._env.num_envs))

    def rand_action(self, tensordict: TensorDictBase) -> TensorDictBase:
        space, sample = self._env.single_action_space, self._action_space.sample()
        return tensordict.set("action", _to_torch(space, sample, [self._env.num_envs]))

    def step_and_maybe_reset(self, tensordict: TensorDictBase) -> _Stepped:
        return self._conclude(tensordict, self._env.step(self._action(tensordict)), self._every_row)

    def send(self, tensordict: TensorDictBase, env_id: list[int]) -> None:
        """As `BatchedEnv.send`, for a `GymVectorEnv`."""
        cast(GymVectorEnv, self._env).send(self._action(tensordict), env_id)
        self._sent[tuple(env_id)] = tensordict

    def recv(self, *, env_id: list[int]) -> _Stepped:
        """The results of the rows of one `send`."""
        step = cast(GymVectorEnv, self._env).recv(env_id=env_id)
        return self._conclude(self._sent.pop(tuple(env_id)), step, env_id)

    def _action(self, tensordict: TensorDictBase) -> Any:
        return _to_numpy(self._action_space, tensordict.get("action"), "action", len(tensordict))

    def _conclude(self, root: TensorDictBase, step: Any, ids: Sequence[int]) -> _Stepped:
        """The transition and the next state of the rows `ids`, restarted where they ended."""
        observation, reward, terminated, truncated, info = step
        if not isinstance(info, Mapping):
            raise TypeError(
                f"{type(self._env).__name__}.step returned infos as {type(info).__name__}, so it "
                "does not follow Gymnasium's vector API. Use BatchedEnv on its sub-envs."
            )
        ended = np.logical_or(terminated, truncated)
        latest = self._observation(observation, len(ids))
        results = root.get("next", TensorDict(batch_size=root.batch_size)).copy()
        results.update(
            {
                "observation": self._final(latest, ended, info) if self._same_step else latest,
                "reward": _column(reward, np.float32),
                "done": _column(ended, bool),
                "terminated": _column(terminated, bool),
                "truncated": _column(truncated, bool),
            }
        )
        if ROW_FAILED in self._flags:
            results.set(ROW_FAILED, _column(info.get(ROW_FAILED, np.zeros_like(ended)), bool))
        state = self._state(latest)
        for source in (root, results):
            state.update({key: value for key, value in source.items() if key not in _OWN_KEYS})
        if self.idle is not None:
            restarted, self.idle = self.idle, ended
        else:
            restarted = ended
        if restarted.any():
            resets_itself = self._same_step or self.idle is not None
            first = None if resets_itself else self._reset_rows(ended, ids)
            state = self._restart(state, restarted, first)
        return root.copy().set("next", results), state

    def state_dict(self) -> dict[str, Any]:
        """Nothing: Gymnasium has no way to save an env."""
        return {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict:
            raise ValueError("The state dict holds an env's state, which a VectorEnv cannot load.")

    def _observation(self, observation: Any, count: int) -> Any:
        return _to_torch(self._env.single_observation_space, observation, [count])

    def _state(self, observation: Any) -> TensorDictBase:
        count = len(observation)
        flags = {name: torch.zeros(count, 1, dtype=torch.bool, device=CPU) for name in self._flags}
        return TensorDict({"observation": observation, **flags}, [count])

    def _reset_rows(self, rows: Rows, ids: Sequence[int]) -> Any:
        """Reset `rows`, which is a mask over `ids`. Returns the observations of `ids`."""
        mask = np.zeros(self._env.num_envs, bool)
        mask[ids] = rows
        observation, _ = self._env.reset(options={"reset_mask": mask})
        return trees.taken(self._observation(observation, len(mask)), ids)

    def _restart(self, state: TensorDictBase, rows: Rows, first: Any) -> TensorDictBase:
        """Give `rows` their `first` observation, if any, and zero what the policy keeps of them."""
        chosen = torch.from_numpy(rows).nonzero()[:, 0]
        for key in state.keys() - _OWN_KEYS:
            kept = state.get(key).clone()
            kept[chosen] = kept[chosen].zero_()
            state.set(key, kept)
        if first is not None:
            observation = state.get("observation").clone()
            for row in chosen.tolist():
                observation[row] = first[row]
            state.set("observation", observation)
        return state

    def _final(self, latest: Any, ended: Rows, info: Mapping[str, Any]) -> Any:
        if not ended.any():
            return latest
        if "final_obs" not in info:
            raise KeyError(
                f"{type(self._env).__name__} declares same-step autoreset, but row "
                f'{ended.argmax()} ended without info["final_obs"].'
            )
        final = latest.clone()
        for row in np.flatnonzero(ended).tolist():
            final[row] = _to_torch(self._env.single_observation_space, info["final_obs"][row], [])
        return final


def _autoreset_mode(env: VectorEnv[Any, Any, Any]) -> str:
    # Some releases share `metadata` between instances, so the attribute is the better witness.
    mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
    return str(getattr(mode, "value", mode or "NextStep"))


def _takes_masks(env: VectorEnv[Any, Any, Any], mode: str) -> bool:
    """Whether a masked reset is safe. There is no way to ask, and trying it is not harmless.

    Some simulators ignore the mask and restart every row, some hang, and some wrappers refuse it.
    """
    if not hasattr(env, "autoreset_mode"):
        return False  # Masks came to Gymnasium with the autoreset modes.
    if isinstance(env, AsyncVectorEnv):
        # Without shared memory, a reset does not cancel the pending autoreset.
        return env.shared_memory or mode != "NextStep"
    return isinstance(env, SyncVectorEnv | GymVectorEnv)


def _column(values: Any, dtype: type) -> torch.Tensor:
    return torch.from_numpy(np.array(values, dtype).reshape(-1, 1))


def _children(space: spaces.Space[Any]) -> list[tuple[Any, spaces.Space[Any]]] | None:
    if isinstance(space, spaces.Dict):
        return list(space.items())
    return list(enumerate(space)) if isinstance(space, spaces.Tuple) else None


def _to_torch(space: spaces.Space[Any], value: Any, rows: list[int]) -> Any:
    """A copy of `value`, which holds one element of `space` for each of `rows`."""
    if (children := _children(space)) is not None:
        return TensorDict({str(at): _to_torch(sub, value[at], rows) for at, sub in children}, rows)
    if space.shape is not None:
        return torch.from_numpy(np.array(value, order="C"))
    if not rows:
        return NonTensorData(data=snapshot(value), batch_size=[])
    return trees.stack_of([_to_torch(space, item, []) for item in value])


def _to_numpy(space: Any, action: Any, where: str, count: int) -> Any:
    """A copy of `action` as an element of the batched `space`, cut down to `count` rows."""
    if is_non_tensor(action):
        return tuple(snapshot(action.tolist()))
    if isinstance(action, TensorDictBase) and (children := _children(space)) is not None:
        parts = {
            at: _to_numpy(sub, action.get(str(at), None), f"{where}.{at}", count)
            for at, sub in children
        }
        return parts if isinstance(space, spaces.Dict) else tuple(parts.values())
    if not (space.shape and isinstance(action, torch.Tensor)) or (
        action.shape != (count, *space.shape[1:])
    ):
        seen = f"shape {list(action.shape)}" if hasattr(action, "shape") else "nothing"
        raise ValueError(
            f"The policy's {where!r} must fit {count} rows of {space}, but it set {seen}."
        )
    array = action.numpy(force=True)
    if array.dtype.kind == "f" and np.dtype(space.dtype).kind != "f":
        raise TypeError(f"The policy's {where!r} must be {space.dtype}, but it is {array.dtype}.")
    if np.dtype(space.dtype).kind != "f" and cast_exactly(array, np.dtype(space.dtype)) is None:
        raise ValueError(f"The policy's {where!r} has values that {space.dtype} cannot hold.")
    return array.astype(space.dtype)
