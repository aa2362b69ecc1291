"""Runs a check from a test, and returns its results."""

from contextlib import closing
from pathlib import Path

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
