"""reset: what the flags of a closed subject say about an ending."""

from __future__ import annotations

from vecspec.spec.clause import MUST, SHOULD, clause, closed
from vecspec.spec.clauses import needs
from vecspec.spec.closed import runs
from vecspec.spec.closed.appearance import beginnings, flags
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.recording import Aspect
from vecspec.spec.closed.relation import require, unless_broken
from vecspec.spec.closed.single_env import by_appearance
from vecspec.spec.traits import Flags
from vecspec.spec.verdicts import Basis, Divergence, Unsupported


@clause("reset/time-limit-is-a-truncation", SHOULD, needs=[needs.CLOSED], edition=2)
class TimeLimitIsATruncation:
    """An episode that a time limit ends is reported as truncated.

    The learner bootstraps from a truncated state, and takes a terminated one to be worth nothing.
    Some tasks do end at their limit, so where every episode has one length, only a limit that the
    subject declares can tell.

    Example: Episodes end at many lengths, none outlasts 500 steps, and all that reach 500 come back
    as `terminated`.
    """

    @closed(Basis.APPEARANCE)
    def longest_episodes_are_truncated(lab: Lab) -> Divergence | None:
        one = lab.traits.flags is Flags.ONE and Aspect.TIME_OUT not in runs.main(lab).audited
        # rsl_rl's interface has time-outs and a limit, so one that lacks the first has left it out.
        if one and not (lab.traits.integer_flags and runs.declared_limit(lab, in_steps=True)):
            raise Unsupported("needs a flag for truncation")
        unless_broken(lab, flags.one_flag_twice, beginnings.not_restarted)
        return flags.limit_terminates(lab)


@clause("reset/declared-limit-is-real", SHOULD, needs=[needs.CLOSED], edition=2)
class DeclaredLimitIsReal:
    """A simulator that declares a time limit in steps ends its episodes there, give or take one.

    Training code scales rewards by it, spreads the rows' first episodes over it and waits that long
    for an evaluation. Some tasks declare one and turn it off on purpose.

    Example: `max_episode_length` is 1000, and the count goes up in each of four substeps, so every
    episode is truncated after 250 steps.
    """

    @closed(Basis.SINGLE_RUN)
    def episodes_end_at_the_limit(lab: Lab) -> Divergence | None:
        limit = runs.declared_limit(lab, in_steps=True) or 0
        if limit <= 0:
            raise Unsupported("needs an attribute max_episode_length or max_episode_steps")
        unless_broken(lab, beginnings.not_restarted, flags.unflagged_restart)
        return flags.limit_is_another(lab, limit)


@clause(
    "reset/flags-are-not-one-flag-twice", MUST, needs=[needs.CLOSED, needs.BOTH_FLAGS], edition=2
)
class FlagsAreNotOneFlagTwice:
    """`terminated` and `truncated` are not one flag given twice.

    Otherwise no time limit is bootstrapped from, or every terminal state is.

    Example: `step` returns its `done` array as both flags, so a fall and a time limit look the
    same.
    """

    @closed(Basis.APPEARANCE)
    def some_ending_has_one_flag(lab: Lab) -> Divergence | None:
        return by_appearance(lab, flags.one_flag_twice)


@clause("reset/time-out-comes-with-done", MUST, needs=[needs.CLOSED], edition=2)
class TimeOutComesWithDone:
    """A time-out flag beside `done` is set only where `done` is, and does not outlive its step.

    The learner adds a value to the reward wherever it is set, so a stale one pays a live row.

    Example: `extras["time_outs"]` is written only when some row ends, so a row that timed out at
    step 100 is still marked at step 101.
    """

    @closed(Basis.SINGLE_RUN)
    def time_outs_are_done(lab: Lab) -> Divergence | None:
        run = runs.main(lab)
        if Aspect.TIME_OUT not in run.audited:
            raise Unsupported("needs a time-out flag beside done")
        if not run.audited[Aspect.TIME_OUT]:
            ends = runs.endings(lab, followed=2)
            require(any("truncated" in e.kind for e in ends), "no episode reached a time limit")
        return run.audited[Aspect.TIME_OUT]
