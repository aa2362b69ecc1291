"""Fits a program to a subject's dialect, so that one witness serves every subject."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

from vecspec.spec import model
from vecspec.spec.bench import Profile
from vecspec.spec.probes.counters import Probe, State
from vecspec.spec.program import Call, Overwrite, Program, Reset, Step
from vecspec.spec.traits import Autoreset, Seeding, Traits


def fit_probes(probes: tuple[Probe, ...], profile: Profile) -> tuple[Probe, ...]:
    """Give the probes the layouts, and the batch a width, that the subject takes."""
    traits = profile.traits

    def fit_probe(probe: Probe) -> Probe:
        if probe.observation == "stamp" or traits.changes_observations:
            probe = replace(probe, observation=profile.observation)
        if probe.action == "control" or traits.changes_actions:
            probe = replace(probe, action=profile.action)
        return replace(probe, reward_size=traits.reward_size) if traits.reward_size else probe

    width = len(probes) + -len(probes) % (traits.width_multiple or 1)
    return tuple(map(fit_probe, itertools.islice(itertools.cycle(probes), width)))


def fit(program: Program, profile: Profile, *, padded: bool = True) -> Program | None:
    """The program without what the subject does not claim; `None` if that is one of its spaces.

    A program that is to show a refused width is not `padded` to an accepted one.
    """
    traits, probes = profile.traits, fit_probes(program.probes, profile)
    probes = probes if padded else probes[: program.width]
    layouts = (layout for probe in probes for layout in (probe.observation, probe.action))
    if not all(traits.takes(layout) for layout in layouts):
        return None
    calls = [call for given in program.calls for call in fit_call(given, traits, len(probes))]
    if not calls or not isinstance(calls[0], Reset) or calls[0].rows is not None:
        calls.insert(0, Reset())
    if traits.autoreset is Autoreset.DISABLED:
        calls = list(_with_explicit_resets(calls, probes, traits))
    return Program(probes, tuple(calls))


def fit_call(call: Call, traits: Traits, width: int) -> Iterator[Call]:
    if isinstance(call, Reset):
        masked, seed = call.rows is not None, call.seed
        if masked and not traits.partial_reset:
            return
        if traits.seeding is Seeding.NONE or (masked and traits.separate_seeding):
            seed = None
        elif isinstance(seed, tuple):
            seed = (*seed, *range(900, 900 + width - len(seed))) if traits.seed_list else seed[0]
        yield Reset(seed, call.rows, call.options if traits.options else None)
    elif not (isinstance(call, Overwrite) and traits.lends_buffers):
        yield call


def _with_explicit_resets(
    calls: list[Call], probes: tuple[Probe, ...], traits: Traits
) -> Iterator[Call]:
    """Without autoreset, a caller restarts the ended rows before it steps again."""
    states = [State(row) for row in range(len(probes))]
    for call in calls:
        over = tuple(s.row for s in states if model.ended(traits, probes[s.row], s))
        needed = over and isinstance(call, Step)
        for made in (
            [Reset(rows=over if traits.partial_reset else None), call] if needed else [call]
        ):
            states = model.advance(traits, probes, states, made, 0)
            yield made
