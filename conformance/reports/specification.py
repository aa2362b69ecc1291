"""The written specification, made from the clauses and the traits."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from vecspec.conformance.reports.explaining import applicability
from vecspec.spec import Traits
from vecspec.spec.blame import PRECEDENCE, Situation
from vecspec.spec.clause import CONTRACTS, EDITION, clauses
from vecspec.spec.traits import meanings, spell
from vecspec.spec.verdicts import WORTH


def specification() -> str:
    """The text of `docs/specification.md`."""
    return "\n".join(_specification_lines()) + "\n"


_OPENING = """\
# Specification

<!-- Generated from the clauses by `nox -s docs`. -->

Edition {edition}, with {count} clauses. A *row* is one sub-env of a batch. MUST is for silently
wrong data, a hang or a crash. SHOULD is for a loud refusal of ordinary input, for what a library
documents, and for what careful libraries dispute. `vecspec explain CLAUSE` adds an example.

{contents}

## The model

A batched env is a list of sub-envs that never look at each other. Each call is passed on to rows:

- **A reset** restarts every row once. With a mask it restarts the chosen rows, and the others keep
  their state, their random stream and their last observation. The seed and the options reach the
  rows that restart, by the subject's rule for seeds, and apply to no later reset.
- **A step** gives each live row its own action, once. It returns that row's observation, reward,
  flags and info as the sub-env gave them.
- **An episode ends** when its sub-env sets either flag. What follows is the autoreset mode:

  | mode | the ending step returns | the step after it |
  |---|---|---|
  | next-step | the final observation | ignores the action, restarts the row, pays 0, sets no flag |
  | same-step | the next first observation, and the final one beside it | is ordinary |
  | disabled | the final observation | must wait for the caller's reset |

  An autoreset passes no seed and no options. An explicit reset of the row cancels a pending one.
- **What a call returns** belongs to the caller, and what it is given stays as it was.

The kit hands a subject *probes*: sub-envs whose every value says which row, episode and step it
came from. So it knows what each call must return. A closed simulator takes no probes, and is
checked by [relations between its runs](closed-subjects.md). A
[training loop](loop-checks.md) is run on probes, and judged by the `loop` contract alone.

## Blame

One fault may show in the programs of many clauses, and is reported under one. A divergence from the
model has a *channel*, such as the reward, and *causes*: the program's features, and the situation
of the row. The rule is:

1. Shrink the program, until every cause that is left is needed to show the fault.
2. Take its causes in the order of precedence.
3. Report the first clause of the chosen edition that answers for that cause on the channel that
   diverged.

The order of precedence is: {precedence}.

A call that raises names no row, so there the situations of all rows count, in this order:
{situations}.

A clause, a witness or a check of a later edition plays no part under an earlier one. So an upgrade
moves no blame, and a known-failures file stays valid.

## What a pass rests on

A clause passes only if its check could have failed on this subject. Otherwise it is
`not-exercised`, with what would let it be exercised. Each pass has a `basis`:

| basis | what it is worth |
|---|---|
{bases}"""


def _specification_lines() -> Iterator[str]:
    yield _OPENING.format(
        edition=EDITION,
        count=len(clauses()),
        contents=" · ".join(f"[{name}](#{name})" for name in (*CONTRACTS, "traits")),
        precedence=", ".join(f"`{cause}`" for cause in PRECEDENCE),
        situations=", ".join(f"`{cause}`" for cause in Situation if cause is not Situation.ANY),
        bases="\n".join(f"| `{basis}` | {worth} |" for basis, worth in WORTH.items()),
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
