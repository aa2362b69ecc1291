"""Known-failures files: one `[SUBJECT] CLAUSE  # reason` on each line, and an edition."""

from __future__ import annotations

import fnmatch
import re
from dataclasses import dataclass
from pathlib import Path

from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.files import read_text
from vecspec.spec.clause import EDITION, clauses
from vecspec.spec.traits import suggestion

FORMAT = 1
WHAT, MOST_MEGABYTES = "known-failures file", 1


@dataclass(frozen=True)
class KnownFailure:
    clause: str
    subject: str
    """A subject's name, a target that stands for several, or a pattern with `*`."""
    reason: str
    where: str
    line: int = 0
    """Its number in the file, from 1."""

    def covers(self, subject: str) -> bool:
        return any(
            name == self.subject or fnmatch.fnmatchcase(name, self.subject)
            for name in (subject, subject.partition("/")[0])
        )


@dataclass(frozen=True)
class KnownFailures:
    entries: tuple[KnownFailure, ...] = ()
    edition: int = EDITION
    """The one that the file states, or else the lowest that has all its clauses. So the clauses
    that an upgrade brings do not fail a check that the file let pass."""
    edition_lines: tuple[int, ...] = ()
    """The numbers of the lines that state it."""


def read_known_failures(path: Path) -> KnownFailures:
    return parse_lines(lines_of(read_text(path, WHAT, MOST_MEGABYTES)), path)


def lines_of(text: str) -> list[str]:
    return re.split(r"\r*\n|\r", re.sub("[\ufeff\u200b\x1a]", "", text))


def parse_lines(lines: list[str], path: Path) -> KnownFailures:
    entries, stated, stating = [], None, []
    for number, line in enumerate(lines, 1):
        content, _, reason = (part.strip() for part in line.partition("#"))
        where, words = f"{path}, line {number}", content.split()
        is_heading = len(words) == 2 and words[1].lower() not in clauses()
        heading = words[0].lower().rstrip(":") if is_heading else None
        if heading == "format":
            if words[1] != str(FORMAT):
                raise CannotCheck(f"{where}: this release reads format {FORMAT}, not {words[1]}")
        elif heading == "edition":
            if words[1] not in map(str, range(1, EDITION + 1)):
                raise CannotCheck(
                    f"{where}: there is no edition {words[1][:200]}; the latest is {EDITION}"
                )
            if stated not in (None, int(words[1])):
                raise CannotCheck(f"{where}: the file has already stated edition {stated}")
            stated = int(words[1])
            stating.append(number)
        elif words:
            subject = content.removesuffix(words[-1]).strip()
            clause = _clause_id(words, where)
            entries.append(KnownFailure(clause, subject or "*", reason, where, number))
    edition = stated or max((clauses()[entry.clause].edition for entry in entries), default=1)
    for entry in entries:
        if entry.clause not in clauses(edition):
            raise CannotCheck(f"{entry.where}: edition {edition} has no clause {entry.clause}")
    return KnownFailures(tuple(entries), edition, tuple(stating))


def _clause_id(words: list[str], where: str) -> str:
    *before, last = (word.lower() for word in words)
    words = [word[:200] for word in words]
    form = "A line is `CLAUSE  # reason` or `SUBJECT CLAUSE  # reason`"
    if any(word.strip(":,;") in clauses() for word in before):
        raise CannotCheck(f"{where}: {words[-1]!r} follows the clause id. {form}")
    if last not in clauses():
        hint = suggestion(last, clauses())
        raise CannotCheck(f"{where}: {words[-1]!r} is not a clause id. {hint}{form}")
    if any(word in ("-", "*", "•") for word in before[:1]) and before != ["*"]:
        raise CannotCheck(f"{where}: {words[0]!r} is not a subject. {form}")
    return last
