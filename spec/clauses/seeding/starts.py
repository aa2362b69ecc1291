"""seeding: what else is drawn: each episode's start, and random actions."""

from __future__ import annotations

from typing import Any

from vecspec.spec.bench import Bench
from vecspec.spec.clause import SHOULD, clause, closed, driven
from vecspec.spec.clauses import needs
from vecspec.spec.closed.chance import reseeding
from vecspec.spec.closed.lab import Lab
from vecspec.spec.program import Reset, counters
from vecspec.spec.subject import SamplesActions
from vecspec.spec.values import difference, snapshot
from vecspec.spec.verdicts import Basis, Divergence, Unsupported


@clause("seeding/episodes-begin-differently", SHOULD, needs=[needs.CLOSED], edition=2)
class EpisodesBeginDifferently:
    """Where rows begin differently from each other, a row does not begin every episode alike.

    Otherwise the learner sees as many starts as there are rows. Some libraries keep each row's
    first state on purpose, since drawing another is costly.

    Example: Each row's start is drawn once, and every autoreset puts the row back there.
    """

    @closed(Basis.CHANCE)
    def rows_draw_their_starts_again(lab: Lab) -> Divergence | None:
        return reseeding.starts_stand_still(lab)


@clause("seeding/action-spaces-follow-the-seed", SHOULD, needs=[needs.SEEDS], edition=2)
class ActionSpacesFollowTheSeed:
    """Seeding the batch seeds the sub-envs' action spaces, where the library offers those for
    sampling.

    A collector draws its random warm-up from them, so two runs with one seed part at once.

    Example: Two batches are seeded with 11, and the actions that are sampled from their sub-envs'
    spaces differ.
    """

    @driven(Basis.EXACT)
    def check(bench: Bench) -> None:
        def draw() -> Any:
            with bench.open(counters(3, 3)) as run:
                if not isinstance(subject := run.subject, SamplesActions):
                    raise Unsupported("needs the sub-envs' action spaces")
                bench.play(run, Reset(seed=11))
                with bench.rig.calling("sampling the action spaces"):
                    return snapshot([subject.sample_actions() for _ in range(8)])

        bench.require_no(
            difference(draw(), draw()), "Two instances with one seed drew other actions"
        )
