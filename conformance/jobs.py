"""The pieces of work that run in a child process. Each yields results; the last one counts."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from vecspec.conformance.options import DEFAULT_TIMEOUT
from vecspec.spec.bench import Bench, Evidence, gather_evidence
from vecspec.spec.clause import clauses
from vecspec.spec.finding import Verdict
from vecspec.spec.fitting import fit
from vecspec.spec.program import Program
from vecspec.spec.rig import Profile, Rig
from vecspec.spec.trial import try_program

_SWEEP_SECONDS = 120.0


@dataclass(frozen=True)
class Job:
    work: Callable[..., Iterator[Any]]
    """Called with a rig and the arguments."""
    arguments: tuple[Any, ...] = ()
    profile: Profile = field(default_factory=Profile)
    clause: str = ""
    avoid: frozenset[str] = frozenset()
    timeout: float = DEFAULT_TIMEOUT


def check_clause(rig: Rig) -> Iterator[Evidence]:
    yield gather_evidence(clauses()[rig.clause], rig)


def sweep(rig: Rig) -> Iterator[Evidence]:
    """Run generated programs. What they show belongs to whichever clause answers for it."""
    from vecspec.conformance.search.generate import generate

    bench, traits = Bench(rig), rig.profile.traits
    count, widest = (10, 5) if traits.slow_start else (20, 6) if traits.tensordict else (32, 9)
    deadline = time.monotonic() + _SWEEP_SECONDS
    for number, program in enumerate(generate(rig.settings.seed, count, widest)):
        if time.monotonic() > deadline:
            bench.evidence.reason = f"Only {number} of {count} generated programs ran in time."
            break
        bench.run(program)
    else:
        bench.evidence.reason = ""
    yield bench.evidence


def run_program(rig: Rig, program: Program) -> Iterator[Evidence]:
    """Run a saved program. Its verdict is `pass` if it ran to its end."""
    # A program that shows a refused width must not be padded to an accepted one.
    loose = replace(rig.profile, traits=replace(rig.profile.traits, width_multiple=1))
    fitted = fit(program, loose)
    if fitted is None:
        yield Evidence(Verdict.UNSUPPORTED, "the subject does not claim the program's spaces")
        return
    trial = try_program(rig, fitted)
    # A refusal that is no divergence, such as that of unlike rows, is a right end as well.
    if trial.finished or (trial.raised and not trial.divergences):
        yield Evidence(Verdict.PASS, divergences=trial.divergences)
    else:
        yield Evidence(reason="the program stopped early", divergences=trial.divergences)
