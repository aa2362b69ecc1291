"""Reads the text files that users give the kit, and writes the reports that they ask for."""

from __future__ import annotations

import math
import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

import charset_normalizer

from vecspec.conformance.errors import CannotCheck

MEGABYTE = 1 << 20


def read_text(path: Path, what: str, megabytes: int) -> str:
    """A file as editors and shells save it. One that is larger than the limit is refused."""
    return read_with_encoding(path, what, megabytes)[0]


def read_with_encoding(path: Path, what: str, megabytes: int) -> tuple[str, str]:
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
    best = readings.best()
    assert best is not None  # Latin-1 reads any bytes
    return str(best), "utf_8_sig" if best.bom and best.encoding == "utf_8" else best.encoding


def check_writable(*paths: Path | None, spare: Path | None = None) -> None:
    """Refuse bad report paths now, and not after a long check. `spare` is a file to be kept."""
    taken = {os.path.realpath(spare)} if spare else set()
    for path in filter(None, paths):
        real = os.path.realpath(path)
        try:
            why = "it is a folder" if path.is_dir() else ""
            if path.exists() and not path.is_file():  # a device or a pipe, whose reader may wait
                why = why or "permission denied" * (not os.access(path, os.W_OK))
            elif real in taken:
                why = "another option names the same file"
            else:
                _try_writing(path)
        except OSError as error:
            why = _cause(error)
        if why:
            raise CannotCheck(f"cannot write the report {path}: {why}")
        taken.add(real)


def _try_writing(path: Path) -> None:
    """Permissions do not tell of a file system that is read-only, or of a name that is too long."""
    existed = path.exists()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.open("ab").close()
    if not existed:
        os.unlink(os.path.realpath(path))


def _cause(error: OSError) -> str:
    in_the_way = isinstance(error, FileExistsError)
    return f"{error.filename} is not a folder" if in_the_way else str(error.strerror)


def replace_file(path: Path, data: bytes) -> None:
    """Write a file of the user's. If that fails, it stays as it was."""
    real = Path(os.path.realpath(path))
    with tempfile.TemporaryDirectory(dir=real.parent, prefix=".vecspec-") as folder:
        fresh = Path(folder, real.name)
        fresh.write_bytes(data)
        if real.exists():
            shutil.copymode(real, fresh)
        fresh.replace(real)


def write_reports(reports: Iterable[tuple[Path | None, str]]) -> list[str]:
    """Write each text that has a path. One that fails loses no other, and its cause is returned."""
    problems = []
    for path, text in reports:
        try:
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, encoding="utf-8")
        except OSError as error:
            problems.append(f"cannot write the report {path}: {_cause(error)}")
    return problems
