"""reset: how the next episode starts without being asked."""

from __future__ import annotations

import copy
import itertools
from functools import partial

from gymnasium.vector import VectorEnv

from vecspec.spec.bench import Bench
from vecspec.spec.blame import Channel, Situation, on
from vecspec.spec.clause import MUST, ON_BATCHES, SHOULD, clause, closed, driven
from vecspec.spec.clauses import needs
from vecspec.spec.clauses.witnesses import CROSSINGS, EVERY_ENDING, boundaries
from vecspec.spec.closed import hints, limits, restarts, runs
from vecspec.spec.closed.appearance import beginnings, finals, landmarks
from vecspec.spec.closed.appearance.beginnings import not_restarted
from vecspec.spec.closed.dialect.repeating import tolerance
from vecspec.spec.closed.dialect.starts import start_region
from vecspec.spec.closed.exact import history, neighbours, wrappers
from vecspec.spec.closed.exact.neighbours import Disturbance
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.recording import shown
from vecspec.spec.closed.relation import (
    ALIKE,
    Fault,
    first_divergence,
    if_possible,
    require,
    unless_broken,
)
from vecspec.spec.closed.restarts import flags_clear
from vecspec.spec.closed.single_env import by_appearance
from vecspec.spec.probes.counters import ENDLESS
from vecspec.spec.program import Reset, Step, counters, program, steps
from vecspec.spec.traits import Seeding
from vecspec.spec.values import difference
from vecspec.spec.verdicts import Basis, Divergence, NotExercised, Unsupported


def _equals_explicit_reset(lab: Lab) -> Divergence | None:
    unless_broken(lab, beginnings.one_flag_only)
    if not (found := restarts.divergence_of(lab, Fault.START)):
        restarts.restarted(lab)
    return found


@clause("reset/next-step-restarts-row", MUST, needs=[needs.NEXT_STEP])
class NextStepRestartsRow:
    """With next-step autoreset, the step after an ending one ignores that row's action, restarts
    it and returns its first observation.

    That action was chosen for the final observation of the old episode.

    Example: A row ended at the last step. This step resets it and applies the action too, so the
    first observation is never seen.
    """

    answers_for = on(
        Situation.AUTORESET, Channel.STEPS, Channel.RESTARTS, Channel.RAISED, Channel.OBSERVATION
    )
    witnesses = CROSSINGS

    @closed(Basis.EXACT)
    def autoreset_equals_explicit_reset(lab: Lab) -> Divergence | None:
        return _equals_explicit_reset(lab)


@clause("reset/next-step-pays-nothing", MUST, needs=[needs.NEXT_STEP, needs.SAME_REWARDS])
class NextStepPaysNothing:
    """With next-step autoreset, the step that restarts a row returns reward 0 for it.

    A reward that stays in its buffer is paid twice.

    Example: A row ends with reward 10, and the step that restarts it returns 10 again.
    """

    answers_for = on(Situation.AUTORESET, Channel.REWARD)
    witnesses = CROSSINGS

    @closed(Basis.SINGLE_RUN)
    def restart_pays_nothing(lab: Lab) -> Divergence | None:
        run = runs.main(lab)
        places = [(ending.following, ending.row) for ending in runs.endings(lab, run, followed=1)]
        rewards = {shown(run.at(*place).reward) for place in places}
        before = {shown(run.at(tick - 1, row).reward) for tick, row in places}
        if lab.traits.wrapper and len(rewards) == 1 and not rewards & before:
            return None  # a wrapper that shifts all rewards shifts this zero too
        for tick, row in places:
            if run.at(tick, row).paid:
                unless_broken(lab, beginnings.one_flag_only)
                now, last = (shown(run.at(t, row).reward) for t in (tick, tick - 1))
                message = (
                    f"the step that restarts the row paid {now}, after {last} at the ending step"
                )
                return run.divergence(tick, row, message)
        require(any(seen.paid for f in run.frames for seen in f.rows), "no step paid anything")
        return None


@clause("reset/next-step-clears-flags", MUST, needs=[needs.NEXT_STEP])
class NextStepClearsFlags:
    """With next-step autoreset, the step that restarts a row sets no flag for it.

    A flag that stays in its buffer counts as a second episode, of no steps.

    Example: A row is truncated at step 200, and the step that restarts it still says `truncated`.
    """

    answers_for = on(Situation.AUTORESET, Channel.FLAGS)
    witnesses = (boundaries(endings=EVERY_ENDING),)

    @closed(Basis.SINGLE_RUN, needs.CLOSED)
    def restart_sets_no_flag(lab: Lab) -> Divergence | None:
        unless_broken(lab, not_restarted)
        return flags_clear(lab)


@clause("reset/same-step-restarts-row", MUST, needs=[needs.SAME_STEP])
class SameStepRestartsRow:
    """With same-step autoreset, the ending step restarts the row once and returns the new
    episode's first observation.

    The policy chooses the new episode's first action from it.

    Example: A row falls. The step returns an observation that was read before the restart, with the
    robot still on the floor.
    """

    answers_for = on(Situation.RESTARTING, Channel.RESTARTS, Channel.RAISED, Channel.OBSERVATION)
    witnesses = CROSSINGS

    @closed(Basis.EXACT)
    def autoreset_equals_explicit_reset(lab: Lab) -> Divergence | None:
        return _equals_explicit_reset(lab)


@clause(
    "reset/same-step-keeps-final-observation",
    MUST,
    needs=[needs.SAME_STEP, needs.FINAL_OBSERVATION, needs.SAME_OBSERVATIONS],
)
class SameStepKeepsFinalObservation:
    """With same-step autoreset, each row that ends reports its true final observation.

    The value of a truncated episode is estimated from it. Taken from the next episode, it is the
    value of a different state.

    Example: `final_obs` is read after the restart, so it equals the new episode's first
    observation.
    """

    answers_for = on(Situation.ANY, Channel.FINAL_OBSERVATION)
    witnesses = (*CROSSINGS, boundaries(endings=EVERY_ENDING))

    @closed(Basis.EXACT)
    def final_observation_is_the_old_episodes(lab: Lab) -> Divergence | None:
        runs.endings(lab)
        unless_broken(lab, beginnings.not_restarted)
        if found := finals.missing(lab):
            lab.basis = Basis.SINGLE_RUN
            return found
        if found := (if_possible(neighbours.disturbances, lab) or {}).get(Disturbance.FINAL):
            return found
        looks = partial(by_appearance, relation=finals.believed)
        return first_divergence(lab, looks, wrappers.untransformed, wrappers.unscaled)


@clause("reset/same-step-keeps-final-info", MUST, needs=[needs.SAME_STEP, needs.INFOS])
class SameStepKeepsFinalInfo:
    """With same-step autoreset, each row that ends reports the info of its ending step.

    That info says whether the episode was a success.

    Example: The ending step's info is `{"success": True}`, and `final_info` holds the reset's info.
    """

    answers_for = on(Situation.ANY, Channel.FINAL_INFO)
    witnesses = CROSSINGS


@clause(
    "reset/final-data-only-for-ended-rows", MUST, needs=[needs.SAME_STEP, needs.FINAL_OBSERVATION]
)
class FinalDataOnlyForEndedRows:
    """A row that did not end at this step has no final observation or info.

    Loops test for their presence, and would store an old final observation as this step's result.

    Example: Row 1 ended at step 3, and at step 4 its `final_obs` is still marked as present.
    """

    answers_for = on(Situation.ANY, Channel.STRAY_FINAL)
    witnesses = (program(counters(2, 3, 7), *steps(6), Reset(), Step()),)

    @closed(Basis.SINGLE_RUN, needs.CLOSED)
    def live_rows_have_no_final_observation(lab: Lab) -> Divergence | None:
        run, message = runs.main(lab), "there is a final observation, but the row did not end"
        for (tick, frame), row in itertools.product(enumerate(run.frames), run.rows):
            if frame.rows[row].final is not None and row not in frame.ended:
                return run.divergence(tick, row, message)
        apart = any(len(run.frames[e.tick].ended) < len(run.rows) for e in runs.endings(lab, run))
        require(apart, "its rows always ended together: give a --policy that ends one early")
        return None


@clause("reset/disabled-never-restarts", MUST, needs=[needs.DISABLED])
class DisabledNeverRestarts:
    """With autoreset disabled, no row restarts unless the caller resets it.

    The caller resets the row as well, or counts its first steps towards the old episode.

    Example: A row reaches its time limit, and is back at its start before the caller has reset it.
    """

    answers_for = on(Situation.ENDING_DISABLED, Channel.RESTARTS)
    witnesses = (boundaries(),)

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        for ending in EVERY_ENDING:
            with bench.open(counters(ENDLESS, 2, 2, endings=(ending,))) as run:
                bench.play(run, Reset(seed=11), *steps(2))
                for _ in range(2):  # a subject may step the ended rows, hold them or refuse
                    refused = run.attempt("step", lambda: run.subject.step(run.actions()))
                    restarted = [e.state.row for e in run.entries() if e.event == "reset"]
                    bench.require(not restarted, f"A step restarted the rows {restarted}.")
                    if refused:
                        break

    @closed(Basis.APPEARANCE, needs.CLOSED)
    def ended_rows_wait(lab: Lab) -> Divergence | None:
        run, counter = runs.scout(lab), if_possible(landmarks.clock, lab)
        if counter is None and lab.rig.profile.observed_mode is None:
            runs.endings(lab)
            raise NotExercised(ALIKE)
        for ending in runs.endings(lab, run) if counter else ():
            for tick in range(ending.tick, min(ending.tick + 2, len(run.frames))):
                before, point = (run.at(t, ending.row).point for t in (tick - 1, tick))
                rewound = counter and counter.reads(point) == 0 and point.any()
                if rewound and landmarks.jumped_to_a_start(lab, before, point):
                    return run.divergence(
                        tick, ending.row, "the row's count of steps is back at its start"
                    )
        if not ((found := if_possible(beginnings.restarts_unasked, lab)) or counter):
            tolerance(lab)  # or its replays may have missed the endings
            ends = [run.at(e.tick, e.row).point for e in runs.endings(lab, run) if e.began == 0]
            require(sum(map(start_region(lab).holds, ends)) <= limits.SELDOM * len(ends), ALIKE)
        return found


@clause("reset/declared-mode-is-real", MUST)
class DeclaredModeIsReal:
    """The autoreset mode that an instance declares is the one that it follows.

    Wrappers and training loops read the declaration to decide which transitions are real.

    Example: The metadata says next-step, and the ending step returns the new episode's first
    observation.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        declared = bench.profile.declared.autoreset
        if declared is None:
            raise Unsupported("no mode is declared")
        with bench.open(counters(2, 2)) as run:
            bench.play(run, Reset(seed=11), *steps(2))
            if bench.profile.observed_mode is None:
                raise NotExercised("another fault hides the mode")
            real = bench.profile.observed_mode
            bench.require(real is declared, f"It declares {declared} autoreset, and does {real}.")

    @closed(Basis.APPEARANCE, needs.CLOSED)
    def declared_mode_is_observed(lab: Lab) -> Divergence | None:
        declared, real = lab.rig.profile.declared.autoreset, lab.rig.profile.observed_mode
        if declared is None:
            raise Unsupported("no mode is declared")
        ending = runs.endings(lab)[0]
        if real is None:
            raise NotExercised("its results do not show the mode")
        message = f"it declares {declared} autoreset, and does {real}"
        run = runs.scout(lab)
        tick = min(ending.tick + 1, len(run.frames) - 1)
        return None if real is declared else run.divergence(tick, ending.row, message)


@clause("reset/declared-mode-is-not-shared", SHOULD, needs=[needs.OWN_STATE])
class DeclaredModeIsNotShared:
    """An instance does not declare its mode in the metadata that all vector envs share.

    The next instance, in another mode, would change what this one declares.

    Example: A constructor writes its mode into `VectorEnv.metadata`. Once a same-step env is built,
    an older next-step one says same-step too.
    """

    @driven(Basis.SINGLE_RUN, serves=ON_BATCHES)
    def check(bench: Bench) -> None:
        if bench.profile.declared.autoreset is None:
            raise Unsupported("no mode is declared")
        before = copy.deepcopy(VectorEnv.metadata)
        problem = bench.drive(lambda instance: difference(before, VectorEnv.metadata))
        bench.require_no(problem, "VectorEnv.metadata has changed")


@clause("reset/nothing-leaks-into-next-episode", MUST)
class NothingLeaksIntoNextEpisode:
    """The first step of an episode is an ordinary step, with nothing left over from the last one.

    A flag, reward or action that outlives its episode is credited to the next.

    Example: An autoreset clears the position and not the motor's heat, so the next episode's first
    step differs from that after an explicit reset.
    """

    answers_for = on(
        Situation.FRESH,
        *(Channel.STEPS, Channel.RESTARTS, Channel.ACTION),
        *(Channel.OBSERVATION, Channel.REWARD, Channel.FLAGS),
    )
    probes = counters(2, (3, 4), 5, endings=EVERY_ENDING)
    witnesses = (program(probes, *steps(12), Reset(), *steps(2), Reset(rows=(0,)), *steps(2)),)

    @closed(Basis.EXACT)
    def a_reset_wipes_the_past(lab: Lab) -> Divergence | None:
        """Where rows restart by themselves, explicit resets alone are no evidence."""

        def explicit_reset(lab: Lab) -> Divergence | None:
            if lab.traits.seeding is Seeding.NONE:
                found = history.forgets_without_seed(lab)
            else:
                unless_broken(lab, history.forgets_resets)
                found = history.forgets_steps(lab)
            return found and hints.beside_reset(lab, found)

        if not lab.traits.restarts:
            return explicit_reset(lab)
        if found := if_possible(explicit_reset, lab):
            return found
        unless_broken(lab, restarts.flags_clear, restarts.pending_autoreset)
        if not (found := restarts.divergence_of(lab, Fault.LEAK)):
            restarts.leaks_nothing(lab)
        return found
