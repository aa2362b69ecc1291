"""What a check reports: findings, and the ways in which it can end without a verdict."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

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


@dataclass(frozen=True)
class Finding:
    """One breach of one clause."""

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


class Skip(Exception):
    """Ends a check that cannot say pass or fail."""

    verdict: Verdict


class Unsupported(Skip):
    """The subject does not claim what the check needs."""

    verdict = Verdict.UNSUPPORTED


class NotExercised(Skip):
    """The situation never arose."""

    verdict = Verdict.NOT_EXERCISED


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
    def in_construction(self) -> bool:
        return self.label.startswith(CONSTRUCTION)


class Avoided(NotExercised):
    """The next call is of a kind that has already hung or crashed the subject."""

    def __init__(self, clause: str) -> None:
        super().__init__(clause)

    def __str__(self) -> str:
        return f"blocked by {self.args[0]}"
