import json

import pytest

from vecspec.spec.clause import clauses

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
    result = pytester.runpytest_subprocess("-n", workers, "-k", SOME, "--vecspec-json=r.json")
    result.assert_outcomes(passed=1, failed=2, xfailed=1, skipped=1)
    result.stdout.fnmatch_lines_random(
        [
            "*A step after close was accepted.",
            "*Reproduce: python *",
            "*known.txt, line 2: *no longer fails*",
            "known *lifecycle/step-before-reset-is-refused*left to the sub-envs",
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


def test_a_report_that_cannot_be_written_is_named_and_loses_no_other(pytester):
    pytester.makepyfile(HEAD + "test_mine = clause_tests(lambda env_fns: SyncVectorEnv(env_fns))")
    pytester.mkdir("folder")
    reports = "--vecspec-json=folder", "--vecspec-html=r.html"
    result = pytester.runpytest_subprocess("-k", "close-may-be-repeated", *reports)
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["cannot write the report folder: *"])
    assert result.ret == 1 and (pytester.path / "r.html").exists()
