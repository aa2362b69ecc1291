"""A TensorDict probe with the few methods of TorchRL's `EnvBase` that a batched env needs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from tensordict import TensorDictBase

from vecspec.spec.probes.counters import Quirk
from vecspec.spec.probes.teams import Leaves
from vecspec.spec.probes.tensordict import streams
from vecspec.spec.probes.tensordict.leaves import tensors, to_array, to_tensordict
from vecspec.spec.probes.tensordict.roles import Role, TeamRole


class Performer:
    """Plays a role in TensorDicts. Both kinds of row are built on it."""

    role: Role

    @property
    def setting(self) -> Any:
        return self.role.env.setting

    @setting.setter
    def setting(self, value: Any) -> None:
        self.role.env.setting = value

    @property
    def steps_taken(self) -> int:
        return self.role.env.steps_taken

    def answer(self, first: Any = None, *, second: Any = None) -> str:
        return self.role.env.answer(first, second=second)

    def state_dict(self, **_: Any) -> dict[str, Any]:
        return self.role.state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any], **_: Any) -> None:
        self.role.load_state_dict(state_dict)

    def _set_seed(self, seed: int | None) -> None:
        self.role.seed(seed)

    def _reset(self, tensordict: Any = None, options: Any = None, **_: Any) -> TensorDictBase:
        given = tensors(tensordict)
        masks = {path[:-1]: to_array(leaf) for path, leaf in given if path[-1] == "_reset"}
        return self._result(self.role.reset(masks, options))

    def _step(self, tensordict: TensorDictBase) -> TensorDictBase:
        actions = {path: tensordict[path] for path in self.role.declaration.actions}
        if isinstance(self.role, TeamRole):
            for device in {action.device for action in actions.values()}:
                self.role.env.record(f"action on {device}")
        keeps = Quirk.KEEPS_ACTIONS in self.role.env.probe.quirks  # then the tensor's own memory
        arrays = {
            path: a.numpy(force=True) if keeps else to_array(a) for path, a in actions.items()
        }
        return self._result(self.role.step(arrays))

    def _result(self, leaves: Leaves) -> TensorDictBase:
        declared = self.role.declaration
        if not declared.late:
            return to_tensordict(leaves, declared.sizes, declared.device)
        ready = [torch.as_tensor(leaf).to(declared.device) for leaf in leaves.values()]
        late = dict(zip(leaves, streams.gpu("cuda").late(ready), strict=True))
        return to_tensordict(late, declared.sizes)  # given a device, a TensorDict may wait for it


class PlainRow(Performer):
    def __init__(self, role: Role) -> None:
        self.role, declared = role, role.declaration
        self.device, self.batch_size = torch.device(declared.device), torch.Size(declared.sizes[()])
        self.action_keys, self.reward_keys, self.done_keys = (
            [path if len(path) > 1 else path[0] for path in leaves]
            for leaves in (declared.actions, declared.rewards, declared.flags)
        )

    def fake_tensordict(self) -> TensorDictBase:
        declared = self.role.declaration
        state = declared.observations | declared.flags
        outcome = self._zeros(state | declared.rewards)
        return self._zeros(state | declared.actions).set("next", outcome)

    def reset(self, tensordict: Any = None, *, options: Any = None) -> TensorDictBase:
        return self._reset(tensordict, options)

    def step(self, tensordict: TensorDictBase) -> TensorDictBase:
        return tensordict.set("next", self._step(tensordict))

    def set_seed(self, seed: int | None) -> None:
        self._set_seed(seed)

    def rand_action(self, tensordict: TensorDictBase | None = None) -> TensorDictBase:
        actions = self._zeros(self.role.declaration.actions)
        return actions if tensordict is None else tensordict.update(actions)

    def close(self) -> None:
        self.role.env.close()

    def _zeros(self, examples: Leaves) -> TensorDictBase:
        zeros = {path: np.zeros_like(example) for path, example in examples.items()}
        return to_tensordict(zeros, self.role.declaration.sizes, self.device)
