"""seeding, on a closed subject."""

from __future__ import annotations

from functools import partial

from vecspec.spec import needs
from vecspec.spec.clause import SHOULD, Need, clause
from vecspec.spec.clauses import seeding
from vecspec.spec.closed import history, masks, neighbours, reseeding, restarts, runs, streams
from vecspec.spec.closed.actions import Script
from vecspec.spec.closed.gaps import Part
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.recording import Breach
from vecspec.spec.closed.relation import (
    CLOSED,
    first_breach,
    if_possible,
    judged,
    relation,
    unless_broken,
)
from vecspec.spec.closed.repeating import Twins, accuse, compare, repeatability, tolerance
from vecspec.spec.closed.session import Session
from vecspec.spec.closed.starts import (
    UNLIKELY,
    chance_of_match,
    record_starts,
    samples,
    samples_in,
    starts_run,
)
from vecspec.spec.finding import NotExercised, Unsupported
from vecspec.spec.program import Reset
from vecspec.spec.traits import Seeding

SEEDS_BY_ROW = Need("seeds that go by row under a mask", lambda t: not t.seeds_count_in_mask)
OWN_STREAMS = Need(needs.ROW_STREAMS.text, needs.ROW_STREAMS.met)


@relation(seeding.same_seed_same_trace)
def runs_repeat(lab: Lab) -> Breach | None:
    found, claimed = repeatability(lab), lab.rig.profile.declared.deterministic
    if claimed is False and not found.comparable:
        raise Unsupported("it is declared nondeterministic")
    if found.twins is Twins.SEED_LOST or (claimed and found.twins is Twins.NOISE):
        return found.breach
    return history.forgets_resets(lab) or history.forgets_steps(lab)


@clause("seeding/noise-follows-the-seed", SHOULD, needs=[needs.SEEDS, CLOSED], closed_only=True)
@judged
def noise_follows_the_seed(lab: Lab) -> Breach | None:
    """Two runs that begin alike, and get the same actions, differ by no more than rounding.

    Noise from a generator that the seed does not reach makes a run unrepeatable. From outside it
    looks just like a simulator that is nondeterministic by design, which should declare
    `deterministic=false`.
    """
    found, claimed = repeatability(lab), lab.rig.profile.declared.deterministic
    if claimed is False:
        raise Unsupported("it is declared nondeterministic")
    if found.twins is Twins.NOISE and not claimed:
        return found.breach
    tolerance(lab)
    return None


@relation(seeding.seed_reaches_rows_by_the_rule, CLOSED)
def each_row_heeds_the_seed(lab: Lab) -> Breach | None:
    tolerance(lab)
    unless_broken(lab, history.forgets_resets)
    run, seeded = starts_run(lab), [s for s in samples(lab) if s.seed is not None]
    varies = False
    for row in run.rows:
        between = [sample.keys[row] for sample in samples(lab)]
        if len({sample.keys[row] for sample in seeded}) > 1:
            varies = True
        elif chance_of_match(between) ** (len(seeded) - 1) < 1000 * UNLIKELY:
            message = f"its episodes are random, and {len(seeded)} seeds all begin the same one"
            return run.breach(seeded[1].tick, row, message)
    if not varies:
        raise NotExercised("its episodes all begin alike")
    if lab.traits.seeding is not Seeding.OFFSET or not streams.seeds_by_offset(lab):
        return None
    unless_broken(lab, rows_begin_differently)
    wide = (if_possible(streams.consecutive_seeds, lab, n) for n in _wider(lab))
    return next(filter(None, (streams.offset_breach(lab, run) for run in wide if run)), None)


def _wider(lab: Lab) -> list[int]:
    return [width for width in neighbours.widths(lab) if width > lab.outline.num_envs]


@relation(seeding.zero_is_a_seed, CLOSED)
def zero_repeats(lab: Lab) -> Breach | None:
    tolerance(lab)
    unless_broken(lab, history.forgets_resets)
    script: Script = [Reset(0), *lab.steps(3), Reset(), Reset(), Reset()]
    fresh, used = lab.play(script), lab.play([Reset(lab.seed), *script])
    for gap in compare(lab, fresh, used, start=1, shift=1)[:1]:
        if gap.tick < 5 or not if_possible(reseeding.unseeded_resets, lab):
            return used.breach(
                gap.tick, gap.row, f"seed 0 gave another run in a new instance: {gap}"
            )
    if not streams.is_random(lab):
        raise NotExercised("its episodes all begin alike")
    return None


@relation(seeding.rows_get_distinct_streams, CLOSED)
def rows_begin_differently(lab: Lab) -> Breach | None:
    def among(seeded_only: bool, lab: Lab) -> Breach | None:
        taken = [s for s in samples(lab) if s.seed is not None or not seeded_only]
        return reseeding.twin_rows(lab, starts_run(lab), taken, "under several seeds")

    def at_width(num_envs: int, lab: Lab) -> Breach | None:
        run = streams.consecutive_seeds(lab, num_envs)
        return reseeding.twin_rows(lab, run, samples_in(run), f"in a batch of {num_envs}")

    wide = (partial(at_width, width) for width in _wider(lab))
    return first_breach(lab, partial(among, True), partial(among, False), *wide)


@relation(seeding.list_seeds_each_row, CLOSED)
def each_entry_seeds_its_row(lab: Lab) -> Breach | None:
    tolerance(lab)
    unless_broken(lab, neighbours.undisturbed)
    seeds, steps = tuple(lab.seed + row for row in lab.rows), lab.steps(3)
    listed = lab.play([Reset(seeds), *steps])
    if lab.traits.seeding is Seeding.OFFSET:
        plain = lab.play([Reset(lab.seed), *steps])
        context = f"compared with the seed {lab.seed}, which stands for this list"
        if breach := accuse(lab, plain, listed, compare(lab, plain, listed), context):
            return breach
    changed = lab.play([Reset(tuple(s + 500 * (row % 2) for row, s in enumerate(seeds))), *steps])
    found = compare(lab, listed, changed)
    context = "compared with a list that gives this row the same seed"
    if breach := accuse(lab, listed, changed, [gap for gap in found if gap.row % 2 == 0], context):
        return breach
    deaf = sorted(set(lab.rows[1::2]) - {gap.row for gap in found})
    if deaf and reseeding.match_chance(lab) < 0.002:
        return changed.breach(0, deaf[0], "another entry for this row began the same episode")
    if not found:
        raise NotExercised("its episodes all begin alike")
    return None


@relation(seeding.masked_reset_seeds_by_row, CLOSED, OWN_STREAMS, SEEDS_BY_ROW)
def masked_rows_get_their_own_seed(lab: Lab) -> Breach | None:
    tolerance(lab)
    unless_broken(lab, history.forgets_resets, history.forgets_steps, neighbours.undisturbed)
    rows, _ = masks.masked_runs(lab)[-1]
    if not streams.is_random(lab):
        raise NotExercised("its episodes all begin alike")
    before = runs.opening(lab)[: runs.calm(lab)]
    masked, full = (lab.play([*before, Reset(lab.seed + 500, r)]) for r in (rows, None))
    unseeded, plain = (lab.play([*before, Reset(None, r)]) for r in (rows, None))
    if compare(lab, plain, unseeded, rows):
        raise NotExercised("another fault got in the way")
    found = compare(lab, full, masked, rows, parts=[Part.OBSERVATION])
    return accuse(lab, full, masked, found, "compared with a full reset with this seed")


@relation(seeding.autoreset_continues_the_stream, CLOSED)
def autoresets_go_on_drawing(lab: Lab) -> Breach | None:
    if breach := reseeding.autoresets(lab) or restarts.breach_of(lab, restarts.Fault.STREAM):
        return breach
    if reseeding.match_chance(lab) == 1:
        raise NotExercised("its episodes all begin alike")
    return None


@relation(seeding.unseeded_reset_continues_the_stream, CLOSED)
def unseeded_resets_go_on_drawing(lab: Lab) -> Breach | None:
    breach = reseeding.unseeded_resets(lab)
    if breach is None and reseeding.match_chance(lab) == 1:
        raise NotExercised("its episodes all begin alike")
    return breach


@relation(seeding.unseeded_rows_differ, CLOSED)
def unseeded_rows_begin_differently(lab: Lab) -> Breach | None:
    if lab.traits.seeding is not Seeding.NONE:
        unless_broken(lab, rows_begin_differently)
    run = record_starts(lab, [None] * len(samples(lab)))
    return reseeding.twin_rows(lab, run, samples_in(run), "without ever being seeded")


@relation(seeding.global_generators_are_left_alone, CLOSED)
def global_generators_stay(lab: Lab) -> Breach | None:
    def touched(session: Session) -> list[str]:
        session.do(Reset())  # a subject may start up only now
        before = seeding.global_generators()
        session.do(Reset(lab.seed))
        return [
            name for name, state in before.items() if seeding.global_generators()[name] != state
        ]

    names, run = lab.using(touched)
    lab.complete(run)
    return run.breach(1, None, f"the reset changed the state of `{names[0]}`") if names else None
