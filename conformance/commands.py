"""What each subcommand does with its parsed arguments."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable
from contextlib import closing
from dataclasses import fields

from vecspec.conformance.checking import check_all
from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.files import check_writable, write_reports
from vecspec.conformance.gate import Gate
from vecspec.conformance.known_failures_writer import (
    check_listable,
    known_so_far,
    write_known_failures,
)
from vecspec.conformance.options import Options, make_options
from vecspec.conformance.registry import registry
from vecspec.conformance.replaying import replay_saved
from vecspec.conformance.reports import terminal
from vecspec.conformance.reports.explaining import explain
from vecspec.conformance.reports.html import render_html
from vecspec.conformance.reports.json import render_json
from vecspec.conformance.reports.junit import render_junit
from vecspec.conformance.reports.markdown import render_markdown
from vecspec.conformance.reports.reproduction import read_saved, write_reproductions
from vecspec.conformance.reports.text import aligned, one_line, printable
from vecspec.conformance.results import SubjectReport
from vecspec.conformance.runner import Runner
from vecspec.conformance.targets import Target, builtin_groups, resolve
from vecspec.spec.bench import Settings
from vecspec.spec.traits import LOOP_DEFAULTS, Traits, describes, meanings, spell
from vecspec.spec.verdicts import Verdict


def _options(arguments: Namespace, edition: int | None = None) -> Options:
    names = [*(setting.name for setting in fields(Settings)), "timeout", "isolation"]
    given = {name: getattr(arguments, name) for name in names}
    return make_options(arguments.trait, edition=edition, **given)


def _targets(texts: Iterable[str]) -> tuple[list[Target], list[str]]:
    resolved = [resolve(text) for text in texts]
    unique = {target.name: target for targets, _ in resolved for target in targets}
    return list(unique.values()), [note for _, notes in resolved for note in notes]


def check_command(arguments: Namespace) -> int:
    listing = arguments.write_known_failures
    known = known_so_far(arguments.known_failures, listing)
    options = _options(arguments, known.edition if arguments.edition is None else arguments.edition)
    required = options.clauses(*arguments.require, option="--require") if arguments.require else []
    wanted = {item.id for item in (*options.clauses(*arguments.k), *required)}
    gate = Gate(known.entries, arguments.strict, [item.id for item in required])
    targets, left_out = _targets(arguments.targets)
    paths = (arguments.json, arguments.junit, arguments.html, arguments.markdown)
    check_writable(*paths, spare=arguments.known_failures)
    if listing:
        check_listable(listing, options.edition, beside=paths)

    selected = [item for item in options.clauses() if item.id in wanted]
    reports, interrupt = check_all(targets, options, selected)
    for report in reports:
        gate.annotate(report)
        write_reproductions(report)
    status, causes = (0, []) if interrupt else gate.decide(reports)

    # The files come first, since nobody may be reading the output any more.
    remarks = [*left_out, *causes, *["The check was interrupted."] * bool(interrupt)]
    texts = (
        render_json(reports),
        render_junit(reports, gate.counts),
        render_html(reports, remarks),
        render_markdown(reports, remarks),
    )
    unwritten = write_reports(zip(paths, texts, strict=True))
    told = [*left_out, *causes]
    failures = (r for report in reports for r in report.results if r.verdict is Verdict.FAIL)
    if status == 0 and not interrupt and any(result.known is None for result in failures):
        told.append("Only SHOULD clauses failed. They count with --strict.")
    if listing and interrupt:
        told.append(f"{listing} is left as it was, since the check did not finish.")
    elif listing:
        try:
            told += write_known_failures(listing, reports)
        except CannotCheck as error:
            unwritten.append(str(error))
    _show(reports, told, arguments.verbose, accepting=status == 1 and not listing)
    if interrupt or unwritten:
        raise interrupt or CannotCheck("\n".join(unwritten))
    return status


def _show(reports: list[SubjectReport], told: list[str], verbose: bool, accepting: bool) -> None:
    console = terminal.console()
    ending = (*terminal.summary(reports), *map(one_line, told))
    if verbose:
        blocks = (*terminal.failures(reports), *terminal.matrix(reports), "", *ending)
    else:
        blocks = (*terminal.brief(reports), *ending, *terminal.next_steps(reports, accepting))
    for block in blocks:
        console.print(block)


def describe_command(arguments: Namespace) -> int:
    options, console, reports = _options(arguments), terminal.console(), []
    targets, left_out = _targets([arguments.target])
    check_writable(arguments.json)
    for target in targets:
        runner = Runner(target, options, [])
        with closing(runner.host):
            reports.append(runner.report())
        console.print(_dialect(reports[-1]))
    for line in left_out:
        console.print(line)
    for problem in write_reports([(arguments.json, render_json(reports))]):
        raise CannotCheck(problem)
    return 0


def _dialect(report: SubjectReport) -> str:
    profile, table = report.profile, [("trait", "value", "source")]
    defaults = LOOP_DEFAULTS if profile.traits.loop else Traits()
    for name in meanings():
        real, declared = getattr(profile.traits, name), getattr(profile.declared, name)
        source = "found by running it" if declared is None else "declared"
        if declared is not None and declared == getattr(defaults, name):
            source = "the default"
        if declared not in (None, real):
            source = f"found by running it; it declares {spell(declared)}"
        if real is not None and describes(profile.traits, name):
            table.append((name, spell(real) or "nothing", source))
    libraries = ", ".join(f"{name} {version}" for name, version in profile.libraries)
    notes = [*report.notes, *["It accepts a mask and ignores it."] * profile.ignores_mask]
    head = one_line(report.target.name + (f"  ({libraries})" if libraries else ""))
    return printable("\n".join([head, aligned(table), *notes, ""]))


def replay_command(arguments: Namespace) -> int:
    statuses = [replay_saved(saved, arguments.isolation) for saved in read_saved(arguments.file)]
    if not statuses:
        raise CannotCheck(f"{arguments.file} holds no failure to replay")
    return 1 if 1 in statuses else max(statuses)


def explain_command(arguments: Namespace) -> int:
    terminal.console().print(explain(arguments.clause))
    return 0


def list_command(arguments: Namespace) -> int:
    table = [("target", "state", "configurations")]
    for group, names in builtin_groups().items():
        lacking = [lack for name in names if (lack := registry().lacking(name))]
        extras = {registry().configurations[n].extra for n in names if registry().lacking(n)}
        how = "".join(f" (extra: {extra})" for extra in sorted(filter(None, extras)))
        state = (
            "not installed" if len(lacking) == len(names) else "in part" if lacking else "installed"
        )
        table.append((group, state + how, ", ".join(name.partition("/")[2] for name in names)))
    terminal.console().print(aligned(table) + printable(registry().trouble()))
    return 0
