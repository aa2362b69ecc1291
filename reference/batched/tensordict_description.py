"""What a TensorDict env declares of itself."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from vecspec.reference.batched import objects, trees
from vecspec.reference.batched.keys import Path, as_path
from vecspec.reference.batched.objects import RowObjects
from vecspec.reference.batched.schema import Schema, schema_of_row
from vecspec.reference.batched.streams import CPU, usable_device

ROLES = ("observation", "state", "action", "reward", "done")


class Description(NamedTuple):
    schema: Schema
    objects: RowObjects
    device: torch.device


def describe(env: Any, *, restarts: bool) -> Description:
    """A row that `restarts` after a failure needs a flag to report the truncation in."""
    fake = env.fake_tensordict()
    if not trees.is_group(fake) or not trees.is_group(fake.get("next", None)):
        raise TypeError('fake_tensordict() must return a TensorDict with the results under "next".')
    if is_torchrl(env):
        specs = (getattr(env, f"full_{role}_spec") for role in ROLES)
        ragged = frozenset(path for spec in specs for path in _ragged_in(spec, ()))
    else:
        ragged = frozenset(map(as_path, getattr(env, "ragged_keys", ())))
    plain = objects.with_placeholders(fake, objects.object_paths(fake, ragged))
    whole = schema_of_row(env, plain, ("done", "truncated") if restarts else ("done",))
    device = usable_device(getattr(env, "device", None) or CPU)
    return Description(*objects.split(whole, fake, ragged), device)


def is_torchrl(env: object) -> bool:
    envs = sys.modules.get("torchrl.envs")  # not imported here, since it is optional and slow
    return envs is not None and isinstance(env, envs.EnvBase)


def _ragged_in(spec: Any, at: Path) -> Iterator[Path]:
    """TorchRL writes -1 for a size that changes, but also for one in which stacked specs differ."""
    specs = sys.modules["torchrl.data"]
    if isinstance(spec, specs.Stacked | specs.StackedComposite):
        for member in spec.unbind(spec.stack_dim):
            yield from _ragged_in(member, at)
    elif -1 in spec.shape:
        yield at
    elif isinstance(spec, specs.Composite):
        for name, part in spec.items():
            yield from () if part is None else _ragged_in(part, (*at, name))
