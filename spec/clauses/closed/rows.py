"""heterogeneous, on a closed subject: each row is an env of its own."""

from __future__ import annotations

from vecspec.spec.clause import MUST, clause
from vecspec.spec.clauses import heterogeneous
from vecspec.spec.closed import masks, neighbours, runs, single_env, streams
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.neighbours import Disturbance
from vecspec.spec.closed.recording import Breach
from vecspec.spec.closed.relation import CLOSED, if_possible, judged, relation, unless_broken
from vecspec.spec.closed.repeating import accuse, compare
from vecspec.spec.finding import NotExercised, Unsupported
from vecspec.spec.traits import Seeding


@relation(heterogeneous.row_ignores_its_neighbours)
def other_rows_actions_do_not_matter(lab: Lab) -> Breach | None:
    breach = neighbours.disturbances(lab)[Disturbance.ACTIONS]
    if breach or lab.traits.seeding is not Seeding.OFFSET or not lab.traits.closed:
        return breach
    unless_broken(lab, neighbours.undisturbed)
    main = runs.main(lab)
    for width in neighbours.widths(lab):
        # One width is followed through whole episodes: there the main run's last row is not last.
        whole = width == streams.other_width(lab) and not lab.traits.slow_start
        steps = [len(runs.opening(lab)) - 1] * whole
        if other := if_possible(neighbours.at_width, lab, width, *steps):
            # Rows that are unlike may get their parameters by their place in the batch.
            alike = streams.seeds_by_offset(lab) and not lab.rig.settings.policy
            rows = other.rows[: len(main.rows)] if alike else lab.team_of(0)
            found = [] if lab.rig.settings.policy else compare(lab, main, other, rows)
            context = f"compared with the same row in a batch of {main.num_envs}"
            if breach := accuse(lab, main, other, found, context):
                return breach
    return None


@relation(heterogeneous.rows_keep_their_own_schedule)
def other_rows_endings_do_not_matter(lab: Lab) -> Breach | None:
    if lab.tends:
        unless_broken(lab, masks.spares)
    found = neighbours.disturbances(lab)
    if Disturbance.ENDINGS not in found:
        runs.endings(lab)
        raise NotExercised("no two runs differed in the other rows' endings alone")
    return found[Disturbance.ENDINGS]


@relation(heterogeneous.any_width_is_accepted, CLOSED)
def other_widths_can_be_built(lab: Lab) -> Breach | None:
    if lab.rig.settings.num_envs:
        raise NotExercised("--num-envs fixes the width")
    undeclared = lab.rig.profile.declared.width_multiple is None and lab.traits.width_multiple != 1
    for width in [3] if undeclared else neighbours.widths(lab):
        neighbours.at_width(lab, width)
    return None


@clause("heterogeneous/row-equals-the-single-env", MUST, needs=[CLOSED], closed_only=True)
@judged
def row_equals_the_single_env(lab: Lab) -> Breach | None:
    """Given its seed and actions, each row returns what the single env of `--against` returns.

    A batched rewrite of an env is a second implementation. Relations between its own runs cannot
    show a mistake that it makes in every row alike.
    """
    if not lab.rig.settings.against:
        raise Unsupported("needs --against, the constructor of the single env")
    return single_env.disagreement(lab)
