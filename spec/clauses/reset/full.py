"""reset: what a reset of every row does."""

from __future__ import annotations

from vecspec.spec.blame import Channel, Situation, on
from vecspec.spec.clause import MUST, SHOULD, clause, closed
from vecspec.spec.clauses import needs
from vecspec.spec.clauses.witnesses import EVERY_ENDING
from vecspec.spec.closed import hints, limits
from vecspec.spec.closed.chance import numbers
from vecspec.spec.closed.dialect import streams
from vecspec.spec.closed.dialect.repeating import own_channels
from vecspec.spec.closed.dialect.starts import samples, start_region, starts_are_rich, starts_run
from vecspec.spec.closed.differences import distance, equal
from vecspec.spec.closed.exact import carrying, pasts
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.relation import ALIKE, NOISY, if_possible, require, unless_broken
from vecspec.spec.closed.restarts import pending_autoreset
from vecspec.spec.probes.counters import ENDLESS
from vecspec.spec.program import Reset, Step, counters, program, steps
from vecspec.spec.traits import Seeding
from vecspec.spec.verdicts import Basis, Divergence, NotExercised

CALLS = (Channel.STEPS, Channel.RESTARTS, Channel.RAISED)
FIRST_STEP = (Channel.STEPS, Channel.RAISED, Channel.OBSERVATION)


@clause("reset/full-reset-restarts-every-row", MUST, needs=[needs.OWN_STATE])
class FullResetRestartsEveryRow:
    """A full reset restarts every row once, and returns its first observation.

    A row that is skipped carries its old episode on. A row that is reset twice loses an episode,
    and no longer matches a single env with the same seed.

    Example: After `reset()` on four rows, row 3 is still at step 17 of its old episode.
    """

    answers_for = (
        *on((Situation.FIRST_RESET, Situation.FULL_RESET), *CALLS),
        *on(Situation.FULL_RESET, Channel.OBSERVATION),
    )
    calls = (Step(), Reset(), Reset(), *steps(2), Reset(), *steps(3), Reset(), Step())
    witnesses = (program(counters(2, 3, ENDLESS), *calls, Reset(rows=(1,)), Reset(), Step()),)

    @closed(Basis.APPEARANCE, needs.CLOSED)
    def every_row_begins_anew(lab: Lab) -> Divergence | None:
        run, rich = starts_run(lab), if_possible(starts_are_rich, lab)
        if Channel.OBSERVATION not in own_channels(lab):
            raise NotExercised("running statistics change the observations")
        ticks = [
            sample.tick for sample in samples(lab)[1:] if not run.frames[sample.tick - 1].ended
        ]
        moved = [
            [
                tick
                for tick in ticks
                if distance(run.at(tick - 2, row).point, run.at(tick - 1, row).point)
            ]
            for row in run.rows
        ]
        # A few steps may lead back to a start, and then the next episode may well begin there.
        seeded = [sample.tick for sample in samples(lab) if sample.seed is not None]
        known = {seen.point.tobytes() for tick in [0, *seeded] for seen in run.frames[tick].rows}
        for row, among in enumerate(moved):
            kept = [t for t in among if equal(run.at(t - 1, row).point, run.at(t, row).point)]
            new = [t for t in kept if rich or run.at(t, row).point.tobytes() not in known]
            if len(new) >= max(limits.FEW if rich else limits.ENOUGH, len(among) / 2):
                return run.divergence(kept[0], row, "the reset returned the row's last observation")
        require(all(moved), ALIKE)
        for row in () if streams.is_quiet(lab) else run.rows:
            stayed = sum(start_region(lab).holds(run.at(t - 1, row).point) for t in ticks)
            require(stayed < len(ticks) / 2, NOISY)
        return None

    @closed(Basis.CHANCE, needs.CLOSED, edition=2)
    def past_does_not_show(lab: Lab) -> Divergence | None:
        """Also under noise, and where the reset takes no seed."""
        if found := numbers.reset_changes_little(lab):
            return found
        if lab.traits.seeding is not Seeding.NONE:
            return FullResetRestartsEveryRow.every_row_begins_anew(lab)
        lab.basis = Basis.EXACT
        found = pasts.after_reset(lab, Reset())
        return found and hints.beside_reset(lab, found)


@clause("reset/full-reset-cancels-autoreset", MUST, needs=[needs.WAITS_AFTER_END, needs.OWN_STATE])
class FullResetCancelsAutoreset:
    """A full reset cancels any pending autoreset.

    Otherwise the first step after the reset drops its action and restarts the row again, and the
    learner stores a transition that never happened.

    Example: A row ends, and the caller calls `reset()`. The next step resets the row again, and
    ignores its action.
    """

    answers_for = on(Situation.CANCELLED_BY_RESET, *FIRST_STEP)
    witnesses = tuple(
        program(counters(2, 5, 2, endings=EVERY_ENDING), *[*steps(2), reset] * 3, *steps(2))
        for reset in (Reset(), Reset(seed=3))
    )

    @closed(Basis.EXACT, needs.CLOSED)
    def first_step_is_a_step(lab: Lab) -> Divergence | None:
        return pending_autoreset(lab)


@clause("reset/nothing-is-carried-over", SHOULD, needs=[needs.CLOSED, needs.SEEDS], edition=2)
class NothingIsCarriedOver:
    """A reset without a seed leaves no more of the past than one with a seed does.

    A task may carry something from one episode to the next on purpose, such as a curriculum. Its
    episodes are then not draws from one distribution, and whoever evaluates on it should know.

    Example: The terrain gets harder with each success, and stays so after `reset()`. Only
    `reset(seed=0)` makes it easy again.
    """

    @closed(Basis.EXACT)
    def unseeded_reset_wipes_the_past(lab: Lab) -> Divergence | None:
        restarts = FullResetRestartsEveryRow
        unless_broken(lab, restarts.every_row_begins_anew, numbers.reset_changes_little)
        return carrying.carried_over(lab)
