import codecs

import pytest

from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.known_failures import read_known_failures

CLEAN = (
    "# ours\nformat 1\n\nseeding/zero-is-a-seed  # café\n"
    "gymnasium-sync reset/both-flags-arrive\n"
    "my envs/a.py:make lifecycle/close-may-be-repeated # b\n"
)
ENTRIES = [
    ("*", "seeding/zero-is-a-seed", "café"),
    ("gymnasium-sync", "reset/both-flags-arrive", ""),
    ("my envs/a.py:make", "lifecycle/close-may-be-repeated", "b"),
]


def read(tmp_path, data):
    path = tmp_path / "known.txt"
    path.write_bytes(data)
    return read_known_failures(path)


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        codecs.BOM_UTF8 + CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-16"),
        codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
        CLEAN.encode("cp1252"),
        "# 日本語、テキスト\n".encode("shift_jis") + CLEAN.encode("cp1252"),
        CLEAN.replace("\nseeding", "\n\u200bseeding").encode(),
        CLEAN.replace("\n", " \t\n\n\u00a0 ").replace("sync ", "sync\t ").encode(),
        CLEAN.rstrip().encode(),
    ],
    ids=[
        "clean",
        "bom-crlf",
        "cr",
        "utf-16",
        "be",
        "cp1252",
        "other",
        "unseen",
        "spaces",
        "no-last-newline",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, data):
    assert [(e.subject, e.clause, e.reason) for e in read(tmp_path, data)] == ENTRIES


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("seeding/zero-is-seed", "Did you mean seeding/zero-is-a-seed"),
        ("seeding/zero-is-a-seed because of a bug", "follows the clause id"),
        ("seeding/zero-is-a-seed, reset/both-flags-arrive", "follows the clause id"),
        ("- seeding/zero-is-a-seed", "is not a subject"),
        ("format 2", "reads format 1"),
    ],
)
def test_a_malformed_line_is_refused_with_its_number(tmp_path, line, cause):
    with pytest.raises(CannotCheck, match=f"known.txt, line 3: .*{cause}"):
        read(tmp_path, f"# fine\r\n\r\n{line}\r\n".encode())


def test_a_subject_is_a_name_a_target_or_a_pattern(tmp_path):
    lines = "".join(f"{s} seeding/zero-is-a-seed\n" for s in ("a/x", "a", "*/x", "b"))
    entries = read(tmp_path, lines.encode())
    assert [entry.covers("a/x") for entry in entries] == [True, True, True, False]
    assert [entry.covers("a/y") for entry in entries] == [False, True, False, False]
