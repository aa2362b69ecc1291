"""Verdicts on the gallery's subjects of other dialects, as plain data."""

from gallery.dialects.expected import EXPECTED
from support.in_process import Surveyed
from vecspec.conformance.isolation.interpreter import reseed
from vecspec.spec.clause import clauses


def broken(module):
    """Each broken subject of a module by name, with the clause that it must fail."""
    return {t.partition(":")[2]: id for t, id in EXPECTED.items() if f".{module}:" in t}


def judged(module, name, *substrings, **options):
    """The traits, and the verdicts of the clauses that have one of these in their id."""
    reseed()
    subject = Surveyed(f"gallery.dialects.{module}:{name}", **options)
    ids = [id for id in clauses(subject.profile.edition) if any(s in id for s in substrings)]
    return subject.traits, {id: subject.verdict(id) for id in ids}


def with_verdict(verdict, verdicts):
    return {id for id, given in verdicts.items() if given == verdict}
