"""What a task carries from one episode to the next, which only a seeded reset clears."""

from __future__ import annotations

from vecspec.spec.closed import limits, runs
from vecspec.spec.closed.chance import numbers
from vecspec.spec.closed.exact import history, pasts
from vecspec.spec.closed.lab import Lab, shared
from vecspec.spec.closed.relation import if_possible, require, unless_broken
from vecspec.spec.program import Reset
from vecspec.spec.traits import Seeding
from vecspec.spec.verdicts import Basis, Divergence


@shared
def carried_over(lab: Lab) -> Divergence | None:
    """Resets after whole episodes, or after other steps, against those of a new instance."""
    require(lab.traits.seeding is not Seeding.NONE, "its reset takes no seed")
    unless_broken(lab, history.forgets_resets, history.forgets_steps)
    script = runs.opening(lab, far=True)
    run = lab.play([*script, *[Reset()] * limits.ENOUGH])
    places = [(tick, row) for tick in range(len(script), len(run.frames)) for row in lab.rows]
    if found := if_possible(numbers.outside_the_spread, lab, run, places):
        lab.basis = Basis.CHANCE
        return found
    return pasts.after_reset(lab, Reset())


def has_curriculum(lab: Lab) -> bool:
    """Then a later episode need not begin as the sampled ones do."""
    return lab.edition >= 2 and if_possible(carried_over, lab) is not None
