"""The options of a check, validated once for the command and the pytest plugin."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.targets import locate
from vecspec.spec.bench import Settings
from vecspec.spec.clause import EDITION, Clause, clauses
from vecspec.spec.traits import parse_traits

DEFAULT_TIMEOUT = 30.0


@dataclass(frozen=True)
class Options:
    traits: Mapping[str, Any] = field(default_factory=dict)
    """Traits that the user declares, over those of the adapter."""
    settings: Settings = field(default_factory=Settings)
    timeout: float = DEFAULT_TIMEOUT
    edition: int = EDITION

    def __post_init__(self) -> None:
        if not 0 < self.timeout < math.inf:
            raise CannotCheck(
                f"the timeout must be a positive number of seconds, not {self.timeout}"
            )
        if not 1 <= self.edition <= EDITION:
            raise CannotCheck(f"there is no edition {self.edition}; the latest is {EDITION}")
        settings = self.settings
        for name, value in (("num-envs", settings.num_envs), ("max-steps", settings.max_steps)):
            if value is not None and value < 1:
                raise CannotCheck(f"{name} must be 1 or more, not {value}")
        if settings.tolerance is not None and not 0 <= settings.tolerance < math.inf:
            raise CannotCheck(f"the tolerance must be 0 or more, not {settings.tolerance}")
        if settings.device not in ("cpu", "cuda"):
            raise CannotCheck(f"the device must be cpu or cuda, not {settings.device!r}")

    def clauses(self, *substrings: str, option: str = "-k") -> list[Clause]:
        """The clauses of the edition whose ids hold one of the substrings; all if none is given."""
        every = list(clauses(self.edition).values())
        for text in substrings:
            if not any(text in item.id for item in every):
                raise CannotCheck(
                    f"{option} {text!r} matches no clause; `vecspec explain` lists them"
                )
        return [item for item in every if not substrings or any(t in item.id for t in substrings)]


def make_options(
    traits: Iterable[str] = (),
    timeout: float | None = None,
    edition: int | None = None,
    **settings: Any,
) -> Options:
    """Options from what a user gave. `traits` are `NAME=VALUE` settings."""
    try:
        declared = parse_traits(traits)
    except ValueError as error:
        raise CannotCheck(str(error)) from None
    for name in ("against", "policy"):
        if settings.get(name) is not None:
            settings[name] = locate(settings[name])
    return Options(
        declared,
        Settings(**settings),
        DEFAULT_TIMEOUT if timeout is None else timeout,
        EDITION if edition is None else edition,
    )
