"""What a program has beyond plain counters, as causes that a clause can answer for."""

from __future__ import annotations

from vecspec.spec.layouts import kinds, space_of
from vecspec.spec.probe import Ending, Quirk
from vecspec.spec.program import Overwrite, Program, Reset
from vecspec.spec.rig import Profile
from vecspec.spec.topics import Cause, Feature


def has_unlike_rows(program: Program) -> bool:
    first, *others = ((probe.observation, probe.action) for probe in program.probes)
    return any(other != first for other in others)


def features(program: Program, profile: Profile) -> tuple[Cause, ...]:
    """The program's features, those most likely to explain a divergence first."""
    probes = program.probes
    seeds = [call.seed for call in program.calls if isinstance(call, Reset)]
    masks = [c.rows for c in program.calls if isinstance(c, Reset) and c.rows is not None]
    lists = [seed for seed in seeds if isinstance(seed, tuple)]
    observations = [p.observation for p in probes if p.observation != profile.observation]
    actions = [p.action for p in probes if p.action != profile.action]
    present: dict[Cause, object] = {
        Feature.OVERWRITE: Overwrite() in program.calls,
        Feature.UNLIKE_ROWS: has_unlike_rows(program),
        **{quirk: any(quirk in probe.quirks for probe in probes) for quirk in Quirk},
        **{kind: True for one in observations[:1] for kind in kinds(one, profile.observation)},
        **{kind: True for one in actions[:1] for kind in kinds(one, profile.action)},
        Feature.OBSERVATION_SPACE: observations,
        Feature.ACTION_SPACE: actions,
        Feature.TRUNCATION: any(set(probe.endings) != {Ending.TERMINATED} for probe in probes),
        Feature.SEED_ZERO: 0 in seeds or any(0 in seed for seed in lists),
        Feature.SEED_LIST: lists,
        Feature.SPARING_MASK: any(len(rows) < program.width for rows in masks),
    }
    return tuple(cause for cause, holds in present.items() if holds)


_HABITS = {
    Quirk.REUSES_ARRAYS: "write every observation into the same arrays",
    Quirk.REUSES_INFO: "refill one info dict",
    Quirk.ARRAY_LIKES: "return lists and array-likes",
    Quirk.REVERSED_KEYS: "give and get their dicts in reverse key order",
    Quirk.STRIDED: "give and get arrays that are not contiguous",
    Quirk.MIXED_SCALARS: "return rewards and flags of different types",
    Quirk.MIXED_INFOS: "give one info key in different numeric types",
    Quirk.SPARSE_INFOS: "give nested info keys that come and go",
    Quirk.SPARSE_REWARDS: "pay 0 at most steps",
    Quirk.EXTREME_REWARDS: "pay very large and very small rewards",
    Quirk.NON_FINITE_REWARDS: "pay infinite and NaN rewards",
    Quirk.WILD_ACTIONS: "are given actions beyond the bounds of their space",
    Quirk.STRAGGLES: "answer late in row 0",
}


def describe_probes(program: Program, profile: Profile) -> str:
    """What a table of calls does not show about the probes, as sentences to append."""
    told = [f"The probes {_HABITS[quirk]}." for quirk in program.probes[0].quirks]
    for name in ("observation", "action"):
        layouts = [getattr(probe, name) for probe in program.probes]
        if any(layout != getattr(profile, name) for layout in layouts):
            spaces = dict.fromkeys(" ".join(str(space_of(layout)).split()) for layout in layouts)
            told.append(f"The probes' {name} space is {' or '.join(spaces)}.")
    return "".join(f" {sentence}" for sentence in told)
