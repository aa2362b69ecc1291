"""lifecycle: what a close must do."""

from __future__ import annotations

import time
from functools import partial

from vecspec.spec.bench import Bench
from vecspec.spec.blame import Channel, Situation, on
from vecspec.spec.clause import MUST, SHOULD, clause, closed, driven
from vecspec.spec.clauses import needs
from vecspec.spec.clauses.lifecycle.attempts import on_instance, use_and_close
from vecspec.spec.clauses.witnesses import LIVE
from vecspec.spec.closed import runs
from vecspec.spec.closed.lab import Lab, Session, shared
from vecspec.spec.program import Reset, counters
from vecspec.spec.verdicts import Basis, Divergence, NotExercised


@clause("lifecycle/close-reaches-every-row", MUST)
class CloseReachesEveryRow:
    """Close returns, and has closed every sub-env.

    Sub-envs flush recordings and release simulators in `close`.
    """

    answers_for = on(Situation.CLOSE, Channel.RAISED)

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        for probes in (LIVE, counters(1, 1, 2, 1, 1)):
            with bench.open(probes) as run:
                bench.play(run, Reset(seed=11))
                run.attempt("step", partial(run.subject.step, run.actions()))
                waiting = {entry.instance: entry.state.row for entry in run.entries()}
                if not waiting:
                    raise NotExercised("the step did not reach the rows")
                run.close()
                for _ in range(40):  # a worker may close its rows just after it has answered
                    closed = {entry.instance for entry in run.entries() if entry.event == "close"}
                    waiting = {key: row for key, row in waiting.items() if key not in closed}
                    if not waiting:
                        break
                    time.sleep(0.05)
                rows = sorted(waiting.values())
                bench.require(not rows, f"Close returned, and the rows {rows} were never closed.")

    @closed(Basis.SINGLE_RUN, needs.CLOSED)
    def close_returns(lab: Lab) -> Divergence | None:
        def work(session: Session) -> None:
            session.do(Reset())
            session.close()

        on_instance(lab, work)
        return None


@shared
def _closing(lab: Lab) -> tuple[int, str | None]:
    """The processes that outlive a close, and what a second close raises."""
    survivors, script = lab.rig.watch_processes(), runs.main(lab).script

    def work(session: Session) -> tuple[int, str | None]:
        lab.perform(session, [Reset(), script[1]])
        session.close()
        left = survivors()
        error = session.attempt("a second close", session.subject.close)
        return left, None if error is None else f"{error!r:.300}"

    return on_instance(lab, work) or (0, None)


@clause("lifecycle/close-may-be-repeated", SHOULD)
class CloseMayBeRepeated:
    """A second close does nothing.

    A `finally` block, a context manager and a finaliser may each close the same env.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        with bench.open(LIVE) as run:
            use_and_close(bench, run)
            error = run.attempt("close", run.subject.close)
            bench.require(error is None, f"The second close raised {error!r:.300}.")

    @closed(Basis.SINGLE_RUN, needs.CLOSED)
    def second_close_returns(lab: Lab) -> Divergence | None:
        _, error = _closing(lab)
        return Divergence(f"The second close raised {error}.") if error else None


@clause("lifecycle/close-leaves-no-process", MUST)
class CloseLeavesNoProcess:
    """After close, no process that the subject started is still running.

    A sweep that builds many envs runs out of memory, and a script never exits.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        survivors = bench.rig.watch_processes()
        with bench.open(LIVE) as run:
            use_and_close(bench, run)
            left = survivors()
            bench.require(not left, f"{left} of its processes still ran seconds after close.")

    @closed(Basis.SINGLE_RUN, needs.CLOSED)
    def no_process_outlives_close(lab: Lab) -> Divergence | None:
        left, _ = _closing(lab)
        return (
            Divergence(f"{left} of its processes still ran seconds after close.") if left else None
        )
