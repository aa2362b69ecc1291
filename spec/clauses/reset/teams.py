"""reset: `step_and_maybe_reset`, `_reset` masks and done groups."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from vecspec.spec.bench import Bench, TeamRun
from vecspec.spec.clause import MUST, SHOULD, clause, driven
from vecspec.spec.probes.counters import ENDLESS, Ending
from vecspec.spec.probes.teams import FLAGS, Group, Path, Team, solo
from vecspec.spec.teams.compare import first_divergence, spelled
from vecspec.spec.teams.drills import (
    MIDDLE_ROW,
    NEEDS,
    PLAIN,
    cross_boundaries,
    examined,
    require_model,
    require_none,
    require_sound,
    reset_middle_row,
    sound,
    taken,
)
from vecspec.spec.teams.witnesses import BLUE, LIVE_SIBLINGS, RED, ROOTED, siblings, under_root_flag
from vecspec.spec.verdicts import Basis, Blocked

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
class StepAndMaybeResetEqualsItsParts:
    """`step_and_maybe_reset` gives what a step, `step_mdp` and a reset of the done rows give.

    Collectors use the one and hand-written loops the other, and both must see the same episodes.

    Example: Row 1 ends. A step and a reset by hand start its episode 1, and `step_and_maybe_reset`
    starts episode 2.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        faults = {}
        for name, drill in (("step and reset", _step_in_parts), ("it", cross_boundaries)):
            with examined(bench, PLAIN) as run:
                drill(run)
            if run.divergence:
                faults[name] = run.divergence, run.lines
        if len(faults) == 2:
            raise Blocked(f"another fault got in the way: {faults['it'][0].message}")
        for found, lines in faults.values():
            bench.lines = lines[: found.tick + 1].copy
            other = "step and reset get" if "it" in faults else "step_and_maybe_reset gets"
            bench.fail(f"At the last call, {found.message}; {other} that right.", found.row)
        bench.required = True


@clause("reset/restarted-row-has-no-flag-set", MUST, needs=NEEDS)
class RestartedRowHasNoFlagSet:
    """In the state that a reset or `step_and_maybe_reset` returns, a restarted row has no flag set.

    A loop that resets the done rows of that state would restart them a second time.

    Example: Row 1 ends and is restarted. The next state has its first observation, and `done` is
    still true.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        from vecspec.spec.probes.tensordict.leaves import by_row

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
class TransitionSurvivesLaterResets:
    """Resetting the state that `step_and_maybe_reset` returned leaves its transition as it was.

    If the two share storage, the final observation in a stored transition turns into the first
    one of the next episode.

    Example: The caller stores a transition and resets the next state. The stored `("next",
    "observation")` is now a first observation.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        from vecspec.spec.probes.tensordict.leaves import by_row

        with sound(bench, PLAIN) as run:
            run.reset()
            for rows in ([False, True, False], [True, False, True], [True] * 3):
                transition, state = run.step_and_maybe_reset()
                before = by_row(transition)
                run.reset({(): rows}, state)
                found = first_divergence(before, by_row(transition), "the last transition")
                require_none(bench, found, "After the reset")


@clause("reset/masks-are-consumed", MUST, needs=NEEDS)
class MasksAreConsumed:
    """No result holds a `_reset` mask.

    A mask that stays in the state selects the same rows again at the next reset, and ends up in
    the replay buffer on some steps and not on others.

    Example: After a reset of row 1, the returned TensorDict still holds `_reset`.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        from vecspec.spec.probes.tensordict.leaves import tensors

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
class RootMaskOverridesNestedMasks:
    """A `_reset` mask at the root overrides the masks below it.

    A mask that was made from the agents' flags would restart part of a row that goes on, or keep
    part of one that starts again.

    Example: The root `_reset` selects row 0, and `("agents", "_reset")` an agent of row 1. That
    agent is restarted too.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        def drill(run: TeamRun) -> None:
            run.reset()
            for agents in ([[1, 1], [0, 0], [0, 1]], [[0, 0], [1, 0], [0, 0]]):
                run.step()
                run.reset({**MIDDLE_ROW, ("agents",): agents})
            run.step()
            run.reset(MIDDLE_ROW)
            run.step()

        require_model(bench, [under_root_flag(ENDLESS)] * 3, drill, (PLAIN, reset_middle_row))


@clause("reset/nested-masks-restart-their-part", MUST, needs=NEEDS)
class NestedMasksRestartTheirPart:
    """Without a root mask, each row that a nested mask selects is reset, and is given the masks.

    Only the sub-env can restart one agent and spare the others, and it has to be told which.

    Example: `("agents", "_reset")` selects one agent of row 1. The sub-env is reset without the
    mask, and restarts all its agents.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        def drill(run: TeamRun) -> None:
            run.reset()
            run.step()
            run.reset(SOME_AGENTS)
            run.step()

        require_model(bench, LIVE_SIBLINGS, drill, (PLAIN, reset_middle_row))


@clause("reset/partial-sibling-masks-are-refused", MUST, needs=NEEDS)
class PartialSiblingMasksAreRefused:
    """A reset with masks for only some of several sibling done groups raises.

    A group without a mask could mean all of it or none of it. Either guess is silently wrong for
    some caller.

    Example: The groups `red` and `blue` each have done flags. A reset with a mask for `red` alone
    is accepted.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        with sound(bench, LIVE_SIBLINGS) as run:
            run.reset()
            run.step()
            for key, mask in SOME_AGENTS.items():
                given, _ = run.masked({key: mask})
                label = f"reset with a mask under {spelled(key)} alone"
                refused = run.attempt(label, partial(run.env.reset, given))
                bench.require(refused, f"A {label} was accepted.")


@clause("reset/root-flag-decides-alone", MUST, needs=NEEDS)
class RootFlagDecidesAlone:
    """Where there is a root done flag, a nested flag neither restarts a live row nor saves an
    ended one.

    One agent may be out while the game goes on. Restarting its row cuts the others' episodes short
    with no flag to show it.

    Example: One agent is done while the root `done` is false, and its whole row is restarted.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        # A live row with a flagged agent must also be left alone at a step where another row ends.
        teams = [under_root_flag(2), under_root_flag(ENDLESS, (1,)), under_root_flag(5, (2, 9))]
        require_model(bench, teams, cross_boundaries, (PLAIN, cross_boundaries))


@clause("reset/nested-flag-triggers-reset", MUST, needs=NEEDS)
class NestedFlagTriggersReset:
    """Without a root done flag, any nested flag that is set triggers the row's reset, which is
    given the flags as masks.

    Otherwise an agent that has ended is stepped on for ever, or takes its team-mates with it.

    Example: The only flag is `("agents", "done")`. It is set for one agent, and the row is never
    reset.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        teams = [siblings((2, ENDLESS)), siblings(blue=(ENDLESS, 3, 5)), siblings()]
        require_model(bench, teams, cross_boundaries, (PLAIN, cross_boundaries))


@clause("reset/nested-reset-renews-outer-entries", MUST, needs=NEEDS, since={2: {"level": SHOULD}})
class NestedResetRenewsOuterEntries:
    """When nested flags restart a row, the entries outside their group are the fresh ones too.

    A global state beside the agents' group would still show the end of the last episode. TorchRL
    documents that a reset renews only what its masks cover.

    Example: All agents of a row end and restart, and the `state` beside their group is still the
    final one.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        def batch(outside: bool) -> list[Team]:
            agents = (Group(RED, (2,), (n,), acts=True, earns=True) for n in (2, 3, ENDLESS))
            return [Team((Group(observes=outside), group)) for group in agents]

        require_model(bench, batch(True), cross_boundaries, (batch(False), cross_boundaries))


@clause("reset/terminated-alone-ends-episode", MUST, needs=NEEDS)
class TerminatedAloneEndsEpisode:
    """A row that returns `terminated` or `truncated` and no `done` is done, and is restarted.

    Sub-envs may leave `done` to be derived. If nothing derives it, the row is stepped past its end
    for ever.

    Example: A sub-env returns `terminated=True` and no `done`. The batch fills in `done=False`, and
    steps on.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        only = [solo(length, writes=("terminated",)) for length in (2, 3)]
        two = [
            solo(2, writes=FLAGS[1:], ending=end) for end in (Ending.TERMINATED, Ending.TRUNCATED)
        ]
        for teams in taken(bench, only, two):
            require_model(bench, teams, cross_boundaries, (PLAIN, cross_boundaries))
