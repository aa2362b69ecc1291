"""The written specification, made from the clauses and the traits."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from vecspec.conformance.reports.explaining import applicability
from vecspec.spec import Traits
from vecspec.spec.clause import CONTRACTS, EDITION, clauses
from vecspec.spec.traits import meanings, spell


def specification() -> str:
    """The text of `docs/specification.md`."""
    return "\n".join(_specification_lines()) + "\n"


def _specification_lines() -> Iterator[str]:
    yield from (
        "# Specification",
        "",
        "<!-- Generated from the clauses by `nox -s docs`. -->",
        "",
        f"Edition {EDITION}, with {len(clauses())} clauses. A *row* is one sub-env of a batch.",
        "MUST is for silently wrong data, a hang or a crash. SHOULD is for a loud refusal of",
        "ordinary input, and for what careful libraries dispute. `vecspec explain CLAUSE` adds an",
        "example.",
        "",
        " · ".join(f"[{name}](#{name})" for name in (*CONTRACTS, "traits")),
    )
    for contract, items in itertools.groupby(clauses().values(), lambda item: item.contract):
        yield from ("", f"## {contract}")
        for item in items:
            yield from ("", f"### `{item.id}`", "", f"**{item.level}.** {item.rule}", "")
            yield f"{item.reason} *{applicability(item)} Since edition {item.edition}.*"
    yield from ("", "## traits", "")
    yield "An adapter declares these, and `--trait NAME=VALUE` overrides it. The kit finds out by"
    yield from (
        "trying where the default is *tried*.",
        "",
        "| trait | default | meaning |",
        "|---|---|---|",
    )
    for name, meaning in meanings().items():
        default = getattr(Traits(), name)
        shown = "*tried*" if default is None else spell(default) or "nothing"
        yield f"| `{name}` | {shown} | {meaning} |"
