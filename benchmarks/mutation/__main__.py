"""Draws mutants, checks each in a fork of this process, and reports the share that is caught.

Each outcome is appended to a file in `reports/`, so a run that was stopped goes on where it was.
"""

from __future__ import annotations

import argparse
import gc
import json
import random
import signal
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any

from mutation import checking, mutants, oracle
from mutation.mutants import Mutant
from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.isolation.forking import in_own_process
from vecspec.spec.clause import clauses

Outcome = dict[str, Any]
CPU_SECONDS = 60


class Endless(BaseException):
    """A mutant has used up its time."""


class Log:
    """What has been worked out so far, by name, in a file."""

    def __init__(self, path: Path, again: bool) -> None:
        path.parent.mkdir(exist_ok=True)
        path.touch()
        self._path, self._values = path, dict(map(json.loads, path.read_text().splitlines()))
        if again:
            kept = self._values.items()
            self._values = {k: v for k, v in kept if isinstance(v, dict) and not survived(v)}

    def get(self, name: str, work: Callable[[], Any]) -> Any:
        if name not in self._values:
            self._values[name] = work()
            with self._path.open("a") as file:
                print(json.dumps([name, self._values[name]]), file=file)
        return self._values[name]


@cache
def outputs_of(subject: str, takes_rows: bool) -> Any:
    outputs, again = (oracle.outputs(mutants.load(subject), takes_rows) for _ in range(2))
    if outputs is None or outputs != again:
        raise SystemExit(f"{subject} raises, or its outputs do not repeat")
    checking.surveyed(mutants.load(subject), takes_rows)  # so that no fork has to import anything
    gc.freeze()
    return outputs


def failing(subject: str, takes_rows: bool) -> list[str]:
    """The clauses that a subject fails as it is."""
    return sorted(dict(checking.failures(mutants.load(subject), takes_rows)))


def judge(mutant: Mutant, takes_rows: bool, first: list[str], log: Log) -> Outcome:
    def give_up(*_: object) -> None:
        raise Endless

    subject = mutant.subject
    expected = outputs_of(subject, takes_rows)
    known = log.get(subject, partial(in_own_process, partial(failing, subject, takes_rows)))

    def work() -> Outcome:
        signal.signal(signal.SIGPROF, give_up)
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        outcome: Outcome = {"effect": "raises", "clause": None, "message": ""}
        try:
            make = mutant.load()
            if (outputs := oracle.outputs(make, takes_rows)) is not None:
                outcome["effect"] = "none" if outputs == expected else "silent"
            if outcome["effect"] != "none":
                found = next(checking.failures(make, takes_rows, first, known), (None, ""))
                outcome["clause"], outcome["message"] = found
        except CannotCheck as error:
            refused = "(refused)" if outcome["effect"] == "raises" else None
            outcome |= {"clause": refused, "message": str(error)}
        except (Exception, Endless) as error:
            outcome["message"] = f"the kit broke: {error!r}"
        return outcome

    return {"diff": mutant.diff, "subject": subject, **in_own_process(work)}


def measure(kind: str, seed: int, count: int, again: bool) -> list[Outcome]:
    """Draw without replacement, until `count` mutants change an output and raise no error."""
    log = Log(Path("reports", f"mutation-{kind}-{seed}.jsonl"), again)
    drawn, outcomes = mutants.population(kind), list[Outcome]()
    random.Random(seed).shuffle(drawn)
    print(f"{kind}: drawing from {len(drawn)} mutants with seed {seed}", flush=True)
    for mutant in drawn:
        if sum(one["effect"] == "silent" for one in outcomes) == count:
            break
        killers = Counter(one["clause"] for one in outcomes if one["clause"] in clauses())
        first = [clause for clause, _ in killers.most_common()]
        work = partial(judge, mutant, kind == "vectorisers", first, log)
        outcomes.append(log.get(mutant.diff, work))
    return outcomes


def survived(outcome: Outcome) -> bool:
    return bool(outcome["effect"] != "none" and outcome["clause"] is None)


def share(outcomes: Iterable[Outcome]) -> str:
    caught = [not survived(one) for one in outcomes if one["effect"] != "none"]
    return f"{sum(caught)} of {len(caught)} ({sum(caught) / max(len(caught), 1):.1%})"


def report(outcomes: list[Outcome]) -> None:
    for one in sorted(filter(survived, outcomes), key=lambda one: one["diff"]):
        notes = ["# it raises"] * (one["effect"] == "raises") + [one["message"]]
        print("\n".join([one["diff"], *filter(None, notes)]), end="\n\n")
    silent = [one for one in outcomes if one["effect"] == "silent"]
    print(f"drawn: {len(outcomes)}; with no effect: {sum(o['effect'] == 'none' for o in outcomes)}")
    print(f"caught: {share(outcomes)}; without those that raise: {share(silent)}")
    for subject in sorted({one["subject"] for one in silent}):
        print(f"  {subject}: {share(one for one in silent if one['subject'] == subject)}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="nox -s mutation --", description=__doc__)
    add = partial(parser.add_argument, type=int)
    parser.add_argument("--kind", choices=mutants.SUBJECTS, help="both by default")
    add("--seed", default=0, help="decides which mutants are drawn")
    add("--count", default=200, help="how many that change an output and raise no error")
    parser.add_argument("--again", action="store_true", help="check the stored survivors anew")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    for kind in [given.kind] if given.kind else mutants.SUBJECTS:
        report(measure(kind, given.seed, given.count, given.again))


if __name__ == "__main__":
    main()
