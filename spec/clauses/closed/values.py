"""nested-keys and device, on a closed subject: what the returned values are, and where."""

from __future__ import annotations

from collections.abc import Iterator

from vecspec.spec import needs
from vecspec.spec.clauses import device, nested_spaces, nested_values
from vecspec.spec.closed import masks, neighbours, runs, statistics, streams
from vecspec.spec.closed.gaps import Gap, Part, distance
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.recording import Aspect, Breach, Recording, point_of
from vecspec.spec.closed.relation import CLOSED, audited, if_possible, relation, unless_broken
from vecspec.spec.closed.repeating import compare, tolerance
from vecspec.spec.declared import batched_problem
from vecspec.spec.finding import NotExercised, NotRun
from vecspec.spec.program import Reset
from vecspec.spec.trees import show


def audited_runs(lab: Lab) -> Iterator[Recording | None]:
    """Runs with episode ends, with resets of every kind, and of few rows."""
    yield runs.main(lab)
    if lab.traits.partial_reset:
        yield from (run for _, run in if_possible(masks.masked_runs, lab) or ())
    if not lab.traits.slow_start:
        seeds = tuple(lab.seed + row for row in lab.rows) if lab.traits.seed_list else lab.seed
        script = [Reset(), *lab.steps(2), Reset(seeds), Reset(), *lab.steps(2)]
        yield if_possible(lab.play, script, None, "audited")
    for width in neighbours.widths(lab)[:1]:
        yield if_possible(neighbours.at_width, lab, width)


@relation(nested_values.outputs_lie_in_declared_spaces, CLOSED)
def observations_lie_in_their_space(lab: Lab) -> Breach | None:
    return audited(Aspect.SPACE, audited_runs(lab))


@relation(nested_values.batched_spaces_match_single_spaces, CLOSED)
def batched_spaces_are_rows_of_single_ones(lab: Lab) -> Breach | None:
    spaces = lab.outline.spaces
    pairs = {
        "observation": (spaces.single_observation, spaces.observation),
        "action": (spaces.single_action, spaces.action),
    }
    if all(batched is None for _, batched in pairs.values()):
        raise NotExercised("it declares no batched spaces")
    for name, (single, batched) in pairs.items():
        if batched is not None and (problem := batched_problem(single, batched, len(lab.rows))):
            return Breach(f"The batched {name} space: {problem}.")
    return None


@relation(nested_values.rewards_reach_their_row)
def each_row_is_paid_one_number(lab: Lab) -> Breach | None:
    return audited(Aspect.REWARD, audited_runs(lab))


@relation(nested_values.flags_are_boolean, CLOSED)
def flags_have_a_boolean_dtype(lab: Lab) -> Breach | None:
    return audited(Aspect.FLAG_DTYPE, [runs.main(lab)])


@relation(nested_spaces.actions_reach_their_row)
def every_row_heeds_its_actions(lab: Lab) -> Breach | None:
    tolerance(lab)
    main, other = runs.main(lab), lab.play(runs.varied(lab, runs.opening(lab)))
    first = {gap.row: gap.tick for gap in compare(lab, main, other)}
    deaf = [row for row in main.rows if row not in first]
    if not first:
        raise NotExercised("the actions made no difference to any row")
    if deaf and max(first.values()) <= 2 and len(other.frames) > 8:
        message = "other actions changed every other row at once, and this one never"
        return other.breach(len(other.frames) - 1, deaf[0], message)
    return None


@relation(nested_values.infos_reach_their_row, CLOSED)
def infos_follow_their_own_row(lab: Lab) -> Breach | None:
    """An entry that differs from row to row must not change with other rows' actions."""
    unless_broken(lab, neighbours.undisturbed)
    main, allowed, compared = runs.main(lab), tolerance(lab), False
    for kept in streams.kept_teams(lab):
        other, row = streams.beside_others(lab, kept), kept[0]
        parted = [gap.tick for gap in compare(lab, main, other, kept)]
        for tick in range(min([len(other.frames), len(main.frames), *parted])):
            ours, theirs = main.at(tick, row).info, other.at(tick, row).info
            for key in (key for key in ours if key in theirs and _per_row(main, tick, key)):
                compared = True
                if distance(point_of(ours[key]), point_of(theirs[key])) <= allowed:
                    continue
                if not _beyond_luck(lab, main, other, tick, row):
                    raise NotExercised("its rows share a stream, whose draws show in the infos")
                if _repeats(lab, main, tick, row, key) and _repeats(lab, other, tick, row, key):
                    message = (
                        f"when only the other rows got other actions, info[{key!r}] went from "
                        f"{show(ours[key])} to {show(theirs[key])}"
                    )
                    return other.breach(tick, row, message)
    if not compared:
        raise NotExercised("no info differs from row to row")
    return None


def _beyond_luck(lab: Lab, main: Recording, other: Recording, tick: int, row: int) -> bool:
    """With one stream, an info may show a draw that no observation has shown yet."""
    if not streams.is_random(lab):  # or that none ever shows, so that its stream is unknown
        reseeded = lab.play([Reset(lab.seed + 1000), *main.script[1:]])
        infos = (point_of(run.at(tick, row).info) for run in (main, reseeded))
        return not distance(*infos)
    gap = Gap(tick, row, Part.OBSERVATION, "", 0.0)
    return bool(streams.beyond_luck(lab, main, other, [gap])) or (
        streams.positions_tell(lab) and streams.in_step(lab, main, other, tick)
    )


def _per_row(run: Recording, tick: int, key: str) -> bool:
    """Summaries of the batch are not, nor are entries that only some rows' flags make valid."""
    values = [seen.info.get(key) for seen in run.frames[tick].rows]
    final = str(key).lstrip("_").startswith(("final", "terminal"))
    dense = not isinstance(values[0], dict) and not final
    return dense and len({point_of(value).tobytes() for value in values if value is not None}) > 1


def _repeats(lab: Lab, run: Recording, tick: int, row: int, key: str) -> bool:
    """A time or an address differs from run to run anyway."""
    again = lab.play(run.script, tag="again").at(tick, row).info
    return not distance(point_of(run.at(tick, row).info[key]), point_of(again.get(key)))


@relation(nested_values.episode_statistics_agree, CLOSED)
def statistics_agree_with_the_rewards(lab: Lab) -> Breach | None:
    scaled = statistics.rewards_are_scaled(lab)
    if breach := statistics.disagreement(lab, runs.main(lab), scaled):
        return breach
    return if_possible(statistics.disagreement, lab, masks.with_reset(lab, Reset()), scaled)


@relation(nested_values.infos_do_not_outlive_their_step, CLOSED, needs.STATISTICS)
def statistics_go_with_their_ending(lab: Lab) -> Breach | None:
    runs.endings(lab, followed=1)
    return statistics.lingering(runs.main(lab))


@relation(nested_values.episode_statistics_survive_a_mask, CLOSED)
def statistics_go_on_across_a_mask(lab: Lab) -> Breach | None:
    unless_broken(lab, statistics_agree_with_the_rewards)
    _, run = masks.masked_runs(lab)[0]
    return statistics.disagreement(lab, run, statistics.rewards_are_scaled(lab))


@relation(device.results_are_on_the_batch_device, CLOSED, needs.TENSORS)
def tensors_are_on_one_device(lab: Lab) -> Breach | None:
    cannot_be_moved = lab.rig.settings.device == "cuda" and not lab.rig.source.takes_device
    if cannot_be_moved and Aspect.TRANSFER not in _awaited(lab).audited:
        raise NotRun("it takes no `device`, and its results are not on a GPU")
    return audited(Aspect.DEVICE, audited_runs(lab))


def _awaited(lab: Lab) -> Recording:
    return lab.play(runs.main(lab).script[:3], tag="awaited")


@relation(device.transfers_complete_before_use, CLOSED, needs.TENSORS)
def results_are_complete(lab: Lab) -> Breach | None:
    run = _awaited(lab)
    if Aspect.TRANSFER not in run.audited:
        raise NotRun("its results are not on a GPU: give it a `device`, and pass --device cuda")
    return run.audited[Aspect.TRANSFER]
