"""Calls that a subject may refuse, on probes and on a closed subject."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from vecspec.spec.bench import Bench, Run
from vecspec.spec.closed import runs
from vecspec.spec.closed.lab import Lab, Session
from vecspec.spec.program import Reset, Step
from vecspec.spec.verdicts import Divergence, NotExercised


def try_step(run: Run, width: int | None = None, blame: str = "") -> BaseException | None:
    label = "step" if width is None else f"step, actions for {width} of {len(run.probes)} rows"
    return run.attempt(label, partial(run.subject.step, run.actions(width)), blame)


def try_reset(
    run: Run, seed: Any = None, mask: Any = None, blame: str = ""
) -> BaseException | None:
    given = {"seed": seed, "mask": None if mask is None else mask.tolist()}
    label = ", ".join(f"{name}={value}" for name, value in given.items() if value is not None)
    return run.attempt(f"reset({label})", partial(run.subject.reset, seed, mask, None), blame)


def use_and_close(bench: Bench, run: Run) -> None:
    bench.play(run, Reset(seed=11), Step())
    if run.attempt("close", run.close) is not None:
        raise NotExercised("close failed")


T = TypeVar("T")


def on_instance(lab: Lab, work: Callable[[Session], T]) -> T | None:
    result, run = lab.using(work)
    lab.complete(run)
    return result


def closed_step(lab: Lab, session: Session, length: int | None = None) -> BaseException | None:
    rows = runs.first_step(lab).rows
    label = "step" if length is None else f"step with {length} actions for {len(rows)} rows"
    actions = session.batch(rows[row % len(rows)] for row in range(length or len(rows)))
    return session.attempt(label, partial(session.subject.step, actions))


def closed_reset(session: Session, seed: list[int] | None = None, mask: object = None) -> object:
    label = "reset" if seed is None and mask is None else "reset with a wrong length"
    return session.attempt(label, partial(session.subject.reset, seed, mask, None))  # type: ignore[arg-type]


def accepts(
    lab: Lab, what: str, misuse: Callable[[Session], object], reset: bool = True
) -> Divergence | None:
    """A new instance for each misuse, since even a refusal may leave it unusable."""

    def work(session: Session) -> bool:
        if reset:
            session.do(Reset())
        return misuse(session) is None

    runs.first_step(lab)  # recorded now, since no run can begin inside another
    return Divergence(f"{what} was accepted.") if on_instance(lab, work) else None
