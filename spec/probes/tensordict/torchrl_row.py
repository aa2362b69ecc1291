"""A TensorDict probe as a TorchRL `EnvBase`."""

from __future__ import annotations

from typing import Any

import torch
from torchrl.data import Categorical, Composite, Unbounded
from torchrl.envs import EnvBase

from vecspec.spec.probes.teams import Leaves, Path
from vecspec.spec.probes.tensordict.plain_row import Performer, PlainRow
from vecspec.spec.probes.tensordict.roles import Role


class TorchRLRow(Performer, EnvBase):  # type: ignore[misc]
    def __init__(self, role: Role) -> None:
        declared = role.declaration
        EnvBase.__init__(
            self,
            device=declared.device,
            batch_size=declared.sizes[()],
            # TorchRL would read the flags after a reset, and there they have no values.
            allow_done_after_reset=declared.device == "meta",
        )
        self.role = role
        self.full_observation_spec = self._spec(declared.observations)
        self.full_action_spec = self._spec(declared.actions)
        self.full_reward_spec = self._spec(declared.rewards)
        self.full_done_spec = self._spec(declared.flags)

    def fake_tensordict(self) -> Any:
        """TorchRL's own clones its tensors by an addition, which some dtypes lack."""
        declared = self.role.declaration
        leaves = (*declared.observations.values(), *declared.actions.values())
        if any(leaf.dtype.kind == "u" and leaf.itemsize > 1 for leaf in leaves):
            return PlainRow(self.role).fake_tensordict()
        return super().fake_tensordict()

    def close(self, **keywords: Any) -> None:
        self.role.env.close()
        super().close(**keywords)

    def _spec(self, examples: Leaves, path: Path = (), size: tuple[int, ...] = ()) -> Any:
        if path in examples:
            example = torch.as_tensor(examples[path])
            form = {"shape": example.shape, "dtype": example.dtype, "device": self.device}
            return Categorical(2, **form) if example.dtype == torch.bool else Unbounded(**form)
        size, depth = self.role.declaration.sizes.get(path, size), len(path)
        names = dict.fromkeys(inner[depth] for inner in examples if inner[:depth] == path)
        parts = {name: self._spec(examples, (*path, name), size) for name in names}
        return Composite(parts, shape=size, device=self.device)
