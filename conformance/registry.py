"""Finds adapters through the entry-point group `vecspec.adapters`."""

from __future__ import annotations

import importlib.util
import inspect
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import PackageNotFoundError, entry_points, packages_distributions, version
from typing import Any

from vecspec.conformance.errors import CannotCheck
from vecspec.spec import Configuration, Subject, Traits

GROUP = "vecspec.adapters"


@dataclass(frozen=True)
class Registry:
    adapters: tuple[Any, ...]
    configurations: dict[str, Configuration]
    packages: dict[str, str]
    """The distribution that provides each configuration."""
    broken: tuple[str, ...]
    """Entry points that could not be loaded. One bad package must not stop every check."""

    def adapt(self, env: object) -> Subject:
        """Wrap `env` in the adapter that serves the earliest class in its MRO."""
        # Looked up statically, since some envs forward every unknown name to their workers.
        declares = not isinstance(env, type) and inspect.getattr_static(env, "traits", None)
        if declares and isinstance(env.traits, Traits):  # type: ignore[attr-defined]
            return env  # type: ignore[return-value]
        for cls in type(env).__mro__:
            for adapter in self.adapters:
                if any(_names(dotted, cls) for dotted in adapter.serves):
                    subject: Subject = adapter(env)
                    return subject
        kind = f"{type(env).__module__}.{type(env).__qualname__}".removeprefix("builtins.")
        libraries = sorted({name.partition(".")[0] for a in self.adapters for name in a.serves})
        raise CannotCheck(
            f"it returned an object of type {kind}, which no adapter serves. Return a batched env "
            f"of {', '.join(libraries)}. An env with an API of its own needs an adapter: see "
            f"docs/guide.md in vecspec's repository{self.trouble()}"
        )

    def versions_in_use(self) -> tuple[tuple[str, str], ...]:
        """The version of each served library that this process has imported."""
        served = {name.partition(".")[0] for adapter in self.adapters for name in adapter.serves}
        served |= {name for adapter in self.adapters for name in getattr(adapter, "libraries", ())}
        loaded = sorted(served & sys.modules.keys())
        return tuple((name, found) for name in loaded if (found := _version(name)))

    def trouble(self) -> str:
        return "".join(f"\n{line}" for line in self.broken)

    def lacking(self, name: str) -> str | None:
        """What to install before a configuration can run."""
        configuration = self.configurations[name]
        absent = [m for m in configuration.requires if importlib.util.find_spec(m) is None]
        if not absent:
            return None
        extra = configuration.extra
        how = f": install the extra {extra!r} ({self.packages[name]}[{extra}])" if extra else ""
        return f"needs {' and '.join(absent)}, which is not installed{how}"


def _version(module: str) -> str | None:
    with suppress(PackageNotFoundError):
        return version(module)
    return next(map(version, packages_distributions().get(module, ())), None)


def _names(dotted: str, cls: type) -> bool:
    """Whether `dotted` names the class, in its own module or in a package above that."""
    module, _, name = dotted.rpartition(".")
    return cls.__qualname__ == name and f"{cls.__module__}.".startswith(f"{module}.")


@cache
def registry() -> Registry:
    adapters, broken = [], []
    configurations: dict[str, Configuration] = {}
    packages: dict[str, str] = {}
    for point in sorted(entry_points(group=GROUP), key=lambda point: point.name):
        try:
            adapter = point.load()
            if isinstance(adapter.serves, str):
                raise TypeError("`serves` must be a tuple of dotted class names")
            offered = {item.name: item for item in getattr(adapter, "configurations", ())}
        except Exception as error:
            broken.append(f"The adapter {point.name} ({point.value}) failed to load: {error!r}")
            continue
        adapters.append(adapter)
        configurations |= offered
        packages |= dict.fromkeys(offered, point.dist.name if point.dist else "")
    return Registry(tuple(adapters), configurations, packages, tuple(broken))
