"""lifecycle: one action for many rows."""

from __future__ import annotations

from functools import partial

from vecspec.spec.clause import SHOULD, clause, closed
from vecspec.spec.clauses import needs
from vecspec.spec.clauses.lifecycle.attempts import accepts, closed_step
from vecspec.spec.clauses.lifecycle.misuse import lengths_are_safe
from vecspec.spec.closed.lab import Lab
from vecspec.spec.verdicts import Basis, Divergence, NotExercised


@clause("lifecycle/one-action-is-not-broadcast", SHOULD, needs=[needs.CLOSED])
class OneActionIsNotBroadcast:
    """A simulator refuses a batch of one action, and does not give it to every row.

    Array code does that unless it checks, so a policy that returns one row goes unnoticed. Some
    regard it as a convenience.
    """

    @closed(Basis.SINGLE_RUN)
    def relation(lab: Lab) -> Divergence | None:
        if len(lab.rows) == 1:
            raise NotExercised("there is only one row")
        lengths_are_safe(lab)
        what = f"A step with 1 action for {len(lab.rows)} rows"
        return accepts(lab, what, partial(closed_step, lab, length=1))
