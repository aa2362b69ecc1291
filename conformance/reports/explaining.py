"""A clause in words, with an example, for `vecspec explain`."""

from __future__ import annotations

import itertools
import textwrap
from typing import Any

from vecspec.conformance.driving.fitting import fit
from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.reports.table import describe_probes, modelled, tabulate
from vecspec.conformance.reports.text import aligned
from vecspec.spec import Autoreset, Flags, Seeding, Traits
from vecspec.spec.bench import Profile
from vecspec.spec.clause import ON_BATCHES, Clause, clauses
from vecspec.spec.loop.summary import Reviewed
from vecspec.spec.probes.counters import Probe
from vecspec.spec.program import Overwrite, Program
from vecspec.spec.traits import suggestion

_EXAMPLE_CALLS = 9
_LOOP_EXAMPLE = """Right entries are:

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
    head = f"{item.id}  ({item.level}, since edition {item.edition})"
    breach = item.example and f"Example of a breach: {item.example}"
    told = map(_filled, (item.rule, f"Why: {item.reason}", breach))
    return "\n\n".join(filter(None, [head, *told, _right_way(item), _filled(applicability(item))]))


def _filled(paragraph: str) -> str:
    return textwrap.fill(paragraph, 100, break_on_hyphens=False)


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


def _right_way(item: Clause) -> str:
    """A table of what a right subject does, where the model can give one."""
    if isinstance(check := item.checks[0].function, Reviewed):
        keys = " or ".join(map(repr, check.keys or ["observations"]))
        return f"It is judged from {keys} in what the loop returns. {_LOOP_EXAMPLE}"
    witness = _witness(item)
    if witness is None:
        return ""
    traits, program = witness
    if describe_probes(program, Probe()):  # it is about spaces or values, which no trace shows
        return ""
    shown = program.with_calls(program.calls[:_EXAMPLE_CALLS])
    lines = [
        (label, [] if isinstance(call, Overwrite) else cells)
        for call, (label, cells) in zip(shown.calls, modelled(traits, shown), strict=True)
    ]
    table = textwrap.indent(aligned(tabulate(lines)), "  ")
    return f"A right trace, with {traits.autoreset} autoreset:\n\n{table}"
