"""A session: one instance of a closed subject, driven call by call and recorded."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from vecspec.conformance.driving.closed import attributes, keeping
from vecspec.conformance.driving.closed.agents import with_row_flags
from vecspec.conformance.driving.closed.frames import frame_of, tended
from vecspec.conformance.driving.closed.legal import Referee
from vecspec.conformance.driving.instance import Instance, reset_arguments
from vecspec.conformance.driving.reading import contents, rows_of
from vecspec.conformance.driving.rig import Rig
from vecspec.spec.blame import Cause, Feature, Situation
from vecspec.spec.closed import generators
from vecspec.spec.closed import lab as protocols
from vecspec.spec.closed.actions import Act
from vecspec.spec.closed.lab import Outline
from vecspec.spec.closed.recording import Aspect, Frame, Recording
from vecspec.spec.closed.single_run import audit
from vecspec.spec.closed.walker import Walker
from vecspec.spec.program import Reset
from vecspec.spec.subject import Output
from vecspec.spec.traits import Autoreset, MaskForm, Seeding
from vecspec.spec.values import leaves, overwrite, snapshot, stack_rows
from vecspec.spec.verdicts import NotExercised, SubjectRaised, Unsupported


def build(instance: Instance, num_envs: int, blamed: str = "", anew: bool = False) -> None:
    """Build a closed subject, or a wrapper on sub-envs that make a closed subject of it."""
    rig, profile = instance.rig, instance.rig.profile
    if not anew and (subject := keeping.kept(rig, num_envs)):
        instance.lend(subject)
        return
    walkers = instance.as_rows([partial(Walker, profile.observation, profile.action)] * num_envs)
    rows = num_envs if instance.rig.source.takes == "num_envs" else walkers
    takes_seed = rig.source.takes_seed and profile.traits.closed and profile.edition >= 2
    seeded = {"seed": abs(rig.settings.seed)} if takes_seed else {}
    instance.build(rows, blamed or instance.blame(Situation.CONSTRUCTION), **seeded)
    if profile.traits.mask_form not in (None, MaskForm.ARRAY):
        instance.subject.mask_form = profile.traits.mask_form  # type: ignore[attr-defined]
    if keeping.keep(rig, num_envs, instance.subject):
        instance.lend(instance.subject)


class Session(Instance, protocols.Session):
    def __init__(self, rig: Rig, outline: Outline, num_envs: int) -> None:
        super().__init__(rig)
        self.outline, self.traits = outline, rig.profile.traits
        self.recording, self.width = Recording(num_envs), num_envs * outline.team
        self.audits = self.waits = self.overwrites = False
        self.observations, self.opening, self.next_step = None, [], Act(())
        self._likes, self._keeper = [outline.like] * self.width, audit.Keeper()
        self._audit: list[tuple[Aspect, int | None, str | None]] = []
        self._misused = False
        self._referee = Referee(outline.spaces.single_action)

    def do(self, call: Reset | Act) -> Frame:
        if isinstance(call, Act):
            call = self._referee.legal(call)
        frame = self._reset(call) if isinstance(call, Reset) else self._step(call)
        if isinstance(call, Act) and call.tended and frame.ended:
            frame = tended(frame, self._reset(Reset(rows=frame.ended)))
        self.recording.frames.append(frame)
        self._note()
        return frame

    def batch(self, rows: Any) -> Any:
        stacked = stack_rows(list(rows))
        return self._as_tensors(stacked) if self.outline.tensor_actions else stacked

    def attributes(self) -> dict[str, Any]:
        return attributes.with_rows(self.subject, self.width, self.observations)

    def declared_limit(self, in_steps: bool) -> int | None:
        return attributes.declared_limit(self.subject, in_steps)

    def begin(self) -> None:
        for call in self.opening:
            self.do(call)

    def actions(self, width: int | None = None) -> Any:
        return self.batch(
            self.next_step.rows[row % self.width] for row in range(width or self.width)
        )

    def chooses_by_number(self) -> bool:
        self.do(Reset(rows=tuple(range(self.outline.team))))
        return self.recording.by_number

    def attempt(
        self, label: str, call: Callable[[], object], blame: str = ""
    ) -> BaseException | None:
        keeping.require_own_instance(self.rig)
        self._misused = True  # even a refusal may leave it in any state
        return super().attempt(label, call, blame)

    def close(self) -> None:
        try:
            super().close()
        except SubjectRaised as raised:
            if raised.not_offered:
                raise Unsupported(str(raised.error)) from None
            raise

    def discard(self, orderly: bool = False) -> None:
        if self.audits and self.recording.frames:
            self._audit += self._keeper.audit(everything=True)
            self._note()
        super().discard(orderly and not self._misused)

    def _reset(self, call: Reset) -> Frame:
        given = replace(call, seed=None) if self.traits.seeding is Seeding.NONE else call
        if self.rig.profile.seeded_globally and isinstance(given.seed, int):
            generators.seed(given.seed)
        cause: Cause = Situation.FULL_RESET
        if call.rows is not None:
            cause = Situation.CHOSEN if call.rows else Situation.EMPTY_MASK
        elif isinstance(given.seed, tuple) or given.seed == 0:
            cause = Feature.SEED_LIST if given.seed else Feature.SEED_ZERO
        arguments = reset_arguments(given, self.width)
        try:
            output = self._call(call, cause, self.subject.reset, arguments, Aspect.RESET_ARGUMENTS)
        except SubjectRaised as raised:
            if raised.not_offered:
                raise NotExercised(str(raised.error)) from None
            raise
        return self._read(call, output, arguments)

    def _step(self, call: Act) -> Frame:
        frames, mode = self.recording.frames, self.traits.autoreset
        cause = Situation.ANY
        if frames and frames[-1].ended and mode is not Autoreset.SAME_STEP and not call.tended:
            cause = Situation.ENDING_DISABLED if mode is Autoreset.DISABLED else Situation.AUTORESET
        arguments = {"actions": self.batch(call.rows)}
        output = self._call(call, cause, self.subject.step, arguments, Aspect.ACTIONS)
        return self._read(call, output, arguments)

    def _call(
        self,
        call: Reset | Act,
        cause: Cause,
        method: Callable[..., Output],
        arguments: dict[str, Any],
        aspect: Aspect,
    ) -> Output:
        output, changes = self.call(str(call), method, arguments, self.blame(cause), self.audits)
        self._audit += [(aspect, None, change) for change in changes]
        return output

    def _read(self, call: Reset | Act, output: Output, arguments: dict[str, Any]) -> Frame:
        values, chosen = contents(output), call.rows if isinstance(call, Reset) else None
        copied = snapshot(values)
        self.recording.by_number |= chosen is not None and "rows" in copied
        if chosen is not None and len(copied.get("rows", range(self.width))) == self.width:
            short = len(chosen) < self.width and count_rows(copied) == len(chosen)
            message = f"the masked reset returned {len(chosen)} rows of {self.width}"
            self._audit.append((Aspect.SPARED_ROWS, None, message if short else None))
            copied |= {"rows": chosen} if short else {}
        frames, shown, knows_agents = self.recording.frames, copied, self.rig.profile.edition >= 2
        if knows_agents:
            self._referee.watch(copied, self._likes)
        if knows_agents and not self.traits.tensordict:  # there, each group restarts by itself
            shown = with_row_flags(copied, self.outline.like)
        if self.rig.profile.edition >= 2 and (stray := audit.stray_time_outs(shown)) is not None:
            # That has a clause of its own, and ends no episode for the others.
            shown = shown | {"truncated": np.logical_and(shown["truncated"], shown["done"])}
            self._audit += audit.audit_time_outs(stray)
        frame = frame_of(call, shown, self._likes, frames[-1] if frames else None)
        if self.waits:
            self._audit += audit.audit_transfers(values, copied)
        if self.audits:
            results = rows_of({k: v for k, v in shown.items() if k != "infos"}, self._likes)
            asked = self.rig.settings.device if self.rig.source.takes_device else None
            self._audit += audit.audit_devices(values, None if asked == "cpu" else asked)
            self._audit += audit.audit_rows(self.outline.spaces, results, knows_agents)
            self._audit += self._keeper.audit(everything=False)
            self._keeper.hold(len(frames), values, copied, bool(frame.ended))
        self.observations = output.observations
        if self.overwrites:
            overwrite([*values.values(), *arguments.values()])
        return frame

    def _note(self) -> None:
        recording, (pending, self._audit) = self.recording, (self._audit, [])
        for aspect, row, problem in pending:
            if recording.audited.get(aspect) is None:
                tick = len(recording.frames) - 1
                recording.audited[aspect] = (
                    recording.divergence(tick, row, problem) if problem else None
                )

    def _as_tensors(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._as_tensors(item) for key, item in value.items()}
        if isinstance(value, tuple):
            return tuple(map(self._as_tensors, value))
        devices = (leaf.device for leaf in audit.tensors_in(self.observations))
        device = next(devices, self.rig.settings.device)
        return sys.modules["torch"].as_tensor(value, device=device)


def count_rows(copied: dict[str, Any]) -> int | None:
    """How many rows the observations in a snapshot of an output have."""
    observations = copied.get("observations")
    if isinstance(observations, list):
        return len(observations)
    first = next(leaves(observations), None)
    return len(first) if isinstance(first, np.ndarray) and first.ndim else None
