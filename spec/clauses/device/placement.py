"""device: placement and transfers."""

from __future__ import annotations

from vecspec.spec.bench import Bench, TeamRun
from vecspec.spec.clause import MUST, SHOULD, clause, closed, driven
from vecspec.spec.clauses import needs
from vecspec.spec.clauses.device.matrix import (
    Placement,
    each_kind_of_call,
    for_each_place,
    other_device,
    require_device_parameter,
    require_transfers,
)
from vecspec.spec.closed import runs
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.recording import Aspect, Recording
from vecspec.spec.closed.single_run.audited import audit_of, audited_runs
from vecspec.spec.probes.teams import solo
from vecspec.spec.teams.compare import spelled
from vecspec.spec.teams.drills import NEEDS, opened
from vecspec.spec.verdicts import Basis, Divergence, NotExercised, NotRun, SubjectRaised


def _require_in_place(bench: Bench, run: TeamRun, place: Placement) -> None:
    """Every leaf of every result, as soon as it is returned: a later call may trip over it."""
    from vecspec.spec.probes.tensordict.leaves import tensors

    checked, wanted = 0, place.batch or place.rows
    for _ in each_kind_of_call(run):
        for name, data in run.returned[checked:]:
            for path, leaf in tensors(data):
                if str(leaf.device) != wanted:
                    where = f"{spelled(path)} in {name} is on {leaf.device}, not on {wanted}"
                    bench.fail(f"{place}, {where}.")
        checked = len(run.returned)


def _awaited(lab: Lab) -> Recording:
    return lab.play(runs.main(lab).script[:3], tag="awaited")


@clause("device/results-are-on-the-batch-device", MUST, needs=[needs.TENSORDICT])
class ResultsAreOnTheBatchDevice:
    """Every leaf of every result is on the batch's device: of resets, steps, final observations
    and both kinds of rollout.

    One flag that stays on the CPU raises in the middle of training, or costs a transfer and a wait
    at every use.

    Example: The batch is on `cuda:0`, and its `truncated` comes back on the CPU.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        for_each_place(bench, _require_in_place)

    @closed(Basis.SINGLE_RUN, needs.CLOSED, needs.TENSORS)
    def tensors_are_on_one_device(lab: Lab) -> Divergence | None:
        cannot_be_moved = lab.rig.settings.device == "cuda" and not lab.rig.source.takes_device
        if cannot_be_moved and Aspect.TRANSFER not in _awaited(lab).audited:
            raise NotRun("it takes no `device`, and its results are not on a GPU")
        return audit_of(Aspect.DEVICE, audited_runs(lab))


@clause("device/default-is-the-rows-device", MUST, needs=[needs.TENSORDICT])
class DefaultIsTheRowsDevice:
    """A batch that is given no device has that of its sub-envs.

    Otherwise a simulator on a GPU is copied to the host and back at every step, in silence.

    Example: The sub-envs are on `cuda:0`. A batch that is given no device returns CPU tensors.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        for_each_place(bench, _require_in_place, batch_device=False)


@clause("device/mixed-rows-need-a-batch-device", SHOULD, needs=[needs.TENSORDICT])
class MixedRowsNeedABatchDevice:
    """Sub-envs on different devices are refused, unless the batch is given a device.

    Any default would depend on the order of the rows.

    Example: Row 0 is on the CPU and row 1 on a GPU. A batch that is given no device takes row 0's
    in silence.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        require_device_parameter(bench)
        other = other_device(bench)
        teams = [solo(), solo(device=other)]
        try:
            with opened(bench, teams, device=other) as run:
                run.reset()
        except SubjectRaised as raised:
            if other == "meta":
                raise NotRun(f"needs CUDA, as the subject does not take `meta`: {raised}") from None
            raise
        try:
            with opened(bench, teams, device=None):
                bench.fail(f"Rows on cpu and on {other} were accepted without a batch device.")
        except SubjectRaised:
            bench.required = True


@clause("device/actions-arrive-on-the-rows-device", MUST, needs=[needs.TENSORDICT])
class ActionsArriveOnTheRowsDevice:
    """Each sub-env receives its action on its own device.

    A simulator on the host cannot read an action on the policy's GPU, and one on a GPU would have
    to fetch it.

    Example: The batch is on a GPU, and a sub-env on the CPU is handed a CUDA tensor.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        def check(bench: Bench, run: TeamRun, place: Placement) -> None:
            told = set()
            for _ in each_kind_of_call(run):
                for event, _instance, state in run.entries():
                    if event.startswith("action on"):
                        told.add(state.row)
                        own = run.teams[state.row].device
                        message = f"{place}, row {state.row} is on {own}, and got its {event}."
                        if event != f"action on {own}":
                            bench.fail(message)
            if len(told) < len(run.teams):
                raise NotExercised("the actions did not reach every row")

        for_each_place(bench, check)


@clause("device/transfers-keep-values", MUST, needs=NEEDS)
class TransfersKeepValues:
    """A transfer between devices changes no value and no dtype.

    Leaves that are packed into one buffer for the copy lose the low bits of large integers and of
    float64 on the way.

    Example: All leaves cross to the GPU in one float32 buffer, and the id 16777217 arrives as
    16777216.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        require_transfers(bench, racing=False)


@clause("device/transfers-complete-before-use", MUST, needs=NEEDS)
class TransfersCompleteBeforeUse:
    """A transfer is complete before anyone reads its target or overwrites its source, also on a
    busy or non-default stream.

    Otherwise the learner gets another step's observation, or a row another step's action, and only
    when the GPU is under load.

    Example: Actions are copied to the host with `non_blocking=True` and read at once, so under load
    a row gets the last step's.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        require_transfers(bench, racing=True)

    @closed(Basis.SINGLE_RUN, needs.CLOSED, needs.TENSORS)
    def results_are_complete(lab: Lab) -> Divergence | None:
        run = _awaited(lab)
        if Aspect.TRANSFER not in run.audited:
            raise NotRun("its results are not on a GPU: give it a `device`, and pass --device cuda")
        return run.audited[Aspect.TRANSFER]
