"""lifecycle: what a close must do."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial

from vecspec.spec.bench import Bench, Instance, Run
from vecspec.spec.blame import Channel, Situation, on
from vecspec.spec.clause import MUST, ON_BATCHES, SHOULD, clause, driven
from vecspec.spec.clauses import needs
from vecspec.spec.clauses.lifecycle.failures import require_ordinary_close, unreliable
from vecspec.spec.clauses.lifecycle.misuse import use_and_close
from vecspec.spec.clauses.witnesses import LIVE
from vecspec.spec.probes.gymnasium_env import LAG_SECONDS
from vecspec.spec.probes.mishaps import Mishap
from vecspec.spec.program import Reset, counters
from vecspec.spec.verdicts import Basis, Blocked, NotExercised


def _left_open(
    run: Run, close: Callable[[], object], excused: int | None = None, pauses: int = 40
) -> list[int]:
    """Step, close, and name the rows whose sub-env took the step and was not closed."""
    run.attempt("step", partial(run.subject.step, run.actions()))
    waiting = {e.instance: e.state.row for e in run.entries() if e.state.row != excused}
    if not waiting:
        raise NotExercised("the step did not reach the rows")
    close()
    for _ in range(pauses):  # a worker may close its rows just after it has answered
        closed = {entry.instance for entry in run.entries() if entry.event == "close"}
        waiting = {key: row for key, row in waiting.items() if key not in closed}
        if not waiting:
            break
        time.sleep(0.05)
    return sorted(waiting.values())


@clause("lifecycle/close-reaches-every-row", MUST)
class CloseReachesEveryRow:
    """Close returns, and has closed every sub-env.

    Sub-envs flush recordings and release simulators in `close`.

    Example: `close()` ends the workers without telling their sub-envs, whose videos are never
    written.
    """

    answers_for = on(Situation.CLOSE, Channel.RAISED)

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        for probes in (LIVE, counters(1, 1, 2, 1, 1)):
            with bench.open(probes) as run:
                bench.play(run, Reset(seed=11))
                rows = _left_open(run, run.close)
                bench.require(not rows, f"Close returned, and the rows {rows} were never closed.")

    @driven(Basis.MODEL, edition=2)
    def slow_row_is_waited_for(bench: Bench) -> None:
        with unreliable(bench) as (run, orders), orders.given(1, "close", Mishap.LAGS):
            rows = _left_open(run, run.close)
            slow = f"Row 1 took {LAG_SECONDS} s to close"
            bench.require(not rows, f"{slow}, and the rows {rows} never finished closing.")

    @driven(Basis.SINGLE_RUN, needs.CLOSED, serves=ON_BATCHES)
    def close_returns(bench: Bench) -> None:
        def work(instance: Instance) -> None:
            instance.begin()
            instance.close()

        bench.drive(work)
        bench.required = True


@clause("lifecycle/close-goes-on-after-an-error", SHOULD, edition=2)
class CloseGoesOnAfterAnError:
    """When one sub-env raises in its close, the others are still closed, and no process is left.

    One broken row should not cost the recordings of all the others. A close that stops there does
    at least raise.

    Example: Close is `for env in envs: env.close()`. Row 1 raises, and row 2's simulator runs on.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        require_ordinary_close(bench)
        pauses, survivors = 40 if bench.profile.workers_per_row else 4, bench.rig.watch_processes()
        with unreliable(bench) as (run, orders), orders.given(1, "close", Mishap.RAISES) as met:
            close = partial(run.attempt, "close", partial(run.close_under, bench.rig.clause))
            rows = _left_open(run, close, 1, pauses)
        if not met:
            raise Blocked
        if rows or (left := survivors()):
            survivors = bench.rig.watch_processes()
            with unreliable(bench) as (plain, _):
                if _left_open(plain, partial(plain.attempt, "close", plain.close)) or survivors():
                    raise Blocked
            bench.lines = run.lines
            then = f"the rows {rows} were never closed" if rows else f"{left} processes still ran"
            bench.fail(f"Row 1 raised in its close, and {then}.")
        bench.required = True


@clause("lifecycle/close-may-be-repeated", SHOULD)
class CloseMayBeRepeated:
    """A second close does nothing.

    A `finally` block, a context manager and a finaliser may each close the same env.

    Example: A second `close()` writes to a closed pipe, and raises.
    """

    @driven(Basis.SINGLE_RUN, serves=ON_BATCHES)
    def check(bench: Bench) -> None:
        def second_close(instance: Instance) -> str:
            use_and_close(instance)
            error = instance.attempt("close", instance.subject.close)
            return "" if error is None else f"{error!r:.300}"

        error = bench.drive(second_close)
        bench.require(not error, f"The second close raised {error}.")


@clause("lifecycle/close-leaves-no-process", MUST)
class CloseLeavesNoProcess:
    """After close, no process that the subject started is still running.

    A sweep that builds many envs runs out of memory, and a script never exits.

    Example: The constructor starts a renderer in another process, which is still running after
    `close()`.
    """

    @driven(Basis.SINGLE_RUN, serves=ON_BATCHES)
    def check(bench: Bench) -> None:
        survivors = bench.rig.watch_processes()

        def outliving(instance: Instance) -> int:
            use_and_close(instance)
            return survivors()

        left = bench.drive(outliving)
        bench.require(not left, f"{left} of its processes still ran seconds after close.")
