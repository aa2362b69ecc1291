"""lifecycle: calls that must be refused."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from vecspec.spec.bench import Bench, Run
from vecspec.spec.clause import MUST, SHOULD, clause, closed, driven
from vecspec.spec.clauses import needs
from vecspec.spec.clauses.lifecycle.attempts import (
    accepts,
    closed_reset,
    closed_step,
    try_reset,
    try_step,
    use_and_close,
)
from vecspec.spec.clauses.witnesses import LIVE
from vecspec.spec.closed import masks, runs
from vecspec.spec.closed.gaps import gaps
from vecspec.spec.closed.lab import Lab, Session
from vecspec.spec.closed.recording import Recording
from vecspec.spec.closed.repeating import tolerance
from vecspec.spec.program import Reset, Step
from vecspec.spec.verdicts import Basis, Divergence, NotExercised, Unsupported

WRONG_LENGTH = "lifecycle/wrong-length-is-refused"


def _wrong_lengths(bench: Bench, lengths: Callable[[int], Any]) -> Iterator[tuple[Run, int]]:
    """A fresh, stepped instance for each wrong length, since a refusal may leave it unusable."""
    for length in lengths(bench.width(3)):
        with bench.open(LIVE) as run:
            bench.play(run, Reset(seed=11), Step())
            yield run, length


def _other_lengths(lab: Lab) -> list[int]:
    """One row less is left out where that would be a single one, which is another clause's."""
    return [length for length in (len(lab.rows) + 1, len(lab.rows) - 1) if length > 1]


def _wrong_steps(lab: Lab) -> Divergence | None:
    for length in _other_lengths(lab):
        what = f"A step with {length} actions for {len(lab.rows)} rows"
        if breach := accepts(lab, what, partial(closed_step, lab, length=length)):
            return breach
    return None


@clause(WRONG_LENGTH, MUST)
class WrongLengthIsRefused:
    """A step with too few or too many actions raises.

    `zip` drops the extra rows, and NumPy repeats a single action for all of them.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        for run, length in _wrong_lengths(bench, lambda width: (width + 1, 1, width - 1)):
            message = f"Actions of length {length} for {len(run.probes)} rows were accepted."
            bench.require(try_step(run, length) is not None, message)

    @closed(Basis.SINGLE_RUN, needs.CLOSED)
    def wrong_batch_raises(lab: Lab) -> Divergence | None:
        return lab.once("wrong lengths", lambda: _wrong_steps(lab), owner=True)


def lengths_are_safe(lab: Lab) -> None:
    """Wrong lengths that hang or crash it have cost one clause already."""
    if lab.once("wrong lengths", lambda: _wrong_steps(lab)):
        raise NotExercised("another fault got in the way")


@clause("lifecycle/refused-step-advances-no-row", SHOULD)
class RefusedStepAdvancesNoRow:
    """When a batch of the wrong length is refused, no row has advanced.

    Otherwise a caller that catches the error goes on with some rows a step ahead.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        for run, length in _wrong_lengths(bench, lambda width: (width + 1, width - 1)):
            if try_step(run, length, blame=WRONG_LENGTH) is not None:
                time.sleep(0.1)  # workers may still be at it
                moved = sorted({e.state.row for e in run.entries() if e.event in ("step", "reset")})
                bench.require(
                    not moved, f"The step was refused, but the rows {moved} had advanced."
                )

    @closed(Basis.EXACT, needs.CLOSED)
    def refused_step_leaves_no_trace(lab: Lab) -> Divergence | None:
        lengths_are_safe(lab)
        main, allowed, script = runs.main(lab), tolerance(lab), runs.opening(lab)

        def drive(length: int, session: Session) -> None:
            session.do(script[0])
            closed_step(lab, session, length)
            lab.perform(session, script[1:])

        for length in _other_lengths(lab)[: 1 if lab.traits.slow_start else 2]:
            run: Recording = lab.record(("refused", length), partial(drive, length))
            if run.error:
                raise NotExercised("it cannot be used after the refusal")
            for gap in gaps(main, run, allowed)[:1]:
                message = f"after a refused step with {length} actions before call 2, {gap}"
                return run.breach(gap.tick, gap.row, message)
        return None


@clause("lifecycle/wrong-length-mask-is-refused", SHOULD, needs=[needs.PARTIAL_RESET])
class WrongLengthMaskIsRefused:
    """A reset whose mask is longer or shorter than the batch raises.

    Such a mask was made for another batch, so the rows that it picks are arbitrary.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        for run, length in _wrong_lengths(bench, lambda width: (width + 1, width - 1)):
            if any(None in record.results for record in bench.play(run, Reset(rows=(0,)))):
                raise Unsupported("rows are chosen by their numbers, which have no length to check")
            message = f"A mask of length {length} for {len(run.probes)} rows was accepted."
            bench.require(try_reset(run, mask=np.arange(length) != 1) is not None, message)

    @closed(Basis.SINGLE_RUN, needs.CLOSED)
    def wrong_mask_raises(lab: Lab) -> Divergence | None:
        if lab.complete(masks.try_mask(lab)).by_number:
            raise Unsupported("rows are chosen by their numbers, which have no length to check")
        for length in _other_lengths(lab):
            what = f"A mask of length {length} for {len(lab.rows)} rows"
            if breach := accepts(lab, what, partial(closed_reset, mask=np.arange(length) != 1)):
                return breach
        return None


@clause("lifecycle/wrong-length-seeds-are-refused", SHOULD, needs=[needs.SEEDS, needs.SEED_LIST])
class WrongLengthSeedsAreRefused:
    """A reset whose list of seeds is longer or shorter than the batch raises.

    With a short list, the last rows are left unseeded or not reset at all.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        for run, length in _wrong_lengths(bench, lambda width: (width + 1, width - 1)):
            message = f"A list of {length} seeds for {len(run.probes)} rows was accepted."
            bench.require(try_reset(run, seed=list(range(length))) is not None, message)

    @closed(Basis.SINGLE_RUN, needs.CLOSED)
    def wrong_seed_list_raises(lab: Lab) -> Divergence | None:
        for length in _other_lengths(lab):
            what = f"A list of {length} seeds for {len(lab.rows)} rows"
            if breach := accepts(lab, what, partial(closed_reset, seed=list(range(length)))):
                return breach
        return None


@clause("lifecycle/step-before-reset-is-refused", SHOULD)
class StepBeforeResetIsRefused:
    """A step before the first reset raises.

    The rows have no episode yet. Some libraries leave this guard to the sub-envs, and many
    sub-envs have none.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        with bench.open(LIVE) as run:
            bench.require(try_step(run) is not None, "A step before the first reset was accepted.")

    @closed(Basis.SINGLE_RUN, needs.CLOSED)
    def first_call_cannot_be_a_step(lab: Lab) -> Divergence | None:
        return accepts(lab, "A step before the first reset", partial(closed_step, lab), reset=False)


@clause("lifecycle/use-after-close-is-refused", SHOULD)
class UseAfterCloseIsRefused:
    """A step or reset after close raises.

    Otherwise it returns what is left in the buffers, or drives a simulator that was shut down.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        for name, use in (("step", try_step), ("reset", try_reset)):
            with bench.open(LIVE) as run:
                use_and_close(bench, run)
                bench.require(use(run) is not None, f"A {name} after close was accepted.")

    @closed(Basis.SINGLE_RUN, needs.CLOSED)
    def closed_instance_raises(lab: Lab) -> Divergence | None:
        def after_close(use: Callable[[Session], object], session: Session) -> object:
            session.close()
            return use(session)

        stepped = accepts(
            lab, "A step after close", partial(after_close, partial(closed_step, lab))
        )
        return stepped or accepts(lab, "A reset after close", partial(after_close, closed_reset))
