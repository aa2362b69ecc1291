"""Brings a known-failures file up to date with a check, and changes no line that it need not."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.files import check_writable, read_with_encoding, replace_file
from vecspec.conformance.gate import no_longer_fails
from vecspec.conformance.known_failures import (
    FORMAT,
    MOST_MEGABYTES,
    WHAT,
    KnownFailure,
    KnownFailures,
    lines_of,
    parse_lines,
    read_known_failures,
)
from vecspec.conformance.reports.faults import each, faults
from vecspec.conformance.reports.text import counted, one_line
from vecspec.conformance.results import Result, SubjectReport
from vecspec.conformance.targets import builtin_groups
from vecspec.spec.clause import EDITION, clauses

_WRITTEN_FOR = "# The lines without a subject were written for "
"""A line without a subject also serves where the subject has another name, as it has under pytest.
This comment keeps such a line from being lost to a check of some other subject."""


def known_so_far(given: Path | None, listing: Path | None) -> KnownFailures:
    """The known failures of a check that is to write `listing`, which need not be there yet.

    Where no file is given, none are known, but an edition that `listing` states still holds.
    """
    is_listing = given and listing and os.path.realpath(given) == os.path.realpath(listing)
    if given and (os.path.exists(given) or not is_listing):
        return read_known_failures(given)
    if listing and os.path.isfile(listing) and (old := read_known_failures(listing)).edition_lines:
        return KnownFailures(edition=old.edition)
    return KnownFailures()


def check_listable(path: Path, edition: int = EDITION, beside: Iterable[Path | None] = ()) -> None:
    """Refuse now a file that could not be brought up to date after the check."""
    check_writable(*beside, path)
    if path.exists() and not path.is_file():
        raise CannotCheck(f"cannot write the {WHAT} {path}: it is not a regular file")
    if not os.access(os.path.dirname(os.path.realpath(path)), os.W_OK):
        raise CannotCheck(f"cannot write the {WHAT} {path}: its folder is not writable")
    _Draft(path).state_edition(edition)


def ensure_exists(path: Path) -> None:
    if not path.exists():
        draft = _Draft(path)
        draft.state_edition(EDITION)
        draft.save()


def write_known_failures(path: Path, reports: Sequence[SubjectReport]) -> list[str]:
    """Add the failures that the file lacks, and remove those that are gone. Says what it did."""
    edition, *others = {report.options.edition for report in reports}
    if others:
        raise CannotCheck(f"cannot write the {WHAT} {path}: the checks are of different editions")
    draft = _Draft(path)
    draft.state_edition(edition)
    told = draft.drop_stale(reports)
    added = draft.add_new(reports)
    draft.save()
    return [*told, f"Wrote {path}, with {counted(added, 'new line')}, for edition {edition}."]


class _Draft:
    def __init__(self, path: Path) -> None:
        self._path = path
        text, self._encoding = "", "utf_8"
        if path.exists():
            text, self._encoding = read_with_encoding(path, WHAT, MOST_MEGABYTES)
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._lines = lines_of(text)
        while self._lines and not self._lines[-1].strip():
            self._lines.pop()

    @property
    def _known(self) -> KnownFailures:
        return parse_lines(self._lines, self._path)

    @property
    def _written_for(self) -> list[str]:
        lines = (line.strip() for line in self._lines)
        return [line.removeprefix(_WRITTEN_FOR) for line in lines if line.startswith(_WRITTEN_FOR)]

    def state_edition(self, edition: int) -> None:
        known = self._known
        for entry in known.entries:
            if entry.clause not in clauses(edition):
                raise CannotCheck(
                    f"{entry.where}: edition {edition} has no clause {entry.clause}, so the file "
                    "cannot be written for that edition"
                )
        for number in known.edition_lines:
            self._lines[number - 1] = re.sub(r"\d+", str(edition), self._lines[number - 1], count=1)
        if not known.edition_lines:
            # A comment above the first entry may be about that entry, so this goes above all.
            heading = [f"format {FORMAT}"] * (not self._lines) + [f"edition {edition}"]
            self._lines[:0] = heading

    def drop_stale(self, reports: Sequence[SubjectReport]) -> list[str]:
        """A line stays unless its clause ran and passed, and it is about no other subject."""
        checked = {_pattern(report.target.name) for report in reports}
        absent = [subject for subject in self._written_for if subject not in checked]
        told = []
        for entry in reversed(self._known.entries):
            covered = [report for report in reports if entry.covers(report.target.name)]
            verdicts = {r.verdict for one in covered for r in one.results if r.id == entry.clause}
            if not no_longer_fails(entry, verdicts):
                continue
            line = self._lines[entry.line - 1].strip()
            if entry.subject != "*" and not _all_ran(entry, covered):
                told.append(f"Kept, since it may cover subjects that were not checked: {line}")
                continue
            kept = absent if entry.subject == "*" else []
            self._lines[entry.line - 1 : entry.line] = [
                _line(replace(entry, subject=subject)) for subject in kept
            ]
            what = f"Kept for {', '.join(kept)} alone" if kept else "Removed"
            told.append(f"{what}, since it no longer fails here: {line}")
        return told[::-1]

    def add_new(self, reports: Sequence[SubjectReport]) -> int:
        entries, recorded = self._known.entries, self._written_for
        names = [report.target.name for report in reports]
        alone = len(names) == 1 and set(recorded) <= {_pattern(names[0])}
        alone = alone and all(entry.covers(names[0]) for entry in entries)
        new: list[KnownFailure] = []
        relying = []
        for report in reports:
            name, subject = report.target.name, _pattern(report.target.name)
            for fault in each(faults([report])):
                result = fault.result
                listed = [e for e in (*entries, *new) if e.clause == result.id and e.covers(name)]
                if not listed:
                    new.append(KnownFailure(result.id, "*" if alone else subject, _why(result), ""))
                if all(entry.subject == "*" for entry in listed or new[-1:]):
                    relying.append(subject)
        unrecorded = [subject for subject in dict.fromkeys(relying) if subject not in recorded]
        after = self._known.edition_lines[0]
        self._lines[after:after] = [_WRITTEN_FOR + subject for subject in unrecorded]
        width = max((len(_line(replace(entry, reason=""))) for entry in new), default=0)
        self._lines += [""] * bool(new) + [_line(entry, width) for entry in new]
        return len(new)

    def save(self) -> None:
        text = self._newline.join([*self._lines, ""])
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(self._path, text.encode(self._encoding, "backslashreplace"))
        except OSError as error:
            raise CannotCheck(f"cannot write the {WHAT} {self._path}: {error.strerror}") from None


def _all_ran(entry: KnownFailure, covered: Sequence[SubjectReport]) -> bool:
    """Whether the entry's clause ran on all that it names. Of a pattern that cannot be told."""
    ran = [one.target.name for one in covered if any(r.id == entry.clause for r in one.results)]
    named = builtin_groups().get(entry.subject, [entry.subject])
    return set(named) <= {*ran, *map(_pattern, ran)}


def _pattern(name: str) -> str:
    """A subject's name as one word that matches it, whatever characters it holds."""
    plain = (c if c.isprintable() and c not in " #" else "?" for c in glob.escape(name))
    return "".join(plain)


def _line(entry: KnownFailure, width: int = 0) -> str:
    what = f"{entry.subject}  " * (entry.subject != "*") + entry.clause
    return f"{what:<{width}}  # {entry.reason}" if entry.reason else what


def _why(result: Result) -> str:
    assert result.finding
    base = f"Inherited from {result.inherited}. " if result.inherited else ""
    return one_line(result.known or base + result.finding.message).strip()
