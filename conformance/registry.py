"""Finds adapters through the entry-point group `vecspec.adapters`."""

from __future__ import annotations

import importlib.util
import inspect
import sys
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import PackageNotFoundError, entry_points, packages_distributions, version
from typing import Any

from vecspec.conformance.errors import CannotCheck
from vecspec.spec import Configuration, Subject, Traits

GROUP = "vecspec.adapters"
_EXTRAS = {"jax": "jax", "torch": "torch", "tensordict": "torch", "pettingzoo": "pettingzoo"}
"""The modules that several libraries stand on, each with the least extra that has it."""


@dataclass(frozen=True)
class Registry:
    adapters: tuple[Any, ...]
    configurations: dict[str, Configuration]
    packages: dict[str, str]
    """The distribution that provides each configuration."""
    broken: tuple[str, ...]
    """Entry points that could not be loaded. One bad package must not stop every check."""

    def adapt(self, made: Any, num_envs: int | None = None) -> Subject:
        """Wrap an env in the adapter of the earliest class in its MRO, or else of its shape.

        An adapter that names `num_envs` gets it. One that names `params` takes an env with those.
        """
        # Looked up statically, since some envs forward every unknown name to their workers.
        declares = not isinstance(made, type) and inspect.getattr_static(made, "traits", None)
        if declares and isinstance(made.traits, Traits):
            return made  # type: ignore[no-any-return]
        paired = type(made) is tuple and len(made) == 2
        env, given = (made[0], {"params": made[1]}) if paired else (made, {})
        adapters = [a for a in self.adapters if not paired or "params" in _parameters(a)]
        by_type = (
            adapter
            for cls in type(env).__mro__
            for adapter in adapters
            if any(_names(dotted, cls) for dotted in adapter.serves)
        )
        adapter = next(by_type, None) or self._by_shape(made, env, given, adapters)
        if num_envs and "num_envs" in _parameters(adapter):
            given["num_envs"] = num_envs
        subject: Subject = adapter(env, **given)
        return subject

    def _by_shape(self, made: Any, env: Any, given: Collection[str], adapters: list[Any]) -> Any:
        """The adapter of the longest shape that the env has whole."""
        fits = [
            ([part for part in shape if not _has(env, part, given)], len(shape), name, adapter)
            for adapter in adapters
            for name, shape in getattr(adapter, "shapes", {}).items()
        ]
        fits.sort(key=lambda fit: (len(fit[0]), -fit[1]))
        lacking, size, name, adapter = fits[0] if fits else ([], 0, "", None)
        if adapter and not lacking and not isinstance(env, type):
            return adapter
        kind = f"{type(made).__module__}.{type(made).__qualname__}".removeprefix("builtins.")
        near = 0 < len(lacking) < size
        nearest = f"It is nearest to {name}, and lacks {', and '.join(lacking)}. " if near else ""
        libraries = sorted(self.served_packages())
        raise CannotCheck(
            f"it returned an object of type {kind}, which no adapter serves. {nearest}Return a "
            f"batched env of {', '.join(libraries)}, or one of their shape. An env with an API of "
            f"its own needs an adapter: see vecspec's docs/adapters.md{self.trouble()}"
        )

    def knows(self, cls: type) -> bool:
        """Whether an adapter takes its instances by their type."""
        served = [dotted for adapter in self.adapters for dotted in adapter.serves]
        return any(_names(dotted, base) for base in cls.__mro__ for dotted in served)

    def served_packages(self) -> set[str]:
        return {name.partition(".")[0] for adapter in self.adapters for name in adapter.serves}

    def versions_in_use(self) -> tuple[tuple[str, str], ...]:
        """The version of each served library that this process has imported."""
        served = self.served_packages()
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
        return self._needs(" and ".join(absent), configuration.extra, self.packages[name])

    def advice(self, error: BaseException) -> str:
        """The extra to install, if the error is that a library which has one is missing."""
        module = error.name if isinstance(error, ModuleNotFoundError) else None
        if module in _EXTRAS:
            return f"It {self._needs(module, _EXTRAS[module], 'vecspec')}"
        for name, configuration in self.configurations.items():
            if module in configuration.requires and configuration.extra:
                return f"It {self._needs(module, configuration.extra, self.packages[name])}"
        return ""

    def _needs(self, modules: str, extra: str | None, package: str) -> str:
        how = f": install the extra {extra!r} ({package}[{extra}])" if extra else ""
        return f"needs {modules}, which is not installed{how}"


def _version(module: str) -> str | None:
    with suppress(PackageNotFoundError):
        return version(module)
    return next(map(version, packages_distributions().get(module, ())), None)


@cache
def _parameters(adapter: Any) -> Collection[str]:
    return inspect.signature(adapter).parameters


def _has(env: Any, part: str, given: Collection[str]) -> bool:
    """Whether the env has one part of a shape, such as "reset() or num_envs"."""
    for name in part.split(" or "):
        for holder in (env, getattr(env, "unwrapped", None)):
            found = getattr(holder, name.removesuffix("()"), None)
            if name in given or (found is not None and callable(found) == name.endswith("()")):
                return True
    return False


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
