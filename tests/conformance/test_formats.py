"""What users stored with a release opens whole. The files in tests/formats/ never change."""

import json
import runpy
import shutil

import pytest

from support.checks import ROOT
from vecspec.conformance.known_failures import read_known_failures
from vecspec.conformance.reports.reproduction import read_saved
from vecspec.spec.clause import clauses

STORED = ROOT / "tests" / "formats" / "1"


def test_a_saved_program_opens_whole_as_json_and_as_a_script(tmp_path):
    script = shutil.copy(STORED / "saved.py.txt", tmp_path / "saved.py")
    (from_script,), (from_json,) = read_saved(script), read_saved(STORED / "saved.json")
    assert from_script == from_json
    assert from_json.as_json() == json.loads((STORED / "saved.json").read_text())


def test_a_stored_script_runs_as_a_program(capsys):
    with pytest.raises(SystemExit) as ending:
        runpy.run_path(str(STORED / "saved.py.txt"), run_name="__main__")
    assert ending.value.code == 1
    assert "the final observation is wrong" in capsys.readouterr().out


def test_the_failures_in_a_report_replay(vecspec):
    status, output = vecspec("replay", STORED / "report.json")
    assert (status, output.count("FAIL  ")) == (1, 2)


def test_a_known_failures_file_opens_whole():
    known = read_known_failures(STORED / "known-failures.txt")
    entries = known.entries
    assert known.edition == 1
    assert [(entry.subject, entry.reason) for entry in entries] == [
        ("*", "everywhere"),
        ("gymnasium-sync", ""),
        ("*/same-step", "a pattern"),
    ]


def test_an_edition_keeps_its_clause_ids():
    released = (STORED / "clauses.txt").read_text().split()
    assert sorted(item.id for item in clauses().values() if item.edition == 1) == released
