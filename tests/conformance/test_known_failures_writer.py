"""Writing a known-failures file lets the same check pass, and loses nothing that was there."""

import errno
import os
from pathlib import Path

import pytest

from support.made_up_reports import MUST, SHOULD, made_up
from vecspec.conformance import commands
from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.gate import Gate
from vecspec.conformance.known_failures import read_known_failures
from vecspec.conformance.known_failures_writer import known_so_far, write_known_failures
from vecspec.spec.clause import EDITION

OTHER = "reset/both-flags-arrive"
OLD = f"""\
# Ours. Ask before you add a line: café
edition {EDITION}  # since March

# The next two are upstream's.
{MUST}    # see the tracker
elsewhere  {SHOULD}  # another subject
{OTHER}  # left out by -k
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "known.txt"


def status(path, *reports):
    gate = Gate(read_known_failures(path).entries, strict=True)
    for report in reports:
        gate.annotate(report)
    return gate.decide(reports)[0]


def entries(path):
    return [(e.subject, e.clause, e.reason) for e in read_known_failures(path).entries]


def test_a_new_file_has_the_edition_and_each_failure_with_its_message(path):
    write_known_failures(path, [made_up({SHOULD: "fail", MUST: "fail", OTHER: "pass"})])
    assert entries(path) == [("*", MUST, "it broke"), ("*", SHOULD, "it broke")]
    assert read_known_failures(path).edition == EDITION
    before = path.read_bytes()
    write_known_failures(path, [made_up({SHOULD: "fail", MUST: "fail"}, text="other words")])
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r\n")],
)
def test_every_line_of_an_old_file_stays_as_it_was_saved(path, encoding, newline):
    path.write_bytes(OLD.replace("\n", newline).encode(encoding))
    report = made_up({MUST: "fail", SHOULD: "fail"}, text="日本")
    write_known_failures(path, [report])
    lines = path.read_bytes().decode(encoding).split(newline)
    assert [line for line in lines if "subject were written" not in line][:7] == OLD.splitlines()
    assert [entry[:2] for entry in entries(path)[3:]] == [("subject", SHOULD)]
    assert status(path, report) == 0


def test_a_failure_that_is_gone_is_removed_and_named(path):
    path.write_text(OLD, encoding="utf-8")
    report = made_up({MUST: "pass", SHOULD: "pass", OTHER: "not-exercised"})
    told = write_known_failures(path, [report])
    assert [clause for _, clause, _ in entries(path)] == [SHOULD, OTHER]
    assert "see the tracker" in told[0] and status(path, report) == 0


@pytest.mark.parametrize("jointly", [False, True])
def test_subjects_share_a_file(path, jointly):
    def both():
        return (
            made_up({MUST: "fail", SHOULD: "pass", OTHER: "fail"}, name="a.py:make", text="a's"),
            made_up({MUST: "pass", SHOULD: "fail", OTHER: "fail"}, name="b.py:make"),
        )

    for reports in [both()] if jointly else zip(both()):
        write_known_failures(path, reports)
    assert ("a.py:make", MUST, "a's") in entries(path)
    assert [status(path, report) for report in both()] == [0, 0]
    mended = made_up({MUST: "pass", OTHER: "pass"}, name="a.py:make")
    write_known_failures(path, [mended])
    assert (status(path, mended), status(path, both()[1])) == (0, 0)
    assert status(path, made_up({OTHER: "fail"}, name="a.py:make")) == 1


@pytest.mark.parametrize("subject", ["gymnasium-sync", "*/same-step"])
def test_a_line_that_covers_subjects_which_were_not_checked_stays(path, subject):
    path.write_text(f"{subject} {MUST} # why")
    told = write_known_failures(path, [made_up({MUST: "pass"}, name="gymnasium-sync/same-step")])
    assert entries(path) == [(subject, MUST, "why")] and told[0].startswith("Kept")


@pytest.mark.parametrize(
    "name",
    ["format", "a#b.py:make", f"- {OTHER} x.py:f", "[a]*?.py:f", "a\nedition 1\udc80\ufeff:f"],
)
def test_a_subjects_name_and_words_stay_text(path, name):
    text = f"# one\n{OTHER}\redition 1\u2028\x00\udc80"
    reports = made_up({MUST: "fail"}, name=name, text=text), made_up({MUST: "fail"}, name="a.py:f")
    write_known_failures(path, reports[:1])
    write_known_failures(path, [made_up({MUST: "pass"}, name="a.py:f")])
    assert [clause for _, clause, _ in entries(path)] == [MUST]
    assert [status(path, report) for report in reports] == [0, 1]
    write_known_failures(path, [made_up({MUST: "pass"}, name=name)])
    assert entries(path) == []


def test_a_stated_edition_holds_until_another_is_checked(path):
    path.write_text(f"{MUST}\n")
    assert known_so_far(None, path).edition == EDITION
    path.write_text(f"Edition: 1  # pinned in 2026\n{MUST}\n")
    assert known_so_far(None, path).edition == 1
    write_known_failures(path, [made_up({MUST: "fail"}, edition=2)])
    assert path.read_text().startswith("Edition: 2  # pinned in 2026\n")


def test_a_link_and_permissions_are_kept(path):
    real = path.with_name("real.txt")
    real.touch(0o640)
    path.symlink_to(real)
    write_known_failures(path, [made_up({MUST: "fail"})])
    assert path.is_symlink() and real.stat().st_mode & 0o777 == 0o640 and entries(real)


def test_a_write_that_fails_half_way_leaves_the_old_file(path, monkeypatch):
    def fill_the_disk(self, data):
        self.write_text("edi")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path.write_text(OLD, encoding="utf-8")
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(CannotCheck, match="No space left"):
        write_known_failures(path, [made_up({SHOULD: "fail"})])
    assert path.read_text(encoding="utf-8") == OLD and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("text", "status", "cause"),
    [
        ("import numpy\n", 2, "'numpy' is not a clause id"),
        ("loop/no-step-is-lost\n", 2, "cannot be written for that edition"),
        (f"{MUST}\n", 130, "left as it was"),
    ],
)
def test_a_file_of_another_kind_or_an_interrupted_check_changes_nothing(
    vecspec, write, monkeypatch, text, status, cause
):
    cut_short = [made_up({MUST: "pass", SHOULD: "fail"})], KeyboardInterrupt()
    monkeypatch.setattr(commands, "check_all", lambda *_: cut_short)
    path = write(text, "known.txt")
    result = vecspec("check", "reference", "--edition=1", "--write-known-failures", path)
    assert result[0] == status and cause in result[1] and path.read_text() == text
