"""A `BatchedEnv` as a TorchRL ``EnvBase``, in the place of ``SerialEnv`` and ``ParallelEnv``."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

import torch
from tensordict import TensorDictBase
from torchrl.envs import EnvBase
from torchrl.envs.batched_envs import BatchedEnvBase

from vecspec.reference.batched import torchrl_rows, trees
from vecspec.reference.batched.gymnasium_rows import GymnasiumRows
from vecspec.reference.batched.keys import RESET, Key, key_tree
from vecspec.reference.batched.rows import ResetKeywords
from vecspec.reference.batched.snapshot import holds_episodes
from vecspec.reference.batched.torchrl_specs import spans_the_actions, specs_of
from vecspec.reference.batched.torchrl_views import View, indexed_rows

if TYPE_CHECKING:
    from vecspec.reference.batched.env import BatchedEnv


class TorchRLEnv(EnvBase):  # type: ignore[misc]
    """Supplies the rows' steps and resets. Everything around them is TorchRL's own."""

    def __init__(self, env: "BatchedEnv") -> None:
        super().__init__(device=env.device, batch_size=env.batch_size)
        self._batched = env
        self._view: View | None = None
        self._kwargs: list[dict[str, Any]] = [{} for _ in range(env.batch_size[0])]
        # Set on the instance because TorchRL refuses to transform the actions of a class that
        # overrides it.
        self.rand_action = self._rand_action
        self._describe()

    def _describe(self) -> None:
        env, rows = self._batched, self._batched._rows
        with suppress(AttributeError):
            self._supports_set_state = all(env.get_attr("_supports_set_state"))
        self._given_to_reset = key_tree([RESET, *env.reset_keys, *env.state_keys])
        self._from_reset = key_tree(env.observation_keys + env.done_keys)
        self._action_tree = key_tree(env.action_keys)
        self._from_step = key_tree(env.observation_keys + env.done_keys + env.reward_keys)
        self._spec_draws = spans_the_actions(rows) if isinstance(rows, GymnasiumRows) else None
        for role, spec in specs_of(env, rows).items():
            setattr(self, f"full_{role}_spec", spec.to(env.device))
        self.is_closed = self._in_use = False

    @property
    def num_workers(self) -> int:
        """The number of rows, which is what TorchRL means by it."""
        return int(self.batch_size[0])

    @property
    def ragged_keys(self) -> list[Key]:
        return self._batched.ragged_keys

    @property
    def _use_buffers(self) -> bool:
        """As in every ``BatchedEnvBase``: whether all leaves have a fixed shape."""
        return not self.ragged_keys

    def start(self) -> None:
        """Build the rows again if this env was closed. Any use of it does the same."""
        if self._view is not None:
            self._view.check_open(self.is_closed)
        elif self.is_closed:
            self._rebuild()
        self._in_use = True

    def update_kwargs(self, kwargs: dict[str, Any] | Sequence[dict[str, Any]]) -> None:
        """Give the constructors keywords. Rows that are in use get them when they next start."""
        each = [kwargs] * self.num_workers if isinstance(kwargs, Mapping) else kwargs
        if len(each) != self.num_workers:
            raise RuntimeError(
                f"len(kwargs) and num_workers mismatch: {len(each)} for {self.num_workers} rows."
            )
        for row, update in zip(self._row_ids(), each, strict=True):
            self._kwargs[row].update(update)
        if self._batched._untouched and not (self._in_use or self.is_closed or self._view):
            self._rebuild()

    def _rebuild(self) -> None:
        self.close()
        self._batched._build(self._kwargs)
        self._describe()

    def _row_ids(self) -> Sequence[int]:
        return range(self.num_workers) if self._view is None else self._view.rows

    def _reset(self, tensordict: TensorDictBase | None, **kwargs: Any) -> TensorDictBase:
        self.start()
        env, view = self._batched, self._view
        carried = env._carried_tree
        given = (
            None if tensordict is None else trees.only(tensordict, carried | self._given_to_reset)
        )
        if not kwargs.get("set_state"):
            kwargs.pop("set_state", None)
        seed, each = kwargs.pop("seed", None), kwargs.pop("list_of_kwargs", None)
        if each is None:
            keywords = (
                ResetKeywords(kwargs) if kwargs.keys() - {"options"} else kwargs.get("options")
            )
            options = [keywords] * self.num_workers
        elif len(each) != self.num_workers:
            raise ValueError(f"list_of_kwargs has {len(each)} items for {self.num_workers} rows.")
        else:
            options = [ResetKeywords({**own, **kwargs}) for own in each]
        if view is None:
            state = env._reset(given, seed, options)
        else:
            state = view.reset(given, seed, options)
        return trees.only(state, carried | self._from_reset)

    def _step(self, tensordict: TensorDictBase) -> TensorDictBase:
        self._start_stepping()
        held, rows = _held_rows(tensordict), self._row_ids()
        if not held and self._view is None:
            return trees.only(self._batched.step(tensordict).get("next"), self._from_step)
        moving = [at for at in range(len(rows)) if at not in held]
        parts = []
        if moving:
            given = trees.taken(tensordict, moving)
            parts.append(self._batched._step_rows(given, [rows[at] for at in moving]).get("next"))
        if held:
            parts.append(trees.taken(self._skip_tensordict(tensordict), held))
        outcome = trees.joined([trees.only(part, self._from_step) for part in parts])
        order = moving + held
        in_order: TensorDictBase = trees.taken(
            outcome, sorted(range(len(rows)), key=order.__getitem__)
        )
        return in_order

    def step_and_maybe_reset(
        self, tensordict: TensorDictBase
    ) -> tuple[TensorDictBase, TensorDictBase]:
        """In one round trip. TorchRL's own would leave stale the keys that only some rows have."""
        hooked = getattr(self, "_post_step_mdp_hooks", None) is not None
        if hooked or self._view is not None or tensordict.get("_step", None) is not None:
            both: tuple[TensorDictBase, TensorDictBase] = super().step_and_maybe_reset(tensordict)
            return both
        self._start_stepping()
        transition, state = self._batched.step_and_maybe_reset(tensordict)
        # As in TorchRL, the results join the input, and the state keeps the action.
        kept = trees.only(tensordict, self._action_tree)
        return tensordict.set("next", transition.get("next")), trees.merged(kept, state)

    def _start_stepping(self) -> None:
        if self._batched._untouched or self.is_closed or self._view is not None:
            self.start()
            torchrl_rows.allow_steps(self._batched)

    def _reset_proc_data(
        self, tensordict: TensorDictBase | None, tensordict_reset: TensorDictBase
    ) -> Any:
        """Rows whose shapes change cannot be blended in place, and need not be: all are there."""
        if tensordict is None or not self.ragged_keys:
            return super()._reset_proc_data(tensordict, tensordict_reset)
        kept = trees.without(tensordict, key_tree([RESET, *self.reset_keys]) | self._from_reset)
        return trees.merged(kept, tensordict_reset)

    def _rand_action(self, tensordict: TensorDictBase | None = None) -> Any:
        """From torch's global generator: by the specs, unless the rows know better."""
        self.start()
        env, by_spec = self._batched, self._spec_draws
        if by_spec or (by_spec is None and all(env._apply(torchrl_rows.draws_from_spec))):
            return super().rand_action(tensordict)
        env._seed_actions([int(torch.randint(2**62, (), device="cpu"))])
        actions = env.rand_action()
        actions = actions if self._view is None else trees.taken(actions, self._view.rows)
        return actions if tensordict is None else trees.write_into(tensordict, actions)

    def set_seed(self, seed: int | None = None, static_seed: bool = False) -> int | None:
        """Give the first row `seed`, and each later row the seed that the one before returned."""
        self.start()
        if seed is None:
            return None
        return torchrl_rows.set_seeds(self._batched, self._row_ids(), seed, static_seed)

    def _set_seed(self, seed: int | None) -> None:
        self.set_seed(seed)

    def state_dict(self, **_: Any) -> dict[str, Any]:
        return self._whole("state_dict").state_dict()

    def load_state_dict(self, state_dict: dict[str, Any], **keywords: Any) -> None:
        """Load the batch's own state dict, that of a ``SerialEnv``, or that of one row for all."""
        env = self._whole("load_state_dict")
        if "format" not in state_dict:
            torchrl_rows.load_each(env, state_dict, keywords)
            return
        env.load_state_dict(state_dict)
        collector = self.collector
        if holds_episodes(state_dict) and collector is not None and not collector.closed:
            # A collector does not save its last observations, which are now of other episodes.
            collector.reset()

    def _whole(self, method: str) -> "BatchedEnv":
        if self._view is not None:
            raise NotImplementedError(
                f"Call {method}() on the whole env, and not on an index of it."
            )
        self.start()
        return self._batched

    def __getitem__(self, item: Any) -> Self:
        """A live view of some rows. It is this env with fewer rows, and cannot close them."""
        self.start()
        positions, ids = indexed_rows(item, self.num_workers), self._row_ids()
        view = type(self).__new__(type(self))
        view.__dict__.update(
            {name: it.copy() if isinstance(it, dict) else it for name, it in vars(self).items()},
            _cache={},
            _batch_size=torch.Size((len(positions), *self.batch_size[1:])),
            _view=View(self._batched, [ids[at] for at in positions]),
            rand_action=view._rand_action,
        )
        for name in ("_input_spec", "_output_spec"):
            view.__dict__[name] = torch.stack([vars(self)[name][at].clone() for at in positions])
        view.set_spec_lock_(self.is_spec_locked)
        return view

    def __setitem__(self, item: Any, source: Any) -> None:
        """Write the state of other envs back to some rows, if those can take it."""
        self.start()
        ids = self._row_ids()
        rows = [ids[at] for at in indexed_rows(item, self.num_workers)]
        sources = [source] if isinstance(source, EnvBase) else list(source)
        if len(sources) != len(rows):
            raise ValueError(f"There are {len(sources)} sources for {len(rows)} rows.")
        torchrl_rows.write_back(self._batched, dict(zip(rows, sources, strict=True)))

    def to(self, device: torch.device | str | int) -> Self:
        super().to(self._batched.to(device).device)
        return self

    def close(self, *, raise_if_closed: bool = True) -> None:
        self.is_closed = True
        if self._view is None:
            self._batched.close()

    def __del__(self) -> None:
        """Leave the batch open, since its owner may still use it. It closes when it is dropped."""

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("__") or hasattr(type(self), name) or "_in_use" not in vars(self):
                raise
        env = self._batched
        if hasattr(type(env), name) and not name.startswith("_") and self._view is None:
            return getattr(env, name)
        found = env._look_up(name, self._row_ids())
        return found if callable(found) else torchrl_rows.Each(found)


# TorchRL's collectors save the state of such an env, and hand it their `create_env_kwargs`.
BatchedEnvBase.register(TorchRLEnv)


def _held_rows(tensordict: TensorDictBase) -> list[int]:
    """The rows that a "_step" mask leaves out, as `break_when_all_done=True` does."""
    mask = tensordict.get("_step", None)
    if mask is None or mask.all():
        return []
    by_row = mask.reshape(len(mask), -1)
    if (by_row.any(1) != by_row.all(1)).any():
        raise NotImplementedError(
            'A row steps as a whole, so a "_step" mask cannot leave out some of its elements. '
            "Use break_when_any_done=False in place of break_when_all_done=True."
        )
    return list((~by_row[:, 0]).nonzero().flatten().tolist())
