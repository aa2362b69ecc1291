"""reset: `step_and_maybe_reset`, `_reset` masks and done groups."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from vecspec.spec.bench import Bench
from vecspec.spec.clause import MUST, clause
from vecspec.spec.finding import NotExercised
from vecspec.spec.probe import ENDLESS, Ending
from vecspec.spec.tensordict.comparing import first_fault, spelled
from vecspec.spec.tensordict.drills import (
    MIDDLE_ROW,
    NEEDS,
    PLAIN,
    cross_boundaries,
    examined,
    require_model,
    require_sound,
    reset_middle_row,
    sound,
    taken,
)
from vecspec.spec.tensordict.team import FLAGS, Group, Path, Team, solo
from vecspec.spec.tensordict.witnesses import (
    BLUE,
    LIVE_SIBLINGS,
    RED,
    ROOTED,
    siblings,
    under_root_flag,
)

if TYPE_CHECKING:
    from vecspec.spec.tensordict.team_run import TeamRun

SOME_AGENTS: dict[Path, Any] = {
    RED: [[0, 0], [1, 0], [0, 0]],
    BLUE: [[0, 0, 0], [0, 0, 0], [0, 1, 1]],
}


def _step_in_parts(run: TeamRun) -> None:
    run.reset()
    for _ in range(7):
        run.step()
        if any(ended := [row[()].item() for row in run.model.ended()]):
            run.reset({(): ended})


@clause("reset/step-and-maybe-reset-equals-its-parts", MUST, needs=NEEDS)
def step_and_maybe_reset_equals_its_parts(bench: Bench) -> None:
    """`step_and_maybe_reset` gives what a step, `step_mdp` and a reset of the done rows give.

    Collectors use the one and hand-written loops the other, and both must see the same episodes.
    """
    faults = {}
    for name, drill in (("step and reset", _step_in_parts), ("it", cross_boundaries)):
        with examined(bench, PLAIN) as run:
            drill(run)
        if run.fault:
            faults[name] = run.fault, run.lines
    if len(faults) == 2:
        raise NotExercised(f"another fault got in the way: {faults['it'][0].message}")
    for fault, lines in faults.values():
        bench.lines = lines[: fault.lines].copy
        other = "step and reset get" if "it" in faults else "step_and_maybe_reset gets"
        bench.fail(f"At the last call, {fault.message}; {other} that right.", fault.row)
    bench.required = True


@clause("reset/restarted-row-has-no-flag-set", MUST, needs=NEEDS)
def restarted_row_has_no_flag_set(bench: Bench) -> None:
    """In the state that a reset or `step_and_maybe_reset` returns, a restarted row has no flag set.

    A loop that resets the done rows of that state would restart them a second time.
    """
    from vecspec.spec.tensordict.leaves import by_row

    def require_clear(run: TeamRun) -> None:
        require_sound(run)
        for path, leaf in by_row(run.state)[0].items():
            if path[-1] in FLAGS:
                message = f"Row 0 was restarted, and its {spelled(path)} is still set."
                bench.require(not leaf.any(), message, row=0)

    for teams in taken(bench, [replace(team, ending=Ending.BOTH) for team in PLAIN], ROOTED):
        with sound(bench, teams) as run:
            run.reset()
            run.step_and_maybe_reset()
            run.step_and_maybe_reset()
            require_clear(run)
            run.step()
            run.step()
            run.reset({(): [True, False, False]})
            require_clear(run)


@clause("reset/transition-survives-later-resets", MUST, needs=NEEDS)
def transition_survives_later_resets(bench: Bench) -> None:
    """Resetting the state that `step_and_maybe_reset` returned leaves its transition as it was.

    If the two share storage, the final observation in a stored transition turns into the first
    one of the next episode.
    """
    from vecspec.spec.tensordict.leaves import by_row

    with sound(bench, PLAIN) as run:
        run.reset()
        for rows in ([False, True, False], [True, False, True], [True] * 3):
            transition, state = run.step_and_maybe_reset()
            before = by_row(transition)
            run.reset({(): rows}, state)
            if fault := first_fault(before, by_row(transition), "the last transition"):
                bench.fail(f"After the reset, {fault.message}.", fault.row)
    bench.required = True


@clause("reset/masks-are-consumed", MUST, needs=NEEDS)
def masks_are_consumed(bench: Bench) -> None:
    """No result holds a `_reset` mask.

    A mask that stays in the state selects the same rows again at the next reset, and ends up in
    the replay buffer on some steps and not on others.
    """
    from vecspec.spec.tensordict.leaves import tensors

    every_level: dict[Path, Any] = {**MIDDLE_ROW, ("agents",): [[0, 0], [1, 1], [0, 0]]}
    masks = {PLAIN: MIDDLE_ROW, ROOTED: every_level, LIVE_SIBLINGS: SOME_AGENTS}
    for teams in taken(bench, *masks):
        with sound(bench, teams) as run:
            run.reset()
            run.step_and_maybe_reset()
            run.reset(masks[teams])
            run.step_and_maybe_reset()
            run.step_and_maybe_reset()
            for name, data in run.returned:
                for path, _ in tensors(data):
                    bench.require(path[-1] != "_reset", f"There is {spelled(path)} in {name}.")


@clause("reset/root-mask-overrides-nested-masks", MUST, needs=NEEDS)
def root_mask_overrides_nested_masks(bench: Bench) -> None:
    """A `_reset` mask at the root overrides the masks below it.

    A mask that was made from the agents' flags would restart part of a row that goes on, or keep
    part of one that starts again.
    """

    def drill(run: TeamRun) -> None:
        run.reset()
        for agents in ([[1, 1], [0, 0], [0, 1]], [[0, 0], [1, 0], [0, 0]]):
            run.step()
            run.reset({**MIDDLE_ROW, ("agents",): agents})
        run.step()
        run.reset(MIDDLE_ROW)
        run.step()

    (teams,) = taken(bench, [under_root_flag(ENDLESS)] * 3)
    require_model(bench, teams, drill, (PLAIN, reset_middle_row))


@clause("reset/nested-masks-restart-their-part", MUST, needs=NEEDS)
def nested_masks_restart_their_part(bench: Bench) -> None:
    """Without a root mask, each row that a nested mask selects is reset, and is given the masks.

    Only the sub-env can restart one agent and spare the others, and it has to be told which.
    """

    def drill(run: TeamRun) -> None:
        run.reset()
        run.step()
        run.reset(SOME_AGENTS)
        run.step()

    (teams,) = taken(bench, LIVE_SIBLINGS)
    require_model(bench, teams, drill, (PLAIN, reset_middle_row))


@clause("reset/partial-sibling-masks-are-refused", MUST, needs=NEEDS)
def partial_sibling_masks_are_refused(bench: Bench) -> None:
    """A reset with masks for only some of several sibling done groups raises.

    A group without a mask could mean all of it or none of it. Either guess is silently wrong for
    some caller.
    """
    (teams,) = taken(bench, LIVE_SIBLINGS)
    with sound(bench, teams) as run:
        run.reset()
        run.step()
        for key, mask in SOME_AGENTS.items():
            given, _ = run.masked({key: mask})
            label = f"reset with a mask under {spelled(key)} alone"
            refused = run.attempt(label, run.env.reset, given)
            bench.require(refused, f"A {label} was accepted.")


@clause("reset/root-flag-decides-alone", MUST, needs=NEEDS)
def root_flag_decides_alone(bench: Bench) -> None:
    """Where there is a root done flag, a nested flag neither restarts a live row nor saves an
    ended one.

    One agent may be out while the game goes on. Restarting its row cuts the others' episodes short
    with no flag to show it.
    """
    # A live row with a flagged agent must also be left alone at a step where another row ends.
    (teams,) = taken(
        bench, [under_root_flag(2), under_root_flag(ENDLESS, (1,)), under_root_flag(5, (2, 9))]
    )
    require_model(bench, teams, cross_boundaries, (PLAIN, cross_boundaries))


@clause("reset/nested-flag-triggers-reset", MUST, needs=NEEDS)
def nested_flag_triggers_reset(bench: Bench) -> None:
    """Without a root done flag, any nested flag that is set triggers the row's reset, which is
    given the flags as masks.

    Otherwise an agent that has ended is stepped on for ever, or takes its team-mates with it.
    """
    (teams,) = taken(bench, [siblings((2, ENDLESS)), siblings(blue=(ENDLESS, 3, 5)), siblings()])
    require_model(bench, teams, cross_boundaries, (PLAIN, cross_boundaries))


@clause("reset/nested-reset-renews-outer-entries", MUST, needs=NEEDS)
def nested_reset_renews_outer_entries(bench: Bench) -> None:
    """When nested flags restart a row, the entries outside their group are the fresh ones too.

    A global state beside the agents' group would still show the end of the last episode.
    """

    def batch(outside: bool) -> list[Team]:
        agents = (Group(RED, (2,), (n,), acts=True, earns=True) for n in (2, 3, ENDLESS))
        return [Team((Group(observes=outside), group)) for group in agents]

    (teams,) = taken(bench, batch(True))
    require_model(bench, teams, cross_boundaries, (batch(False), cross_boundaries))


@clause("reset/terminated-alone-ends-episode", MUST, needs=NEEDS)
def terminated_alone_ends_episode(bench: Bench) -> None:
    """A row that returns `terminated` or `truncated` and no `done` is done, and is restarted.

    Sub-envs may leave `done` to be derived. If nothing derives it, the row is stepped past its end
    for ever.
    """
    only = [solo(length, writes=("terminated",)) for length in (2, 3)]
    two = [solo(2, writes=FLAGS[1:], ending=end) for end in (Ending.TERMINATED, Ending.TRUNCATED)]
    for teams in taken(bench, only, two):
        require_model(bench, teams, cross_boundaries, (PLAIN, cross_boundaries))
