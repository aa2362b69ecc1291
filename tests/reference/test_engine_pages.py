"""Large observations come on reused pages, and still belong to the caller."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces

from support.engine_rows import Scripted
from vecspec.reference import GymVectorEnv
from vecspec.reference.engine import pages

FRAME = spaces.Box(0, 255, (pages.LARGE_BYTES // 2,), np.uint8)


@pytest.fixture
def env():
    with GymVectorEnv([partial(Scripted, FRAME)] * 2) as env:
        env.reset()
        yield env


def frames(env, value):
    env.set_attr("observation", np.full(FRAME.shape, value, np.uint8))
    return env.step([0, 0])[0]


@pytest.mark.parametrize(
    "keep",
    [
        lambda array: array,
        lambda array: array[1, ::2][:5].view(np.int8),
        lambda array: array.base,
        lambda array: array[0].data,
        lambda array: pytest.importorskip("torch").from_numpy(array)[0],
        lambda array: pytest.importorskip("torch").from_dlpack(array),
    ],
)
def test_frames_stay_as_they_were_while_any_view_of_them_lives(env, keep):
    kept = keep(frames(env, 1))
    for value in (2, 3, 4):
        assert (frames(env, value) == value).all()
    env.close()
    assert (np.asarray(kept) == 1).all()


def test_the_caller_may_write_to_frames_and_a_masked_reset_still_shows_the_last(env):
    frames(env, 1)[:] = 9
    assert (env.reset(options={"reset_mask": np.array([True, False])})[0][1] == 1).all()


def test_a_step_allocates_no_frames_once_earlier_ones_were_dropped(env):
    frames(env, 1)
    tracemalloc.start()
    env.step([0, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < pages.LARGE_BYTES // 4


def test_few_of_many_dropped_copies_are_kept(monkeypatch):
    monkeypatch.setattr(pages, "_SPARE_BYTES", 3 * pages.LARGE_BYTES)
    copy = pages.copier(np.zeros(pages.LARGE_BYTES, np.uint8))
    tracemalloc.start()
    copies = [copy() for _ in range(10)]
    del copies
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held // pages.LARGE_BYTES == 3
