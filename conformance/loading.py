"""Imports a target's code and builds subjects from it. This runs in the host process."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from vecspec.conformance.driving.rig import subject_traceback
from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.loop_targets import LOOP_PARAMETERS, is_loop
from vecspec.conformance.registry import registry
from vecspec.conformance.targets import is_file_name
from vecspec.spec import Subject
from vecspec.spec.traits import suggestion

FIRST_PARAMETERS = ("env_fns", "td_env_fns", "pz_env_fns", "num_envs")


@dataclass(frozen=True)
class LoadedSource:
    """A user's function, as the `Source` that clauses build subjects from."""

    make: Callable[..., Any]
    takes: str
    takes_device: bool
    defaults: Mapping[str, Any] = field(default_factory=dict)
    device: str = "cpu"
    traits: Mapping[str, Any] = field(default_factory=dict)
    kept: dict[int, Subject] = field(default_factory=dict, compare=False)

    @property
    def is_loop(self) -> bool:
        return is_loop(self.make)

    @property
    def takes_seed(self) -> bool:
        return "seed" in inspect.signature(self.make).parameters

    def build(self, rows: Any, **keywords: Any) -> Subject:
        return registry().adapt(
            self.call(rows, **keywords), rows if self.takes == "num_envs" else None
        )

    def call(self, rows: Any, **keywords: Any) -> Any:
        if self.takes_device and "device" not in keywords and self._needs_device():
            keywords["device"] = self.device
        parameter = inspect.signature(self.make).parameters[self.takes]
        if parameter.kind is parameter.KEYWORD_ONLY:
            return self.make(**{self.takes: rows}, **keywords)
        return self.make(rows, **keywords)

    def with_batch_size(self, size: int) -> LoadedSource | None:
        if "batch_size" not in inspect.signature(self.make).parameters:
            return None
        return replace(self, make=partial(self.make, batch_size=size))

    def load(self, name: str) -> Any:
        return load_object(name)

    def _needs_device(self) -> bool:
        default = inspect.signature(self.make).parameters["device"].default
        return self.device != "cpu" or default is inspect.Parameter.empty


def load_source(location: str, device: str) -> LoadedSource:
    if ":" in location:
        make, defaults, traits = load_object(location), {}, {}
        offered = getattr(make, "configurations", None) if hasattr(make, "serves") else None
        if offered and _first_parameter(make) not in FIRST_PARAMETERS:
            if len(offered) > 1:
                names = ", ".join(item.name for item in offered)
                raise CannotCheck(f"the adapter has several configurations; check one of {names}")
            adapter, only = make, offered[0]
            takes, takes_device = _read_signature(only.make, location)
            return LoadedSource(
                _adapted(adapter, only.make), takes, takes_device, only.settings, device
            )
    else:
        configuration = registry().configurations.get(location)
        if configuration is None or registry().lacking(location):
            raise CannotCheck(registry().lacking(location) if configuration else "it is not known")
        make, defaults = configuration.make, dict(configuration.settings)
        traits = dict(configuration.traits)
        for module in configuration.requires:  # once, here, and not under the deadline of a call
            with suppress(Exception):  # building the subject will say what is wrong
                importlib.import_module(module)
    return LoadedSource(make, *_read_signature(make, location), defaults, device, traits)


def _adapted(adapter: Any, make: Callable[..., Any]) -> Callable[..., Any]:
    def build(*arguments: Any, **keywords: Any) -> Any:
        return adapter(make(*arguments, **keywords))

    build.__signature__ = inspect.signature(make)  # type: ignore[attr-defined]
    return build


def _first_parameter(make: Any) -> str | None:
    return next(iter(inspect.signature(make).parameters), None)


def _read_signature(make: Any, location: str) -> tuple[str, bool]:
    name = location.rpartition(":")[2]
    advice = (
        "Write `def make(env_fns)` for an env that batches other envs, `def make(td_env_fns)` if "
        "those are TensorDict envs, `def make(pz_env_fns)` if they are PettingZoo games, or "
        "`def make(num_envs)` for a closed simulator. A training "
        "loop is `def collect(envs, value, steps)`, or takes `env_fns` in place of `envs`"
    )
    if not callable(make):
        raise CannotCheck(f"{name} is of type {type(make).__name__}, not a function. {advice}")
    try:
        signature = inspect.signature(make)
    except (TypeError, ValueError):
        raise CannotCheck(f"the signature of {name} cannot be read. {advice}") from None
    parameters = list(signature.parameters.values())
    first = parameters[0] if parameters else None
    firsts, others = (
        (("envs", "env_fns"), LOOP_PARAMETERS) if is_loop(make) else (FIRST_PARAMETERS, ())
    )
    if first is None or first.name not in firsts or first.kind is first.VAR_POSITIONAL:
        raise CannotCheck(f"{name}{signature} has the wrong signature. {advice}")
    for other in parameters[1:]:
        variable = other.kind in (other.VAR_POSITIONAL, other.VAR_KEYWORD)
        if other.default is other.empty and not variable and other.name not in (*others, "device"):
            raise CannotCheck(
                f"{name}{signature} has the wrong signature: the kit passes only "
                f"{', '.join((first.name, *others))} and device, so the parameter "
                f"{other.name} needs a default"
            )
    return first.name, "device" in signature.parameters


def load_object(location: str) -> Any:
    """The object at `FILE.py:NAME` or `package.module:NAME`. NAME may be a dotted path."""
    where, _, name = location.rpartition(":")
    try:
        found: Any = (
            _import_file(Path(where)) if is_file_name(where) else importlib.import_module(where)
        )
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{where}.".startswith(f"{error.name}."):
            raise CannotCheck(f"there is no module named {error.name}") from None
        told = f"{subject_traceback(error)}{registry().advice(error)}"
        raise CannotCheck(f"importing {where} failed:\n{told}") from None
    for part in name.split("."):
        if part.isdecimal() and isinstance(found, tuple | list) and int(part) < len(found):
            found = found[int(part)]
        elif hasattr(found, part):
            found = getattr(found, part)
        else:
            hint = f". {suggestion(part, dir(found))}".rstrip(". ")
            raise CannotCheck(f"{where} has no attribute {name!r}{hint}")
    return found


def _import_file(path: Path) -> ModuleType:
    """Import a file under its natural name where possible, so that worker processes find it."""
    path = path.resolve()
    for module in list(sys.modules.values()):
        if vars(module).get("__file__") == str(path) if isinstance(module, ModuleType) else False:
            return module
    root, parts = path.parent, [path.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    taken = parts[0].isidentifier() and _found_elsewhere(parts[0], root)
    for folder in dict.fromkeys([str(root), str(path.parent)]):
        if folder not in sys.path:
            sys.path.append(folder)
    if path.suffix == ".py" and path.stem.isidentifier() and not taken:
        return importlib.import_module(".".join(parts).removesuffix(".__init__"))
    name = f"vecspec_target_{len(sys.modules)}"
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    cloudpickle.register_pickle_by_value(module)
    return module


def _found_elsewhere(name: str, root: Path) -> bool:
    """Whether importing `name` would give something other than the module or package in `root`."""
    if name in sys.modules:
        origin = getattr(sys.modules[name], "__file__", None)
    else:
        spec = importlib.util.find_spec(name)
        if spec is None or spec.origin is None:
            return False
        origin = spec.origin
    ours = (root / f"{name}.py", root / name / "__init__.py")
    return origin is None or Path(origin).resolve() not in ours
