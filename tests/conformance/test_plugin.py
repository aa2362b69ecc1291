import json

import pytest

from vecspec.conformance.known_failures import read_known_failures
from vecspec.spec.clause import EDITION, clauses

HEAD = """
from gymnasium.vector import SyncVectorEnv
from vecspec.conformance import clause_tests
"""
SOME = "repeated or use-after-close or step-before or writes-reach or done-is"


def test_one_line_gives_an_item_for_each_clause(pytester):
    pytester.makepyfile(HEAD + "test_mine = clause_tests(SyncVectorEnv)")
    collected = pytester.runpytest_subprocess("--collect-only", "-q").outlines
    ids = [line.partition("[SyncVectorEnv-")[2].rstrip("]") for line in collected if "[" in line]
    assert ids == [id for id, item in clauses().items() if not item.for_loops]


@pytest.mark.parametrize("workers", ["0", "2"])
def test_verdicts_become_outcomes_and_a_table(pytester, workers):
    pytester.makepyfile(
        HEAD + "test_mine = clause_tests(lambda env_fns: SyncVectorEnv(env_fns), strict=True, "
        "known_failures='known.txt', traits={'slow_start': True})"
    )
    pytester.maketxtfile(
        known="lifecycle/step-before-reset-is-refused # left to the sub-envs\n"
        "lifecycle/attribute-writes-reach-each-row"
    )
    reports = "--vecspec-json=r.json", "--vecspec-table"
    result = pytester.runpytest_subprocess("-n", workers, "-k", SOME, *reports)
    result.assert_outcomes(passed=1, failed=2, xfailed=1, skipped=1)
    result.stdout.fnmatch_lines_random(
        [
            "*A step after close was accepted.",
            "*Reproduce: python *",
            "*known.txt, line 2: *no longer fails*",
            "known *lifecycle/step-before-reset-is-refused*left to the sub-envs",
            "pass *lifecycle/close-may-be-repeated*",
            "lambda: 2 pass, 2 fail (1 known), 1 unsupported",
        ]
    )
    assert len(json.loads((pytester.path / "r.json").read_text())["subjects"][0]["results"]) == 5


def test_a_target_that_cannot_be_built_fails_and_is_not_skipped(pytester):
    pytester.makepyfile(HEAD + "def make(env_fns):\n    1 / 0\ntest_mine = clause_tests(make)")
    result = pytester.runpytest_subprocess("-k", "repeated or done-is")
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["ZeroDivisionError*"])


def test_a_project_that_does_not_use_it_sees_nothing(pytester):
    pytester.makepyfile(
        "import sys\ndef test_plain():\n"
        "    assert 'vecspec.conformance.plugin' in sys.modules\n"
        "    assert not {'gymnasium', 'rich', 'vecspec.spec'} & set(sys.modules)"
    )
    result = pytester.runpytest_subprocess("-q")
    result.assert_outcomes(passed=1)
    assert "vecspec" not in result.stdout.str()


@pytest.mark.parametrize("option", ["json", "markdown", "write-known-failures"])
def test_a_report_that_cannot_be_written_is_refused_before_any_test(pytester, option):
    pytester.makepyfile("def test_plain(): pass")
    pytester.mkdir("folder")
    result = pytester.runpytest_inprocess(f"--vecspec-{option}=folder")
    result.stderr.fnmatch_lines(["*cannot write the report *folder: it is a folder"])
    assert result.ret == pytest.ExitCode.USAGE_ERROR


def test_a_first_run_writes_the_known_failures_that_its_test_names(pytester):
    pytester.makepyfile(
        HEAD + "test_mine = clause_tests(lambda env_fns: SyncVectorEnv(env_fns), strict=True, "
        "known_failures='known.txt')"
    )
    reports = "--vecspec-write-known-failures=known.txt", "--vecspec-markdown=r.md"
    result = pytester.runpytest_subprocess("-k", "use-after-close or repeated", *reports)
    result.assert_outcomes(passed=1, failed=1)
    assert "close-may-be-repeated" not in result.stdout.str()
    known = read_known_failures(pytester.path / "known.txt")
    (entry,) = known.entries
    assert (known.edition, entry.clause) == (EDITION, "lifecycle/use-after-close-is-refused")
    assert "A step after close was accepted." in (pytester.path / "r.md").read_text()
