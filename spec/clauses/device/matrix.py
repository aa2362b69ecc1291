"""The matrix of the device contract: alike or unlike rows, by batch device, by row device.

Beside the CPU it has a GPU, or without one the `meta` device, which has a place but no values.
Whether rows run in-process or on workers is the subject's own matter.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace

from vecspec.spec.bench import Bench, TeamRun
from vecspec.spec.probes.teams import solo
from vecspec.spec.teams.drills import Teams, opened, require_controls, use_every_call
from vecspec.spec.traits import Rows
from vecspec.spec.verdicts import NotExercised, NotRun, SubjectRaised, Unsupported

_EXTRAS = ("bool", "uint8", "int64", "float16", "float64", "image", "scalar")


@dataclass(frozen=True)
class Placement:
    batch: str | None
    rows: str
    alike: bool = True

    def __str__(self) -> str:
        rows = f"{'alike' if self.alike else 'unlike'} rows on {self.rows}"
        return (
            f"With {rows} and {f'the batch on {self.batch}' if self.batch else 'no batch device'}"
        )

    @property
    def teams(self) -> Teams:
        padding = 0 if self.alike else 2
        return solo(2, device=self.rows), solo(3, padding=padding, device=self.rows)

    @property
    def leaves_the_cpu(self) -> bool:
        return {self.batch or self.rows, self.rows} != {"cpu"}


def other_device(bench: Bench) -> str:
    from vecspec.spec.probes.tensordict import streams

    asked_for = bench.rig.settings.device
    return "meta" if asked_for == "cpu" else streams.gpu(asked_for).device


def require_device_parameter(bench: Bench) -> None:
    if not bench.rig.source.takes_device:
        raise Unsupported("needs a target with a `device` parameter")


def _places(bench: Bench, other: str) -> list[Placement]:
    choices = itertools.product((other, "cpu"), (other, None, "cpu"), (True, False))
    places = [Placement(batch, rows, alike) for rows, batch, alike in choices]
    if other == "meta":  # nothing can be copied from there
        places = [place for place in places if (place.rows, place.batch) != ("meta", "cpu")]
        places = [place for place in places if place.alike or place.leaves_the_cpu]
    if bench.traits.rows is Rows.GYMNASIUM:
        return [place for place in places if place.rows == "cpu"]
    return places


def each_kind_of_call(run: TeamRun) -> Iterator[None]:
    """Make each kind of call, and yield after it."""
    calls: list[Callable[[], object]] = [run.reset, run.step]
    calls += [lambda: run.reset({(): [False, True]}), *[run.step_and_maybe_reset] * 3]
    if hasattr(run.env, "rollout"):
        calls += [lambda: run.rollout(4, stop=True), lambda: run.rollout(4, stop=False)]
    for call in calls:
        call()
        yield


def for_each_place(
    bench: Bench, check: Callable[[Bench, TeamRun, Placement], None], batch_device: bool = True
) -> None:
    """Run a check of placement. It passes only if it was made with a second device."""
    require_device_parameter(bench)
    other, refusal = other_device(bench), None
    for place in (p for p in _places(bench, other) if bool(p.batch) == batch_device):
        try:
            with opened(bench, place.teams, device=place.batch) as run:
                check(bench, run, place)
        except SubjectRaised as raised:
            if other == "meta" and place.leaves_the_cpu:
                refusal = refusal or raised
            elif not _refuses_unlike_rows(place, raised):
                _require_control(bench, place)
                raise
        else:
            bench.required |= place.leaves_the_cpu
    if bench.required:
        return
    if refusal:
        raise NotRun(f"needs CUDA, as the subject does not take `meta`: {refusal}")
    raise Unsupported("needs TensorDict sub-envs, since Gymnasium ones are always on the CPU")


def _refuses_unlike_rows(place: Placement, raised: SubjectRaised) -> bool:
    return not place.alike and raised.in_construction


def _require_control(bench: Bench, place: Placement) -> None:
    """A fault that also shows with everything on the CPU is another clause's."""
    plain = Placement("cpu", "cpu", place.alike)
    require_controls(bench, [(plain.teams, use_every_call)], device="cpu")


def require_transfers(bench: Bench, *, racing: bool) -> None:
    """Compare with the model wherever data crosses to or from a GPU, or stays on one."""
    from vecspec.spec.clauses.device.races import race
    from vecspec.spec.probes.tensordict import streams

    gpu = streams.gpu(bench.rig.settings.device)
    require_device_parameter(bench)

    def trial(place: Placement, racing: bool, aside: bool = False) -> TeamRun:
        teams = place.teams
        if place.rows != "cpu" or bench.traits.rows is not Rows.GYMNASIUM:
            late = racing and place.rows != "cpu"
            teams = [replace(team, extras=_EXTRAS, late=late) for team in teams]
        with (
            opened(bench, teams, device=place.batch) as run,
            gpu.aside() if aside else nullcontext(),
        ):
            race(run, gpu) if racing else use_every_call(run)
        return run

    places = [place for place in _places(bench, gpu.device) if place.batch and place.leaves_the_cpu]
    for place, aside in itertools.product(places, (False, True) if racing else (False,)):
        try:
            run = trial(place, racing, aside)
        except SubjectRaised as raised:
            if _refuses_unlike_rows(place, raised):
                continue
            _require_control(bench, place)
            raise
        if (found := run.divergence) is not None:
            _require_control(bench, place)
            if racing and (idle := trial(place, False).divergence):
                raise NotExercised(f"it is wrong on an idle stream as well: {idle.message}")
            bench.lines = run.lines[: found.tick + 1].copy
            stream = f", on a busy {'side' if aside else 'default'} stream" if racing else ""
            bench.fail(f"{place}{stream}, {found.message}.", found.row)
        bench.required = True
