"""async: a reset, an error or a close while rows are in flight."""

from __future__ import annotations

import re
import traceback
import warnings

from vecspec.spec.asynchronous.flight import Flight
from vecspec.spec.asynchronous.tours import drill, go_on, rounds_with_all_ready
from vecspec.spec.bench import Bench
from vecspec.spec.clause import MUST, ON_FLIGHTS, SHOULD, clause, driven
from vecspec.spec.clauses import needs
from vecspec.spec.verdicts import Basis, Blocked, NotExercised

_ERROR_ARRIVES = "async/error-reaches-the-caller"
_BROKEN_ROW = 3


@clause("async/reset-drains-or-is-refused", MUST, edition=2)
class ResetDrainsOrIsRefused:
    """After a reset with rows in flight, no earlier result comes back. Or it raises, and all do.

    Otherwise the first results of the new episodes belong to the old ones.

    Example: The caller resets with row 1 in flight, and the next receive returns row 1's step from
    the old episode.
    """

    @driven(Basis.MODEL, serves=ON_FLIGHTS)
    def check(bench: Bench) -> None:
        def work(flight: Flight) -> None:
            flight.require_values()
            for finished in (flight.width, 1):
                flight.send()
                if not flight.in_flight:
                    raise NotExercised("every row had finished when the send returned")
                flight.finish(finished)
                flight.refusal(flight.reset)
                go_on(flight)

        drill(bench, work)


def _error_of_a_row(flight: Flight) -> BaseException | None:
    """Step until the row has raised. A result under its id ends the flight."""

    def step_on() -> None:
        for _ in rounds_with_all_ready(flight):
            flight.drain()

    flight.break_row(_BROKEN_ROW)
    error = flight.refusal(step_on)
    flight.finish(0)
    if _BROKEN_ROW not in flight.broken:
        raise Blocked
    return error


@clause(_ERROR_ARRIVES, MUST, needs=[needs.PROBES], edition=2)
class ErrorReachesTheCaller:
    """When a row raises in a step that was sent, a send or a receive raises too.

    Otherwise the row drops out of the data in silence, or the caller waits for it for ever.

    Example: Row 2 raises in its worker. No call raises, and that row is never heard of again.
    """

    @driven(Basis.SINGLE_RUN, serves=ON_FLIGHTS)
    def check(bench: Bench) -> None:
        message = f"row {_BROKEN_ROW} raised in its step, and no call did"
        drill(bench, lambda flight: flight.require(_error_of_a_row(flight), message))


@clause("async/error-names-its-row", SHOULD, needs=[needs.PROBES], edition=2)
class ErrorNamesItsRow:
    """That error gives the row's id: in its text, in an attribute, or in a warning beside it.

    Rows come back in any order, so the caller cannot tell which one it was.

    Example: Row 2 of eight raises, and the caller's error does not say which row it was.
    """

    @driven(Basis.SINGLE_RUN, serves=ON_FLIGHTS)
    def check(bench: Bench) -> None:
        def work(flight: Flight) -> None:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                error = _error_of_a_row(flight)
            if error is None:
                raise Blocked
            parts = [*traceback.format_exception(error), *map(repr, vars(error).values())]
            told = "\n".join([*parts, *(str(warning.message) for warning in caught)])
            # The indented lines of a traceback are full of other numbers.
            named = re.search(rf"(?m)^(?! ).*(?<![\d.]){_BROKEN_ROW}(?!\.?\d)", told)
            flight.require(named, f"row {_BROKEN_ROW} raised, and the caller got {error!r:.300}")

        drill(bench, work, _ERROR_ARRIVES)


@clause("async/close-works-with-results-unread", MUST, edition=2)
class CloseWorksWithResultsUnread:
    """With rows in flight and results unread, close returns, and leaves no process.

    An asynchronous loop always ends that way, and a worker may be stuck in writing its result.

    Example: The caller closes right after a send, and `close()` raises because results are pending.
    """

    @driven(Basis.SINGLE_RUN, serves=ON_FLIGHTS)
    def check(bench: Bench) -> None:
        def work(flight: Flight) -> None:
            flight.swell()
            flight.send()
            flight.finish(1)
            flight.close()
            left = survivors()
            flight.require(not left, f"{left} of its processes still ran seconds after close")

        survivors = bench.rig.watch_processes()
        drill(bench, work)
