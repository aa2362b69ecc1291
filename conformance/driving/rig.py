"""The rig: one subject's constructor, what is known of it, and a guard around each call to it."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from vecspec.conformance.isolation.processes import descendants, survivors
from vecspec.conformance.isolation.store import Store
from vecspec.spec import bench as protocols
from vecspec.spec.bench import Profile, Settings, Source
from vecspec.spec.blame import Blame
from vecspec.spec.clause import blame_in
from vecspec.spec.program import Program
from vecspec.spec.verdicts import Avoided, Skip, SubjectRaised

T = TypeVar("T")


class Monitor:
    """Hears of each call before it is made, so that a hang or a crash can be placed."""

    def running(self, program: Program | None) -> None:
        """The calls that follow belong to this program, or to none."""

    def calling(self, label: str, tick: int, blame: str) -> None:
        """A call starts. An empty label means that the kit's own code runs."""


@dataclass
class Rig(protocols.Rig):
    source: Source
    profile: Profile
    settings: Settings = field(default_factory=Settings)
    monitor: Monitor = field(default_factory=Monitor)
    avoid: frozenset[str] = frozenset()
    """Clauses whose calls have hung or crashed the subject, and are not to be made again."""
    clause: str = ""
    store: Store = field(default_factory=Store)
    """What all checks of this subject share."""
    flies: bool = False
    """Its instances are for `send` and `recv`, and so need no step in lockstep."""

    @property
    def blame(self) -> Blame:
        return blame_in(self.profile.edition)

    @contextmanager
    def calling(self, label: str, tick: int = -1, blame: str = "") -> Iterator[None]:
        if blame in self.avoid:
            raise Avoided(blame)
        self.monitor.calling(label, tick, blame)
        try:
            yield
        except Skip:  # from a call within this one
            raise
        except (Exception, SystemExit) as error:
            raise SubjectRaised(label, error, _raised_by_adapter(error)) from error
        finally:
            self.monitor.calling("", -1, "")

    def attempt(
        self, label: str, call: Callable[[], object], blame: str = ""
    ) -> BaseException | None:
        try:
            with self.calling(label, blame=blame):
                call()
        except SubjectRaised as raised:
            return raised.error
        return None

    def recall(self, key: object, compute: Callable[[], T]) -> T:
        return self.store.get(repr(key), compute)

    def watch_processes(self) -> Callable[[], int]:
        before = descendants()
        return lambda: len(survivors(before))


def _raised_by_adapter(error: BaseException) -> bool:
    """Whether the way from an adapter's method to the error never led into its library."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    owners = [frame.f_locals.get("self") for frame in frames]
    places = [place for place, owner in enumerate(owners) if hasattr(type(owner), "serves")]
    if not places:
        return False
    adapter, (method, *below) = owners[places[-1]], frames[places[-1] :]
    held = [id(value) for value in getattr(adapter, "__dict__", {}).values() if value is not None]
    served = {name.partition(".")[0] for name in getattr(adapter, "serves", ())}
    for frame in below:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        theirs = package in served or id(frame.f_locals.get("self")) in held
        # An env may share a file with its adapter, and is told from a helper by being a class.
        if "self" in frame.f_locals if frame.f_globals is method.f_globals else theirs:
            return False
    if not below or below[0].f_globals is method.f_globals:
        return True
    # A function from another file may be the library's, so only a plain slip counts.
    return isinstance(error, NameError) and below[0].f_code.co_name in method.f_globals


def subject_traceback(error: BaseException) -> str:
    """The traceback of an error, without the kit's frames that lead to it."""
    entry = error.__traceback__
    kit = ("vecspec.spec", "vecspec.conformance", "contextlib", "importlib")
    while entry and entry.tb_frame.f_globals.get("__name__", "").startswith(kit):
        entry = entry.tb_next
    return "".join(traceback.format_exception(type(error), error, entry))[-6000:]
