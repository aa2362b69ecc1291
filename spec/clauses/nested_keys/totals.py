"""nested-keys: totals that a subject adds to the infos."""

from __future__ import annotations

from vecspec.spec.bench import Bench, Record
from vecspec.spec.clause import MUST, clause, closed, driven
from vecspec.spec.clauses import needs
from vecspec.spec.clauses.witnesses import EVERY_ENDING
from vecspec.spec.closed import runs
from vecspec.spec.closed.actions import Act
from vecspec.spec.closed.exact import masks
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.recording import Frame, Recording, Seen
from vecspec.spec.closed.relation import if_possible
from vecspec.spec.closed.single_run import totals
from vecspec.spec.model import RowResult
from vecspec.spec.probes.counters import info
from vecspec.spec.program import Reset, Step, counters, program, steps
from vecspec.spec.verdicts import Basis, Blocked, Divergence


def _frame(record: Record) -> Frame:
    results = [one or RowResult(None) for one in record.results]
    rows, infos = tuple(map(Seen.of, results)), tuple((one.info, one.final_info) for one in results)
    call = record.call if isinstance(record.call, Reset) else Act(())
    ended = tuple(row for row, seen in enumerate(rows) if seen.ended)
    return Frame(call, ended, lambda: rows, lambda: infos)


@clause("nested-keys/totals-restart-with-the-episode", MUST, needs=[needs.INFOS], edition=2)
class TotalsRestartWithTheEpisode:
    """An info entry that the subject adds, and that equals the return or length of a row's first
    episode, goes on doing so.

    A total that a time limit or a reset does not clear makes every learning curve climb.

    Example: `info["r"]` is cleared on termination alone. After a truncated episode that earned 200,
    one that earns 30 reports 230.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        probes = counters((3, 2), (2, 4), (4, 3), endings=EVERY_ENDING)
        calls = (*steps(14), Reset(), *steps(5), Reset(), Step(), Reset(rows=(0, 2)), *steps(5))
        run = bench.run(program(probes, *calls))
        if run is None or not run.finished:
            raise Blocked
        states = (state for record in run.records for row in record.visited for state in row)
        given = {key for state in states for key in info(run.probes[state.row], state)}
        recording, mode = (
            Recording(len(run.probes), [*map(_frame, run.records)]),
            bench.traits.autoreset,
        )
        found = totals.runs_on(totals.counted(recording, mode, given), [recording], mode)
        told = found or Divergence("")
        bench.lines = lambda: told.lines
        bench.require(found is None, told.message, told.row)

    @closed(Basis.SINGLE_RUN, needs.CLOSED)
    def totals_follow_the_rewards(lab: Lab) -> Divergence | None:
        main, mode = runs.main(lab), lab.traits.autoreset
        runs.endings(lab)
        entries, tried = totals.counted(main, mode), [main, masks.with_reset(lab, Reset())]
        if lab.traits.partial_reset:
            tried += [run for _, run in if_possible(masks.masked_runs, lab) or ()]
        return totals.runs_on(entries, tried, mode)
