"""The form of a clause, and the clauses of each edition.

A clause is a class. Its docstring gives the rule, the reason, and after `Example:` a case that
breaks it. Its body holds every check of it, each in one of three forms:

- `witnesses`: programs, as data, that the model judges. `answers_for` says which divergences,
  from whatever program, are reported under this clause.
- `@driven`: a function that drives instances through a `Bench`.
- `@closed`: a relation between the recordings of a `Lab`, for a subject that takes no probes.

A training loop is reviewed once for all clauses, and each names its aspect of that with `reviewed`.
"""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cache
from typing import Any, TypeVar

from vecspec.spec.blame import Blame, Topic
from vecspec.spec.program import Program
from vecspec.spec.traits import Send, Traits
from vecspec.spec.verdicts import Basis, Unsupported

EDITION = 2
CONTRACTS = (
    "reset",
    "nested-keys",
    "heterogeneous",
    "device",
    "seeding",
    "ownership",
    "lifecycle",
    "async",
    "loop",
)
FOLDERS = {"nested-keys": "nested_keys", "async": "asynchronous"}

F = TypeVar("F", bound=Callable[..., object])


class Level(StrEnum):
    MUST = "MUST"  # silently wrong data, a hang or a crash
    SHOULD = "SHOULD"  # a loud refusal of ordinary input, or what careful libraries dispute


MUST, SHOULD = Level.MUST, Level.SHOULD


@dataclass(frozen=True)
class Need:
    """What a subject must claim for a clause, or one of its checks, to apply."""

    text: str
    met: Callable[[Traits], object]
    probes_only: bool = False
    """Only the clause's checks on probes need it."""


ON_PROBES = Need("subjects that take probes", lambda t: not (t.closed or t.loop))
ON_RECORDINGS = Need("closed subjects", lambda t: not t.loop and (t.closed or t.changes_values))
ON_BATCHES = Need("every batched env", lambda t: ON_PROBES.met(t) or t.closed)
ON_FLIGHTS = Need("subjects with send and recv", lambda t: t.send is not Send.NONE)
ON_LOOPS = Need("training loops", lambda t: t.loop)


@dataclass(frozen=True)
class Witness:
    """A program that provokes what a clause is about. A bare `Program` has these defaults."""

    program: Program
    may_refuse: bool = False
    """The subject may raise."""
    refusal_passes: bool = False
    """To raise at the first step is one of the ways to meet the clause."""
    edition: int = 1


@dataclass(frozen=True)
class Check:
    serves: Need
    """The kind of subject that it is for, which settles what `function` is given."""
    basis: Basis
    function: Callable[..., Any] | None
    """`None` stands for the clause's witnesses."""
    needs: tuple[Need, ...] = ()
    edition: int = 1


def check(serves: Need, basis: Basis, needs: Iterable[Need], edition: int) -> Callable[[F], F]:
    """Mark a function in a clause's body as a check. It stays a plain function."""

    def mark(function: F) -> F:
        vars(function)["check"] = Check(serves, basis, function, tuple(needs), edition)
        return function

    return mark


def driven(
    basis: Basis, *needs: Need, serves: Need = ON_PROBES, edition: int = 1
) -> Callable[[F], F]:
    """A check that takes a `Bench`. With `bench.drive` alone, it serves `ON_BATCHES`."""
    return check(serves, basis, needs, edition)


def closed(basis: Basis, *needs: Need, edition: int = 1) -> Callable[[F], F]:
    """A check that takes a `Lab`, and returns a `Divergence`, or `None` if the relation held."""
    return check(ON_RECORDINGS, basis, needs, edition)


@dataclass(frozen=True)
class Clause:
    id: str
    level: Level
    rule: str
    reason: str
    needs: tuple[Need, ...]
    answers_for: tuple[Topic, ...]
    witnesses: tuple[Witness, ...]
    checks: tuple[Check, ...]
    edition: int
    since: Mapping[int, Mapping[str, Any]] = field(hash=False)
    """The fields that each later edition replaces, such as `{2: {"level": SHOULD}}`."""
    example: str = ""
    """A case that breaks the rule, in words."""

    @property
    def contract(self) -> str:
        return self.id.partition("/")[0]

    @property
    def for_loops(self) -> bool:
        """A report on an env leaves these clauses out, and one on a loop all others."""
        return any(check.serves is ON_LOOPS for check in self.checks)

    def in_edition(self, edition: int) -> Clause:
        """The clause as that edition has it."""
        changes = {
            k: v for n in sorted(self.since) if n <= edition for k, v in self.since[n].items()
        }
        witnesses = tuple(witness for witness in self.witnesses if witness.edition <= edition)
        checks = [c for c in self.checks if c.edition <= edition and (c.function or witnesses)]
        return replace(self, **changes, witnesses=witnesses, checks=tuple(checks))

    def concerns(self, traits: Traits) -> bool:
        """Whether the rule applies to a subject, however it is checked."""
        return all(need.met(traits) for need in self.needs if not need.probes_only)

    def checks_for(self, traits: Traits) -> list[Check]:
        """The checks that apply to a subject. Raises `Unsupported` if none does."""

        def unmet(check: Check) -> list[str]:
            own = (n for n in self.needs if check.serves is ON_PROBES or not n.probes_only)
            return [need.text for need in (*own, *check.needs) if not need.met(traits)]

        served = [check for check in self.checks if check.serves.met(traits)]
        if not served:
            raise Unsupported(f"for {self.checks[0].serves.text}")
        if not (traits.lockstep or served[0].serves is ON_FLIGHTS):
            raise Unsupported("needs rows that step together")
        if all(map(unmet, served)):
            raise Unsupported(f"needs {' and '.join(unmet(served[-1]))}")
        return [check for check in served if not unmet(check)]


def clause(
    id: str,
    level: Level,
    *,
    needs: Iterable[Need] = (),
    edition: int = 1,
    since: Mapping[int, Mapping[str, Any]] | None = None,
) -> Callable[[F], F]:
    """Make a clause of a class. The class stays as it is, so one check can call another."""

    def mark(body: F) -> F:
        members = vars(body)
        told, _, example = inspect.cleandoc(body.__doc__ or "").partition("\n\nExample:")
        rule, _, reason = told.partition("\n\n")
        given = members.get("witnesses", ())
        witnesses = tuple(one if isinstance(one, Witness) else Witness(one) for one in given)
        checks = [Check(ON_PROBES, Basis.MODEL, None)] if witnesses else []
        checks += [member.check for member in members.values() if hasattr(member, "check")]
        if not (reason and checks):
            raise ValueError(f"clause {id} needs a rule, a reason and a check")
        body.clause = Clause(  # type: ignore[attr-defined]
            id,
            level,
            " ".join(rule.split()),
            " ".join(reason.split()),
            tuple(needs),
            tuple(members.get("answers_for", ())),
            witnesses,
            tuple(checks),
            edition,
            since or {},
            " ".join(example.split()),
        )
        return body

    return mark


@cache
def clauses(edition: int = EDITION) -> dict[str, Clause]:
    """The clauses of an edition by id, in the order of the specification."""
    found: dict[str, Clause] = {}
    for contract in CONTRACTS:
        package = f"vecspec.spec.clauses.{FOLDERS.get(contract, contract)}"
        for section in importlib.import_module(package).SECTIONS:
            module = importlib.import_module(f"{package}.{section}")
            for body in vars(module).values():
                if hasattr(body, "clause") and getattr(body, "__module__", "") == module.__name__:
                    if body.clause.id in found or body.clause.contract != contract:
                        raise ValueError(f"clause {body.clause.id} needs a new id under {contract}")
                    found[body.clause.id] = body.clause
    return {id: item.in_edition(edition) for id, item in found.items() if item.edition <= edition}


@cache
def blame_in(edition: int) -> Blame:
    """A clause of a later edition takes no blame, so that an upgrade moves none."""
    last_first = reversed(clauses(edition).values())
    return Blame({topic: item.id for item in last_first for topic in item.answers_for})
