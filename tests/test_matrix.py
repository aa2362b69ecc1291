"""The matrix says only what the reports show."""

import json
import os
import runpy

import pytest

from support.checks import ROOT

LISTED, OTHER = "reset/empty-mask-is-accepted", "seeding/zero-is-a-seed"


@pytest.fixture
def generate(tmp_path):
    """The generator's globals, in a project with one subject and one known failure."""
    names = runpy.run_path(str(ROOT / "docs" / "generate.py"))["matrix"].__globals__
    folder = tmp_path / "ecosystem" / "mine"
    folder.mkdir(parents=True)
    (folder / "known-failures.txt").write_text(f"mine {LISTED}  # It raises.")
    (folder / "shows.py").write_text(f"CLAUSES = ['{LISTED}']\nprint('expected: 0')\nexit(1)")
    (tmp_path / "reports").mkdir()
    names |= {"DOCS": tmp_path / "docs", "ECOSYSTEM": folder.parent}
    names |= {"REPORTS": tmp_path / "reports", "builtin_groups": lambda: {"mine": ["mine"]}}
    names["loops"] = lambda subjects: ()
    return names


def report(generate, name, time, verdicts, edition=2):
    results = [{"id": id, "verdict": verdict} for id, verdict in verdicts.items()]
    subject = {"name": "mine", "edition": edition, "device": "cpu", "libraries": {}}
    path = generate["REPORTS"] / f"{name}.json"
    subjects = [subject | {"traits": {"loop": False}, "results": results}]
    path.write_text(json.dumps({"subjects": subjects}))
    os.utime(path, (time, time))


def test_the_newest_verdict_of_each_clause_counts(generate):
    report(generate, "z", 1, {LISTED: "fail", OTHER: "fail"})
    report(generate, "a", 2, {OTHER: "pass"})
    report(generate, "b", 3, {OTHER: "fail"}, edition=1)
    page = list(generate["matrix"]())
    assert f"| `{OTHER}` | ✓ |" in page and "| `seeding/same-seed-same-trace` | n/r |" in page
    assert any(line.startswith(f"| `{LISTED}` | SHOULD | all | It raises. |") for line in page)


def test_a_failure_must_be_both_seen_and_listed(generate):
    report(generate, "a", 1, {LISTED: "not-exercised", OTHER: "fail"})
    with pytest.raises(SystemExit, match=f"fails {OTHER}, which .*\n.*no report shows that"):
        list(generate["matrix"]())


def test_a_script_is_run_again_only_once_it_has_changed(generate):
    script = generate["ECOSYSTEM"] / "mine" / "shows.py"
    generate["confirm_the_rest"]()
    confirm, generate["confirm"] = generate["confirm"], pytest.fail
    generate["confirm_the_rest"]()
    generate["confirm"] = confirm
    script.write_text(script.read_text().replace("print('expected: 0')", "print('hello'); 1 / 0"))
    with pytest.raises(SystemExit, match="did not show its fault"):
        generate["confirm_the_rest"]()
