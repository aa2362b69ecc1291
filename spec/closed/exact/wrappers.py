"""A wrapper that changes observations must change the final ones too."""

from __future__ import annotations

from vecspec.spec.blame import Channel
from vecspec.spec.closed import runs
from vecspec.spec.closed.dialect.repeating import (
    after_history,
    own_channels,
    stepped_history,
    tolerance,
)
from vecspec.spec.closed.differences import differences, distance, equal
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.recording import point_of
from vecspec.spec.program import Reset
from vecspec.spec.values import difference
from vecspec.spec.verdicts import Divergence, NotExercised


def unscaled(lab: Lab) -> Divergence | None:
    """Running statistics that change all observations must change the final ones too."""
    if Channel.OBSERVATION in own_channels(lab):
        raise NotExercised("it keeps no running statistics")
    main, allowed = runs.main(lab), tolerance(lab)
    used, shift = after_history(lab, stepped_history(lab), far=True)
    ends = [e for e in runs.endings(lab, main) if e.tick + shift < len(used.frames)][:8]
    if not ends or differences(
        main, used, allowed, channels=[Channel.FLAGS], start=shift, shift=shift
    ):
        raise NotExercised("no episode was played twice")
    for tick, row in ((ending.tick, ending.row) for ending in ends):
        new, old = main.at(tick, row), used.at(tick + shift, row)
        if distance(point_of(new.final), point_of(old.final)) or equal(new.point, old.point):
            return None
    message = "the running statistics scale the observations, and leave the final ones as they are"
    return main.divergence(ends[0].tick, ends[0].row, message)


def untransformed(lab: Lab) -> Divergence | None:
    """A wrapper must show a final observation as it shows it when the episode goes on."""
    if lab.rig.source.takes == "num_envs" or not lab.traits.options:
        raise NotExercised("the kit cannot make its episodes longer")
    if Channel.OBSERVATION not in own_channels(lab):
        raise NotExercised("running statistics change the observations")
    main = runs.main(lab)
    firsts = [ending for ending in runs.endings(lab, main) if ending.began == 0]
    steps = main.script[1 : max(ending.tick for ending in firsts) + 1]
    longer = lab.play([Reset(lab.seed, options={"linger": True}), *steps])
    for tick, row in ((ending.tick, ending.row) for ending in firsts):
        ended, going = main.at(tick, row), longer.at(tick, row)
        alike = equal(main.at(tick - 1, row).point, longer.at(tick - 1, row).point)
        problem = difference(going.observation, ended.final, tolerance=tolerance(lab))
        if problem and alike and not going.ended and ended.final is not None:
            message = f"the final observation is not transformed as the others are: {problem}"
            return main.divergence(tick, row, message)
    return None
