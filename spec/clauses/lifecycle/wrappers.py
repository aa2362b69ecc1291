"""lifecycle: sub-envs that come under wrappers, as those of `gymnasium.make` do."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium

from vecspec.spec.bench import Bench
from vecspec.spec.clause import MUST, SHOULD, clause, driven
from vecspec.spec.clauses import needs
from vecspec.spec.clauses.lifecycle.attributes import READS, WRITES, Reporter, if_offered, offering
from vecspec.spec.clauses.lifecycle.misuse import try_reset, try_step
from vecspec.spec.clauses.witnesses import LIVE
from vecspec.spec.probes.counters import Probe
from vecspec.spec.program import Reset, counters
from vecspec.spec.subject import HasAttributes, SetsAttributes
from vecspec.spec.values import show
from vecspec.spec.verdicts import Basis, Blocked, SubjectRaised

_OWNERS = {"setting": "the innermost env", "gain": "an inner wrapper"}


class _Amplifier(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Reporter) -> None:
        super().__init__(env)
        self._probe, self.gain = env, f"gain of row {env.row}"

    def step(self, action: Any) -> Any:
        self._probe.record(f"holds {self.gain!r}")
        return super().step(action)


class _Outermost(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A probe under two wrappers, of which this one notes the calls that pass through it."""

    def __init__(self, probe: Probe, row: int, journal_path: str) -> None:
        self._probe = Reporter(probe, row, journal_path)
        super().__init__(_Amplifier(self._probe))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._probe.record("outer reset")
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        self._probe.record("outer step")
        return super().step(action)

    def close(self) -> None:
        self._probe.record("outer close")
        self.env.close()


def _reach(
    bench: Bench, subject: object, name: str, blame: str, access: Callable[[Any, str], Any]
) -> Any:
    """Read or write an attribute. What fails on bare sub-envs too is for `blame` to report."""
    try:
        with if_offered(bench, f"the access to `{name}`, which {_OWNERS[name]} has,", blame):
            return access(subject, name)
    except SubjectRaised:
        with bench.open(LIVE) as bare:
            bench.play(bare, Reset(seed=11))
            if bare.attempt("the same access", partial(access, bare.subject, "setting"), blame):
                raise Blocked from None
        raise


def _write_to_each(width: int) -> Callable[[Any, str], Any]:
    return lambda subject, name: subject.set_attr(name, [f"new {row}" for row in range(width)])


@clause("lifecycle/wrappers-are-not-bypassed", MUST, needs=[needs.GYMNASIUM_ROWS], edition=2)
class WrappersAreNotBypassed:
    """Each reset, step and close of a sub-env goes through its wrappers.

    They limit its time, stack its frames and record it.

    Example: An autoreset calls `env.unwrapped.reset()`, so the time limit's count runs on, and
    every later episode is truncated at its first step.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        with bench.open(counters(1, 3, 1), _Outermost) as run:
            for call in (try_reset, try_step, try_step, try_reset):
                call(run)
            run.attempt("close", run.close)
            made = Counter((entry.state.row, entry.event) for entry in run.entries())
            for (row, event), count in made.items():
                if event in ("reset", "step", "close"):
                    message = f"A {event} reached the env of row {row}, and not its wrappers."
                    bench.require(made[row, f"outer {event}"] >= count, message)


@clause("lifecycle/attribute-reads-find-their-owner", SHOULD, needs=[needs.WRAPPED_ROWS], edition=2)
class AttributeReadsFindTheirOwner:
    """Reading an attribute of a wrapped sub-env finds the layer that has it.

    Since Gymnasium 1.0, a wrapper does not pass `getattr` on. Libraries differ on which layer they
    mean.

    Example: `get_attr("gravity")` asks the outermost wrapper, and returns `None` for every row.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        with offering(bench, HasAttributes, LIVE, _Outermost) as (_, subject):
            for name, owner in _OWNERS.items():
                seen = _reach(bench, subject, name, READS, lambda env, key: list(env.get_attr(key)))
                found = any(str(value).startswith(name) for value in seen)
                bench.require(found, f"Reading `{name}`, which {owner} has, gave {show(seen)}.")


@clause(
    "lifecycle/attribute-writes-find-their-owner", SHOULD, needs=[needs.WRAPPED_ROWS], edition=2
)
class AttributeWritesFindTheirOwner:
    """Writing an attribute of a wrapped sub-env changes it in the layer that has it.

    A write to another layer changes nothing, and a read may even return it. Some libraries
    document which layer they write to.

    Example: `set_attr("gravity", 1.0)` gives the outermost wrapper a new attribute, and the env
    falls as before.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        with offering(bench, SetsAttributes, LIVE, _Outermost) as (run, subject):
            for name, owner in _OWNERS.items():
                _reach(bench, subject, name, WRITES, _write_to_each(run.width))
                try_step(run)
                held = [entry.event for entry in run.entries() if entry.event.startswith("holds")]
                old = [event for event in held if event.startswith(f"holds '{name}")]
                if held:
                    message = f"After a write to `{name}`, {owner} still {''.join(old[:1])}."
                    bench.require(len(old) < run.width, message)
