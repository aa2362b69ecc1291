"""Whether episodes look as if they begin where they should, and nowhere else."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from vecspec.spec.closed import limits, runs
from vecspec.spec.closed.appearance import landmarks
from vecspec.spec.closed.chance import numbers
from vecspec.spec.closed.dialect import streams
from vecspec.spec.closed.dialect.repeating import compare
from vecspec.spec.closed.dialect.starts import Region, starts_are_rich, starts_run
from vecspec.spec.closed.differences import equal
from vecspec.spec.closed.exact import carrying
from vecspec.spec.closed.lab import Lab, Session, shared
from vecspec.spec.closed.recording import Episode, Point, Recording, point_of
from vecspec.spec.closed.relation import ALIKE, Fault, Faults, if_possible, require
from vecspec.spec.closed.runs import untended
from vecspec.spec.program import Reset
from vecspec.spec.verdicts import Basis, Blocked, Divergence, NotExercised


@shared
def in_one_run(lab: Lab) -> Faults:
    """What the main run shows on its own."""
    run, found = runs.main(lab), Faults()
    endings = runs.endings(lab, run, followed=1)
    for kind in dict.fromkeys(ending.kind for ending in endings):
        alike = [ending for ending in endings if ending.kind == kind]
        divergence = if_possible(_not_started, lab, run, alike)
        if divergence:
            found.append((Fault.START, kind, divergence))
        elif divergence := if_possible(_ends_again, lab, run, alike):
            fresh = if_possible(_looks_fresh, lab, run, alike[0])
            restarted = lab.edition >= 2 if fresh is None else fresh
            found.append((Fault.LEAK if restarted else Fault.START, kind, divergence))
    if (
        not found
        and lab.edition >= 2
        and (divergence := if_possible(_not_started, lab, run, endings))
    ):
        found += [(Fault.START, kind, divergence) for kind in {ending.kind for ending in endings}]
    later = [ending for ending in endings if ending.began > 0]
    if not found and (divergence := if_possible(landmarks.wrong_limit, lab, run, later)):
        found.append((Fault.LEAK, "", divergence))
    return [] if found and carrying.has_curriculum(lab) else found


def _looks_fresh(lab: Lab, run: Recording, ending: Episode) -> bool:
    return landmarks.region(lab).holds(run.at(ending.following, ending.row).point)


def _not_started(lab: Lab, run: Recording, endings: list[Episode]) -> Divergence | None:
    def repeats_final(ending: Episode) -> bool:
        last, first = (run.at(tick, ending.row) for tick in (ending.tick, ending.following))
        final = last.point if last is not first else point_of(last.final)
        return equal(final, first.point) and not _looks_fresh(lab, run, ending)

    if len(endings) > 1 and all(map(repeats_final, endings)):
        ending = endings[0]
        message = "the old episode's final observation stands in place of the new one's first"
        return run.divergence(ending.following, ending.row, message)
    places = [(ending.following, ending.row) for ending in endings]
    found = landmarks.stale_start(lab, [(run, *place) for place in places])
    return found or (numbers.outside_the_spread(lab, run, places) if lab.edition >= 2 else None)


def _ends_again(lab: Lab, run: Recording, endings: list[Episode]) -> Divergence | None:
    """A row that ends at every step from here on, where no sampled episode ends at its first."""
    if lab.edition >= 2 and if_possible(starts_run, lab) is None:
        return _ends_for_ever(run, endings)
    sampled = starts_run(lab).frames
    if any(b.ended for a, b in itertools.pairwise(sampled) if isinstance(a.call, Reset)):
        return None
    for ending in endings:
        following = run.frames[ending.following + 1 : ending.following + 5]
        if len(following) > 2 and all(ending.row in frame.ended for frame in following):
            tried = (lab.attempt([Reset(lab.seed + n), f.call]) for n, f in enumerate(following))
            if any(ending.row in first.frames[-1].ended for first in tried):
                continue  # the action that is held down ends any episode at once
            message = f"the row {ending.kind} at call {ending.tick + 1}, and goes on ending"
            return run.divergence(ending.following + 1, ending.row, message)
    return None


def _ends_for_ever(run: Recording, endings: list[Episode]) -> Divergence | None:
    """Where there is no reset to sample starts with, only the first episodes show a usual one."""
    if any(frame.ended for frame in run.frames[: limits.FEW]):
        return None
    for ending in endings:
        following = run.frames[ending.following + 1 :]
        if len(following) >= 2 * limits.ENOUGH and all(ending.row in f.ended for f in following):
            message = (
                f"the row {ending.kind} at call {ending.tick + 1}, and ended again at each of the "
                f"{len(following)} steps that followed"
            )
            return run.divergence(ending.following + 1, ending.row, message)
    return None


def look_begun(lab: Lab, moves: Iterable[tuple[Point, Point]]) -> None:
    """Evidence of restarts: each move leads among the starts, and one does so from outside."""
    box, listed = landmarks.region(lab), list(moves)
    fresh = sum(box.holds(after) for _, after in listed) >= limits.USUALLY * len(listed)
    require(fresh, "restarted rows look unlike freshly reset ones, and no replay tells why")
    require(not all(box.holds(before) for before, _ in listed), ALIKE)
    lab.basis = Basis.APPEARANCE


def autoresets_look_begun(lab: Lab) -> None:
    run = runs.main(lab)
    ends = runs.endings(lab, run, followed=1)
    for kind in {ending.kind for ending in ends}:
        alike = (ending for ending in ends if ending.kind == kind)
        look_begun(
            lab,
            ((run.at(e.tick - 1, e.row).point, run.at(e.following, e.row).point) for e in alike),
        )


def one_flag_only(lab: Lab) -> Divergence | None:
    """A restart that fails after one kind of ending, and works after another."""
    kinds = {ending.kind for ending in runs.endings(lab, followed=1)}
    if len(kinds) < 2:
        raise NotExercised(f"every episode that ended {kinds.pop()}")
    failed = {kind: found for fault, kind, found in in_one_run(lab) if fault is Fault.START}
    if failed and failed.keys() >= {"terminated", "truncated"} & kinds:
        raise Blocked
    if failed and lab.edition >= 2:  # a rare kind of ending may have failed too, and not be accused
        run = runs.main(lab)
        others = (e for e in runs.endings(lab, followed=1) if e.kind not in failed)
        if any(if_possible(_looks_fresh, lab, run, e) is False for e in others):
            raise Blocked
    return next(iter(failed.values()), None)


def not_restarted(lab: Lab) -> Divergence | None:
    found = in_one_run(lab)
    return next((divergence for fault, _, divergence in found if fault is Fault.START), None)


def silent_restart(lab: Lab) -> Divergence | None:
    """A row that jumps back among the starts with no flag set, where its steps draw nothing.

    A new serve or a respawn looks the same. So the observation must be the very one that an
    explicit reset would have returned, and so must all that follows it.
    """
    run, box = runs.main(lab), landmarks.region(lab)
    exact = starts_are_rich(lab) and streams.per_row(lab)
    found = _next_start_comes_early(lab, run, box) if exact else None
    if not (found or (exact and streams.is_quiet(lab))):
        landed = landmarks.steps_from_afar(lab)
        require(len(landed), ALIKE)
        lacking = "a live row came back among the starts, which may be the task: use --against"
        require(box.strays(landed).any(axis=1).all(), lacking)
    return found


def _next_start_comes_early(lab: Lab, run: Recording, box: Region) -> Divergence | None:
    following, jumps = lab.play([Reset(lab.seed), Reset()]), []
    for row in run.rows:
        episode = itertools.takewhile(
            lambda seen: not seen.ended, (f.rows[row] for f in run.frames)
        )
        for tick, seen in enumerate(episode):
            if tick and box.holds(seen.point) and equal(following.at(1, row).point, seen.point):
                jumps += [(tick, row)] * (tick > 1)  # at once, it is just a draw at every step
                break
    for tick, row in jumps:
        if tick + 1 < len(run.frames) and run.at(tick + 1, row).ended:
            message = "the row has begun its next episode, and its flag comes a step later"
            return run.divergence(tick, row, message)
    # A score or a time limit that went on would end the episode at another call.
    ending_rows = {ending.row for ending in run.endings(lab.traits.autoreset)}
    jumps = [(tick, row) for tick, row in jumps if row in ending_rows or not ending_rows]
    for tick, row in jumps:
        other = lab.play([*run.script[:tick], Reset(), *run.script[tick + 1 :]])
        if compare(lab, run, other, [row], start=tick + 1):
            return None
    message = "the row has begun its next episode, and no flag says so"
    return run.divergence(*jumps[0], message) if jumps else None


def restarts_unasked(lab: Lab) -> Divergence | None:
    """With autoreset disabled: a kind of ending after which a further step begins an episode."""
    main, box = runs.main(lab), landmarks.region(lab)
    endings = runs.endings(lab, main)
    for kind in dict.fromkeys(ending.kind for ending in endings):
        trials = []
        for ending in [e for e in endings if e.kind == kind][: limits.FEW + 1]:
            run, tick, row = _past_the_end(lab, main, ending.tick), ending.tick, ending.row
            if len(run.frames) > tick + 1 and not box.holds(run.at(tick, row).point):
                trials.append((run, tick + 1, row))
        after = [run.at(tick, row) for run, tick, row in trials]
        begun = all(box.holds(seen.point) and not seen.ended for seen in after)
        # A row that is held at its end may show a placeholder, which is the same every time.
        held = len({seen.point.tobytes() for seen in after}) == 1
        if begun and not held and landmarks.beyond_chance(lab, len(after), box.holds):
            run, tick, row = trials[0]
            return run.divergence(tick, row, f"the row had {kind}, and a further step restarted it")
    return None


def _past_the_end(lab: Lab, main: Recording, tick: int) -> Recording:
    """The run up to an ending, and a step that the subject may refuse."""

    def drive(session: Session) -> None:
        lab.perform(session, untended(main.script[: tick + 1]))
        session.do(runs.choose(lab, session, tick + 1))

    return lab.record(("past the end", tick), drive)


def looks_restarted(lab: Lab, trials: list[tuple[tuple[int, ...], Recording]]) -> Divergence | None:
    """What can be said of the chosen rows without a second run."""
    at, box = runs.calm(lab), landmarks.region(lab)
    places = [(run, at, row) for rows, run in trials for row in rows]
    for run, _, row in places:
        before, after = run.at(at - 1, row).point, run.at(at, row).point
        if equal(before, after) and at > 1 and (starts_are_rich(lab) or not box.holds(after)):
            return run.divergence(
                at, row, "the row was chosen, and still shows its last observation"
            )
    for rows, run in trials:
        begun = [e for e in run.endings(lab.traits.autoreset) if e.row in rows and e.began == at]
        if divergence := landmarks.wrong_limit(lab, run, begun):
            return divergence
    return landmarks.stale_start(lab, places)
