"""lifecycle: what a close must do."""

from __future__ import annotations

import time
from functools import partial

from vecspec.spec.bench import Bench, Instance
from vecspec.spec.blame import Channel, Situation, on
from vecspec.spec.clause import MUST, ON_BATCHES, SHOULD, clause, driven
from vecspec.spec.clauses import needs
from vecspec.spec.clauses.lifecycle.misuse import use_and_close
from vecspec.spec.clauses.witnesses import LIVE
from vecspec.spec.program import Reset, counters
from vecspec.spec.verdicts import Basis, NotExercised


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

    @driven(Basis.SINGLE_RUN, needs.CLOSED, serves=ON_BATCHES)
    def close_returns(bench: Bench) -> None:
        def work(instance: Instance) -> None:
            instance.begin()
            instance.close()

        bench.drive(work)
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
