"""reset: what a full or masked reset does."""

from __future__ import annotations

from vecspec.spec import needs
from vecspec.spec.bench import Bench
from vecspec.spec.clause import MUST, SHOULD, clause
from vecspec.spec.finding import Unsupported
from vecspec.spec.probe import ENDLESS
from vecspec.spec.program import Program, Reset, Step, counters, program, steps
from vecspec.spec.topics import Channel, Situation, on
from vecspec.spec.witnesses import EVERY_ENDING, interleavings

CALLS = (Channel.STEPS, Channel.RESTARTS, Channel.RAISED)
FIRST_STEP = (Channel.STEPS, Channel.RAISED, Channel.OBSERVATION)


@clause(
    "reset/full-reset-restarts-every-row",
    MUST,
    answers_for=[
        *on((Situation.FIRST_RESET, Situation.FULL_RESET), *CALLS),
        *on(Situation.FULL_RESET, Channel.OBSERVATION),
    ],
)
def full_reset_restarts_every_row(bench: Bench) -> None:
    """A full reset restarts every row once, and returns its first observation.

    A row that is skipped carries its old episode on. A row that is reset twice loses an episode,
    and no longer matches a single env with the same seed.
    """
    calls = (Step(), Reset(), Reset(), *steps(2), Reset(), *steps(3), Reset(), Step())
    bench.run(program(counters(2, 3, ENDLESS), *calls, Reset(rows=(1,)), Reset(), Step()))


@clause(
    "reset/full-reset-cancels-autoreset",
    MUST,
    answers_for=on(Situation.CANCELLED_BY_RESET, *FIRST_STEP),
    needs=[needs.WAITS_AFTER_END],
)
def full_reset_cancels_autoreset(bench: Bench) -> None:
    """A full reset cancels any pending autoreset.

    Otherwise the first step after the reset drops its action and restarts the row again, and the
    learner stores a transition that never happened.
    """
    for reset in (Reset(), Reset(seed=3)):
        probes = counters(2, 5, 2, endings=EVERY_ENDING)
        bench.run(program(probes, *[*steps(2), reset] * 3, *steps(2)))


@clause(
    "reset/mask-restarts-chosen-rows",
    MUST,
    needs=[needs.PARTIAL_RESET],
    answers_for=on(Situation.CHOSEN, *CALLS, Channel.OBSERVATION),
)
def mask_restarts_chosen_rows(bench: Bench) -> None:
    """A masked reset restarts each chosen row once, and returns its first observation.

    Otherwise the caller starts a new episode on a row that is still in its old one.
    """
    masks = [(0,), (3,), (1, 2), (0, 3), (1, 2, 3)]
    calls = [call for rows in masks for call in (Step(), Reset(rows=rows))]
    bench.run(program(counters(*[ENDLESS] * 4), *calls, Reset(rows=(1,)), Step()))
    if not bench.traits.slow_start:  # a mask that is packed into bits
        bench.run(program(counters(*[ENDLESS] * 9), Step(), Reset(rows=(8,)), Step()))


@clause(
    "reset/mask-spares-other-rows",
    MUST,
    needs=[needs.PARTIAL_RESET],
    answers_for=[
        *on(Situation.SPARED, Channel.STEPS, Channel.RESTARTS),
        *on(Situation.AFTER_SPARED, *CALLS, Channel.OBSERVATION, Channel.RESEED),
    ],
)
def mask_spares_other_rows(bench: Bench) -> None:
    """A masked reset leaves the state and random stream of the rows outside the mask as they were.

    Otherwise a live episode is cut short with no done flag, and the learner bootstraps across the
    cut.
    """
    calls = (Step(), Reset(rows=(1,)), Step(), Reset(seed=4, rows=(0,)), *steps(2))
    bench.run(program(counters(9, 7, 11), *calls, Reset(rows=(0, 2)), Step()))
    bench.run(program(counters(9, 7, 11), Step(), Reset(rows=()), Step()), may_refuse=True)
    if not bench.traits.tensordict:  # its calls cost ten times as much
        bench.run(interleavings())


@clause(
    "reset/mask-keeps-last-observation",
    MUST,
    needs=[needs.PARTIAL_RESET, needs.SAME_OBSERVATIONS],
    answers_for=on(Situation.SPARED, Channel.OBSERVATION),
)
def mask_keeps_last_observation(bench: Bench) -> None:
    """Where a masked reset returns a row outside the mask, it returns that row's last observation.

    The policy acts on what the reset returns. A zeroed or older observation gives a live row an
    action that was chosen for another state.
    """
    calls = (Reset(rows=(0,)), *steps(2), Reset(rows=(1,)), Reset(rows=(0,)), Step())
    trial = bench.run(program(counters(5, 7, 2), *calls, Reset(rows=(1,)), Step()))
    if trial and any(None in record.results for record in trial.run.records):
        raise Unsupported("a masked reset returns only the chosen rows")


@clause(
    "reset/mask-cancels-autoreset",
    MUST,
    needs=[needs.PARTIAL_RESET, needs.WAITS_AFTER_END],
    answers_for=on(Situation.CANCELLED_BY_MASK, *FIRST_STEP),
)
def mask_cancels_autoreset(bench: Bench) -> None:
    """A masked reset cancels the pending autoreset of the rows that it restarts.

    Otherwise such a row is restarted a second time, in place of its first step.
    """
    probes = counters(2, 9, 2, endings=EVERY_ENDING)
    bench.run(program(probes, *[*steps(2), Reset(rows=(0, 2))] * 3, *steps(2)))


@clause(
    "reset/mask-keeps-pending-autoreset",
    MUST,
    needs=[needs.PARTIAL_RESET, needs.NEXT_STEP],
    answers_for=on(Situation.AUTORESET_AFTER_SPARED, *CALLS, Channel.OBSERVATION),
)
def mask_keeps_pending_autoreset(bench: Bench) -> None:
    """A masked reset leaves the pending autoreset of the rows outside the mask in place.

    Otherwise an ended row is stepped past its end.
    """
    probes = counters(2, ENDLESS, 2, endings=EVERY_ENDING)
    bench.run(program(probes, *[*steps(2), Reset(rows=(1,)), Step()] * 3, Step()))
    bench.run(program(counters(2, 2, 2), *steps(2), Reset(rows=(1,)), *steps(2)))


@clause(
    "reset/full-mask-equals-full-reset",
    MUST,
    needs=[needs.PARTIAL_RESET],
    answers_for=on(Situation.FULL_MASK, *CALLS, Channel.OBSERVATION),
)
def full_mask_equals_full_reset(bench: Bench) -> None:
    """A mask that is set for every row does what a full reset does.

    A loop that resets its ended rows passes such a mask whenever they all end together.
    """
    width = bench.width(3)
    every = Reset(rows=tuple(range(width)))
    bench.run(program(counters(*[2] * width), Step(), every, *steps(2), every, *steps(2)))


@clause(
    "reset/empty-mask-is-accepted",
    SHOULD,
    needs=[needs.PARTIAL_RESET],
    answers_for=on(Situation.EMPTY_MASK, Channel.RAISED),
)
def empty_mask_is_accepted(bench: Bench) -> None:
    """A mask that is set for no row is accepted, and does nothing.

    The plainest loop resets its ended rows after every step, and after most steps there are none.
    """
    bench.run(program(counters(2, 5), Step(), Reset(rows=()), Step(), Reset(rows=()), *steps(2)))


@clause("reset/mask-is-honoured-or-refused", SHOULD)
def mask_is_honoured_or_refused(bench: Bench) -> None:
    """A subject without partial reset refuses a mask, and does not restart every row in silence.

    Code that was written for a subject with masks would cut every live episode short.
    """
    if not bench.profile.ignores_mask and not bench.traits.partial_reset:
        raise Unsupported("needs a subject that takes a mask")
    with bench.open(counters(5, 7, 11)) as run:
        bench.play(run, Reset(seed=11), Step())
        run.play(Reset(rows=(1,)))
        message = "The mask was accepted, and the rows outside it were restarted as well."
        bench.require(not bench.profile.ignores_mask, message, row=0)


def require_accepted(bench: Bench, reset: Reset) -> None:
    """Make a reset as it stands, even if the survey has found that the subject refuses it."""
    with bench.open(counters(5, 7, 11)) as run:
        bench.play(run, Reset())
        run.play(reset)
        bench.required = True


@clause("reset/options-are-accepted", SHOULD)
def options_are_accepted(bench: Bench) -> None:
    """A subject whose interface takes reset options accepts them.

    Code that was written for that interface passes them.
    """
    if not bench.profile.declared.options:
        raise Unsupported(f"needs {needs.OPTIONS.text}")
    require_accepted(bench, Reset(options={"level": 3}))


@clause(
    "reset/options-reach-reset-rows",
    MUST,
    needs=[needs.OPTIONS],
    answers_for=on(Situation.ANY, Channel.OPTIONS),
)
def options_reach_reset_rows(bench: Bench) -> None:
    """The options of a reset reach every row that it restarts.

    Options choose the task or its difficulty. A row that misses them trains on something else.
    """
    first, second = {"level": 3}, {"level": 0, "goal": {"x": 0.5, "name": "far"}}
    calls = (Reset(options=first), Step(), Reset(seed=2, options=second), Step())
    masked = (Reset(rows=(0, 2), options=first), Step(), Reset(7, (1,), second), Step())
    bench.run(Program(counters(5, 7, 11), (*calls, *masked)))


@clause(
    "reset/options-do-not-persist",
    MUST,
    needs=[needs.OPTIONS],
    answers_for=on(Situation.ANY, Channel.STALE_OPTIONS),
)
def options_do_not_persist(bench: Bench) -> None:
    """Options apply to the reset that was given them, and to no later one.

    Otherwise a setting for one episode, such as a fixed start for an evaluation, stays on.
    """
    options = {"level": 3}
    masked = (Reset(rows=(0,), options=options), Reset(rows=(1,)), *steps(4))
    calls = (Reset(options=options), *steps(5), Reset(), Step(), *masked)
    bench.run(program(counters(2, 3), *calls))
