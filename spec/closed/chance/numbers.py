"""Tests on single numbers of the observation, which noise does not blind.

Each works out the chance that a correct subject looks as bad, with no assumption about the noise
but that draws are independent. It accuses if that chance, times the numbers tested, is `UNLIKELY`.
"""

from __future__ import annotations

import itertools
from math import comb

import numpy as np
from numpy.typing import NDArray

from vecspec.spec.closed import limits, runs
from vecspec.spec.closed.appearance import landmarks
from vecspec.spec.closed.appearance.landmarks import Steps
from vecspec.spec.closed.dialect.repeating import tolerance
from vecspec.spec.closed.dialect.starts import first_points, record_starts, samples, starts_run
from vecspec.spec.closed.differences import distance
from vecspec.spec.closed.lab import Lab, Session
from vecspec.spec.closed.recording import Recording, entries
from vecspec.spec.closed.relation import NOISY, require
from vecspec.spec.program import Reset
from vecspec.spec.verdicts import Divergence

_REPEATS = 5
"""A masked reset is made from none to four times."""


def unlikely(chance: float, tests: int) -> bool:
    return chance * tests < limits.UNLIKELY


def at_least(count: int, trials: int, chance: float) -> float:
    ways = range(count, trials + 1)
    return sum(comb(trials, k) * chance**k * (1 - chance) ** (trials - k) for k in ways)


def outside_the_spread(
    lab: Lab, run: Recording, places: list[tuple[int, int]]
) -> Divergence | None:
    """Each number of these first observations must lie within the spread of the sampled ones.

    Of n new values among m samples, k lie beyond them all with a chance of at most
    (k + 1) C(n, k) / C(n + m, k).
    """
    box, m = landmarks.region(lab), len(samples(lab)) * len(lab.rows)
    places = [place for place in places if run.at(*place).point.shape == box.low.shape]
    strays = np.reshape([box.strays(run.at(*p).point) for p in places], (len(places), len(box.low)))
    n, counts = len(places), strays.sum(axis=0).astype(int).tolist()
    wrong = [
        number
        for number, k in enumerate(counts)
        if k and unlikely((k + 1) * comb(n, k) / comb(n + m, k), len(counts))
    ]
    if not wrong:
        return None
    number = wrong[0]
    place = places[int(strays[:, number].argmax())]
    seen = run.at(*place)
    message = (
        f"{entries(seen.observation, [number])} is {seen.point[number]:g}, and from "
        f"{box.low[number]:g} to {box.high[number]:g} after explicit resets. It lies outside at "
        f"{counts[number]} of {n} starts "
        f"(the entries that differ: {entries(seen.observation, wrong)})"
    )
    return run.divergence(*place, message)


def not_drawn_again(lab: Lab) -> Divergence | None:
    """A number that explicit resets draw anew, and that every autoreset leaves about as it was."""
    run, ends = runs.main(lab), runs.endings(lab, followed=1)
    drawn = first_points(record_starts(lab, [lab.seed, *[None] * len(samples(lab))]))
    points = [run.at(t, e.row).point for e in ends for t in (e.tick - 1, e.following)]
    require(all(point.shape == drawn.shape[2:] for point in points), "observations vary in size")
    old, new = np.array(points[::2]), np.array(points[1::2])
    with np.errstate(all="ignore"):
        far = np.abs(drawn[:, [e.row for e in ends]] - old) > np.abs(new - old).max(axis=0)
    chances = np.prod(((~far).sum(axis=0) + 1) / (len(drawn) + 1), axis=0)
    # Only where a new draw would mostly have moved it further: the samples are few.
    telling = far.mean(axis=(0, 1)) > 1 / 2
    wrong = [n for n in np.flatnonzero(telling).tolist() if unlikely(chances[n], len(chances))]
    if not wrong:
        return None
    names = entries(run.at(0, 0).observation, wrong)
    message = f"all {len(ends)} autoresets left {names} as it was, and explicit resets draw it anew"
    return run.divergence(ends[0].following, ends[0].row, message)


def reset_changes_little(lab: Lab) -> Divergence | None:
    """Resets after which a row is where its steps had taken it, but for the noise.

    A new start lies so near by chance in at most one reset of ten.
    """
    run, ticks = starts_run(lab), [sample.tick for sample in samples(lab)]
    spans = [(a, b) for a, b in itertools.pairwise(ticks) if not run.frames[b - 1].ended]
    for row in run.rows:
        kept = []
        for began, tick in spans:
            first, last, new = (run.at(t, row).point for t in (began, tick - 1, tick))
            kept += [tick] * (distance(last, new) < limits.SELDOM * distance(last, first) < np.inf)
        if kept and unlikely(at_least(len(kept), len(spans), limits.SELDOM / 2), len(run.rows)):
            message = f"but for noise, {len(kept)} of {len(spans)} resets left the row where it was"
            return run.divergence(kept[0], row, message)
    return None


def _events(lab: Lab, steps: Steps) -> dict[str, tuple[NDArray[np.bool_], NDArray[np.bool_]]]:
    """For each step and number: whether a thing could have happened to it, and whether it did."""
    box, always = landmarks.rough_region(lab), np.ones(steps.after.shape, bool)
    with np.errstate(all="ignore"):
        change = np.abs(steps.after - steps.before)
        usual = np.quantile(change, 1 / 2, axis=0) * limits.JUMP / limits.SELDOM
    away = box.strays(steps.before)
    return {
        "{} changed": (always, change > usual),
        "{} went back to its start": (away, away & ~box.strays(steps.after)),
        "the row stood still": (always[:, :1], ~change.any(axis=1, keepdims=True)),
    }


def _by_call(
    lab: Lab, run: Recording, steps: Steps, event: str
) -> tuple[NDArray[np.bool_], NDArray[np.bool_], NDArray[np.bool_]]:
    """The calls that restart a row; and for each number, those where it could happen and did."""
    busy = np.isin(range(len(run.frames)), [e.following for e in run.endings(lab.traits.autoreset)])
    possible, happened = _events(lab, steps)[event]
    could, did = np.zeros((2, len(run.frames), possible.shape[1]))
    np.add.at(could, steps.places[:, 0], possible)
    np.add.at(did, steps.places[:, 0], happened)
    return busy, could > 0, did > limits.SELDOM * could


def when_others_restart(lab: Lab, standing: bool) -> Divergence | None:
    """What seldom happens to a live row must not happen whenever another row restarts.

    The chance is Fisher's, over the calls. A run with other actions shows that it follows the
    restarts, and not the calls. `standing` picks a row that stands still, else a jump.
    """
    run, steps = runs.main(lab), landmarks.ordinary_steps(lab)
    require(len(steps.after), "no row was live")
    for event in (event for event in _events(lab, steps) if ("{}" in event) != standing):
        busy, could, did = _by_call(lab, run, steps, event)
        for number in np.flatnonzero(did[busy].sum(axis=0) >= limits.FEW).tolist():
            calls, hits = could[:, number], did[:, number]
            total, marked, n, k = (int(x.sum()) for x in (calls, hits, calls & busy, hits & busy))
            ways = sum(comb(marked, j) * comb(total - marked, n - j) for j in range(k, n + 1))
            plain = k >= (1 - limits.SELDOM) * n and marked - k <= limits.SELDOM * (total - n)
            tests = 2 * could.shape[1]
            if (
                plain
                and unlikely(ways / comb(total, n), tests)
                and _follows(lab, busy, event, number)
            ):
                happened = _events(lab, steps)[event][1][:, number] & busy[steps.places[:, 0]]
                tick, row = steps.places[happened.argmax()].tolist()
                message = (
                    f"{event.format(entries(run.at(tick, row).observation, [number]))} while "
                    f"another row restarted, as at {k} of {n} such calls and {marked - k} of "
                    f"{total - n} others"
                )
                return run.divergence(tick, row, message)
    return None


def _follows(lab: Lab, busy: NDArray[np.bool_], event: str, number: int) -> bool:
    """A push at fixed calls changes a number too, and may be what ends the other rows."""
    other = lab.play(runs.varied(lab, runs.opening(lab)))
    also, could, did = _by_call(lab, other, landmarks.ordinary_steps_of(lab, other), event)
    freed = busy[: len(also)] & ~also & could[:, number]
    return bool(freed.any()) and did[freed, number].mean() < 1 / 2


def mask_disturbs(lab: Lab, chosen: tuple[int, ...]) -> Divergence | None:
    """A masked reset only moves the spared rows' luck, so a run without one is no odd one out.

    Of five runs that differ in the number of resets, each is the furthest from their median with
    a chance of at most a fifth.
    """
    at = min(runs.calm(lab), limits.FEW)
    spared, (_, *past, step) = [r for r in lab.rows if r not in chosen], runs.opening(lab)[: at + 1]

    def drive(session: Session) -> None:
        for seed, count in itertools.product(range(limits.SEEDS), range(_REPEATS)):
            lab.perform(
                session, [Reset(lab.seed + seed), *past, *[Reset(rows=chosen)] * count, step]
            )

    run = lab.complete(lab.record("masks under noise", drive))
    begins = [
        t
        for t, f in enumerate(run.frames)
        if f.call != Reset(rows=chosen) and isinstance(f.call, Reset)
    ]
    lasts = np.reshape([*begins[1:], len(run.frames)], (-1, _REPEATS)) - 1
    lasts = lasts[[not any(f.ended for f in run.frames[t[0] - at : t[-1] + 1]) for t in lasts]]
    seen = [run.at(tick, row) for tick in lasts.flat for row in spared]
    require(len({one.point.shape for one in seen}) == 1, NOISY)
    points = [np.append(one.point, np.sum(one.reward)) for one in seen if one.reward is not None]
    values = np.reshape(points, (*lasts.shape, len(spared), -1))
    with np.errstate(all="ignore"):
        apart = np.abs(values - np.median(values, axis=1, keepdims=True)).sum(axis=2)
    odd = apart[:, 0] > apart[:, 1:].max(axis=1) + tolerance(lab)
    require(unlikely(_REPEATS ** -len(odd), odd.shape[1]), NOISY)
    for number, count in enumerate(odd.sum(axis=0).tolist()):
        if unlikely(at_least(count, len(odd), 1 / _REPEATS), odd.shape[1]):
            name = entries(seen[0].observation, [number]) or "the reward"
            message = (
                f"the reset spares this row, and changed {name} by more than its noise under "
                f"{count} of {len(odd)} seeds"
            )
            return run.divergence(int(lasts[odd[:, number].argmax(), 1]), spared[0], message)
    return None
