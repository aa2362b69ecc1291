"""The rig: one subject's constructor, what is known of it, and a guard around each call to it."""

from __future__ import annotations

import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from vecspec.spec.finding import Avoided, SubjectRaised
from vecspec.spec.layouts import Layout
from vecspec.spec.program import Program
from vecspec.spec.subject import Subject
from vecspec.spec.traits import Autoreset, Traits


class Source(Protocol):
    """Builds instances of one subject."""

    @property
    def takes(self) -> str:
        """The first parameter of the user's function: `env_fns`, `td_env_fns` or `num_envs`."""

    @property
    def takes_device(self) -> bool: ...

    def build(self, rows: Any, **keywords: Any) -> Subject: ...

    def load(self, name: str) -> Any:
        """The object that `FILE.py:NAME` or `package.module:NAME` names."""


class Monitor:
    """Hears of each call before it is made, so that a hang or a crash can be placed."""

    def running(self, program: Program | None) -> None:
        """The calls that follow belong to this program, or to none."""

    def calling(self, label: str, tick: int, blame: str) -> None:
        """A call starts. An empty label means that the kit's own code runs."""


@dataclass(frozen=True)
class Settings:
    """The user's options that reach the checks. `None` leaves the choice to the check."""

    seed: int = 0
    device: str = "cpu"
    against: str | None = None
    tolerance: float | None = None
    num_envs: int | None = None
    max_steps: int | None = None
    policy: str | None = None


@dataclass(frozen=True)
class Profile:
    """What a survey found out about a subject."""

    declared: Traits = field(default_factory=Traits)
    traits: Traits = field(default_factory=Traits)
    """The declared traits with the open ones settled, and the autoreset mode that is real."""
    observation: Layout = "stamp"
    action: Layout = "control"
    """The plainest layouts that the subject accepts."""
    observed_mode: Autoreset | None = None
    """The autoreset mode that every row was seen to follow, if there is one."""
    ignores_mask: bool = False
    notes: tuple[str, ...] = ()
    libraries: tuple[tuple[str, str], ...] = ()
    """The name and version of each library that the subject is made of."""
    outline: bytes = b""
    """A closed subject's `Outline`, pickled, since its spaces may be of classes of its own."""
    fatal_calls: frozenset[str] = frozenset()
    """The clauses whose calls hung or crashed in the survey of a closed subject."""


@dataclass
class Rig:
    source: Source
    profile: Profile
    settings: Settings = field(default_factory=Settings)
    monitor: Monitor = field(default_factory=Monitor)
    avoid: frozenset[str] = frozenset()
    """Clauses whose calls have hung or crashed the subject, and are not to be made again."""
    clause: str = ""
    """The clause that is being checked, if any."""
    scratch: Path | None = None
    """A folder that all checks of this subject share, and that ends with them."""

    @contextmanager
    def calling(self, label: str, tick: int = -1, blame: str = "") -> Iterator[None]:
        """Run a call to the subject under the deadline. What it raises becomes `SubjectRaised`."""
        if blame in self.avoid:
            raise Avoided(blame)
        self.monitor.calling(label, tick, blame)
        try:
            yield
        except (Exception, SystemExit) as error:
            raise SubjectRaised(label, error, _raised_by_adapter(error)) from error
        finally:
            self.monitor.calling("", -1, "")

    def attempt(
        self, label: str, call: Callable[[], object], blame: str = ""
    ) -> BaseException | None:
        """Make a call that the subject may refuse, and return what it raised."""
        try:
            with self.calling(label, blame=blame):
                call()
        except SubjectRaised as raised:
            return raised.error
        return None


_abandoned: list[Subject] = []


def abandon(subject: Subject) -> None:
    """Let go of an instance that has raised, and whose `close` may therefore never return."""

    def close() -> None:
        with suppress(Exception):
            subject.close()

    _abandoned.append(subject)  # its finaliser could hang as well
    closer = threading.Thread(target=close, daemon=True)
    closer.start()
    closer.join(1.0)


def _raised_by_adapter(error: BaseException) -> bool:
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return hasattr(type(frame.f_locals.get("self")), "serves")


def subject_traceback(error: BaseException) -> str:
    """The traceback of an error, without the kit's frames that lead to it."""
    entry = error.__traceback__
    kit = ("vecspec.spec", "vecspec.conformance", "contextlib", "importlib")
    while entry and entry.tb_frame.f_globals.get("__name__", "").startswith(kit):
        entry = entry.tb_next
    return "".join(traceback.format_exception(type(error), error, entry))[-6000:]
