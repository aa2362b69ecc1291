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
    return read_known_failures(path).entries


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
        ("edition 99", "no edition 99"),
        ("edition two", "no edition two"),
        ("loop/no-step-is-lost\r\nedition 1", "edition 1 has no clause loop/no-step-is-lost"),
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


@pytest.mark.parametrize(
    ("text", "edition"),
    [
        ("", 1),
        ("seeding/zero-is-a-seed", 1),
        ("edition seeding/zero-is-a-seed  # a subject of that name", 1),
        ("seeding/zero-is-a-seed\nloop/no-step-is-lost", 2),
        ("\ufeff Edition: 2 \r\nseeding/zero-is-a-seed", 2),
    ],
)
def test_a_file_has_the_edition_that_it_states_or_the_lowest_with_its_clauses(write, text, edition):
    assert read_known_failures(write(text, "known.txt")).edition == edition


def test_two_editions_in_one_file_are_refused(tmp_path):
    with pytest.raises(CannotCheck, match="line 2: the file has already stated edition 1"):
        read(tmp_path, b"edition 1\nedition 2\n")


def test_a_file_of_the_first_release_keeps_edition_1_unless_another_is_given(vecspec, write):
    write("from gallery.probes.correct import NoPartialReset as make")
    known = write("seeding/zero-is-a-seed", "known.txt")
    command = ("check", "mine.py:make", "-k", "close-may", "--known-failures", known)
    status, output = vecspec(*command)
    assert status == 0 and "This is edition 1, and edition 2 exists" in output
    status, output = vecspec(*command, "--edition", 2)
    assert status == 0 and "edition 1" not in output
