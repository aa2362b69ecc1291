"""ownership: an env that is a pair of functions, as in JAX, keeps nothing and changes nothing."""

from __future__ import annotations

from vecspec.spec.clause import MUST, SHOULD, clause, closed
from vecspec.spec.clauses import needs
from vecspec.spec.closed.exact import functional
from vecspec.spec.closed.exact.functional import Habit
from vecspec.spec.closed.lab import Lab
from vecspec.spec.verdicts import Basis, Divergence


@clause("ownership/same-arguments-same-result", MUST, needs=[needs.FUNCTIONAL], edition=2)
class SameArgumentsSameResult:
    """The same state, key and action give the same result.

    Whatever else a step reads, such as a counter on `self` or NumPy's generator, `jit` turns into
    a constant.

    Example: `step` adds noise from `np.random`, so two calls with one state, key and action differ.
    """

    @closed(Basis.EXACT)
    def second_call_equals_the_first(lab: Lab) -> Divergence | None:
        return functional.broken(lab, Habit.REPEATS)


@clause("ownership/state-is-not-mutated", SHOULD, needs=[needs.FUNCTIONAL], edition=2)
class StateIsNotMutated:
    """The state that is passed to a step is unchanged after it.

    Its arrays cannot change, but its dicts can. Outside `jit`, a search or a rollout that keeps
    the old state then holds a part of the new one.

    Example: `step` writes into `state.info`, so the state that the caller kept shows the new step
    count.
    """

    @closed(Basis.EXACT)
    def state_is_as_it_was(lab: Lab) -> Divergence | None:
        return functional.broken(lab, Habit.SPARES_ITS_STATE)
