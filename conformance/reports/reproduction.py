"""Saved programs: a failure as a JSON file and as a script, and the way back from either."""

from __future__ import annotations

import ast
import hashlib
import json
import math
import pprint
import re
import tempfile
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.files import read_text
from vecspec.conformance.options import Options
from vecspec.conformance.reports.text import failure_text
from vecspec.conformance.results import REPORT_FORMAT, Result, SubjectReport
from vecspec.conformance.targets import Target
from vecspec.spec.bench import Settings
from vecspec.spec.clause import clauses
from vecspec.spec.program import Program, Reset
from vecspec.spec.traits import parse_traits, spell

FORMAT = 1
FOLDER = Path(".vecspec")
# Each limit is far above what the kit writes, and is stated in docs/command.md.
MOST_MEGABYTES, MOST_SCRIPT_MEGABYTES, MOST_LEVELS = 32, 1, 40
MOST_PROBES, MOST_CALLS = 1024, 20_000

_TOO_DEEP = f"it is nested past the limit of {MOST_LEVELS} levels"
_IF_ABSENT: dict[str, Any] = {"edition": 1, "isolation": "auto"}

_SAVED_MARK = "# For vecspec replay: "
"""Begins the last line of a stand-alone script, which holds the saved program as JSON."""
_HOW_TO_RUN = (
    "Run this file from anywhere. It exits with 1 while the fault is there, and with 0 once it is "
    "gone."
)
_REPLAYING = """\
SAVED = {saved}

if __name__ == "__main__":
    from vecspec.conformance import replay

    raise SystemExit(replay(SAVED))
"""


@dataclass(frozen=True)
class Saved:
    target: Target
    options: Options
    clause: str
    program: Program | None
    """Without a program, the clause's whole check is run again."""

    def as_json(self) -> dict[str, Any]:
        options, settings = self.options, asdict(self.options.settings)
        later = {"edition": options.edition, "isolation": options.isolation}
        return {
            "format": FORMAT,
            "clause": self.clause,
            "subject": self.target.name,
            "target": self.target.location,
            "import_paths": list(self.target.import_paths),
            "traits": {name: spell(value) for name, value in self.options.traits.items()},
            "settings": {name: value for name, value in settings.items() if value is not None},
            "timeout": None if options.timeout == math.inf else options.timeout,
            **{name: value for name, value in later.items() if value != _IF_ABSENT[name]},
            "program": self.program and self.program.as_json(),
        }

    @classmethod
    def from_json(cls, data: Any) -> Saved:
        _check_format(data, FORMAT)
        try:
            _check_depth(data)
            name, target, paths = data["subject"], data["target"], data["import_paths"]
            if isinstance(paths, str) or not all(
                isinstance(t, str) for t in (name, target, *paths)
            ):
                raise ValueError("subject and target must be text, and import_paths a list of it")
            traits = parse_traits(f"{key}={value}" for key, value in data["traits"].items())
            timeout = math.inf if data["timeout"] is None else float(data["timeout"])
            later = {key: data.get(key, usual) for key, usual in _IF_ABSENT.items()}
            options = Options(traits, Settings(**data["settings"]), timeout, **later)
            program = None if data["program"] is None else _read_program(data["program"])
            if data["clause"] not in clauses(options.edition):
                raise ValueError(f"unknown clause {data['clause']!r}")
            return cls(Target(name, target, name, tuple(paths)), options, data["clause"], program)
        except KeyError as error:
            raise CannotCheck(f"not a saved program: it has no {error}") from None
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            raise CannotCheck(f"not a saved program: {error!s:.300}") from None


def _check_depth(value: Any, levels: int = MOST_LEVELS) -> None:
    if isinstance(value, dict | list | tuple):
        if not levels:
            raise ValueError(_TOO_DEEP)
        for part in value.values() if isinstance(value, dict) else value:
            _check_depth(part, levels - 1)


def _read_program(data: Any) -> Program:
    """A program that would blame the subject for its own damage is refused."""
    counts = [call.get("times", 1) for call in data["calls"]]
    if not counts or not all(type(count) is int and count > 0 for count in counts):
        raise ValueError("a program needs a call, and `times` is a whole number from 1 up")
    if sum(counts) > MOST_CALLS or len(data["probes"]) > MOST_PROBES:
        raise ValueError(f"it is past the limit of {MOST_CALLS} calls or {MOST_PROBES} probes")
    program = Program.from_json(data)
    for call in program.calls:
        if isinstance(call, Reset):
            seeds = call.seed if isinstance(call.seed, tuple) else (call.seed,)
            numbers = (*(seed for seed in seeds if seed is not None), *(call.rows or ()))
            if not all(type(number) is int and number >= 0 for number in numbers):
                raise ValueError(f"{call} has a seed or a row that is no whole number from 0 up")
            if not isinstance(call.options, dict | None) or not isinstance(call.rows, tuple | None):
                raise ValueError("a reset's options must be an object, and its rows a list")
    return program


def _check_format(data: Any, known: int) -> None:
    if not isinstance(data, dict) or "format" not in data:
        raise CannotCheck("not a saved program: it has no 'format'")
    if data["format"] != known:
        raise CannotCheck(
            f"this release reads format {known}, not {data['format']!r:.40}: upgrade it"
        )


def saved_failure(report: SubjectReport, result: Result) -> Saved:
    assert result.finding is not None
    return Saved(report.target, report.options, result.id, result.finding.program)


def script_code(saved: Saved, result: Result) -> str:
    """The script without what a report shows beside it."""
    if result.standalone:
        return f"{result.standalone}\n{_SAVED_MARK}{json.dumps(saved.as_json())}\n"
    data = pprint.pformat(saved.as_json(), width=92, sort_dicts=False).replace("\n", "\n" + " " * 8)
    return _REPLAYING.format(saved=data)


def script_text(saved: Saved, result: Result) -> str:
    if result.standalone:
        return script_code(saved, result)
    # The first two lines are the kit's own, since Python reads an encoding from a comment there.
    told = (
        f"vecspec: {result.id} ({result.clause.level})\n\n{failure_text(result)}\n\n{_HOW_TO_RUN}"
    )
    comment = "\n".join(f"# {line}".rstrip() for line in told.split("\n"))
    return f"{comment}\n\n{script_code(saved, result)}"


def write_reproductions(report: SubjectReport, folder: Path = FOLDER) -> None:
    """Save each failure as a script and as JSON. A folder that is not writable loses no verdict."""
    for result in (*report.results, *report.outside):
        if result.finding is None:
            continue
        saved = saved_failure(report, result)
        name = Path(_folder_name(report.target), f"{result.id.replace('/', '-')}.py")
        script = script_text(saved, result)
        try:
            result.script = _write(folder / name, script, saved)
        except OSError:
            with suppress(OSError):
                elsewhere = Path(tempfile.mkdtemp(prefix="vecspec-"))
                result.script = _write(elsewhere / name, script, saved)


def _write(path: Path, script: str, saved: Saved) -> str:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(script, encoding="utf-8")
    path.with_suffix(".json").write_text(json.dumps(saved.as_json(), indent=1) + "\n")
    return str(path)


def _folder_name(target: Target) -> str:
    if ":" not in target.location:
        return re.sub(r"[^\w-]+", "-", target.name, flags=re.ASCII)
    # Two files of one name must not overwrite each other's reproductions.
    digest = hashlib.sha256(target.location.encode(errors="replace")).hexdigest()[:6]
    name = re.sub(r"\W+", "-", target.name.rpartition("/")[2].replace(".py:", "-"), flags=re.ASCII)
    return f"{name.strip('-')[-60:]}-{digest}"


def read_saved(path: Path) -> list[Saved]:
    """The failures in a saved program, a reproduction script or a JSON report. Runs no code."""
    is_script = path.suffix == ".py"
    text = read_text(path, "saved program", MOST_SCRIPT_MEGABYTES if is_script else MOST_MEGABYTES)
    try:
        data = _from_script(text) if is_script else json.loads(text)
        if isinstance(data, dict) and "subjects" in data:
            _check_format(data, REPORT_FORMAT)
            results = [r for s in data["subjects"] for r in (*s["results"], *s.get("outside", ()))]
            if any(r["verdict"] == "fail" and "reproduction" not in r for r in results):
                raise ValueError("a failure in it has no reproduction")
            return [Saved.from_json(r["reproduction"]) for r in results if "reproduction" in r]
        return [Saved.from_json(data)]
    except (SyntaxError, ValueError, TypeError, KeyError) as error:
        raise CannotCheck(f"{path}: not a saved program: {error!s:.300}") from None
    except (RecursionError, MemoryError):  # the parsers' own limits
        raise CannotCheck(f"{path}: not a saved program: {_TOO_DEEP}") from None
    except CannotCheck as error:
        raise CannotCheck(f"{path}: {error}") from None


def _from_script(text: str) -> Any:
    for node in ast.parse(text).body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "SAVED":
            return ast.literal_eval(node.value)
    # Only the last such line is the kit's for sure: a comment above may quote the subject.
    for line in reversed(text.split("\n")):
        if line.strip().startswith(_SAVED_MARK):
            return json.loads(line.strip().removeprefix(_SAVED_MARK))
    raise ValueError(f"it neither assigns SAVED nor has a line {_SAVED_MARK.strip()!r}")
