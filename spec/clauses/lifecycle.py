"""lifecycle: errors, misuse, closing and attributes."""

from __future__ import annotations

import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from vecspec.spec import needs
from vecspec.spec.bench import Bench
from vecspec.spec.clause import MUST, SHOULD, clause
from vecspec.spec.finding import NotExercised, SubjectRaised, Unsupported
from vecspec.spec.probe import Probe
from vecspec.spec.probe_env import ProbeEnv
from vecspec.spec.processes import descendants, survivors
from vecspec.spec.program import Reset, Step, counters
from vecspec.spec.run import Run
from vecspec.spec.subject import ForwardsCalls, HasAttributes, SetsAttributes
from vecspec.spec.topics import Channel, Situation, on
from vecspec.spec.traits import Autoreset
from vecspec.spec.trees import difference, snapshot
from vecspec.spec.witnesses import LIVE

ALARM = "the probe was told to fail here"
# A hang on these calls is one fault, whichever clause made them.
REACHES_THE_CALLER = "lifecycle/error-reaches-the-caller"
WRONG_LENGTH = "lifecycle/wrong-length-is-refused"


class _FailingEnv(ProbeEnv):
    """Raises once in one row: in the first call of one kind after the file `fuse` appears.

    Until then it is sound, since a subject may try out its sub-envs while it starts.
    """

    def __init__(
        self, *arguments: Any, row: int, call: str, kind: type[Exception], fuse: Path
    ) -> None:
        super().__init__(*arguments)
        self._fails_at, self._kind, self._fuse = call if self.row == row else None, kind, fuse

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._fail("reset", self.probe_state.step > 0)
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        self._fail("step", True)
        return super().step(action)

    def _fail(self, call: str, due: bool) -> None:
        if due and call == self._fails_at and self._fuse.exists():
            self._fails_at = None  # so that a retry hides it
            self.record("raised")
            raise self._kind(ALARM)


def _without_row_one(probe: Probe, row: int, journal_path: str) -> ProbeEnv:
    if row == 1:
        raise RuntimeError(ALARM)
    return ProbeEnv(probe, row, journal_path)


def _provoke_errors(bench: Bench) -> Iterator[tuple[str, BaseException | None]]:
    """Make a sub-env raise in each kind of call, and yield what the caller got."""
    # Subjects catch these classes for reasons of their own, such as trying an older API.
    cases: list[tuple[str, int, type[Exception]]] = [
        ("step", 2, RuntimeError),
        ("step", 0, ValueError),
        ("reset", 1, TypeError),
        ("autoreset", 2, RuntimeError),
    ]
    if not (bench.traits.slow_start or bench.traits.tensordict):
        kinds = (KeyError, IndexError, AssertionError, OSError, ZeroDivisionError)
        cases += [(during, 1, kind) for during in ("step", "reset", "autoreset") for kind in kinds]
    for during, row, kind in cases:
        if during == "autoreset" and not bench.traits.restarts:
            continue
        probes = counters(1, 1, 1) if during == "autoreset" else LIVE
        with TemporaryDirectory() as folder, ExitStack() as stack:
            fuse, call = Path(folder, "fuse"), during.removeprefix("auto")
            failing = partial(_FailingEnv, row=row, call=call, kind=kind, fuse=fuse)
            run = stack.enter_context(bench.open(probes, failing))
            waits = during == "autoreset" and bench.traits.autoreset is Autoreset.NEXT_STEP
            bench.play(run, Reset(seed=11), *[Step()] * (during == "reset"))
            fuse.touch()
            provoke = partial(_reset if during == "reset" else _step, blame=REACHES_THE_CALLER)
            error = provoke(run)
            if error is None and waits:
                error = provoke(run)
            if any(entry.event == "raised" for entry in run.entries()):
                yield f"Row {row} raised {kind.__name__} in its {during}", error


def _step(run: Run, width: int | None = None, blame: str = "") -> BaseException | None:
    label = "step" if width is None else f"step, actions for {width} of {len(run.probes)} rows"
    return run.attempt(label, partial(run.subject.step, run.actions(width)), blame)


def _reset(run: Run, seed: Any = None, mask: Any = None, blame: str = "") -> BaseException | None:
    given = {"seed": seed, "mask": None if mask is None else mask.tolist()}
    label = ", ".join(f"{name}={value}" for name, value in given.items() if value is not None)
    return run.attempt(f"reset({label})", partial(run.subject.reset, seed, mask, None), blame)


@clause(REACHES_THE_CALLER, MUST)
def error_reaches_the_caller(bench: Bench) -> None:
    """When a sub-env raises in its constructor, a step, a reset or an autoreset, a call raises too.

    A swallowed error leaves old data in that row, and a lost one leaves the caller waiting.
    """
    for what, error in _provoke_errors(bench):
        bench.require(error is not None, f"{what}, and the call returned as if it had not.")
    if not bench.traits.slow_start:  # a failed construction may leave workers that never end
        with suppress(SubjectRaised), bench.open(LIVE, _without_row_one) as run:
            message = "Row 1 raised in its constructor, and the batch was built and reset anyway."
            bench.require(_reset(run) is not None, message)


@clause("lifecycle/error-keeps-its-message", SHOULD)
def error_keeps_its_message(bench: Bench) -> None:
    """The error that the caller gets holds the sub-env's message.

    A bare `EOFError` from a dead worker does not say what to fix.
    """
    for what, error in _provoke_errors(bench):
        if error is not None:
            told = "".join(traceback.format_exception(error))
            bench.require(
                ALARM in told, f"{what} with {ALARM!r}, and the caller got {error!r:.300}."
            )


def _wrong_lengths(bench: Bench, lengths: Callable[[int], Any]) -> Iterator[tuple[Run, int]]:
    """A fresh, stepped instance for each wrong length, since a refusal may leave it unusable."""
    for length in lengths(bench.width(3)):
        with bench.open(LIVE) as run:
            bench.play(run, Reset(seed=11), Step())
            yield run, length


@clause(WRONG_LENGTH, MUST)
def wrong_length_is_refused(bench: Bench) -> None:
    """A step with too few or too many actions raises.

    `zip` drops the extra rows, and NumPy repeats a single action for all of them.
    """
    for run, length in _wrong_lengths(bench, lambda width: (width + 1, 1, width - 1)):
        message = f"Actions of length {length} for {len(run.probes)} rows were accepted."
        bench.require(_step(run, length) is not None, message)


@clause("lifecycle/refused-step-advances-no-row", SHOULD)
def refused_step_advances_no_row(bench: Bench) -> None:
    """When a batch of the wrong length is refused, no row has advanced.

    Otherwise a caller that catches the error goes on with some rows a step ahead.
    """
    for run, length in _wrong_lengths(bench, lambda width: (width + 1, width - 1)):
        if _step(run, length, blame=WRONG_LENGTH) is not None:
            if bench.traits.slow_start:
                time.sleep(0.1)  # workers may still be at it
            moved = sorted({e.state.row for e in run.entries() if e.event in ("step", "reset")})
            bench.require(not moved, f"The step was refused, but the rows {moved} had advanced.")


@clause("lifecycle/wrong-length-mask-is-refused", SHOULD, needs=[needs.PARTIAL_RESET])
def wrong_length_mask_is_refused(bench: Bench) -> None:
    """A reset whose mask is longer or shorter than the batch raises.

    Such a mask was made for another batch, so the rows that it picks are arbitrary.
    """
    for run, length in _wrong_lengths(bench, lambda width: (width + 1, width - 1)):
        if any(None in record.results for record in bench.play(run, Reset(rows=(0,)))):
            raise Unsupported("rows are chosen by their numbers, which have no length to check")
        message = f"A mask of length {length} for {len(run.probes)} rows was accepted."
        bench.require(_reset(run, mask=np.arange(length) != 1) is not None, message)


@clause("lifecycle/wrong-length-seeds-are-refused", SHOULD, needs=[needs.SEEDS, needs.SEED_LIST])
def wrong_length_seeds_are_refused(bench: Bench) -> None:
    """A reset whose list of seeds is longer or shorter than the batch raises.

    With a short list, the last rows are left unseeded or not reset at all.
    """
    for run, length in _wrong_lengths(bench, lambda width: (width + 1, width - 1)):
        message = f"A list of {length} seeds for {len(run.probes)} rows was accepted."
        bench.require(_reset(run, seed=list(range(length))) is not None, message)


@clause("lifecycle/step-before-reset-is-refused", SHOULD)
def step_before_reset_is_refused(bench: Bench) -> None:
    """A step before the first reset raises.

    The rows have no episode yet. Some libraries leave this guard to the sub-envs, and many
    sub-envs have none.
    """
    with bench.open(LIVE) as run:
        bench.require(_step(run) is not None, "A step before the first reset was accepted.")


def _closed(bench: Bench, run: Run) -> None:
    bench.play(run, Reset(seed=11), Step())
    if run.attempt("close", run.close) is not None:
        raise NotExercised("close failed")


@clause("lifecycle/use-after-close-is-refused", SHOULD)
def use_after_close_is_refused(bench: Bench) -> None:
    """A step or reset after close raises.

    Otherwise it returns what is left in the buffers, or drives a simulator that was shut down.
    """
    for name, use in (("step", _step), ("reset", _reset)):
        with bench.open(LIVE) as run:
            _closed(bench, run)
            bench.require(use(run) is not None, f"A {name} after close was accepted.")


@clause("lifecycle/close-reaches-every-row", MUST, answers_for=on(Situation.CLOSE, Channel.RAISED))
def close_reaches_every_row(bench: Bench) -> None:
    """Close returns, and has closed every sub-env.

    Sub-envs flush recordings and release simulators in `close`.
    """
    for probes in (LIVE, counters(1, 1, 2, 1, 1)):
        with bench.open(probes) as run:
            bench.play(run, Reset(seed=11))
            run.attempt("step", partial(run.subject.step, run.actions()))
            waiting = {entry.instance: entry.state.row for entry in run.entries()}
            if not waiting:
                raise NotExercised("the step did not reach the rows")
            run.close()
            for _ in range(40):  # a worker may close its rows just after it has answered
                closed = {entry.instance for entry in run.entries() if entry.event == "close"}
                waiting = {key: row for key, row in waiting.items() if key not in closed}
                if not waiting or not bench.traits.slow_start:
                    break
                time.sleep(0.05)
            rows = sorted(waiting.values())
            bench.require(not rows, f"Close returned, and the rows {rows} were never closed.")


@clause("lifecycle/close-may-be-repeated", SHOULD)
def close_may_be_repeated(bench: Bench) -> None:
    """A second close does nothing.

    A `finally` block, a context manager and a finaliser may each close the same env.
    """
    with bench.open(LIVE) as run:
        _closed(bench, run)
        error = run.attempt("close", run.subject.close)
        bench.require(error is None, f"The second close raised {error!r:.300}.")


@clause("lifecycle/close-leaves-no-process", MUST)
def close_leaves_no_process(bench: Bench) -> None:
    """After close, no process that the subject started is still running.

    A sweep that builds many envs runs out of memory, and a script never exits.
    """
    before = descendants()
    with bench.open(LIVE) as run:
        _closed(bench, run)
        left = survivors(before)
        bench.require(not left, f"{len(left)} of its processes still ran seconds after close.")


def _forwarding(bench: Bench, run: Run) -> HasAttributes:
    if not isinstance(run.subject, HasAttributes):
        raise Unsupported("attributes are not forwarded")
    bench.play(run, Reset(seed=11))
    return run.subject


@contextmanager
def _if_offered(bench: Bench, label: str) -> Iterator[None]:
    """An abstract base class forces these methods on a subject that has no use for them."""
    try:
        with bench.rig.calling(label):
            yield
    except SubjectRaised as raised:
        if isinstance(raised.error, NotImplementedError):
            raise Unsupported(str(raised)) from None
        raise


_FIVE = (Probe(),) * 5


@clause("lifecycle/attribute-reads-keep-row-order", MUST)
def attribute_reads_keep_row_order(bench: Bench) -> None:
    """Reading an attribute gives each row's current value, in row order.

    Values in order of arrival, or from a cache, are matched with the wrong rows.
    """
    with bench.open(_FIVE) as run:
        subject, rows = _forwarding(bench, run), range(len(run.probes))
        for count in (1, 2):
            bench.play(run, Step())
            with _if_offered(bench, "get_attr"):
                seen = [list(subject.get_attr(name)) for name in ("setting", "steps_taken")]
            expected = [
                [f"setting of row {row}" for row in rows],
                [s.step for s in run.judge.states],
            ]
            if not run.judge.lost:
                context = f"Reading `setting` and `steps_taken` after step {count}"
                bench.require_no(difference(expected, snapshot(seen)), context)


class _Reporter(ProbeEnv):
    def step(self, action: Any) -> Any:
        self.record(f"holds {self.setting!r}")
        return super().step(action)


@clause("lifecycle/attribute-writes-reach-each-row", MUST)
def attribute_writes_reach_each_row(bench: Bench) -> None:
    """Writing an attribute gives each sub-env its own value.

    A curriculum sets each row's difficulty in this way. A write that lands on a copy or on
    another row changes nothing, in silence.
    """
    with bench.open(_FIVE, _Reporter) as run:
        if not isinstance(subject := run.subject, SetsAttributes):
            raise Unsupported("attributes cannot be written")
        bench.play(run, Reset(seed=11))
        values = [f"value {row}" for row in range(len(run.probes))]
        with _if_offered(bench, "set_attr"):
            subject.set_attr("setting", list(values))
        _step(run)
        for event, _, state in run.entries():
            if event.startswith("holds"):
                message = f"Row {state.row} was given {values[state.row]!r}, and {event}."
                bench.require(event == f"holds {values[state.row]!r}", message)


@clause("lifecycle/calls-reach-each-row", MUST)
def calls_reach_each_row(bench: Bench) -> None:
    """A forwarded call reaches every row with its arguments, and the answers come in row order.

    Action masks and goals are fetched in this way.
    """
    with bench.open(_FIVE) as run:
        if not isinstance(subject := run.subject, ForwardsCalls):
            raise Unsupported("calls are not forwarded")
        bench.play(run, Reset(seed=11))
        with _if_offered(bench, "call('answer', 4, second='x')"):
            seen = list(subject.call("answer", 4, second="x"))
        rows = enumerate(run.probes)
        expected = [ProbeEnv(probe, row).answer(4, second="x") for row, probe in rows]
        bench.require_no(difference(expected, snapshot(seen)), "call('answer', 4, second='x')")
