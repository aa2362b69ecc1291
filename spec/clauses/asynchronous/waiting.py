"""async: timeouts, and who waits for whom."""

from __future__ import annotations

from functools import partial

from vecspec.spec.asynchronous.flight import Flight
from vecspec.spec.asynchronous.tours import ROUNDS, drill, go_on, rounds_with_all_ready
from vecspec.spec.bench import Bench
from vecspec.spec.clause import MUST, ON_FLIGHTS, SHOULD, clause, driven
from vecspec.spec.clauses import needs
from vecspec.spec.traits import Receive
from vecspec.spec.verdicts import Basis, Blocked, NotExercised


def _require_a_choice(flight: Flight) -> None:
    if flight.batch_size == flight.width:
        raise NotExercised("each batch holds every row: give the target a parameter `batch_size`")


@clause("async/timeout-bounds-the-call", MUST, needs=[needs.PROBES, needs.TIMEOUT], edition=2)
class TimeoutBoundsTheCall:
    """A receive with a timeout, also one of 0, comes back while the rows are still stepping.

    Otherwise the caller hangs with the row that the timeout was there to catch.

    Example: A timeout of 0 is taken for none, so the receive waits for a slow row.
    """

    @driven(Basis.SINGLE_RUN, serves=ON_FLIGHTS)
    def check(bench: Bench) -> None:
        def work(flight: Flight, finished: int, timeout: float) -> None:
            _time_out(flight, finished, timeout)
            flight.require(flight.overran is None, "it waited until the kit let the rows go on")

        # A subject that loses results in a timeout gets a new instance for each.
        drill(bench, partial(work, finished=1, timeout=0.05))
        drill(bench, partial(work, finished=0, timeout=0))


@clause("async/timeout-loses-nothing", MUST, needs=[needs.PROBES, needs.TIMEOUT], edition=2)
class TimeoutLosesNothing:
    """After a receive has timed out, later ones return each result that was owed, once.

    Results that are dropped leave rows idle for ever. Those left unread make all later ones lag.

    Example: A receive of two rows times out when one is ready, and that one's result never comes.
    """

    @driven(Basis.MODEL, serves=ON_FLIGHTS)
    def check(bench: Bench) -> None:
        def work(flight: Flight) -> None:
            _time_out(flight, 1, 0.05)
            if flight.overran is not None:
                raise Blocked
            go_on(flight)

        drill(bench, work)


def _time_out(flight: Flight, finished: int, timeout: float) -> None:
    """Ask for all rows, of which only some have finished."""
    flight.send()
    flight.finish(finished)
    flight.refusal(partial(flight.recv, len(flight.in_flight), timeout))
    flight.finish(0)
    if flight.overran is None and not flight.waiting:
        raise NotExercised("no row steps while the caller waits, so nothing can time out")


@clause("async/no-row-starves", SHOULD, needs=[needs.SOME_ROWS], edition=2)
class NoRowStarves:
    """A row that is ready comes back, however quickly the others are ready again.

    A pool that always looks at its rows from the first collects no data from the last.

    Example: Each receive takes the lowest ready ids. Rows 0 and 1 are always ready, so row 3 never
    comes back.
    """

    @driven(Basis.SINGLE_RUN, serves=ON_FLIGHTS)
    def check(bench: Bench) -> None:
        def work(flight: Flight) -> None:
            _require_a_choice(flight)
            before = list(flight.results)
            for _ in rounds_with_all_ready(flight):
                starved = [row for row, count in enumerate(before) if flight.results[row] == count]
                if not starved:
                    return
            flight.require(False, f"{ROUNDS} receives passed over the rows {starved}")

        drill(bench, work)


@clause(
    "async/slow-row-holds-up-no-other", SHOULD, needs=[needs.PROBES, needs.SOME_ROWS], edition=2
)
class SlowRowHoldsUpNoOther:
    """While one row is stepping, a receive returns the rows that other workers have finished.

    A pool that waits for its oldest request, or for all, is no faster than lockstep.

    Example: Row 0 takes a second and rows 1 and 2 are ready, and a receive of two takes that
    second.
    """

    @driven(Basis.SINGLE_RUN, serves=ON_FLIGHTS)
    def check(bench: Bench) -> None:
        def work(flight: Flight) -> None:
            _require_a_choice(flight)
            flight.drain()
            with flight.slow_row():
                flight.send()
                if flight.traits.receive is not Receive.WITH_SEND:
                    flight.recv()
                flight.finish(0)
            if flight.overran is None and flight.waiting:
                return
            finished = sorted(flight.overran or ())
            if len(finished) < (flight.batch_size or 1):
                raise NotExercised("no other worker could fill a batch while a row was stepping")
            flight.require(False, f"it waited for a slow row, though {finished} had finished")

        drill(bench, work)
