"""Runs a check from a test, and returns its results."""

import runpy
from contextlib import closing
from pathlib import Path

import pytest

from vecspec.conformance import clause_tests
from vecspec.conformance.options import make_options
from vecspec.conformance.runner import Runner
from vecspec.conformance.targets import resolve

ROOT = Path(__file__).parents[2]


def known_failures(library):
    return ROOT / "ecosystem" / library / "known-failures.txt"


def report(target, *substrings, **options):
    """The report on a target that stands for one subject."""
    (subject,), _ = resolve(target)
    settled = make_options(**options)
    runner = Runner(subject, settled, settled.clauses(*substrings))
    with closing(runner.host):
        return runner.report()


def check(target, *substrings, **options):
    return {result.id: result for result in report(target, *substrings, **options).results}


def having(verdict, results):
    """The ids of the clauses with this verdict."""
    return {clause for clause, result in results.items() if result.verdict == verdict}


def strictly(library, **options):
    """A test for each clause on a library's built-in target, with its known failures."""
    return clause_tests(library, known_failures=known_failures(library), strict=True, **options)


def scripts_show_their_faults(*libraries):
    """A test for each script of libraries that `nox -s docs` does not have, and cannot run."""
    scripts = [path for name in libraries for path in sorted(ROOT.glob(f"ecosystem/{name}/*.py"))]

    @pytest.mark.parametrize("script", scripts, ids=lambda path: path.stem)
    def test(script):
        runpy.run_path(str(ROOT / "docs" / "generate.py"))["confirm"](script)

    return test
