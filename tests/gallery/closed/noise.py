"""Noise from one generator that all rows share, to lay over any simulator of the gallery."""

import numpy as np


class Wind:
    shared, noise = True, 0.3


class Sensors:
    shared = True

    def observe(self):
        seen = super().observe()
        return seen + np.float32(self.streams[0].normal(0, 0.005, seen.shape))


def under(noise, simulator):
    return type(simulator.__name__, (noise, simulator), {})
