"""What a check comes to: a verdict, what a pass rests on, and what is wrong if it fails."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeAlias

from vecspec.spec.blame import Channel, Situations
from vecspec.spec.program import Program

CONSTRUCTION = "construction"
"""How the label of a call that builds the subject begins."""


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    UNSUPPORTED = "unsupported"
    NOT_EXERCISED = "not-exercised"
    NOT_RUN = "not-run"
    ERROR = "error"


class Basis(StrEnum):
    """What a verdict rests on."""

    MODEL = "model"
    EXACT = "exact"
    SINGLE_ENV = "single-env"
    CHANCE = "chance"
    APPEARANCE = "appearance"
    SINGLE_RUN = "single-run"


WORTH = {
    Basis.MODEL: "The rows were probes, and what they got and what the subject returned is what "
    "the model says. It holds for the programs that ran, whatever a real sub-env computes.",
    Basis.EXACT: "Two runs that must be equal were equal, within the tolerance. A mistake that "
    "both runs make alike does not show.",
    Basis.SINGLE_ENV: "Each row equalled the single env of `--against`, so it is as right as that.",
    Basis.CHANCE: "Random draws were alike, or unlike, no more often than chance explains. A fault "
    "that is rare enough does not show.",
    Basis.APPEARANCE: "The observations looked as they should: first ones like first ones, a clock "
    "that kept time. State that no observation shows is not covered.",
    Basis.SINGLE_RUN: "One run showed it directly, such as a refusal, a dtype or a value that "
    "stayed put. It says nothing of whether the values are the right ones.",
}

Line: TypeAlias = tuple[str, Sequence[str]]
"""A call, and what it returned for each row."""


@dataclass(frozen=True)
class Divergence:
    """Something that is wrong at one call, before a clause has been blamed for it."""

    message: str
    row: int | None = None
    tick: int = -1
    channel: Channel = Channel.OBSERVATION
    situations: Situations = ()
    """With the channel, what blame goes by. Only the judge knows the two."""
    lines: tuple[Line, ...] = ()
    """The calls that lead to it, where no run is at hand to tell them."""


@dataclass(frozen=True)
class Finding:
    """A divergence as it is reported: under one clause, with the way to it."""

    clause: str
    message: str
    table: tuple[tuple[str, ...], ...] = ()
    """The calls that lead to it: a header, then a line for each call."""
    program: Program | None = None
    """The program that shows it. Without one, the clause's check as a whole shows it."""
    detail: str = ""
    """A traceback, or the last output of a process that died."""
    fatal: bool = False
    """The subject hung, or took its process down."""
    unless: str = ""
    """The clause whose fault it is instead, if that one has a fatal finding of its own."""
    channel: Channel | None = None
    claims: frozenset[str] = frozenset()
    """For a finding of the judge, each clause that could answer for it once it is shrunk."""

    @property
    def size(self) -> tuple[int, int]:
        """Of two findings, the smaller says more about the fault."""
        return len(self.claims), len(self.program.calls) * self.program.width if self.program else 0


class Skip(Exception):
    """Ends a check that cannot say pass or fail."""

    verdict: Verdict


class Unsupported(Skip):
    """The subject does not claim what the check needs."""

    verdict = Verdict.UNSUPPORTED


class NotExercised(Skip):
    """The situation never arose."""

    verdict = Verdict.NOT_EXERCISED


class Blocked(NotExercised):
    """A fault that another clause answers for kept the check from its own."""

    def __init__(self, reason: str = "another fault got in the way") -> None:
        super().__init__(reason)


class NotRun(Skip):
    """This machine lacks what the check needs."""

    verdict = Verdict.NOT_RUN


class SubjectRaised(Exception):
    """The subject raised `error` during the call that `label` describes."""

    def __init__(self, label: str, error: BaseException, in_adapter: bool) -> None:
        text = str(error)[:500].removesuffix(".")  # the sentence that quotes it adds its own
        super().__init__(f"{label} raised {type(error).__name__}: {text}")
        self.label, self.error, self.in_adapter = label, error, in_adapter

    @property
    def not_offered(self) -> bool:
        """The adapter says that its library has no such call."""
        return self.in_adapter and isinstance(self.error, NotImplementedError)

    @property
    def in_construction(self) -> bool:
        return self.label.startswith(CONSTRUCTION)


class Avoided(Blocked):
    """The next call is of a kind that has already hung or crashed the subject."""

    def __init__(self, clause: str) -> None:
        super().__init__(clause)

    def __str__(self) -> str:
        return f"blocked by {self.args[0]}"
