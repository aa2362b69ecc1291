"""The options of a check, validated once for the command and the pytest plugin."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.targets import locate
from vecspec.spec.bench import Settings
from vecspec.spec.clause import EDITION, Clause, clauses
from vecspec.spec.traits import parse_traits

DEFAULT_TIMEOUT = 30.0
ISOLATIONS = ("auto", "fork", "spawn")
MOST_ROWS = 65_536


@dataclass(frozen=True)
class Options:
    traits: Mapping[str, Any] = field(default_factory=dict)
    """Traits that the user declares, over those of the adapter."""
    settings: Settings = field(default_factory=Settings)
    timeout: float = DEFAULT_TIMEOUT
    """`math.inf` for none."""
    edition: int = EDITION
    isolation: str = "auto"

    def __post_init__(self) -> None:
        settings = self.settings
        if not (isinstance(self.timeout, Real) and self.timeout > 0):
            raise CannotCheck(
                f"the timeout must be a positive number of seconds, or inf, not {self.timeout!r}"
            )
        if self.edition not in range(1, EDITION + 1):
            raise CannotCheck(f"there is no edition {self.edition!r}; the latest is {EDITION}")
        if self.isolation not in ISOLATIONS:
            raise CannotCheck(f"isolation must be auto, fork or spawn, not {self.isolation!r}")
        if not isinstance(settings.seed, Integral):
            raise CannotCheck(f"the seed must be a whole number, not {settings.seed!r}")
        for name, value in (("num-envs", settings.num_envs), ("max-steps", settings.max_steps)):
            if value is not None and not (isinstance(value, Integral) and value >= 1):
                raise CannotCheck(f"{name} must be 1 or more, and whole, not {value!r}")
        if (settings.num_envs or 0) > MOST_ROWS:
            raise CannotCheck(f"num-envs is past the limit of {MOST_ROWS}")
        tolerance = settings.tolerance
        if tolerance is not None and not (
            isinstance(tolerance, Real) and 0 <= tolerance < math.inf
        ):
            raise CannotCheck(f"the tolerance must be 0 or more, not {tolerance!r}")
        if settings.device not in ("cpu", "cuda"):
            raise CannotCheck(f"the device must be cpu or cuda, not {settings.device!r}")
        for name, place in (("against", settings.against), ("policy", settings.policy)):
            if not isinstance(place, str | None):
                raise CannotCheck(f"{name} must be FILE.py:NAME or package.module:NAME")

    def clauses(self, *substrings: str, option: str = "-k") -> list[Clause]:
        """The clauses of the edition whose ids hold one of the substrings; all if none is given."""
        every = list(clauses(self.edition).values())
        for text in substrings:
            if not any(text in item.id for item in every):
                raise CannotCheck(
                    f"{option} {text!r} matches no clause of edition {self.edition}; "
                    "`vecspec explain` lists them"
                )
        return [item for item in every if not substrings or any(t in item.id for t in substrings)]


def make_options(
    traits: Iterable[str] = (),
    timeout: float | None = None,
    edition: int | None = None,
    isolation: str = "auto",
    **settings: Any,
) -> Options:
    """Options from what a user gave. `traits` are `NAME=VALUE` settings."""
    try:
        declared = parse_traits(traits)
    except ValueError as error:
        raise CannotCheck(str(error)) from None
    for name in ("against", "policy"):
        if isinstance(settings.get(name), str):
            settings[name] = locate(settings[name])
    return Options(
        declared,
        Settings(**settings),
        DEFAULT_TIMEOUT if timeout is None else timeout,
        EDITION if edition is None else edition,
        isolation,
    )
