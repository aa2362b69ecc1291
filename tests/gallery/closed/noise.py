"""Noise from one generator that all rows share, to lay over any simulator of the gallery."""

import numpy as np


class Wind:
    shared, noise = True, 0.3


class Gusts:
    """No seed reaches it, so no two runs are alike. The draws are the same in every test."""

    def forces(self, actions, live):
        return super().forces(actions, live) + 0.3 * Gusts.stream.normal(size=self.num_envs)


class Sensors:
    shared = True

    def observe(self):
        seen = super().observe()
        return seen + np.float32(self.streams[0].normal(0, 0.005, seen.shape))


def under(noise, simulator):
    Gusts.stream = np.random.default_rng(0)
    return type(simulator.__name__, (noise, simulator), {})
