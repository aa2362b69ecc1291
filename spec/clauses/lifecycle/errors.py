"""lifecycle: a sub-env that raises."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from vecspec.spec.bench import Bench
from vecspec.spec.clause import MUST, SHOULD, clause, driven
from vecspec.spec.clauses.lifecycle.misuse import try_reset, try_step
from vecspec.spec.clauses.witnesses import LIVE
from vecspec.spec.probes.counters import Probe
from vecspec.spec.probes.gymnasium_env import ProbeEnv
from vecspec.spec.probes.mishaps import ALARM
from vecspec.spec.program import Reset, Step, counters
from vecspec.spec.traits import Autoreset
from vecspec.spec.verdicts import Basis, Line, SubjectRaised

# A hang on these calls is one fault, whichever clause made them.
REACHES_THE_CALLER = "lifecycle/error-reaches-the-caller"
_CALLS = ("step", "reset", "autoreset")

Case = tuple[str, int, type[Exception]]
"""The kind of call in which a row raises, the row, and what it raises."""


def unbuildable(
    probe: Probe, row: int, journal_path: str, broken: int = 1, kind: type[Exception] = RuntimeError
) -> ProbeEnv:
    if row == broken:
        raise kind(ALARM)
    return ProbeEnv(probe, row, journal_path)


class _EveryError(OSError, KeyError, IndexError, AssertionError, ZeroDivisionError):
    """An `except` for any one of these catches it, so one instance tries them all."""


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


def _provoke(
    bench: Bench, during: str, row: int, kind: type[Exception]
) -> tuple[list[Line], str, str] | None:
    """The calls, and the caller's error with its traceback. `None`: the row never got to raise."""
    probes = counters(1, 1, 1) if during == "autoreset" else LIVE
    with TemporaryDirectory() as folder:
        fuse, call = Path(folder, "fuse"), during.removeprefix("auto")
        failing = partial(_FailingEnv, row=row, call=call, kind=kind, fuse=fuse)
        with bench.open(probes, failing) as run:
            waits = during == "autoreset" and bench.traits.autoreset is Autoreset.NEXT_STEP
            bench.play(run, Reset(seed=11), *[Step()] * (during == "reset"))
            fuse.touch()
            provoke = partial(
                try_reset if during == "reset" else try_step, blame=REACHES_THE_CALLER
            )
            error = provoke(run)
            if error is None and waits:
                error = provoke(run)
            if not any(entry.event == "raised" for entry in run.entries()):
                return None
    if error is None:
        return run.lines(), "", ""
    return run.lines(), f"{error!r:.300}", "".join(traceback.format_exception(error))


def _usual_cases(bench: Bench) -> list[Case]:
    # Subjects catch these classes for reasons of their own, such as trying an older API.
    cases: list[Case] = [
        ("step", 2, RuntimeError),
        ("step", 0, ValueError),
        ("reset", 1, TypeError),
        ("autoreset", 2, RuntimeError),
    ]
    kinds = [_EveryError] if bench.packs else _EveryError.__bases__
    return cases + [(during, 1, kind) for during in _CALLS for kind in kinds]


def _provoke_errors(bench: Bench, cases: list[Case]) -> Iterator[tuple[str, str, str]]:
    """Make a sub-env raise in each case. Yield what it did, and what the caller got."""
    for during, row, kind in cases:
        if during == "autoreset" and not bench.traits.restarts:
            continue
        provoke = partial(_provoke, bench, during, row, kind)
        if outcome := bench.rig.recall(("error", during, row, kind), provoke):
            lines, error, told = outcome
            bench.lines = lines.copy
            name = "an error of many classes" if kind is _EveryError else kind.__name__
            yield f"Row {row} raised {name} in its {during}", error, told


def _require_errors(bench: Bench, cases: list[Case], in_constructor: type[Exception]) -> None:
    for what, error, _ in _provoke_errors(bench, cases):
        bench.require(error, f"{what}, and the call returned as if it had not.")
    broken = partial(unbuildable, kind=in_constructor)
    with suppress(SubjectRaised), bench.open(LIVE, broken) as run:
        what = f"Row 1 raised {in_constructor.__name__} in its constructor"
        message = f"{what}, and the batch was built and reset anyway."
        bench.require(try_reset(run, blame=REACHES_THE_CALLER) is not None, message)


@clause(REACHES_THE_CALLER, MUST)
class ErrorReachesTheCaller:
    """When a sub-env raises in its constructor, a step, a reset or an autoreset, a call raises too.

    A swallowed error leaves old data in that row, and a lost one leaves the caller waiting.

    Example: Row 1 raises in a step. The batch catches that, and returns the row as truncated.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        _require_errors(bench, _usual_cases(bench), RuntimeError)

    @driven(Basis.SINGLE_RUN, edition=2)
    def stop_iteration(bench: Bench) -> None:
        """A sub-env that has run out of data raises it, and `map` takes it for the last row."""
        _require_errors(bench, [(during, 1, StopIteration) for during in _CALLS], StopIteration)


@clause("lifecycle/error-keeps-its-message", SHOULD)
class ErrorKeepsItsMessage:
    """The error that the caller gets holds the sub-env's message.

    A bare `EOFError` from a dead worker does not say what to fix.

    Example: A sub-env raises "license server is down", and the caller gets a bare `EOFError`.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        for what, error, told in _provoke_errors(bench, _usual_cases(bench)):
            if error:
                bench.require(ALARM in told, f"{what} with {ALARM!r}, and the caller got {error}.")
