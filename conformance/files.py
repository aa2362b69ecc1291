"""Reads the text files that users give the kit, and writes the reports that they ask for."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from pathlib import Path

import charset_normalizer

from vecspec.conformance.errors import CannotCheck

MEGABYTE = 1 << 20


def read_text(path: Path, what: str, megabytes: int) -> str:
    """A file as editors and shells save it. One that is larger than the limit is refused."""
    try:
        with open(path, "rb") as file:
            data = file.read(megabytes * MEGABYTE + 1)
    except OSError as error:
        raise CannotCheck(f"cannot read the {what} {path}: {error.strerror}") from None
    if len(data) > megabytes * MEGABYTE:
        raise CannotCheck(f"the {what} {path} is larger than the limit of {megabytes} MB")
    # With next to nothing to sample, the first encoding that fits is taken, and none is guessed.
    readings = charset_normalizer.from_bytes(
        data,
        cp_isolation=["utf_8", "utf_16", "cp1252", "latin_1"],
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    return str(readings.best())


def check_writable(path: Path | None) -> None:
    """Refuse a bad report path now, and not after a long check."""
    if path is None:
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CannotCheck(f"cannot write the report {path}: {error.strerror}") from None
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        why = "it is a folder" if path.is_dir() else "permission denied"
        raise CannotCheck(f"cannot write the report {path}: {why}")


def write_reports(reports: Iterable[tuple[Path | None, str]]) -> list[str]:
    """Write each text that has a path. One that fails loses no other, and its cause is returned."""
    problems = []
    for path, text in reports:
        try:
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, encoding="utf-8")
        except OSError as error:
            problems.append(f"cannot write the report {path}: {error.strerror}")
    return problems
