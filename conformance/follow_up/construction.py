"""The job that builds a subject once more, and notes what it is made of."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from vecspec.conformance.driving.fitting import fit_probes
from vecspec.conformance.driving.instance import Instance
from vecspec.conformance.driving.rig import Rig
from vecspec.conformance.follow_up.recipes import Constructors, Recipe, Recipes
from vecspec.conformance.follow_up.standalone.entry import Entry, api_of, by_import, by_recipe
from vecspec.conformance.loading import LoadedSource, load_object
from vecspec.conformance.registry import registry
from vecspec.conformance.targets import Target, is_installed
from vecspec.spec.blame import Situation
from vecspec.spec.clauses.witnesses import LIVE
from vecspec.spec.probes.gymnasium_env import ProbeEnv


@dataclass(frozen=True)
class Construction:
    bases: tuple[Recipe, ...] = ()
    """The library classes that it extends or wraps, the innermost first."""
    entry: Entry | None = None
    """How a stand-alone script gets an instance, if one can."""


def examine(rig: Rig, target: Target) -> Iterator[Construction]:
    source, constructors = rig.source, Constructors()
    assert isinstance(source, LoadedSource)
    calls: list[tuple[Any, dict[str, Any]]] = []

    def make(*arguments: Any, **keywords: Any) -> Any:
        with constructors.recording():
            calls.append((source.make(*arguments, **keywords), keywords))
        return calls[-1][0]

    make.__signature__ = inspect.signature(source.make)  # type: ignore[attr-defined]
    instance = Instance(replace(rig, source=replace(source, make=make), flies=True))
    # An argument that equals the width is taken for it, and few other settings are six.
    probes = fit_probes(LIVE * 2, rig.profile)
    width, blamed = len(probes), instance.blame(Situation.CONSTRUCTION)
    try:
        if source.takes == "num_envs":
            instance.build(width := rig.settings.num_envs or width, blamed)
        else:
            makers = [partial(ProbeEnv, probe, row) for row, probe in enumerate(probes)]
            instance.build(instance.as_rows(makers), blamed)
        made, keywords = calls[0]
        api = api_of(instance.subject, made) if source.takes == "env_fns" else None
        if ":" in target.location:
            bases = Recipes(constructors, width, _library_test(target, made)).within(made)
            yield Construction(tuple(bases), by_import(api, target, keywords) if api else None)
        else:  # a built-in target is a library's class as it stands
            recipe = Recipes(constructors, width, lambda module: True).of(made)
            yield Construction((), by_recipe(api, recipe) if api and recipe else None)
    finally:
        instance.discard()


def _library_test(target: Target, made: object) -> Callable[[str], bool]:
    """A library is installed or has an adapter, and is not the package that is being checked."""
    served = registry().served_packages()
    where = target.location.rpartition(":")[0]
    own = {_package(load_object(f"{where}:__name__"))} | {_package(type(made).__module__)} - served

    def is_library(module: str) -> bool:
        file = getattr(sys.modules.get(module), "__file__", None) or ""
        return _package(module) not in own and (is_installed(file) or _package(module) in served)

    return is_library


def _package(module: str) -> str:
    return module.partition(".")[0]
