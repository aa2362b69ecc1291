"""Whether every live row moves."""

from __future__ import annotations

import itertools

import numpy as np

from vecspec.spec.blame import Channel
from vecspec.spec.closed import limits, runs, single_env
from vecspec.spec.closed.appearance import landmarks
from vecspec.spec.closed.dialect import streams
from vecspec.spec.closed.dialect.repeating import compare, own_channels
from vecspec.spec.closed.dialect.starts import start_region
from vecspec.spec.closed.differences import equal
from vecspec.spec.closed.exact import neighbours
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.relation import if_possible
from vecspec.spec.verdicts import Divergence, NotExercised


def frozen_row(lab: Lab) -> Divergence | None:
    """A row whose observation never changes, at any width, while those of the others do."""
    wider = (if_possible(neighbours.at_width, lab, width) for width in neighbours.widths(lab))
    tried, moved = [runs.main(lab), *filter(None, wider)], True
    for run in tried:
        frames = run.frames[: lab.allowance.least_steps]
        columns = [[frame.rows[row].point for frame in frames] for row in run.rows]
        moves = [sum(not equal(*pair) for pair in itertools.pairwise(one)) for one in columns]
        steps, lively = len(frames) - 1, min(filter(None, moves), default=0)
        if steps >= limits.ENOUGH and 0 in moves and lively >= limits.USUALLY * steps:
            message = f"the row stood still for {steps} steps, in which the others always moved"
            return run.divergence(steps, moves.index(0), message)
        moved &= all(moves)
        if not streams.is_quiet(lab) and Channel.OBSERVATION in own_channels(lab):
            moved &= not any(all(map(start_region(lab).holds, one)) for one in columns)
    if not (moved or single_env.vouches(lab)):
        raise NotExercised("a row was not seen to move, which may be the task: use --against")
    return None


def nothing_happens(lab: Lab) -> Divergence | None:
    """Rows begin at random and stay there: no episode ends, and no action makes a difference."""
    run = runs.main(lab)
    if len(run.frames) < limits.LONG_STEPS or any(frame.ended for frame in run.frames):
        return None
    box, steps = landmarks.region(lab), landmarks.ordinary_steps(lab)
    if not len(steps.after) or box.strays(steps.after).any(axis=1).mean() > limits.SELDOM:
        return None
    # Noise moves a number as far in a step as in a run, and less far than the starts lie apart.
    moves = np.abs(steps.after - steps.before).mean(axis=0)
    firsts = np.array([seen.point for seen in run.frames[0].rows])[steps.places[:, 1]]
    drifts = np.abs(steps.after - firsts).mean(axis=0) > limits.FEW * moves
    if drifts.any() or not (moves < limits.SELDOM / 2 * (box.high - box.low)).any():
        return None
    if compare(lab, run, lab.play(runs.varied(lab, run.script))):
        return None
    message = f"in {len(run.frames) - 1} steps no row left its start, and no action had any effect"
    return run.divergence(1, None, message)
