"""async: each row does what it does in lockstep, and its results come under its own id."""

from __future__ import annotations

from vecspec.spec.asynchronous.flight import Flight
from vecspec.spec.asynchronous.tours import ONE_RESULT, drill, go_on, judge_tours
from vecspec.spec.bench import Bench
from vecspec.spec.blame import Channel
from vecspec.spec.clause import MUST, ON_FLIGHTS, clause, driven
from vecspec.spec.clauses import needs
from vecspec.spec.verdicts import Basis

_REQUESTS = (Channel.STEPS, Channel.RAISED)
_ACTIONS = (Channel.ACTION, Channel.ACTION_DTYPE)
_VALUES = [channel for channel in Channel if channel not in (*_REQUESTS, *_ACTIONS, Channel.KEPT)]


@clause("async/history-equals-lockstep", MUST, edition=2)
class HistoryEqualsLockstep:
    """Each row's results are those that it gives in lockstep, in whatever order rows come back.

    A pending autoreset, a flag or an info that is kept by position in the batch goes to another
    row as soon as the order changes.

    Example: Row 2 ends in the first place of a batch, and the row that comes first in the next
    batch is restarted in its stead.
    """

    @driven(Basis.MODEL, serves=ON_FLIGHTS)
    def check(bench: Bench) -> None:
        judge_tours(bench, Channel.OBSERVATION, *_VALUES)
        if bench.traits.closed:
            bench.fly(lambda flight: flight.require_values())


@clause(ONE_RESULT, MUST, edition=2)
class OneResultForEachRequest:
    """Each action that is sent gets one result, under its row's id. The ids of a batch differ.

    Under another id, a transition joins two rows and trains in silence. A lost result leaves the
    caller waiting. A receive that is asked for a number of rows returns that many.

    Example: Rows 3 and 1 come back in that order, under the ids `[1, 3]`.
    """

    @driven(Basis.MODEL, serves=ON_FLIGHTS)
    def check(bench: Bench) -> None:
        judge_tours(bench, *_REQUESTS)


@clause("async/action-reaches-its-row", MUST, needs=[needs.PROBES, needs.SAME_ACTIONS], edition=2)
class ActionReachesItsRow:
    """Each action reaches the row that it was sent to, in whatever order the ids are given.

    A pool that sorts the ids and not the actions looks right until rows come back out of order.

    Example: Two actions are sent to the ids `[3, 1]`, and row 1 gets the first.
    """

    @driven(Basis.MODEL, serves=ON_FLIGHTS)
    def check(bench: Bench) -> None:
        judge_tours(bench, *_ACTIONS)


@clause("async/sent-action-is-copied", MUST, edition=2)
class SentActionIsCopied:
    """Once a send has returned, the caller may write over its actions and its ids.

    A policy fills one buffer again while the rows that it was last used for have yet to step.

    Example: The caller refills its action array after the send, and a row that was still waiting
    takes the new value.
    """

    @driven(Basis.MODEL, serves=ON_FLIGHTS)
    def check(bench: Bench) -> None:
        def work(flight: Flight) -> None:
            flight.require_values()
            flight.send(overwrite=True)
            go_on(flight)

        drill(bench, work)


@clause("async/results-stay-as-returned", MUST, needs=[needs.OWNED_RESULTS], edition=2)
class ResultsStayAsReturned:
    """What a receive has returned does not change when those rows step again.

    A view of a worker's buffer changes at a moment that the caller cannot know.

    Example: The caller keeps the rewards of one receive, and they change once those rows have
    stepped again.
    """

    @driven(Basis.SINGLE_RUN, serves=ON_FLIGHTS)
    def check(bench: Bench) -> None:
        judge_tours(bench, Channel.KEPT)
