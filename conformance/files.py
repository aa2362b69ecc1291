"""Reads the text files that users give the kit."""

from __future__ import annotations

import math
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
