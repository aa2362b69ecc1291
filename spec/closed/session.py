"""A session: one instance of a closed subject, driven call by call and recorded."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from vecspec.spec.batches import stack_rows
from vecspec.spec.clause import owner
from vecspec.spec.closed import audit
from vecspec.spec.closed.actions import Act
from vecspec.spec.closed.recording import Aspect, Frame, Recording, Seen
from vecspec.spec.closed.walker import Walker
from vecspec.spec.finding import CONSTRUCTION, Avoided, SubjectRaised, Unsupported
from vecspec.spec.program import Reset
from vecspec.spec.reading import contents, rows_of
from vecspec.spec.rig import Rig, abandon
from vecspec.spec.subject import DeclaredSpaces, Output, Subject, watcher
from vecspec.spec.topics import Cause, Channel, Feature, Situation
from vecspec.spec.traits import Autoreset, Seeding
from vecspec.spec.trees import difference, leaves, overwrite, snapshot


@dataclass(frozen=True)
class Outline:
    """What a first instance showed: all that it takes to drive another."""

    num_envs: int
    spaces: DeclaredSpaces
    like: Any
    """One observation, for its structure."""
    team: int = 1
    """The rows that each of the `num_envs` gives. They are the agents of one game."""
    tensor_actions: bool = False


def blame(cause: Cause) -> str:
    """The clause that answers for an error, a hang or a crash in this kind of call."""
    return owner((cause,), Channel.RAISED)


def build(rig: Rig, num_envs: int, blamed: str = "") -> Subject:
    rows: Any = num_envs
    if rig.source.takes != "num_envs":
        rows = [partial(Walker, rig.profile.observation, rig.profile.action)] * num_envs
    if rig.source.takes == "td_env_fns":
        from vecspec.spec.tensordict.rows import as_tensordict_rows

        rows = as_tensordict_rows(rows)
    label = f"{CONSTRUCTION} with {num_envs} rows"
    with rig.calling(label, blame=blamed or blame(Situation.CONSTRUCTION)):
        return rig.source.build(rows)


def release(rig: Rig, subject: Subject) -> None:
    """Close an instance. What goes wrong in that is for the clauses about closing to find."""
    with suppress(SubjectRaised, Avoided), rig.calling("close", blame=blame(Situation.CLOSE)):
        subject.close()


class Session:
    subject: Subject

    def __init__(self, rig: Rig, outline: Outline, num_envs: int) -> None:
        self.rig, self.outline, self.traits = rig, outline, rig.profile.traits
        self.recording = Recording(num_envs)
        self.width = num_envs * outline.team
        self.audits = False
        self.waits = False
        """Read each call's results a second time, once all pending work is done."""
        self.overwrites = False
        """Write over each call's arguments and results, once they are recorded."""
        self.blamed = ""
        """The clause that answers for the latest call."""
        self.observations: Any = None
        """The latest batch of observations, as the subject returned it."""
        self._keeper = audit.Keeper()
        self._remarks: list[tuple[Aspect, int | None, str | None]] = []
        self._open = False

    def start(self, blamed: str = "") -> None:
        self.blamed = blamed or blame(Situation.CONSTRUCTION)
        self.subject = build(self.rig, self.recording.num_envs, self.blamed)
        self._open = True

    def do(self, call: Reset | Act) -> Frame:
        """Make the next call. Raises `SubjectRaised` if the subject does."""
        rows = self._reset(call) if isinstance(call, Reset) else self._step(call)
        frame = Frame(call, rows)
        if isinstance(call, Act) and call.tended and frame.ended:
            fresh = self._reset(Reset(rows=frame.ended))
            frame = Frame(call, tuple(map(_restarted, rows, fresh)))
        self.recording.frames.append(frame)
        self._note()
        return frame

    def batch(self, rows: Any) -> Any:
        """One action for each row, stacked as the subject takes them."""
        stacked = stack_rows(list(rows))
        return self._as_tensors(stacked) if self.outline.tensor_actions else stacked

    def attempt(self, label: str, call: Callable[[], object]) -> BaseException | None:
        """Make a call that the subject may refuse. The instance is in an unknown state after it."""
        self._open = False
        return self.rig.attempt(label, call)

    def close(self) -> None:
        """Raises `SubjectRaised` if the subject does."""
        self._open, self.blamed = False, blame(Situation.CLOSE)
        try:
            with self.rig.calling("close", blame=self.blamed):
                self.subject.close()
        except SubjectRaised as raised:
            if raised.in_adapter and isinstance(raised.error, NotImplementedError):
                raise Unsupported(str(raised.error)) from None
            raise

    def finish(self, orderly: bool) -> None:
        if self.audits and self.recording.frames:
            self._remarks += self._keeper.audit(everything=True)
            self._note()
        if self._open and orderly:
            release(self.rig, self.subject)
        elif hasattr(self, "subject") and blame(Situation.CLOSE) not in self.rig.avoid:
            with self.rig.calling("close", blame=blame(Situation.CLOSE)):
                abandon(self.subject)
        self._open = False

    def _reset(self, call: Reset) -> tuple[Seen, ...]:
        given = None if self.traits.seeding is Seeding.NONE else call.seed
        seed = list(given) if isinstance(given, tuple) else given
        mask = None if call.rows is None else np.isin(range(self.width), call.rows)
        cause: Cause = Situation.FULL_RESET
        if call.rows is not None:
            cause = Situation.CHOSEN if call.rows else Situation.EMPTY_MASK
        elif isinstance(seed, list) or seed == 0:
            cause = Feature.SEED_LIST if seed else Feature.SEED_ZERO
        arguments = [seed, mask, copy.deepcopy(call.options)]
        output = self._call(call, cause, self.subject.reset, arguments, Aspect.RESET_ARGUMENTS)
        return self._read(output, arguments, call.rows)

    def _step(self, call: Act) -> tuple[Seen, ...]:
        frames, mode = self.recording.frames, self.traits.autoreset
        cause = Situation.ANY
        if frames and frames[-1].ended and mode is not Autoreset.SAME_STEP and not call.tended:
            cause = Situation.ENDING_DISABLED if mode is Autoreset.DISABLED else Situation.AUTORESET
        arguments = [self.batch(call.rows)]
        output = self._call(call, cause, self.subject.step, arguments, Aspect.ACTIONS)
        return self._read(output, arguments, None)

    def _call(
        self,
        call: Reset | Act,
        cause: Cause,
        method: Callable[..., Output],
        arguments: list[Any],
        aspect: Aspect,
    ) -> Output:
        watched: list[tuple[Any, Any]] = []

        def watch(value: Any) -> None:
            if self.audits and value is not None:
                watched.append((value, snapshot(value)))

        for argument in arguments:
            watch(argument)
        self.blamed, token = blame(cause), watcher.set(watch)
        try:
            with self.rig.calling(str(call), blame=self.blamed):
                output = method(*arguments)
        finally:
            watcher.reset(token)
        for value, before in watched:
            problem = difference(before, snapshot(value))
            message = f"the call changed what the caller gave it: {problem}"
            self._remarks.append((aspect, None, problem and message))
        return output

    def _read(
        self, output: Output, arguments: list[Any], chosen: tuple[int, ...] | None
    ) -> tuple[Seen, ...]:
        values = contents(output)
        copied = snapshot(values)
        self.recording.by_number |= chosen is not None and "rows" in copied
        if chosen is not None and len(copied.get("rows", range(self.width))) == self.width:
            short = len(chosen) < self.width and count_rows(copied) == len(chosen)
            message = f"the masked reset returned {len(chosen)} rows of {self.width}"
            self._remarks.append((Aspect.SPARED_ROWS, None, message if short else None))
            copied |= {"rows": chosen} if short else {}
        results = rows_of(copied, [self.outline.like] * self.width)
        frames = self.recording.frames
        rows = tuple(
            Seen(*frames[-1].rows[row][:2]) if result is None else Seen.of(result)
            for row, result in enumerate(results)
        )
        if self.waits:
            self._remarks += audit.audit_transfers(values, copied)
        if self.audits:
            ending = any(seen.ended for seen in rows)
            asked = self.rig.settings.device if self.rig.source.takes_device else None
            self._remarks += audit.audit_devices(values, None if asked == "cpu" else asked)
            self._remarks += audit.audit_rows(self.outline.spaces, results)
            self._remarks += self._keeper.audit(everything=False)
            self._keeper.hold(len(frames), values, copied, ending)
        self.observations = output.observations
        if self.overwrites:
            overwrite([*values.values(), *arguments])
        return rows

    def _note(self) -> None:
        recording, (remarks, self._remarks) = self.recording, (self._remarks, [])
        for aspect, row, problem in remarks:
            if recording.audited.get(aspect) is None:
                tick = len(recording.frames) - 1
                recording.audited[aspect] = (
                    recording.breach(tick, row, problem) if problem else None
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


def _restarted(stepped: Seen, reset: Seen) -> Seen:
    """A step and the kit's reset after it, told as one step with same-step autoreset."""
    if not stepped.ended:
        return stepped
    return stepped._replace(
        observation=reset.observation, point=reset.point, final=stepped.observation
    )
