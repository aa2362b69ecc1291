"""The `vecspec` command: its arguments, and the exit status."""

from __future__ import annotations

import argparse
import math
import signal
import sys
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

from vecspec.conformance.errors import CannotCheck

_TARGET = "a built-in name (see `vecspec list`), FILE.py:NAME or package.module:NAME"
_EXIT = (
    "Exit status: 0 when no MUST clause fails and nothing hangs or crashes, beyond the known "
    "failures; 1 when that happens, a known failure no longer fails, or a required clause did not "
    "pass; 2 when the check could not run, or nothing was exercised."
)
_DEAF_SECONDS = 10.0


def _seconds(text: str) -> float:
    try:
        return math.inf if text.strip().lower() == "none" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is no number of seconds, nor none") from None


def _add_isolation(parser: argparse.ArgumentParser, default: str | None) -> None:
    text = "run each clause in a fork, or all in a fresh interpreter (auto: as the target needs)"
    parser.add_argument(
        "--isolation", choices=["auto", "fork", "spawn"], default=default, help=text
    )


def _add_subject_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", choices=["cpu", "cuda"], default="cpu", help="where the batch lives")
    add("--trait", action="append", default=[], metavar="NAME=VALUE", help="declare a trait")
    add("--seed", type=int, default=0, metavar="N", help="seed of the generated programs (0)")
    add("--timeout", type=_seconds, metavar="S", help="seconds until a call is hung (30), or none")
    _add_isolation(parser, "auto")
    add = parser.add_argument_group("closed subjects").add_argument
    add("--against", metavar="FILE.py:NAME", help="constructor of the single env to compare with")
    add("--tolerance", type=float, metavar="X", help="allowed difference between floats")
    add("--num-envs", type=int, metavar="N", help="rows in a batch")
    add("--max-steps", type=int, metavar="N", help="steps to wait for an episode to end")
    add("--policy", metavar="FILE.py:NAME", help="function that chooses the actions")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="vecspec", description="Check batched RL environments.")
    parser.add_argument("--version", action="version", version=f"vecspec {version('vecspec')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    check = commands.add_parser("check", help="run the clauses on targets", epilog=_EXIT)
    check.add_argument("targets", nargs="+", metavar="TARGET", help=_TARGET)
    check.add_argument(
        "-k",
        action="append",
        default=[],
        metavar="SUBSTRING",
        help="only clauses with this in their id",
    )
    _add_subject_options(check)
    add = check.add_argument_group("what counts").add_argument
    add("--known-failures", type=Path, metavar="PATH", help="failures that are expected")
    add("--strict", action="store_true", help="count SHOULD clauses too")
    add(
        "--require", action="append", default=[], metavar="SUBSTRING", help="clauses that must pass"
    )
    add("--edition", type=int, metavar="N", help="default: the known failures', or the latest")
    add = check.add_argument_group("reports").add_argument
    add("-v", "--verbose", action="store_true", help="show every clause, and each failure in full")
    for name, kind in (
        ("json", "the results as JSON"),
        ("junit", "the results as JUnit XML"),
        ("html", "the results as one HTML page"),
        ("markdown", "a summary for a pull request or a job's page"),
    ):
        add(f"--{name}", type=Path, metavar="PATH", help=f"write {kind}")
    text = "list today's failures as known, keeping the reasons that the file already has"
    add("--write-known-failures", type=Path, metavar="PATH", help=text)

    describe = commands.add_parser("describe", help="show the dialect that a target really speaks")
    describe.add_argument("target", metavar="TARGET", help=_TARGET)
    describe.add_argument("--json", type=Path, metavar="PATH", help="write the traits as JSON")
    _add_subject_options(describe)

    replay = commands.add_parser("replay", help="run a saved failing program again")
    replay.add_argument(
        "file", type=Path, metavar="FILE", help="a file in .vecspec/, or a JSON report"
    )
    _add_isolation(replay, None)

    explain = commands.add_parser("explain", help="show a clause's rule, its reason and an example")
    explain.add_argument(
        "clause", nargs="?", metavar="CLAUSE", help="an id or part of one; all if left out"
    )

    commands.add_parser("list", help="show the built-in targets, and which are installed")
    return parser


def _interrupt(signum: int, frame: object) -> NoReturn:
    # `timeout` sends it twice, and the second would cut the writing of the reports short.
    deaf_until = time.monotonic() + _DEAF_SECONDS
    signal.signal(signum, lambda *again: time.monotonic() < deaf_until or _interrupt(*again))
    raise KeyboardInterrupt(signum)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    # These load NumPy and Gymnasium, which --help should not wait for.
    from vecspec.conformance import commands
    from vecspec.conformance.reports import terminal
    from vecspec.conformance.reports.text import printable

    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    # A shell starts a background job with Ctrl-C ignored, and so it stays.
    heeded = [signal.SIGTERM] + [signal.SIGINT] * callable(signal.getsignal(signal.SIGINT))
    previous = {signum: signal.signal(signum, _interrupt) for signum in heeded}
    try:
        status: int = getattr(commands, f"{arguments.command}_command")(arguments)
        return status
    except KeyboardInterrupt as interrupt:
        cause, status = "interrupted", 128 + int((*interrupt.args, signal.SIGINT)[0])
    except (CannotCheck, OSError) as error:
        cause, status = str(error), 2
    except Exception as error:
        *_, place = traceback.extract_tb(error.__traceback__)
        cause, status = f"the kit broke at {place.filename}, line {place.lineno}: {error!r}", 2
    finally:
        for signum, handler in previous.items():
            signal.signal(signum, handler)
    with suppress(OSError):
        terminal.console(stderr=True).print(f"vecspec: {printable(cause).rstrip()}")
    return status
