"""The subjects, the rule for which of their code is mutated, and the mutants that follow."""

from __future__ import annotations

import ast
import difflib
import importlib
import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from mutation import operators

SUBJECTS = {
    "vectorisers": (
        "gallery.probes.batch:Batch",
        "gallery.probes.batch:SameStepBatch",
        "gallery.probes.batch:ManualBatch",
    ),
    "simulators": (
        "gallery.closed.sim:Counted",
        "gallery.closed.sim:SameStep",
        "gallery.closed.sim:OneStream",
        "gallery.closed.robots:Robot",
        "gallery.closed.robots:NextStepRobot",
        "gallery.closed.robots:RandomisedDomains",
        "gallery.closed.rovers:IsaacStyle",
        "gallery.closed.rovers:NoisyIsaacStyle",
        "gallery.closed.rovers:NoisyRslRlStyle",
        "gallery.closed.rovers:NoisyRslRlStyleWithoutReset",
        "gallery.closed.rovers:Selecting",
        "gallery.closed.rovers:NoisySelecting",
    ),
}

TASK = {"__init__", "draw", "starts", "forces", "move", "pay", "flags", "observe", "sensor_noise"}
"""A simulator's task. With other dynamics or constants it is another simulator, and as correct."""
STARTS = {"restart", "clear"}
"""The values that these give a row are the task's as well. Which rows get them is not."""


@dataclass(frozen=True)
class Mutant:
    subject: str
    module: str
    owner: str
    """The class of the changed function; empty if it has none."""
    function: str
    before: str
    after: str

    @property
    def diff(self) -> str:
        lines = difflib.unified_diff(self.before.split("\n"), self.after.split("\n"), n=0)
        changed = [line for line in list(lines)[2:] if not line.startswith("@@")]
        place = ".".join(filter(None, (self.owner, self.function)))
        return "\n".join([f"@@ {place} in {self.subject}", *changed])

    def load(self) -> Any:
        """The mutated class. This spoils the process for any other use of the subject's modules."""
        tree = ast.parse(inspect.getsource(sys.modules[self.module]))
        for owner, body in _bodies(tree):
            for at, node in enumerate(body):
                if (owner, getattr(node, "name", "")) == (self.owner, self.function):
                    body[at] = ast.parse(self.after).body[0]
        module = sys.modules[self.module] = ModuleType(self.module)
        package, _, name = self.module.rpartition(".")
        setattr(sys.modules[package], name, module)
        exec(compile(tree, "<mutant>", "exec"), vars(module))
        if (home := self.subject.partition(":")[0]) != self.module:
            del sys.modules[home]
        return load(self.subject)


def load(subject: str) -> Any:
    module, _, name = subject.partition(":")
    return getattr(importlib.import_module(module), name)


def population(kind: str) -> list[Mutant]:
    """Every mutant of every subject, each once."""
    found = (mutant for subject in SUBJECTS[kind] for mutant in _mutants(kind, subject))
    return [mutant for mutant in dict.fromkeys(found) if mutant.after != mutant.before]


def _mutants(kind: str, subject: str) -> Iterator[Mutant]:
    ours = [c for c in load(subject).__mro__ if c.__module__.startswith("gallery")]
    for module in dict.fromkeys(cls.__module__ for cls in ours):
        owners = {"", *(cls.__name__ for cls in ours if cls.__module__ == module)}
        for owner, body in _bodies(ast.parse(inspect.getsource(sys.modules[module]))):
            for node in body if owner in owners else ():
                if isinstance(node, ast.FunctionDef):
                    before, texts = ast.unparse(node), _variants(node, _operators(kind, node.name))
                    yield from (Mutant(subject, module, owner, node.name, before, t) for t in texts)


def _operators(kind: str, function: str) -> tuple[operators.Operator, ...]:
    if kind == "simulators" and function in TASK | STARTS:
        return operators.OF_ROWS if function in STARTS else ()
    return operators.EVERY


def _bodies(tree: ast.Module) -> Iterator[tuple[str, list[ast.stmt]]]:
    yield "", tree.body
    yield from ((node.name, node.body) for node in tree.body if isinstance(node, ast.ClassDef))


def _variants(function: ast.FunctionDef, chosen: tuple[operators.Operator, ...]) -> Iterator[str]:
    root = ast.Module([function], [])
    for parent, node in list(_inside(root)):
        for changed in (changed for operator in chosen for changed in operator(node)):
            with _replaced(parent, node, changed):
                yield ast.unparse(ast.fix_missing_locations(root))


def _inside(parent: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    """Each node with its parent, short of signatures and the wording of errors."""
    for node in ast.iter_child_nodes(parent):
        if not isinstance(node, ast.arguments) and not isinstance(parent, ast.Raise):
            yield parent, node
            yield from _inside(node)


@contextmanager
def _replaced(parent: ast.AST, node: ast.AST, changed: ast.AST) -> Iterator[None]:
    fields = dict(vars(parent))
    for name, value in fields.items():
        if isinstance(value, list):
            setattr(parent, name, [changed if item is node else item for item in value])
        elif value is node:
            setattr(parent, name, changed)
    yield
    vars(parent).update(fields)
