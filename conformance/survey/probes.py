"""Finds the dialect that a subject really speaks, by trying what it cannot declare."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from vecspec.conformance.driving.budget import SLOW_SECONDS
from vecspec.conformance.driving.fitting import fit_probes
from vecspec.conformance.driving.instance import NoLockstep
from vecspec.conformance.driving.rig import Rig
from vecspec.conformance.driving.run import Run
from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.isolation.processes import descendants, own_time
from vecspec.conformance.registry import registry
from vecspec.conformance.survey.asynchronous import with_batch_size, without_lockstep
from vecspec.conformance.survey.changes import (
    changed_on_purpose,
    clips_rewards,
    note_on_changes,
)
from vecspec.conformance.survey.closed import survey_closed
from vecspec.conformance.survey.loop import survey_loop
from vecspec.conformance.survey.tools import cannot_build, learn, learn_finals, settled, try_calls
from vecspec.conformance.survey.wrapping import what_the_limit_counts, with_reward_size
from vecspec.spec import Autoreset, Rows, Seeding, Traits, model
from vecspec.spec.bench import Profile
from vecspec.spec.clauses.witnesses import LIVE, OBJECTIVES
from vecspec.spec.compare import describe_stamp, reported_statistics
from vecspec.spec.probes.counters import ENDLESS, Ending, Probe, State
from vecspec.spec.probes.layouts import Layout
from vecspec.spec.program import Call, Reset, Step, counters, steps
from vecspec.spec.values import difference
from vecspec.spec.verdicts import Avoided, SubjectRaised

PLAIN: tuple[tuple[Layout, Layout], ...] = (
    ("stamp", "control"),
    ("stamp", "discrete"),
    ({"observation": "stamp"}, "control"),
    ({"observation": "stamp"}, "discrete"),
    ("image", "discrete"),
    ("image", "control"),
)


def survey(rig: Rig, overrides: Mapping[str, Any]) -> Iterator[Profile]:
    """Yield the profile each time it is known better, so that a crash loses little."""
    for profile in _with_send_and_recv(rig, {**rig.source.traits, **overrides}):
        yield replace(profile, libraries=registry().versions_in_use())


def _with_send_and_recv(rig: Rig, overrides: Mapping[str, Any]) -> Iterator[Profile]:
    try:
        for profile in _profiles(rig, overrides):
            yield profile
    except NoLockstep as met:
        yield without_lockstep(rig, met, overrides)
    else:
        yield with_batch_size(replace(rig, profile=profile), overrides)


def _profiles(rig: Rig, overrides: Mapping[str, Any]) -> Iterator[Profile]:
    if rig.source.is_loop or overrides.get("loop"):
        yield from survey_loop(rig, overrides)
        return
    if rig.source.takes == "num_envs":
        yield from survey_closed(rig, overrides)
        return
    if rows := {"td_env_fns": Rows.TENSORDICT, "pz_env_fns": Rows.PETTINGZOO}.get(rig.source.takes):
        overrides = {**overrides, "rows": rows}
    rig.profile = _identify(rig, overrides)
    yield settled(rig.profile)
    first = (_reset_arguments, _one_kind, what_the_limit_counts, _plain_steps)
    for question in (*first, _mode, _mask, _seed_list, _text):
        if not rig.profile.traits.closed:
            with suppress(Avoided):
                rig.profile = question(rig)
            yield settled(rig.profile)
    if rig.profile.traits.closed:
        yield from survey_closed(rig, overrides)


def _identify(rig: Rig, overrides: Mapping[str, Any]) -> Profile:
    """Find the plainest probes that the subject takes, and read what it declares."""
    errors: dict[str, SubjectRaised] = {}
    built = []
    multiples = [overrides["width_multiple"]] if "width_multiple" in overrides else [1, 2, 4, 8]
    guesses = [(m, overrides.get("reward_size"), pair) for m in multiples for pair in PLAIN]
    if rig.profile.edition >= 2 and "reward_size" not in overrides:
        # A batch for several objectives reads its sub-envs' `reward_space`.
        guesses.append((multiples[0], OBJECTIVES, PLAIN[0]))
    for multiple, size, (observation, action) in guesses:
        guess = replace(Traits(**overrides), width_multiple=multiple, reward_size=size)
        base = rig.profile = Profile(guess, guess, observation, action, edition=rig.profile.edition)

        def read(run: Run, base: Profile = base) -> None:
            declared = replace(run.subject.traits, **overrides)
            told = replace(base, declared=declared, traits=declared)
            tried = {name: getattr(base.traits, name) for name in ("width_multiple", "reward_size")}
            built.append(learn(told, **tried))

        try:
            # Six rows tell a multiple of two from a multiple of four.
            run, raised = try_calls(
                rig, LIVE * (2 if multiple == 2 else 1), [Reset(11), Step()], read
            )
        except Avoided:
            run, raised = None, None
        if built and raised is None:
            seen = run and run.records[-1].results[0]
            with suppress(Avoided):
                return with_reward_size(replace(rig, profile=built[-1]), seen and seen.reward)
            return built[-1]
        if raised and isinstance(raised.error, CannotCheck):
            raise raised.error
        if raised and multiple == multiples[0]:
            errors.setdefault(f"{type(raised.error).__name__}: {str(raised.error)[:200]}", raised)
    if built:
        return built[0]
    # A wrapper for images refuses the first probe for a good reason, and a later one for the real.
    first, *others = errors
    later = "".join(f"\nWith other spaces: {text}" for text in others)
    raise CannotCheck(f"{str(cannot_build(errors[first])).rstrip()}{later}")


def _reset_arguments(rig: Rig) -> Profile:
    """Go on without a seed or options that are refused, so that one clause fails and not all."""
    options = {"level": 3} if rig.profile.traits.options else None

    def refused(*calls: Call) -> bool:
        return try_calls(rig, LIVE, calls)[1] is not None

    if not refused(Reset(11, options=options)) or refused(Reset()):
        return rig.profile
    traits, notes = rig.profile.traits, []
    if refused(Reset(11)):
        traits = replace(traits, seeding=Seeding.NONE, seed_list=False)
        notes.append("It refuses a seed, so it is checked without one.")
    if refused(Reset(options=options)):
        traits = replace(traits, options=False)
        notes.append("It refuses reset options, so it is checked without them.")
    return learn(replace(rig.profile, traits=traits), *notes)


def _one_kind(rig: Rig) -> Profile:
    """A wrapper that refuses a float Box is there to change images, or the entries of a Dict."""
    profile, traits = rig.profile, rig.profile.traits
    plainest = profile.observation == PLAIN[0][0]
    if plainest or not traits.wrapper or traits.changes_observations is not None:
        return profile
    if isinstance(profile.observation, dict):
        richer: Layout = {**profile.observation, "image": "image"}
        if try_calls(rig, counters(2, 2, 2, observation=richer), [Reset(11), Step()])[1] is None:
            profile = replace(profile, observation=richer)
    return learn(profile, note_on_changes(["changes_observations"]), changes_observations=True)


def _plain_steps(rig: Rig) -> Profile:
    """Whether the probes' values come through, how seeds arrive, and what a start costs."""
    before, started, profile = descendants(), own_time(), rig.profile

    def measure(run: Run) -> None:
        nonlocal profile
        workers, seconds = len(descendants() - before), own_time() - started
        profile = replace(profile, workers_per_row=workers / len(run.probes))
        profile = replace(profile, start_seconds=profile.start_seconds or seconds)
        if workers or profile.start_seconds > SLOW_SECONDS:
            profile = learn(profile, slow_start=True)

    run, raised = try_calls(rig, LIVE, [Reset(11), *steps(4)], measure)
    if profile.traits.slow_start is None:
        try_calls(rig, LIVE * 2, [Reset(11)], measure)  # only a wider batch may start workers
    if raised:
        return profile
    if not any(visited for record in run.records for visited in record.visited):
        note = "It never calls the probes that it is given, so it is checked as a closed subject."
        return replace(learn(profile, note), traits=replace(profile.traits, closed=True))
    given = [[state.seed for state in v if state.seed is not None] for v in run.records[0].visited]
    offset = all(seeds[-1:] == [11 + row] for row, seeds in enumerate(given))
    profile = learn(profile, seeding=Seeding.OFFSET if offset else Seeding.DISTINCT)
    changed = changed_on_purpose(run)
    if profile.traits.wrapper and not changed["changes_rewards"]:
        changed["changes_rewards"] = clips_rewards(rig)
    names = [n for n, is_so in changed.items() if is_so and getattr(profile.traits, n) is None]
    return learn(profile, *([note_on_changes(names)] if names else []), **changed)


def _mode(rig: Rig) -> Profile:
    """The mode that every row follows, whether it ends alone or with others, and by either flag."""
    together = [Probe((2,)), Probe((2,), (Ending.TRUNCATED,)), Probe((2,))]
    calls = [Reset(11), *steps(3)]
    tries = [try_calls(rig, probes, calls) for probes in (together, counters(ENDLESS, 2, ENDLESS))]
    tries = [(run, raised) for run, raised in tries if len(run.records) >= 3]
    modes = {mode for run, raised in tries for mode in _modes_seen(run, raised is not None)}
    observed = modes.pop() if len(modes) == 1 else None
    ending = [seen for run, _ in tries for seen in run.records[2].results if seen]
    profile = learn(rig.profile, episode_statistics=any(map(reported_statistics, ending)))
    shown = any(seen.final_observation is not None for seen in ending)
    profile = learn_finals(profile, observed, shown)
    traits = replace(profile.traits, autoreset=observed or profile.declared.autoreset)
    return replace(profile, traits=traits, observed_mode=observed)


def _modes_seen(run: Run, raised: bool) -> set[Autoreset | None]:
    profile, declared = run.rig.profile, run.rig.profile.declared.autoreset

    def place(tick: int, row: int) -> str | None:
        if tick == len(run.records):
            return None
        seen, visited = run.records[tick].results[row], run.records[tick].visited[row]
        shown = (
            seen
            and not profile.traits.changes_observations
            and describe_stamp(seen.observation, row)
        )
        if shown:
            return shown
        return (
            f"episode {visited[-1].episode}, step {visited[-1].step}"
            if visited
            else place(tick - 1, row)
        )

    def mode_of(row: int) -> Autoreset | None:
        start = run.records[0].visited[row]
        now = start[-1].episode if start else 0
        state, traits = State(row, episode=0), replace(profile.traits, autoreset=Autoreset.DISABLED)
        one = model.visits(traits, run.probes[row], state, Step(), 1)[-1]
        two = model.visits(traits, run.probes[row], one, Step(), 2)[-1]
        ended, first = f"episode {now}, step {two.step}", f"episode {now + 1}, step 0"
        waits = declared in (None, Autoreset.DISABLED)
        return {
            (first, f"episode {now + 1}, step {one.step}"): Autoreset.SAME_STEP,
            (ended, first): Autoreset.NEXT_STEP,
            (ended, f"episode {now}, step {two.step + 1}"): Autoreset.DISABLED,
            (ended, ended): Autoreset.DISABLED if waits else None,
            (ended, None): Autoreset.DISABLED if waits and raised else None,
        }.get((place(2, row) or "", place(3, row)))

    return {mode_of(row) for row, probe in enumerate(run.probes) if probe.lengths == (2,)}


def _mask(rig: Rig) -> Profile:
    if rig.profile.traits.partial_reset is not None:
        return rig.profile
    run, raised = try_calls(rig, LIVE, [Reset(11), Step(), Reset(rows=(1,))])
    if raised:
        return learn(rig.profile, partial_reset=False)
    before, after = run.records[1:]
    rows = zip(before.results, after.results, after.visited, strict=True)
    ignored = all(
        visited and old and new and difference(old.observation, new.observation)
        for old, new, visited in rows
    )
    return replace(learn(rig.profile, partial_reset=not ignored), ignores_mask=ignored)


def _seed_list(rig: Rig) -> Profile:
    if rig.profile.traits.seed_list is not None:
        return rig.profile
    if rig.profile.traits.seeding is Seeding.NONE:
        return learn(rig.profile, seed_list=False)
    width = len(fit_probes(LIVE, rig.profile))
    _, raised = try_calls(rig, LIVE, [Reset(tuple(range(7, 7 + width * 3, 3)))])
    return learn(rig.profile, seed_list=raised is None)


def _text(rig: Rig) -> Profile:
    if rig.profile.traits.text is not None:
        return rig.profile
    layouts: tuple[Layout, ...] = ("text", {"mission": "text", "view": "control"})
    probes = (counters(2, 5, 5, observation=layout, action=layout) for layout in layouts)
    accepted = all(try_calls(rig, batch, [Reset(11), *steps(2)])[1] is None for batch in probes)
    return learn(rig.profile, text=accepted)
