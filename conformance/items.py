"""`clause_tests`: one pytest item for each clause on each subject."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.follow_up.runner import FollowingUp
from vecspec.conformance.gate import Gate, no_longer_fails, not_passed
from vecspec.conformance.isolation.store import Store
from vecspec.conformance.known_failures import KnownFailures, read_known_failures
from vecspec.conformance.loop_targets import is_loop, names_a_loop
from vecspec.conformance.options import Options, make_options
from vecspec.conformance.plugin import ATTRIBUTE, pack
from vecspec.conformance.reports.reproduction import write_reproductions
from vecspec.conformance.reports.text import failure_text, one_line, printable
from vecspec.conformance.results import Result
from vecspec.conformance.runner import Runner
from vecspec.conformance.targets import Target, import_paths, is_file_name, resolve
from vecspec.spec.clause import Clause
from vecspec.spec.traits import spell
from vecspec.spec.verdicts import Verdict


def clause_tests(
    *targets: str | Callable[..., Any],
    known_failures: str | os.PathLike[str] | None = None,
    strict: bool = False,
    require: str | Sequence[str] = (),
    traits: Mapping[str, Any] | None = None,
    device: str = "cpu",
    seed: int = 0,
    timeout: float | None = None,
    edition: int | None = None,
    against: str | None = None,
    tolerance: float | None = None,
    num_envs: int | None = None,
    max_steps: int | None = None,
    policy: str | None = None,
    isolation: str = "auto",
) -> Callable[..., None]:
    """Make a pytest test with one item for each clause: `test_my_env = clause_tests(make)`.

    A target is a function such as `make(env_fns)`, or a string as `vecspec check` takes it. The
    keywords are that command's options. A relative path starts at the test file's folder, or at
    the working directory if there is no such file.
    """
    __tracebackhide__ = True
    test_file = Path(sys._getframe(1).f_globals.get("__file__", "test.py")).absolute()

    def nearby(text: str) -> str:
        where, colon, name = text.rpartition(":")
        found = test_file.parent / where
        return f"{found}{colon}{name}" if is_file_name(where) and found.is_file() else text

    if not targets:
        raise CannotCheck("clause_tests needs at least one target")
    known = KnownFailures()
    if known_failures is not None:
        beside = test_file.parent / known_failures
        known = read_known_failures(beside if beside.exists() else Path(known_failures))
    options = make_options(
        [f"{name}={spell(value)}" for name, value in (traits or {}).items()],
        timeout,
        known.edition if edition is None else edition,
        isolation,
        seed=seed,
        device=device,
        against=against and nearby(against),
        policy=policy and nearby(policy),
        tolerance=tolerance,
        num_envs=num_envs,
        max_steps=max_steps,
    )
    wanted = [require] if isinstance(require, str) else require
    required = [c.id for c in options.clauses(*wanted, option="require")] if wanted else []
    gate = Gate(known.entries, strict, required)

    subjects: list[Target] = []
    loops: dict[str, bool | None] = {}
    for index, target in enumerate(targets):
        if not isinstance(target, str):
            name = getattr(target, "__name__", "").strip("<>") or type(target).__name__
            name += f"-{index}" * any(name == subject.name for subject in subjects)
            # Another process finds the function through the test, so that a lambda works too.
            subjects.append(Target(name, f"{test_file}:{{test}}.targets.{index}", name))
            loops[name] = is_loop(target)
        elif ":" in target:
            subjects += [replace(t, name=target, group=target) for t in resolve(nearby(target))[0]]
        else:
            present, left_out = resolve(target)
            subjects += present
            for note in left_out:
                warnings.warn(note, stacklevel=2)
    suite = _Suite(subjects, options, gate)
    pairs = []
    for subject in subjects:
        loop = loops[subject.name] if subject.name in loops else names_a_loop(subject.location)
        owed = gate.required_of(bool(loop))
        items = [c for c in options.clauses() if loop in (None, c.for_loops) or c.id in owed]
        # Where the edition has no clause for it, one item remains to say so.
        pairs += [(subject, item) for item in items or options.clauses()[:1]]

    def test(
        subject: Target, clause: Clause, request: pytest.FixtureRequest, tmp_path_factory: Any
    ) -> None:
        __tracebackhide__ = True
        suite.run(subject, clause, request, tmp_path_factory.getbasetemp())

    test.targets = targets  # type: ignore[attr-defined]
    ids = [f"{subject.name}-{item.id}" for subject, item in pairs]
    pytest.mark.parametrize(("subject", "clause"), pairs, ids=ids)(test)
    return test


class _Suite:
    def __init__(self, subjects: list[Target], options: Options, gate: Gate) -> None:
        self._subjects, self._options, self._gate = subjects, options, gate
        self._runners: dict[str, Runner] = {}

    def run(self, subject: Target, item: Clause, request: Any, scratch: Path) -> None:
        __tracebackhide__ = True

        def verdicts(subjects: list[Target]) -> set[Verdict]:
            return {self._runner(one, request, scratch).result(item).verdict for one in subjects}

        try:
            runner = self._runner(subject, request, scratch)
            required = item.id in self._gate.required_of(runner.profile.traits.loop)
            if item not in runner.selected and not required:
                pytest.skip("for another kind of subject")
            report = runner.report([item])
            (result,) = report.results
            self._gate.annotate(report)
            write_reproductions(report)
            problems = [
                no_longer_fails(
                    entry, verdicts([s for s in self._subjects if entry.covers(s.name)])
                )
                for entry in self._gate.entries(subject.name, item.id)
                if result.verdict is Verdict.PASS
            ]
            if required and result.verdict is not Verdict.PASS:
                family = [one for one in self._subjects if one.group == subject.group]
                problems.append(not_passed(item.id, subject.group, verdicts(family)))
        except CannotCheck as error:
            raise pytest.fail.Exception(printable(str(error)), pytrace=False) from None
        problem = next(filter(None, problems), None)
        report.notes += [problem] if problem else []
        setattr(request.node, ATTRIBUTE, pack(report))
        self._conclude(result, problem)

    def _conclude(self, result: Result, problem: str | None) -> None:
        __tracebackhide__ = True
        if self._gate.counts(result):
            pytest.fail(
                f"{result.id} ({result.clause.level})\n{failure_text(result)}", pytrace=False
            )
        if problem or result.verdict is Verdict.ERROR:
            pytest.fail(printable(problem or result.reason), pytrace=False)
        if result.finding:
            why = "known" if result.known is not None else "SHOULD"
            why += f", inherited from {result.inherited}" if result.inherited else ""
            pytest.xfail(one_line(f"{why}: {result.known or result.finding.message}"))
        if result.verdict is not Verdict.PASS:
            pytest.skip(one_line(f"{result.verdict}: {result.reason}"))

    def _runner(self, subject: Target, request: Any, scratch: Path) -> Runner:
        for name, other in self._runners.items():
            if name != subject.name:
                other.host.close()
        if subject.name not in self._runners:
            node = request.node
            siblings = (
                item.callspec.params
                for item in request.session.items
                if getattr(item, "function", None) is node.function
            )
            selected = [params["clause"] for params in siblings if params["subject"] == subject]
            owners = [request.cls.__qualname__] if request.cls else []
            location = subject.location.replace("{test}", ".".join([*owners, node.originalname]))
            target = replace(subject, location=location, import_paths=import_paths())
            # The workers of one xdist run have their temporary folders side by side.
            run_id = getattr(request.config, "workerinput", {}).get("testrunuid")
            namespace = repr((run_id, str(node.path), node.originalname, subject.name))
            store = Store(scratch.parent, namespace, locked=True) if run_id else Store()
            self._runners[subject.name] = FollowingUp(target, self._options, selected, store)
            request.config.add_cleanup(self._runners[subject.name].host.close)
        return self._runners[subject.name]
