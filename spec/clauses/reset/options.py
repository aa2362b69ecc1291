"""reset: the options of a reset."""

from __future__ import annotations

from vecspec.spec.bench import Bench
from vecspec.spec.blame import Channel, Situation, on
from vecspec.spec.clause import MUST, SHOULD, clause, driven
from vecspec.spec.clauses import needs
from vecspec.spec.program import Program, Reset, Step, counters, program, steps
from vecspec.spec.verdicts import Basis, Unsupported


def require_accepted(bench: Bench, reset: Reset) -> None:
    """Make a reset as it stands, even if the survey has found that the subject refuses it."""
    with bench.open(counters(5, 7, 11)) as run:
        bench.play(run, Reset())
        run.play(reset)
        bench.required = True


@clause("reset/options-are-accepted", SHOULD)
class OptionsAreAccepted:
    """A subject whose interface takes reset options accepts them.

    Code that was written for that interface passes them.

    Example: `reset(options={"level": 3})` raises a `TypeError` on a Gymnasium vector env.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        if not bench.profile.declared.options:
            raise Unsupported(f"needs {needs.OPTIONS.text}")
        require_accepted(bench, Reset(options={"level": 3}))


@clause("reset/options-reach-reset-rows", MUST, needs=[needs.OPTIONS])
class OptionsReachResetRows:
    """The options of a reset reach every row that it restarts.

    Options choose the task or its difficulty. A row that misses them trains on something else.

    Example: `reset(options={"level": 3})` gives the level to row 0, and no options to the others.
    """

    answers_for = on(Situation.ANY, Channel.OPTIONS)
    first, second = {"level": 3}, {"level": 0, "goal": {"x": 0.5, "name": "far"}}
    calls = (Reset(options=first), Step(), Reset(seed=2, options=second), Step())
    masked = (Reset(rows=(0, 2), options=first), Step(), Reset(7, (1,), second), Step())
    witnesses = (Program(counters(5, 7, 11), (*calls, *masked)),)


@clause("reset/options-do-not-persist", MUST, needs=[needs.OPTIONS])
class OptionsDoNotPersist:
    """Options apply to the reset that was given them, and to no later one.

    Otherwise a setting for one episode, such as a fixed start for an evaluation, stays on.

    Example: After one `reset(options={"level": 3})`, every autoreset passes level 3 as well.
    """

    answers_for = on(Situation.ANY, Channel.STALE_OPTIONS)
    options = {"level": 3}
    masked = (Reset(rows=(0,), options=options), Reset(rows=(1,)), *steps(4))
    calls = (Reset(options=options), *steps(5), Reset(), Step(), *masked)
    witnesses = (program(counters(2, 3), *calls),)
