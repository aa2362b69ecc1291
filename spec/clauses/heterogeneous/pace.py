"""heterogeneous: a row that is slower than the others."""

from __future__ import annotations

from vecspec.spec.bench import Bench
from vecspec.spec.blame import Channel, on
from vecspec.spec.clause import MUST, SHOULD, clause, driven
from vecspec.spec.probes.counters import ENDLESS, Ending, Probe, Quirk
from vecspec.spec.program import Reset, Step, counters, program, steps
from vecspec.spec.verdicts import Basis

_SLOW_IN_THE_MIDDLE = program(
    [Probe((2,)), Probe((2, ENDLESS), quirks=(Quirk.LAGS,)), Probe()],
    *(*steps(3), Reset(rows=(0, 1)), Step()),
)
_SLOW_AT_THE_END = program(
    [
        *counters(ENDLESS, 1, ENDLESS),
        Probe((1, ENDLESS), (Ending.TRUNCATED,), quirks=(Quirk.LAGS,)),
    ],
    *steps(2),
)


def _try_slow_rows(bench: Bench) -> None:
    bench.judge(_SLOW_IN_THE_MIDDLE)
    if bench.profile.workers_per_row:  # then the last row may have a worker that is not waited for
        bench.judge(_SLOW_AT_THE_END)


@clause("heterogeneous/slow-row-is-waited-for", MUST, edition=2)
class SlowRowIsWaitedFor:
    """A reset, a step, an ending, an autoreset and a masked reset each wait for a slow row.

    Real sub-envs load a level now and then. A call that gives up on a row after a grace period
    returns what was left in its buffer.

    Example: A worker restarts its row after it has answered, and the caller waits 0.1 s for the
    first observation before it reads the shared buffer.
    """

    answers_for = on(Quirk.LAGS)

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        _try_slow_rows(bench)


@clause("heterogeneous/accepts-slow-rows", SHOULD, edition=2)
class AcceptsSlowRows:
    """No call raises because a row takes a fraction of a second.

    A deadline that is tuned to a cheap env ends a long run at its first hiccup.

    Example: The caller reads its queue with `timeout=0.1`, and a slow reset raises `queue.Empty`.
    """

    answers_for = on(Quirk.LAGS, Channel.RAISED)

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        _try_slow_rows(bench)
