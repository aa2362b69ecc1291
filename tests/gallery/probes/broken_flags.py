"""A batch that reports `done` beside the other two flags, which takes an adapter of its own."""

from dataclasses import replace

from gallery.probes import batch
from vecspec import spec
from vecspec.adapters import gymnasium


class DoneIgnoresTruncation(gymnasium.GymnasiumAdapter):
    """`done` is a copy of `terminated`."""

    def __init__(self, env_fns):
        super().__init__(batch.Batch(env_fns))

    @property
    def traits(self):
        return replace(super().traits, flags=spec.Flags.THREE)

    def step(self, actions):
        output = super().step(actions)
        return replace(output, done=output.terminated.copy())
