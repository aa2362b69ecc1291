"""The pieces of work that run in a child process. Each yields results; the last one counts."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from vecspec.conformance.driving.bench import Bench
from vecspec.conformance.driving.budget import Budget
from vecspec.conformance.driving.evidence import Evidence, gather_evidence
from vecspec.conformance.driving.fitting import fit
from vecspec.conformance.driving.rig import Rig
from vecspec.conformance.driving.trial import try_program
from vecspec.spec.bench import Profile
from vecspec.spec.clause import clauses
from vecspec.spec.program import Program
from vecspec.spec.verdicts import Basis, Verdict

_SWEEP_SECONDS = 120.0


@dataclass(frozen=True)
class Job:
    work: Callable[..., Iterator[Any]]
    """Called with a rig and the arguments."""
    arguments: tuple[Any, ...] = ()
    profile: Profile = field(default_factory=Profile)
    clause: str = ""
    avoid: frozenset[str] = frozenset()
    most_seconds: float = math.inf
    """For one call, if that is less than the timeout."""


def check_clause(rig: Rig) -> Iterator[Evidence]:
    yield gather_evidence(clauses(rig.profile.edition)[rig.clause], rig)


def sweep(rig: Rig) -> Iterator[Evidence]:
    """Run generated programs. What they show belongs to whichever clause answers for it."""
    from vecspec.conformance.search.generate import generate

    bench, reason = Bench(rig), ""
    count, widest = Budget(rig.profile).generated
    deadline = time.monotonic() + _SWEEP_SECONDS
    for number, program in enumerate(generate(rig.settings.seed, count, widest)):
        if time.monotonic() > deadline:
            reason = f"Only {number} of {count} generated programs ran in time."
            break
        bench.run(program)
    yield Evidence(reason=reason, suspects=bench.suspects)


def run_program(rig: Rig, program: Program) -> Iterator[Evidence]:
    """Run a saved program. Its verdict is `pass` if it ran to its end."""
    fitted = fit(program, rig.profile, padded=False)
    if fitted is None:
        yield Evidence(Verdict.UNSUPPORTED, "the subject does not claim the program's spaces")
        return
    trial = try_program(rig, fitted)
    # A refusal that is no divergence, such as that of unlike rows, is a right end as well.
    if trial.finished or (trial.raised_at is not None and not trial.suspects):
        yield Evidence(Verdict.PASS, suspects=trial.suspects, basis=Basis.MODEL)
    else:
        yield Evidence(reason="the program stopped early", suspects=trial.suspects)
