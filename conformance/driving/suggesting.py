"""Names the trait that would explain a divergence, where one looks like a wrapper's purpose."""

from __future__ import annotations

from vecspec.conformance.driving.run import Run
from vecspec.spec import model
from vecspec.spec.bench import Record
from vecspec.spec.blame import Channel
from vecspec.spec.probes import counters as rules
from vecspec.spec.probes.counters import State
from vecspec.spec.program import Step
from vecspec.spec.values import is_set
from vecspec.spec.verdicts import Divergence

_OF_TIME = (Channel.STEPS, Channel.RESTARTS, Channel.FLAGS, Channel.DONE, Channel.STRAY_FINAL)


def suggested_trait(run: Run, found: Divergence) -> str:
    """A sentence to append to the divergence's message, or nothing."""
    if found.channel not in _OF_TIME:
        return ""
    steps = [record for record in run.records if isinstance(record.call, Step)]
    if times := _repeats(run, steps):
        return f" If it repeats each action on purpose, pass --trait action_repeat={times}."
    if limit := _limit(run, steps):
        return f" If it limits episodes on purpose, pass --trait time_limit={limit}."
    return ""


def _stepped(record: Record) -> list[tuple[int, list[State]]]:
    """Each row whose sub-env was stepped, with the states of those steps."""
    rows = ([state for state in visited if state.step] for visited in record.visited)
    return [(row, states) for row, states in enumerate(rows) if states]


def _ends_itself(run: Run, state: State) -> bool:
    return rules.ended(model.sub_env(run.judge.traits, run.probes[state.row]), state)


def _repeats(run: Run, steps: list[Record]) -> int | None:
    """Every step that did not end its episode was made as often, with one action."""
    paths = [states for record in steps for _, states in _stepped(record)]
    times = max(map(len, paths), default=0)
    alike = all(
        len({state.action for state in states}) == 1
        and (len(states) == times or _ends_itself(run, states[-1]))
        for states in paths
    )
    return times if alike and times not in (0, 1, run.judge.traits.action_repeat) else None


def _limit(run: Run, steps: list[Record]) -> int | None:
    """Each episode that the sub-env did not end was ended at one length, and none outlasted it."""
    traits, cut, uncut = run.judge.traits, set(), {0}
    for record in steps:
        rows = _stepped(record)
        beside_an_end = any(_ends_itself(run, states[-1]) for _, states in rows)
        for row, (*_, last) in rows:
            seen = record.results[row]
            flagged = seen and any(map(is_set, (seen.terminated, seen.truncated, seen.done)))
            if not flagged:
                uncut.add(last.step)
            elif not beside_an_end:  # or a neighbour's flag may have spread
                cut.add(last.step)
    if len(cut) != 1 or max(uncut) >= (length := cut.pop()) or length == 1:
        return None
    # Only a limit inside the repeat can end an episode in the midst of one.
    inside = traits.limit_counts_repeats or length % traits.action_repeat
    limit = length if inside else length // traits.action_repeat
    return None if limit == traits.time_limit else limit
