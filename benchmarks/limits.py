"""What the machine allows: loops that only step the rows, and neither check nor store anything."""

from __future__ import annotations

import mmap
import multiprocessing
from collections.abc import Callable
from contextlib import ExitStack
from itertools import cycle

from gymnasium.vector.utils import iterate

from timing import Trial, repeating
from vecspec.reference.engine.memory import CACHE_LINE
from vecspec.reference.engine.placement import split, usable_cores
from workloads import Workload


def shares_of(rows: int) -> list[range]:
    return split(rows, min(rows, usable_cores()))


def _stepper(workload: Workload, rows: range) -> Callable[[], None]:
    envs = [workload.make() for _ in rows]
    for row, env in zip(rows, envs, strict=True):
        env.reset(seed=row)
    space, batches = workload.actions(len(rows))
    pairs = cycle([list(zip(envs, iterate(space, batch), strict=True)) for batch in batches])

    def step() -> None:
        for env, action in next(pairs):
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return step


def bare_loop(workload: Workload, rows: range, stack: ExitStack) -> Trial:
    """One core's share of the limit."""
    return repeating(_stepper(workload, rows), len(rows))


def bare_lockstep(workload: Workload, rows: int, stack: ExitStack) -> Trial:
    """The same loops, spinning for each other at every step."""
    own, *others = shares_of(rows)
    # Byte 0 flips when a step begins, and each follower's byte when it has done that step.
    flags = mmap.mmap(-1, CACHE_LINE * (1 + len(others)))
    places = range(CACHE_LINE, len(flags), CACHE_LINE)

    def follow(share: range, place: int) -> None:
        step = _stepper(workload, share)
        while True:
            if (turn := flags[0]) != flags[place]:
                step()
                flags[place] = turn

    for share, place in zip(others, places, strict=True):
        follower = multiprocessing.get_context("fork").Process(target=follow, args=(share, place))
        follower.start()
        stack.callback(follower.kill)
    step = _stepper(workload, own)

    def lead() -> None:
        flags[0] = turn = 1 - flags[0]
        step()
        for place in places:
            while flags[place] != turn:
                pass

    lead()
    return repeating(lead, rows)
