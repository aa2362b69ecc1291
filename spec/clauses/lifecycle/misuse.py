"""lifecycle: calls that must be refused."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from vecspec.spec.bench import Bench, Instance
from vecspec.spec.clause import MUST, ON_BATCHES, SHOULD, clause, closed, driven
from vecspec.spec.clauses import needs
from vecspec.spec.clauses.witnesses import LIVE
from vecspec.spec.closed import runs
from vecspec.spec.closed.actions import Script
from vecspec.spec.closed.dialect.repeating import tolerance
from vecspec.spec.closed.differences import differences
from vecspec.spec.closed.lab import Lab, Session
from vecspec.spec.program import Reset, Step
from vecspec.spec.verdicts import Basis, Blocked, Divergence, NotExercised, Unsupported

WRONG_LENGTH = "lifecycle/wrong-length-is-refused"


def try_step(instance: Instance, width: int | None = None, blame: str = "") -> BaseException | None:
    label = "step" if width is None else f"step, actions for {width} of {instance.width} rows"
    return instance.attempt(label, partial(instance.subject.step, instance.actions(width)), blame)


def try_reset(
    instance: Instance, seed: Any = None, mask: Any = None, blame: str = ""
) -> BaseException | None:
    given = {"seed": seed, "mask": None if mask is None else mask.tolist()}
    label = ", ".join(f"{name}={value}" for name, value in given.items() if value is not None)
    reset = partial(instance.subject.reset, seed, mask, None)
    return instance.attempt(f"reset({label})", reset, blame)


def use_and_close(instance: Instance) -> None:
    instance.begin()
    if instance.attempt("close", instance.close) is not None:
        raise Blocked("close failed first")


def accepts(bench: Bench, misuse: Callable[[Instance], object]) -> bool:
    """A new instance for each misuse, since even a refusal may leave it unusable."""

    def work(instance: Instance) -> bool:
        instance.begin()
        return misuse(instance) is None

    return bench.drive(work)


def wrong_lengths(width: int) -> list[int]:
    """One row less is left out where that would be a single one, which NumPy repeats."""
    return [length for length in (width + 1, width - 1) if length > 1]


@clause(WRONG_LENGTH, MUST)
class WrongLengthIsRefused:
    """A step with too few or too many actions raises.

    `zip` drops the extra rows, and NumPy repeats a single action for all of them.

    Example: Three rows are given four actions, and the last one is dropped in silence.
    """

    @driven(Basis.SINGLE_RUN, serves=ON_BATCHES)
    def check(bench: Bench) -> None:
        for length in wrong_lengths(bench.rows) + [1] * (not bench.traits.closed):
            message = f"Actions of length {length} for {bench.rows} rows were accepted."
            bench.require(not accepts(bench, partial(try_step, width=length)), message)


@clause("lifecycle/refused-step-advances-no-row", SHOULD)
class RefusedStepAdvancesNoRow:
    """When a batch of the wrong length is refused, no row has advanced.

    Otherwise a caller that catches the error goes on with some rows a step ahead.

    Example: Three rows are given two actions. The step raises, after rows 0 and 1 have moved.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        for length in wrong_lengths(bench.rows):
            with bench.open(LIVE) as run:
                bench.play(run, Reset(seed=11), Step())
                if try_step(run, length, blame=WRONG_LENGTH) is None:
                    continue
                time.sleep(0.1)  # workers may still be at it
                rows = sorted({e.state.row for e in run.entries() if e.event in ("step", "reset")})
                bench.require(not rows, f"The step was refused, but the rows {rows} had advanced.")

    @closed(Basis.EXACT, needs.CLOSED)
    def refused_step_leaves_no_trace(lab: Lab) -> Divergence | None:
        main, allowed, first = runs.main(lab), tolerance(lab), runs.first_step(lab)

        def drive(length: int, script: Script, session: Session) -> None:
            session.do(script[0])
            session.next_step = first
            if try_step(session, length, blame=WRONG_LENGTH) is None:
                raise Blocked
            lab.perform(session, script[1:])

        for length, far in zip(wrong_lengths(len(lab.rows)), (True, False), strict=False):
            run = lab.record(("refused", length), partial(drive, length, runs.opening(lab, far)))
            if run.error:
                raise NotExercised("it cannot be used after the refusal")
            for diff in differences(main, run, allowed)[:1]:
                message = f"after a refused step with {length} actions before call 2, {diff}"
                return run.divergence(diff.tick, diff.row, message)
        return None


@clause("lifecycle/wrong-length-mask-is-refused", SHOULD, needs=[needs.PARTIAL_RESET])
class WrongLengthMaskIsRefused:
    """A reset whose mask is longer or shorter than the batch raises.

    Such a mask was made for another batch, so the rows that it picks are arbitrary.

    Example: Three rows are given the mask `[True, False]`, and row 0 restarts.
    """

    @driven(Basis.SINGLE_RUN, serves=ON_BATCHES)
    def check(bench: Bench) -> None:
        def misuse(length: int, instance: Instance) -> object:
            if instance.chooses_by_number():
                raise Unsupported("rows are chosen by their numbers, which have no length to check")
            return try_reset(instance, mask=np.arange(length) != 1)

        for length in wrong_lengths(bench.rows):
            message = f"A mask of length {length} for {bench.rows} rows was accepted."
            bench.require(not accepts(bench, partial(misuse, length)), message)


@clause("lifecycle/wrong-length-seeds-are-refused", SHOULD, needs=[needs.SEEDS, needs.SEED_LIST])
class WrongLengthSeedsAreRefused:
    """A reset whose list of seeds is longer or shorter than the batch raises.

    With a short list, the last rows are left unseeded or not reset at all.

    Example: Three rows are given the seeds `[5, 9]`, and the reset returns.
    """

    @driven(Basis.SINGLE_RUN, serves=ON_BATCHES)
    def check(bench: Bench) -> None:
        for length in wrong_lengths(bench.rows):
            message = f"A list of {length} seeds for {bench.rows} rows was accepted."
            bench.require(not accepts(bench, partial(try_reset, seed=[*range(length)])), message)


@clause(
    "lifecycle/step-before-reset-is-refused", SHOULD, since={2: {"needs": (needs.FIRST_RESET,)}}
)
class StepBeforeResetIsRefused:
    """A step before the first reset raises.

    The rows have no episode yet. Some libraries leave this guard to the sub-envs, and many
    sub-envs have none. A subject whose constructor resets declares the trait `resets_when_built`.

    Example: A new instance is stepped at once, and returns observations of rows that were never
    reset.
    """

    @driven(Basis.SINGLE_RUN, serves=ON_BATCHES)
    def check(bench: Bench) -> None:
        accepted = bench.drive(lambda instance: try_step(instance) is None)
        bench.require(not accepted, "A step before the first reset was accepted.")
        bench.drive(lambda instance: instance.begin())  # or it may refuse every step


@clause("lifecycle/use-after-close-is-refused", SHOULD)
class UseAfterCloseIsRefused:
    """A step or reset after close raises.

    Otherwise it returns what is left in the buffers, or drives a simulator that was shut down.

    Example: After `close()`, a step returns observations as if nothing had happened.
    """

    @driven(Basis.SINGLE_RUN, serves=ON_BATCHES)
    def check(bench: Bench) -> None:
        def accepted(use: Callable[[Instance], object], instance: Instance) -> bool:
            use_and_close(instance)
            return use(instance) is None

        for name, use in (("step", try_step), ("reset", try_reset)):
            message = f"A {name} after close was accepted."
            bench.require(not bench.drive(partial(accepted, use)), message)
