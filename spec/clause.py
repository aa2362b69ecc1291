"""Clauses, and the registry that the checks, the reports and the written specification share."""

from __future__ import annotations

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from typing import TYPE_CHECKING

from vecspec.spec.topics import Cause, Channel, Situation, Topic
from vecspec.spec.traits import Traits

if TYPE_CHECKING:
    from vecspec.spec.bench import Bench

    Check = Callable[[Bench], None]

EDITION = 1
CONTRACTS = ("reset", "nested-keys", "heterogeneous", "device", "seeding", "ownership", "lifecycle")


class Level(StrEnum):
    MUST = "MUST"  # silently wrong data, a hang or a crash
    SHOULD = "SHOULD"  # a loud refusal of ordinary input, or what careful libraries dispute


MUST, SHOULD = Level.MUST, Level.SHOULD


@dataclass(frozen=True)
class Need:
    """What a subject must claim for a clause to apply."""

    text: str
    met: Callable[[Traits], object]
    probes_only: bool = False
    """Only the check with probes needs it."""


@dataclass
class Clause:
    id: str
    level: Level
    rule: str
    reason: str
    needs: tuple[Need, ...]
    answers_for: tuple[Topic, ...]
    edition: int
    check: Check | None
    """The check for a subject that takes probes."""
    closed_check: Check | None = None
    """The check by relations between runs, for a closed subject."""
    closed_needs: tuple[Need, ...] = field(default=())

    @property
    def contract(self) -> str:
        return self.id.partition("/")[0]

    def when_closed(self, *needs: Need) -> Callable[[Check], Check]:
        """Register how this clause is checked on a closed subject, and what that needs as well."""

        def register(check: Check) -> Check:
            self.closed_check, self.closed_needs = check, needs
            return check

        return register


_registry: dict[str, Clause] = {}


def clause(
    id: str,
    level: Level,
    *,
    needs: Iterable[Need] = (),
    answers_for: Iterable[Topic] = (),
    edition: int = 1,
    closed_only: bool = False,
) -> Callable[[Check], Clause]:
    """Make a clause of a check. Its docstring gives the rule and then the reason."""

    def register(check: Check) -> Clause:
        rule, _, reason = inspect.cleandoc(check.__doc__ or "").partition("\n\n")
        if id in _registry or id.partition("/")[0] not in CONTRACTS or not reason:
            raise ValueError(f"clause {id} needs a new id under a contract, a rule and a reason")
        _registry[id] = Clause(
            id,
            level,
            " ".join(rule.split()),
            " ".join(reason.split()),
            tuple(needs),
            tuple(answers_for),
            edition,
            check=None if closed_only else check,
            closed_check=check if closed_only else None,
        )
        return _registry[id]

    return register


@cache
def clauses() -> dict[str, Clause]:
    """Every clause by id, in the order of the specification."""
    package = importlib.import_module("vecspec.spec.clauses")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)

    def place(item: Clause) -> tuple[int, int, str]:
        # Import order varies between processes, so it must not decide the order of modules.
        check = item.check or item.closed_check
        return CONTRACTS.index(item.contract), check.__module__.count("."), check.__module__

    return {item.id: item for item in sorted(_registry.values(), key=place)}


@cache
def _owners() -> dict[Topic, str]:
    return {topic: item.id for item in clauses().values() for topic in item.answers_for}


def claimant(causes: Iterable[Cause], channel: Channel) -> str | None:
    """The clause that answers for the first of these causes that has one."""
    topics = ((cause, key) for cause in causes for key in (channel, None))
    return next(filter(None, map(_owners().get, topics)), None)


def owner(causes: Iterable[Cause], channel: Channel) -> str:
    """The clause under which a divergence is reported."""
    return claimant(causes, channel) or _owners()[Situation.ANY, channel]
