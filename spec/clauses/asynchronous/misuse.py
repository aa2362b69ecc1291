"""async: calls that cannot be honoured."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from vecspec.spec.asynchronous.flight import Flight
from vecspec.spec.asynchronous.tours import drill, go_on
from vecspec.spec.bench import Bench
from vecspec.spec.clause import MUST, ON_FLIGHTS, SHOULD, clause, driven
from vecspec.spec.clauses import needs
from vecspec.spec.traits import Receive, Send
from vecspec.spec.verdicts import Basis, NotExercised


def _refused(flight: Flight, call: Callable[[], object], what: str) -> None:
    flight.require(flight.refusal(call) is not None, f"{what} was not refused")


@clause("async/busy-row-is-refused", MUST, edition=2)
class BusyRowIsRefused:
    """A send or a step that names a row whose result is owed raises, and changes nothing.

    Otherwise the row steps twice for one result, or two threads step it at once.

    Example: Row 1 is sent a second action before its result is read, and that result is
    overwritten.
    """

    @driven(Basis.SINGLE_RUN, serves=ON_FLIGHTS)
    def check(bench: Bench) -> None:
        def work(flight: Flight) -> None:
            rows, by_id = flight.idle, flight.traits.send is Send.ANY
            flight.send()
            if not flight.in_flight:
                raise NotExercised("every row had finished when the send returned")
            for finished, state in ((0, "is in flight"), (flight.width, "has an unread result")):
                flight.finish(finished)
                busy = flight.in_flight[-1:] if by_id else rows
                _refused(flight, partial(flight.misuse, busy), f"a send to a row that {state}")
            if flight.steps_together():
                _refused(flight, flight.step, "a step with rows in flight")
            if by_id and flight.traits.receive is not Receive.WITH_SEND:
                flight.recv()
            if by_id and flight.in_flight and flight.idle:
                mixed = [flight.idle[0], flight.in_flight[0]]
                _refused(flight, partial(flight.misuse, mixed), "a send to an idle and a busy row")
            go_on(flight)

        drill(bench, work)


@clause("async/bad-ids-are-refused", SHOULD, needs=[needs.SEND_BY_ID], edition=2)
class BadIdsAreRefused:
    """A send with a repeated or unknown id, or other than one action for each id, raises.

    It changes nothing. Otherwise a slip in the caller's books steps a row twice, or not at all.

    Example: A send to the ids `[1, 1]` is accepted.
    """

    @driven(Basis.SINGLE_RUN, serves=ON_FLIGHTS)
    def check(bench: Bench) -> None:
        def work(flight: Flight) -> None:
            flight.drain()
            first, second, *_ = flight.idle
            for what, rows, actions in (
                ("a repeated id", [first, first], 2),
                ("more actions than ids", [first], 2),
                ("fewer actions than ids", [first, second], 1),
                ("an id beyond the last row", [first, flight.width], 2),
            ):
                _refused(flight, partial(flight.misuse, rows, actions), f"a send with {what}")
            go_on(flight)

        drill(bench, work)


@clause("async/hopeless-receive-raises", MUST, edition=2)
class HopelessReceiveRaises:
    """A receive that waits for more rows than are in flight raises, and loses nothing.

    Otherwise it hangs for ever, or returns an earlier result again.

    Example: One row is in flight, and a receive of two never returns.
    """

    @driven(Basis.SINGLE_RUN, serves=ON_FLIGHTS)
    def check(bench: Bench) -> None:
        def work(flight: Flight) -> None:
            flight.drain()
            # Where only the rows last returned can be sent, others are still in flight.
            while flight.in_flight:
                if flight.refusal(flight.recv):
                    return
            _refused(flight, flight.recv, "a receive with no row in flight")
            if flight.traits.receive in (Receive.EXACTLY, Receive.AT_LEAST):
                flight.send(flight.idle[:1] if flight.traits.send is Send.ANY else None)
                more = len(flight.in_flight) + 1
                _refused(flight, partial(flight.recv, more), "a receive of one row too many")
            go_on(flight)

        drill(bench, work)
