"""lifecycle: a process that dies, and what is left after a failure."""

from __future__ import annotations

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from vecspec.spec import model
from vecspec.spec.bench import Bench, Record, Run
from vecspec.spec.blame import Channel
from vecspec.spec.clause import MUST, clause, driven
from vecspec.spec.clauses import needs
from vecspec.spec.clauses.lifecycle.errors import REACHES_THE_CALLER, unbuildable
from vecspec.spec.clauses.lifecycle.misuse import use_and_close
from vecspec.spec.compare import SUM_ROUNDING, describe_stamp
from vecspec.spec.probes import counters as rules
from vecspec.spec.probes.counters import Probe, State
from vecspec.spec.probes.gymnasium_env import ProbeEnv
from vecspec.spec.probes.mishaps import Mishap, Orders
from vecspec.spec.program import Call, Reset, Step
from vecspec.spec.values import difference, show
from vecspec.spec.verdicts import Basis, Blocked, SubjectRaised, Unsupported

_DEATH_RAISES = "lifecycle/dead-process-raises"
_STAYS_RIGHT = "lifecycle/calls-after-a-failure-raise-or-are-right"
_DEATHS = (Mishap.EXITS, Mishap.IS_KILLED)
_NO_WORKERS = "needs sub-envs in processes of their own"


def _batch(bench: Bench) -> list[Probe]:
    """A subject with few workers may start them only for a wider batch."""
    return [Probe()] * (3 if bench.profile.workers_per_row >= 1 else 6)


@contextmanager
def unreliable(bench: Bench) -> Iterator[tuple[Run, Orders]]:
    """An instance that has been reset, on endless rows that take orders."""
    with bench.open_unreliable(_batch(bench)) as (run, orders):
        bench.play(run, Reset(seed=11))
        yield run, orders


def require_ordinary_close(bench: Bench) -> None:
    """A close that raises, hangs or crashes without a mishap is another clause's to report."""
    bench.rig.recall("an ordinary close", partial(bench.drive, use_and_close))


def _meet(
    run: Run, orders: Orders, mishap: Mishap, call: Call, rows: Sequence[int] = (1, -1)
) -> tuple[str, bool] | None:
    """Bring it about in the first of these rows that can have it. Also: if the call raised."""
    name = "step" if isinstance(call, Step) else "reset"
    for row in (row % run.width for row in rows):
        with orders.given(row, name, mishap) as met:
            record = run.venture(call, _DEATH_RAISES if mishap in _DEATHS else REACHES_THE_CALLER)
        if met:
            run.entries()
            return f"row {row} {mishap} in its {name}", record is None
        if record is None:
            raise Blocked("an ordinary call failed first")
    return None


@clause(_DEATH_RAISES, MUST, edition=2)
class DeadProcessRaises:
    """When the process of a sub-env dies, the call raises. It never hangs.

    Simulators crash, and the kernel kills a process that takes too much memory. Neither sends an
    answer or an error.

    Example: The caller waits on a queue that all workers share, and a segmentation fault in one
    of them leaves the run waiting for ever.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        cases: list[tuple[Mishap, Call, tuple[int, ...]]]
        cases = [(Mishap.IS_KILLED, Step(), (-1, 1)), (Mishap.EXITS, Reset(), (0, 1, -1))]
        for mishap, call, rows in cases:
            with unreliable(bench) as (run, orders):
                if not (met := _meet(run, orders, mishap, call, rows)):
                    raise Unsupported(_NO_WORKERS)
                bench.require(met[1], f"After {met[0]}, the call returned as if it had not.")


def _stale(run: Run, record: Record, row: int) -> str | None:
    """How a row's results differ from what its sub-env did in this call.

    The journal is the measure, since the model cannot know which rows the failed call advanced.
    """
    traits, probe, seen = run.judge.traits, run.probes[row], record.results[row]
    if seen is None:
        return None
    action = rules.action_for(probe, row, len(run.records) - 1)
    given = rules.describe_action(probe.action, action)[0]

    def of_this_call(state: State) -> bool:
        stepped = isinstance(record.call, Step) and (
            traits.changes_actions or state.action == given
        )
        return state.step == 0 or stepped

    path = list(filter(of_this_call, record.visited[row]))
    if all(difference(rules.observe(probe, state), seen.observation) for state in path):
        shown = describe_stamp(seen.observation, row) or show(seen.observation)
        return f"the observation ({shown}) is not one that its sub-env gave in this call"
    unpaid = difference(model.paid(probe, path), seen.reward, tolerance=SUM_ROUNDING)
    if unpaid and any(state.step for state in path) and not traits.changes_rewards:
        return f"the reward is wrong: {unpaid}"
    origins = [rules.info(probe, state)["origin"] for state in path]
    origin = (seen.info or {}).get("origin", origins[0])
    return "the info is another call's" if all(difference(o, origin) for o in origins) else None


def _require_right(bench: Bench, run: Run, after: str, calls: Sequence[Call]) -> None:
    bench.required = True
    for call in calls:
        record = run.venture(call, _STAYS_RIGHT)
        for row in range(run.width) if record else ():
            if record and (problem := _stale(run, record, row)):
                plain = bench.run(run.program())
                values = {Channel.OBSERVATION, Channel.REWARD, Channel.INFO, Channel.ACTION}
                if not (plain and plain.finished) or values & plain.judge.divergences.keys():
                    raise Blocked
                where = f"At call {len(run.records)}, row {row}, after {after}"
                bench.fail(f"{where}: {problem}.", row)


@clause(_STAYS_RIGHT, MUST, needs=[needs.SAME_OBSERVATIONS], edition=2)
class CallsAfterAFailureRaiseOrAreRight:
    """After an error, a timeout or the death of a process, each later call raises or is right.

    The failed call may have advanced only some rows. If it leaves their answers unread, a caller
    that catches the error gets each later result one call late.

    Example: Row 1 raises, and the caller stops reading the pipes there. From then on, row 2
    returns the result of the step before.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        resetting: tuple[Call, ...] = (Reset(), Step(), Step())
        stepping = (Step(), Step(), *resetting)
        cases: list[tuple[tuple[Mishap, ...], Call, tuple[Call, ...]]] = [
            ((Mishap.STALLS, Mishap.RAISES), Step(), stepping),
            ((Mishap.RAISES,), Step(), resetting),
            ((Mishap.RAISES,), Reset(), resetting),
            *[((Mishap.IS_KILLED,), Step(), stepping)] * bool(bench.profile.workers_per_row),
        ]
        for mishaps, call, later in cases:
            with unreliable(bench) as (run, orders):
                for mishap in mishaps:
                    if (met := _meet(run, orders, mishap, call)) and met[1]:
                        _require_right(bench, run, met[0], later)
                        break


@clause("lifecycle/close-ends-after-a-failure", MUST, edition=2)
class CloseEndsAfterAFailure:
    """After a step in which a sub-env raised or its process died, close returns or raises. If it
    returns, it leaves no process.

    That close stands in a `finally` block. While it hangs, the user never sees the error.

    Example: Close first waits for the answers of the failed step, also from the workers whose
    answers that step has read.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        require_ordinary_close(bench)
        for mishap in (Mishap.RAISES, *[Mishap.IS_KILLED] * bool(bench.profile.workers_per_row)):
            survivors = bench.rig.watch_processes()
            with unreliable(bench) as (run, orders):
                if met := _meet(run, orders, mishap, Step()):
                    raised = run.attempt("close", partial(run.close_under, bench.rig.clause))
                    left = 0 if raised else survivors()
                    message = f"After {met[0]}, {left} processes still ran seconds after close."
                    bench.require(not left, message)


def _unlike_at(probe: Probe, row: int, journal_path: str, odd: int) -> ProbeEnv:
    return ProbeEnv(
        replace(probe, observation="matrix") if row == odd else probe, row, journal_path
    )


@clause("lifecycle/failed-constructor-leaves-no-process", MUST, edition=2)
class FailedConstructorLeavesNoProcess:
    """When the constructor raises, the processes that it had started end.

    The caller has nothing to close. A sweep that skips bad settings piles up simulators, and a
    script never exits.

    Example: Eight workers are started, the last one's sub-env raises, and seven wait on for a
    command.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        if not bench.profile.workers_per_row:
            raise Unsupported(_NO_WORKERS)
        probes = _batch(bench)
        last = len(probes) - 1
        for why, env_class in {
            f"row {last} raised": partial(unbuildable, broken=last),
            "row 0 raised": partial(unbuildable, broken=0),
            f"row {last} had another space": partial(_unlike_at, odd=last),
        }.items():
            survivors, errors = bench.rig.watch_processes(), []
            try:
                with bench.open(probes, env_class):
                    continue
            except SubjectRaised as raised:
                errors.append(raised)
            # The traceback holds the half-built subject, whose finaliser may yet clean up.
            with bench.rig.calling("dropping the error of the constructor"):
                errors.clear()
                gc.collect()
            left = survivors()
            message = f"The constructor failed as {why}, and {left} processes still ran later."
            bench.require(not left, message)
