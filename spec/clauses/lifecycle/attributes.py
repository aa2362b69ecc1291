"""lifecycle: attributes and methods of the rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from vecspec.spec.bench import Bench, Run
from vecspec.spec.clause import MUST, SHOULD, Need, clause, driven
from vecspec.spec.clauses.lifecycle.misuse import try_step
from vecspec.spec.probes.counters import Probe
from vecspec.spec.probes.gymnasium_env import ProbeEnv
from vecspec.spec.program import Reset, Step
from vecspec.spec.subject import ForwardsCalls, HasAttributes, SetsAttributes, SpreadsAttributes
from vecspec.spec.traits import Rows
from vecspec.spec.values import difference, snapshot
from vecspec.spec.verdicts import Basis, SubjectRaised, Unsupported

READS = "lifecycle/attribute-reads-keep-row-order"
WRITES = "lifecycle/attribute-writes-reach-each-row"
_FIVE = (Probe(),) * 5
_PLAIN_ROWS = Need("Gymnasium sub-envs", lambda traits: traits.rows is Rows.GYMNASIUM)
_LACKS: dict[type, str] = {
    HasAttributes: "attributes are not forwarded",
    SetsAttributes: "attributes cannot be written",
    SpreadsAttributes: "needs a write that takes one value or a list",
    ForwardsCalls: "calls are not forwarded",
}


@contextmanager
def offering(
    bench: Bench, protocol: type, probes: Sequence[Probe], env_class: Callable[..., Any] = ProbeEnv
) -> Iterator[tuple[Run, Any]]:
    """An instance that has been reset, and its subject, which has the methods of this protocol."""
    with bench.open(probes, env_class) as run:
        if not isinstance(run.subject, protocol):
            raise Unsupported(_LACKS[protocol])
        bench.play(run, Reset(seed=11))
        yield run, run.subject


@contextmanager
def if_offered(bench: Bench, label: str, blame: str = "") -> Iterator[None]:
    """An abstract base class forces these methods on a subject that has no use for them."""
    try:
        with bench.rig.calling(label, blame=blame):
            yield
    except SubjectRaised as raised:
        if isinstance(raised.error, NotImplementedError):
            raise Unsupported(str(raised)) from None
        raise


@clause(READS, MUST)
class AttributeReadsKeepRowOrder:
    """Reading an attribute gives each row's current value, in row order.

    Values in order of arrival, or from a cache, are matched with the wrong rows.

    Example: The rows have the levels 1, 2 and 3, and `get_attr("level")` gives 3, 1 and 2.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        with offering(bench, HasAttributes, _FIVE) as (run, subject):
            settings = [f"setting of row {row}" for row in range(run.width)]
            for count in (1, 2):
                bench.play(run, Step())
                with if_offered(bench, "get_attr"):
                    seen = [list(subject.get_attr(name)) for name in ("setting", "steps_taken")]
                expected = [settings, [state.step for state in run.judge.states]]
                if not run.judge.lost:
                    context = f"Reading `setting` and `steps_taken` after step {count}"
                    bench.require_no(difference(expected, snapshot(seen)), context)


class Reporter(ProbeEnv):
    def step(self, action: Any) -> Any:
        self.record(f"holds {self.setting!r}")
        return super().step(action)


@clause(WRITES, MUST)
class AttributeWritesReachEachRow:
    """Writing an attribute gives each sub-env its own value.

    A curriculum sets each row's difficulty in this way. A write that lands on a copy or on
    another row changes nothing, in silence.

    Example: `set_attr("level", [1, 2, 3])` gives each sub-env the whole list.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        with offering(bench, SetsAttributes, _FIVE, Reporter) as (run, subject):
            values = [f"value {row}" for row in range(len(run.probes))]
            with if_offered(bench, "set_attr"):
                subject.set_attr("setting", list(values))
            try_step(run)
            for event, _, state in run.entries():
                if event.startswith("holds"):
                    message = f"Row {state.row} was given {values[state.row]!r}, and {event}."
                    bench.require(event == f"holds {values[state.row]!r}", message)


@clause("lifecycle/attribute-values-fit-the-rows", SHOULD, edition=2)
class AttributeValuesFitTheRows:
    """Where a write takes one value or a list, one value reaches every row, and a list of another
    length is refused.

    Gymnasium documents both. `zip` leaves the last rows as they were, in silence.

    Example: `set_attr("level", [1, 2])` on three rows is accepted, and row 2 keeps its level.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        with offering(bench, SpreadsAttributes, _FIVE, Reporter) as (run, subject):
            with if_offered(bench, "set_attr('setting', 7)"):
                subject.spread_attr("setting", 7)
            try_step(run)
            for event, _, state in run.entries():
                if event.startswith("holds"):
                    message = f"Every row was given 7, and row {state.row} {event}."
                    bench.require(event == "holds 7", message)
            write = partial(subject.spread_attr, "setting", [8] * (run.width - 1))
            message = f"A list of {run.width - 1} values for {run.width} rows was accepted."
            bench.require(run.attempt("set_attr", write) is not None, message)


@clause("lifecycle/calls-reach-each-row", MUST)
class CallsReachEachRow:
    """A forwarded call reaches every row with its arguments, and the answers come in row order.

    Action masks and goals are fetched in this way.

    Example: `call("goal", scale=2)` reaches the sub-envs without its keyword.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        with offering(bench, ForwardsCalls, _FIVE) as (run, subject):
            with if_offered(bench, "call('answer', 4, second='x')"):
                seen = list(subject.call("answer", 4, second="x"))
            rows = enumerate(run.probes)
            expected = [ProbeEnv(probe, row).answer(4, second="x") for row, probe in rows]
            bench.require_no(difference(expected, snapshot(seen)), "call('answer', 4, second='x')")

    @driven(Basis.SINGLE_RUN, _PLAIN_ROWS, edition=2)
    def call_is_not_put_off(bench: Bench) -> None:
        with offering(bench, ForwardsCalls, _FIVE) as (run, subject):
            with if_offered(bench, "call('record', 'called')"):
                subject.call("record", "called")
            rows = {state.row for event, _, state in run.entries() if event == "called"}
            message = f"A call whose answers were not read reached only the rows {sorted(rows)}."
            bench.require(len(rows) == len(run.probes), message)
