"""A `GymVectorEnv` as a Stable-Baselines3 `VecEnv`."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from vecspec.reference.engine.commands import STEP
from vecspec.reference.engine.gym_rows import GymRows
from vecspec.reference.engine.gym_runner import Autoreset, Extras
from vecspec.reference.engine.infos import snapshot
from vecspec.reference.engine.leaves import Branch, Node, check_branch
from vecspec.reference.engine.trees import Objects, batch_reader, row_reader
from vecspec.reference.engine.turns import exclusive, reaching
from vecspec.reference.gym_actions import action_store, check_length

try:
    from stable_baselines3.common.vec_env import VecEnv
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "as_sb3() needs Stable-Baselines3: pip install 'vecspec[sb3]'", name=error.name
    ) from error

if TYPE_CHECKING:
    from vecspec.reference.gym_vector_env import GymVectorEnv

Info = dict[str, Any]
Step = tuple[Any, NDArray[np.float32], NDArray[np.bool_], list[Info]]
Indices = int | Iterable[int] | None


class Sb3VecEnv(VecEnv):  # type: ignore[misc]
    """Steps the rows of `env` in same-step mode, whichever mode `env` itself has."""

    def __init__(self, env: GymVectorEnv, rows: GymRows) -> None:
        _require_one_space(rows)
        self._env, self._rows, self._engine = env, rows, rows.engine
        self._store_actions = action_store(rows.actions, rows.buffers)
        self._read_observations = batch_reader(rows.observations, rows.buffers, rows.objects)
        self._read_final = [
            row_reader(rows.final_observations, rows.buffers, row, rows.objects)
            for row in range(env.num_envs)
        ]
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)
        self.metadata = snapshot(rows.descriptions[0].metadata)

    @property
    def envs(self) -> list[Any]:
        """The sub-envs, as in `GymVectorEnv`."""
        return self._env.envs

    def set_options(self, options: list[Info] | Info | None = None) -> None:
        if not (options is None or isinstance(options, dict)):
            check_length(options, self.num_envs, "options")
        super().set_options(options)

    @exclusive
    def reset(self) -> Any:
        self._engine.drain()
        options = [each or None for each in self._options]
        results = self._rows.reset(self._seeds, row_options=options, packed=False)
        self._reset_seeds()
        self._reset_options()
        self.reset_infos[:] = self._infos(results, 0)
        return self._read_observations()

    @exclusive
    def step(self, actions: Any) -> Step:
        return self._stepped(self._begin(actions, wait=True))

    @exclusive
    def step_async(self, actions: Any) -> None:
        self._begin(actions, wait=False)

    @exclusive
    def step_wait(self) -> Step:
        return self._stepped(self._rows.wait(STEP))

    def _begin(self, actions: Any, *, wait: bool) -> list[Extras]:
        self._engine.check_ready()
        check_length(actions, self.num_envs, "actions")
        objects: Objects = {}
        self._store_actions(_by_leaf(actions, self._rows.actions.groups[0].node), objects)
        return self._rows.step(Autoreset.SAME_STEP, objects, packed=False, wait=wait)

    def _stepped(self, results: list[Extras]) -> Step:
        buffers = self._rows.buffers
        terminated, truncated = buffers["terminated"], buffers["truncated"]
        dones, infos = terminated | truncated, self._infos(results, 0)
        ended = dones.nonzero()[0].tolist()
        final_infos = self._infos(results, 1) if ended else []
        for row in ended:
            self.reset_infos[row], infos[row] = infos[row], final_infos[row]
        for info, timed_out in zip(infos, (truncated & ~terminated).tolist(), strict=True):
            info["TimeLimit.truncated"] = timed_out
        for row in ended:
            infos[row]["terminal_observation"] = self._read_final[row]()
        return self._read_observations(), buffers["reward"].astype(np.float32), dones, infos

    def _infos(self, results: list[Extras], which: int) -> list[Info]:
        infos: list[Info] = [{} for _ in range(self.num_envs)]
        parts: list[Any] = [extras[which] for extras in results if extras]
        for part in parts:
            for row, info in part.items():
                infos[row] = info
        return infos

    def has_attr(self, attr_name: str) -> bool:
        return all(self._ask(lambda env: env.has_wrapper_attr(attr_name), None))

    def get_attr(self, attr_name: str, indices: Indices = None) -> list[Any]:
        return self._ask(lambda env: env.get_wrapper_attr(attr_name), indices)

    def set_attr(self, attr_name: str, value: Any, indices: Indices = None) -> None:
        rows = self._rows_at(indices).tolist()
        self._ask(lambda env: env.set_wrapper_attr(attr_name, value), rows)
        self._engine.note_attribute(attr_name, dict.fromkeys(rows, value))

    def env_method(
        self, method_name: str, *method_args: Any, indices: Indices = None, **method_kwargs: Any
    ) -> list[Any]:
        return self._ask(
            lambda env: env.get_wrapper_attr(method_name)(*method_args, **method_kwargs), indices
        )

    def env_is_wrapped(self, wrapper_class: type, indices: Indices = None) -> list[bool]:
        # By name: sent to a worker, `Monitor` would load torch, and a script's own class would
        # arrive as a copy.
        name = wrapper_class.__module__, wrapper_class.__name__

        def is_wrapped(env: Any) -> bool:
            from gymnasium import Wrapper

            while isinstance(env, Wrapper):
                if any((kind.__module__, kind.__name__) == name for kind in type(env).__mro__):
                    return True
                env = env.env
            return False

        return self._ask(is_wrapped, indices)

    def get_images(self) -> list[Any]:
        if self.render_mode != "rgb_array":
            warnings.warn(
                f"images need render_mode='rgb_array', and the rows have {self.render_mode!r}",
                stacklevel=2,
            )
            return [None] * self.num_envs
        return self.env_method("render")

    @reaching
    def _ask(self, question: Callable[[Any], Any], indices: Indices) -> list[Any]:
        """Return `question(env)` for each index, which may repeat or count from the end.

        Only local functions travel to a worker by value. Any other would import this module there.
        """
        rows = self._rows_at(indices)
        counts = np.bincount(rows, minlength=self.num_envs).tolist()
        answers = self._rows.gather(
            "apply", lambda env, count: [question(env) for _ in range(count)], per_row=(counts,)
        )
        return [answers[row].pop(0) for row in rows.tolist()]

    def _rows_at(self, indices: Indices) -> NDArray[np.intp]:
        every = np.arange(self.num_envs)
        if indices is None:
            return every
        given = indices if isinstance(indices, Iterable) else [indices]
        return every[[operator.index(index) for index in given]]

    def close(self) -> None:
        self._env.close()

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name: vars(self)[name] for name in ("reset_infos", "_seeds", "_options")}
        return operator.methodcaller("as_sb3"), (self._env,), state

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _require_one_space(rows: GymRows) -> None:
    """Observations may differ in their bounds. A policy built for row 0 would clip actions."""
    first = rows.descriptions[0]
    for row, own in enumerate(rows.descriptions):
        for kind, alike in (
            ("observation_space", own.structure[0] == first.structure[0]),
            ("action_space", own.action_space == first.action_space),
        ):
            if not alike:
                raise ValueError(
                    f"a VecEnv has one {kind} for all rows, but row 0 has {getattr(first, kind)} "
                    f"and row {row} has {getattr(own, kind)}. Wrap the rows so that they agree"
                )


def _by_leaf(actions: Sequence[Any], node: Node) -> Any:
    """Turn one action for each row into Gymnasium's form, which has the rows at the leaves."""
    if not isinstance(node, Branch):
        return actions
    for row, action in enumerate(actions):
        check_branch(action, node, f"actions[{row}]")
    parts = {
        key: _by_leaf([action[key] for action in actions], child)
        for key, child in node.children.items()
    }
    return tuple(parts.values()) if node.is_tuple else parts
