"""One instance of a subject: built, guarded, watched and closed alike, whatever its kind."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

import numpy as np

from vecspec.conformance.driving.rig import Rig
from vecspec.conformance.isolation.interpreter import STUCK_THREAD
from vecspec.spec.blame import Cause, Channel, Situation
from vecspec.spec.probes.games import as_games
from vecspec.spec.probes.tensordict.rows import as_tensordict_rows
from vecspec.spec.program import Reset
from vecspec.spec.subject import Asynchronous, DeclaredSpaces, HasSpaces, Output, Subject, watcher
from vecspec.spec.traits import Traits
from vecspec.spec.values import difference, snapshot
from vecspec.spec.verdicts import CONSTRUCTION, Avoided, NotExercised, SubjectRaised

_abandoned: dict[int, Subject] = {}
"""Instances whose close raised or hung. They are kept, since their finalisers could hang too."""


class NoLockstep(NotExercised):
    """The instance that was built returns only some of its rows at a time."""

    def __init__(self, width: int, traits: Traits, spaces: DeclaredSpaces | None) -> None:
        super().__init__(width, traits, spaces)
        self.width, self.traits, self.spaces = width, traits, spaces

    def __str__(self) -> str:
        return f"with {self.width} rows, they do not step together"


class Instance:
    """A subclass for each kind of subject adds what is done with the results."""

    subject: Subject

    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self.blamed = ""
        """The clause that answers for an error, a hang or a crash in the latest call."""
        self._place = -1
        """The tick of the next call, where the calls are those of a program."""
        self._open = False

    def blame(self, *causes: Cause) -> str:
        return self.rig.blame.owner(causes, Channel.RAISED)

    def guard(self, label: str, blamed: str) -> AbstractContextManager[None]:
        self.blamed = blamed
        return self.rig.calling(label, self._place, blamed)

    def build(self, rows: int | Sequence[Callable[[], Any]], blamed: str, **keywords: Any) -> None:
        """`rows` is what the user's function takes: their number, or a constructor for each."""
        count = rows if isinstance(rows, int) else len(rows)
        given = "".join(f", {name}={value!r}" for name, value in keywords.items())
        with self.guard(f"{CONSTRUCTION} with {count} rows{given}", blamed):
            self.subject = self.rig.source.build(rows, **keywords)
            self._open = True
            if not self.rig.flies and isinstance(self.subject, Asynchronous):
                self._require_lockstep(count)

    def _require_lockstep(self, width: int) -> None:
        subject = self.subject
        if not ((traits := subject.traits).lockstep and self.rig.profile.traits.lockstep):
            closed = self.rig.source.takes == "num_envs"
            spaces = subject.spaces() if closed and isinstance(subject, HasSpaces) else None
            self._open = False
            _abandon(subject)
            raise NoLockstep(width, traits, spaces)

    def lend(self, subject: Subject) -> None:
        """Use an instance that outlives this one, and so is not to be closed."""
        self.subject, self._open = subject, False

    def as_rows(self, makers: list[Any]) -> list[Any]:
        """Turn constructors of Gymnasium envs into those of the sub-envs that it takes."""
        takes = self.rig.source.takes
        if takes == "pz_env_fns":
            return as_games(makers)
        return as_tensordict_rows(makers) if takes == "td_env_fns" else makers

    def call(
        self,
        label: str,
        method: Callable[..., Output],
        arguments: dict[str, Any],
        blamed: str,
        watched: bool = True,
    ) -> tuple[Output, list[str | None]]:
        """Make a reset or a step. Also says, for each argument, how the call has changed it."""
        held: list[tuple[str, Any, Any]] = []

        def watch(value: Any, name: str = "argument") -> None:
            if watched and value is not None:
                held.append((name, value, snapshot(value)))

        for name, value in arguments.items():
            watch(value, name)
        token = watcher.set(watch)
        try:
            with self.guard(label, blamed):
                output = method(*arguments.values())
        finally:
            watcher.reset(token)
        may_add, changes = self.rig.profile.traits.adds_to_input, []
        for name, value, before in held:
            problem = difference(before, _without_additions(before, snapshot(value), may_add))
            changes.append(problem and f"the call changed the caller's {name}: {problem}")
        return output, changes

    def attempt(
        self, label: str, call: Callable[[], object], blame: str = ""
    ) -> BaseException | None:
        return self.rig.attempt(label, call, blame)

    def close(self) -> None:
        self.close_under(self.blame(Situation.CLOSE))

    def close_under(self, blamed: str) -> None:
        self._open = False
        with self.guard("close", blamed):
            self.subject.close()

    def discard(self, orderly: bool = False) -> None:
        """Release it, if it is open. What goes wrong in that is for the clauses on closing to find.

        Unless its use was `orderly`, its close may never return, and gets only a second.
        """
        if not self._open:
            return
        self._open = False
        closing = self.rig.calling("close", self._place, self.blame(Situation.CLOSE))
        with suppress(SubjectRaised, Avoided), closing:
            if orderly:
                self.subject.close()
            else:
                _abandon(self.subject)


def reset_arguments(call: Reset, width: int) -> dict[str, Any]:
    """Fresh arguments for `Subject.reset`."""
    seed = list(call.seed) if isinstance(call.seed, tuple) else call.seed
    mask = None if call.rows is None else np.isin(range(width), call.rows)
    return {"seed": seed, "mask": mask, "options": copy.deepcopy(call.options)}


def _abandon(subject: Subject) -> None:
    def close() -> None:
        with suppress(Exception):
            subject.close()
            del _abandoned[id(subject)]

    _abandoned[id(subject)] = subject
    closer = threading.Thread(target=close, name=STUCK_THREAD, daemon=True)
    closer.start()
    closer.join(1.0)


def _without_additions(before: Any, after: Any, may_add: bool) -> Any:
    """`after`, without the keys that a subject which adds to its input may have added."""
    if not (may_add and isinstance(before, dict) and isinstance(after, dict)):
        return after
    return {key: _without_additions(v, after.get(key, v), True) for key, v in before.items()}
