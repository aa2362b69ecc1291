"""A clause in words, with an example, for `vecspec explain`."""

from __future__ import annotations

import ast
import inspect
import itertools
import textwrap
from typing import Any

from vecspec.conformance.driving.fitting import fit
from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.reports.table import modelled, tabulate
from vecspec.conformance.reports.text import aligned
from vecspec.spec import Autoreset, Flags, Seeding, Traits
from vecspec.spec.bench import Profile
from vecspec.spec.clause import ON_BATCHES, Clause, clauses
from vecspec.spec.loop.summary import Reviewed
from vecspec.spec.probes.counters import Probe
from vecspec.spec.program import Overwrite, Program
from vecspec.spec.traits import spell, suggestion

_EXAMPLE_CALLS = 9
_LOOP_EXAMPLE = """Example of right entries:

  step        next observation  terminated  target
  goes on     the returned one  false       reward + gamma * (its value, mixed with the next target)
  ends batch  the returned one  false       reward + gamma * its value
  truncated   the final one     false       reward + gamma * its value
  terminated  the final one     true        reward
  both        the final one     true        reward
  restart     no entry, or one that is not valid"""


def explain(text: str | None) -> str:
    """One clause in full, or a line for each clause whose id holds `text`."""
    every = clauses()
    found = [every[text]] if text in every else [c for c in every.values() if (text or "") in c.id]
    if not found:
        hint = suggestion(text or "", every).rstrip() or "`vecspec explain` lists them."
        raise CannotCheck(f"no clause is called {text!r}. {hint}")
    if len(found) > 1:
        return aligned([(item.id, item.level, item.rule) for item in found])
    (item,) = found
    paragraphs = (item.rule, f"Why: {item.reason}", applicability(item))
    head = f"{item.id}  ({item.level}, since edition {item.edition})"
    return "\n\n".join(
        [head, *(textwrap.fill(p, 100, break_on_hyphens=False) for p in paragraphs), _example(item)]
    )


def applicability(item: Clause) -> str:
    kinds = [kind.text for kind in dict.fromkeys(check.serves for check in item.checks)]
    kinds = [ON_BATCHES.text] if ON_BATCHES.text in kinds else kinds
    needs = f" It needs {', '.join(need.text for need in item.needs)}." if item.needs else ""
    bases = " or ".join(f"`{basis}`" for basis in dict.fromkeys(c.basis for c in item.checks))
    return f"Checked on {' and on '.join(kinds)}.{needs} Basis: {bases}."


def _witness(item: Clause) -> tuple[Traits, Program] | None:
    claims = ("partial_reset", "seed_list", "text", "episode_statistics")
    able: dict[str, Any] = {"seeding": Seeding.OFFSET, **dict.fromkeys(claims, True)}
    for mode, flags in itertools.product(Autoreset, Flags):
        traits = Traits(autoreset=mode, flags=flags, **able)
        if item.witnesses and all(need.met(traits) for need in item.needs):
            program = fit(item.witnesses[0].program, Profile(traits, traits))
            return (traits, program) if program else None
    return None


def _example(item: Clause) -> str:
    if isinstance(check := item.checks[0].function, Reviewed):
        keys = " or ".join(map(repr, check.keys or ["observations"]))
        return f"It is judged from {keys} in what the loop returns. {_LOOP_EXAMPLE}"
    witness = _witness(item)
    if witness is None:
        return f"Example, as the kit checks it:\n\n{textwrap.indent(_source(item), '  ')}"
    traits, program = witness
    shown = program.with_calls(program.calls[:_EXAMPLE_CALLS])
    lines = [
        (label, [] if isinstance(call, Overwrite) else cells)
        for call, (label, cells) in zip(shown.calls, modelled(traits, shown), strict=True)
    ]
    plain, probe = vars(Probe()), vars(program.probes[-1])
    special = [name for name in ("observation", "action", "quirks") if probe[name] != plain[name]]
    about = "".join(f"\n  {name}: {spell(probe[name])}" for name in special if name == "quirks")
    about += "".join(f"\n  {name}: {probe[name]}" for name in special if name != "quirks")
    table = textwrap.indent(aligned(tabulate(lines)), "  ")
    return f"Example of a right trace, with {traits.autoreset} autoreset:{about}\n\n{table}"


def _source(item: Clause) -> str:
    check = next(check.function for check in item.checks if check.function)
    source = textwrap.dedent(inspect.getsource(check))
    function = ast.parse(source).body[0]
    assert isinstance(function, ast.FunctionDef)
    start = function.lineno
    return textwrap.dedent("\n".join(source.splitlines()[start:])).strip()
