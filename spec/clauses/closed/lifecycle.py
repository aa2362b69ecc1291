"""lifecycle, on a closed subject: misuse and closing."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from vecspec.spec.clause import SHOULD, clause
from vecspec.spec.clauses import lifecycle
from vecspec.spec.closed import masks, runs
from vecspec.spec.closed.gaps import gaps
from vecspec.spec.closed.lab import Lab, shared
from vecspec.spec.closed.recording import Breach, Recording
from vecspec.spec.closed.relation import CLOSED, judged, relation
from vecspec.spec.closed.repeating import tolerance
from vecspec.spec.closed.session import Session
from vecspec.spec.finding import NotExercised, Unsupported
from vecspec.spec.processes import descendants, survivors
from vecspec.spec.program import Reset

T = TypeVar("T")


def _on_instance(lab: Lab, work: Callable[[Session], T]) -> T | None:
    result, run = lab.using(work)
    lab.complete(run)
    return result


def _step(lab: Lab, session: Session, length: int | None = None) -> BaseException | None:
    rows = runs.first_step(lab).rows
    label = "step" if length is None else f"step with {length} actions for {len(rows)} rows"
    actions = session.batch(rows[row % len(rows)] for row in range(length or len(rows)))
    return session.attempt(label, partial(session.subject.step, actions))


def _accepts(
    lab: Lab, what: str, misuse: Callable[[Session], object], reset: bool = True
) -> Breach | None:
    """A new instance for each misuse, since even a refusal may leave it unusable."""

    def work(session: Session) -> bool:
        if reset:
            session.do(Reset())
        return misuse(session) is None

    runs.first_step(lab)  # recorded now, since no run can begin inside another
    return Breach(f"{what} was accepted.") if _on_instance(lab, work) else None


def _wrong_lengths(lab: Lab) -> list[int]:
    """One row less is left out where that would be a single one, which is another clause's."""
    return [length for length in (len(lab.rows) + 1, len(lab.rows) - 1) if length > 1]


def _wrong_steps(lab: Lab) -> Breach | None:
    for length in _wrong_lengths(lab):
        what = f"A step with {length} actions for {len(lab.rows)} rows"
        if breach := _accepts(lab, what, partial(_step, lab, length=length)):
            return breach
    return None


@relation(lifecycle.wrong_length_is_refused, CLOSED)
def wrong_batch_raises(lab: Lab) -> Breach | None:
    return lab.once("wrong lengths", lambda: _wrong_steps(lab), owner=True)


def _lengths_are_safe(lab: Lab) -> None:
    """Wrong lengths that hang or crash it have cost one clause already."""
    if lab.once("wrong lengths", lambda: _wrong_steps(lab)):
        raise NotExercised("another fault got in the way")


@clause("lifecycle/one-action-is-not-broadcast", SHOULD, needs=[CLOSED], closed_only=True)
@judged
def one_action_is_not_broadcast(lab: Lab) -> Breach | None:
    """A simulator refuses a batch of one action, and does not give it to every row.

    Array code does that unless it checks, so a policy that returns one row goes unnoticed. Some
    regard it as a convenience.
    """
    if len(lab.rows) == 1:
        raise NotExercised("there is only one row")
    _lengths_are_safe(lab)
    what = f"A step with 1 action for {len(lab.rows)} rows"
    return _accepts(lab, what, partial(_step, lab, length=1))


@relation(lifecycle.refused_step_advances_no_row, CLOSED)
def refused_step_leaves_no_trace(lab: Lab) -> Breach | None:
    _lengths_are_safe(lab)
    main, allowed, script = runs.main(lab), tolerance(lab), runs.opening(lab)

    def drive(length: int, session: Session) -> None:
        session.do(script[0])
        _step(lab, session, length)
        lab.perform(session, script[1:])

    for length in _wrong_lengths(lab)[: 1 if lab.traits.slow_start else 2]:
        run: Recording = lab.record(("refused", length), partial(drive, length))
        if run.error:
            raise NotExercised("it cannot be used after the refusal")
        for gap in gaps(main, run, allowed)[:1]:
            message = f"after a refused step with {length} actions before call 2, {gap}"
            return run.breach(gap.tick, gap.row, message)
    return None


def _reset(session: Session, seed: list[int] | None = None, mask: object = None) -> object:
    label = "reset" if seed is None and mask is None else "reset with a wrong length"
    return session.attempt(label, partial(session.subject.reset, seed, mask, None))  # type: ignore[arg-type]


@relation(lifecycle.wrong_length_mask_is_refused, CLOSED)
def wrong_mask_raises(lab: Lab) -> Breach | None:
    if lab.complete(masks.try_mask(lab)).by_number:
        raise Unsupported("rows are chosen by their numbers, which have no length to check")
    for length in _wrong_lengths(lab):
        what = f"A mask of length {length} for {len(lab.rows)} rows"
        if breach := _accepts(lab, what, partial(_reset, mask=np.arange(length) != 1)):
            return breach
    return None


@relation(lifecycle.wrong_length_seeds_are_refused, CLOSED)
def wrong_seed_list_raises(lab: Lab) -> Breach | None:
    for length in _wrong_lengths(lab):
        what = f"A list of {length} seeds for {len(lab.rows)} rows"
        if breach := _accepts(lab, what, partial(_reset, seed=list(range(length)))):
            return breach
    return None


@relation(lifecycle.step_before_reset_is_refused, CLOSED)
def first_call_cannot_be_a_step(lab: Lab) -> Breach | None:
    return _accepts(lab, "A step before the first reset", partial(_step, lab), reset=False)


@relation(lifecycle.use_after_close_is_refused, CLOSED)
def closed_instance_raises(lab: Lab) -> Breach | None:
    def after_close(use: Callable[[Session], object], session: Session) -> object:
        session.close()
        return use(session)

    stepped = _accepts(lab, "A step after close", partial(after_close, partial(_step, lab)))
    return stepped or _accepts(lab, "A reset after close", partial(after_close, _reset))


@shared
def _closing(lab: Lab) -> tuple[int, str | None]:
    """The processes that outlive a close, and what a second close raises."""
    before, script = descendants(), runs.main(lab).script

    def work(session: Session) -> tuple[int, str | None]:
        lab.perform(session, [Reset(), script[1]])
        session.close()
        left = survivors(before)
        error = session.attempt("a second close", session.subject.close)
        return len(left), None if error is None else f"{error!r:.300}"

    return _on_instance(lab, work) or (0, None)


@relation(lifecycle.close_reaches_every_row, CLOSED)
def close_returns(lab: Lab) -> Breach | None:
    def work(session: Session) -> None:
        session.do(Reset())
        session.close()

    _on_instance(lab, work)
    return None


@relation(lifecycle.close_may_be_repeated, CLOSED)
def second_close_returns(lab: Lab) -> Breach | None:
    _, error = _closing(lab)
    return Breach(f"The second close raised {error}.") if error else None


@relation(lifecycle.close_leaves_no_process, CLOSED)
def no_process_outlives_close(lab: Lab) -> Breach | None:
    left, _ = _closing(lab)
    return Breach(f"{left} of its processes still ran seconds after close.") if left else None
