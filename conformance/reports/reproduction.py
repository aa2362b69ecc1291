"""Saved programs: a failure as a JSON file and as a script, and the way back from either."""

from __future__ import annotations

import ast
import hashlib
import json
import pprint
import re
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.known_failures import read_text
from vecspec.conformance.options import Options
from vecspec.conformance.reports.text import failure_text
from vecspec.conformance.results import REPORT_FORMAT, Result, SubjectReport
from vecspec.conformance.targets import Target
from vecspec.spec.bench import Settings
from vecspec.spec.clause import clauses
from vecspec.spec.program import Program
from vecspec.spec.traits import parse_traits, spell

FORMAT = 1
FOLDER = Path(".vecspec")

_SCRIPT = """\
{comment}
#
# Run this file from anywhere. It exits with 1 while the fault is there, and with 0 once it is gone.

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
        settings = asdict(self.options.settings)
        return {
            "format": FORMAT,
            "clause": self.clause,
            "subject": self.target.name,
            "target": self.target.location,
            "import_paths": list(self.target.import_paths),
            "traits": {name: spell(value) for name, value in self.options.traits.items()},
            "settings": {name: value for name, value in settings.items() if value is not None},
            "timeout": self.options.timeout,
            "program": self.program and self.program.as_json(),
        }

    @classmethod
    def from_json(cls, data: Any) -> Saved:
        _check_format(data, FORMAT)
        try:
            name, paths = str(data["subject"]), tuple(map(str, data["import_paths"]))
            traits = parse_traits(f"{key}={value}" for key, value in data["traits"].items())
            options = Options(traits, Settings(**data["settings"]), float(data["timeout"]))
            program = data["program"] and Program.from_json(data["program"])
            if data["clause"] not in clauses():
                raise ValueError(f"unknown clause {data['clause']!r}")
            return cls(
                Target(name, str(data["target"]), name, paths), options, data["clause"], program
            )
        except KeyError as error:
            raise CannotCheck(f"not a saved program: it has no {error}") from None
        except (TypeError, ValueError, AttributeError) as error:
            raise CannotCheck(f"not a saved program: {error}") from None


def _check_format(data: Any, known: int) -> None:
    if not isinstance(data, dict) or "format" not in data:
        raise CannotCheck("not a saved program: it has no 'format'")
    if data["format"] != known:
        raise CannotCheck(f"this release reads format {known}, not {data['format']!r}: upgrade it")


def saved_failure(report: SubjectReport, result: Result) -> Saved:
    assert result.finding is not None
    return Saved(report.target, report.options, result.id, result.finding.program)


def script_text(saved: Saved, result: Result) -> str:
    # The first two lines are the kit's own, since Python reads an encoding from a comment there.
    told = f"vecspec: {result.id} ({result.clause.level})\n\n{failure_text(result)}"
    comment = "\n".join(f"# {line}".rstrip() for line in told.split("\n"))
    data = pprint.pformat(saved.as_json(), width=92, sort_dicts=False).replace("\n", "\n" + " " * 8)
    return _SCRIPT.format(comment=comment, saved=data)


def write_reproduction(report: SubjectReport, result: Result, folder: Path = FOLDER) -> None:
    """Save a failure as a script and as JSON. A folder that cannot be written loses no verdict."""
    if result.finding is None:
        return
    saved = saved_failure(report, result)
    name = Path(_folder_name(report.target), f"{result.id.replace('/', '-')}.py")
    script = script_text(saved, result)
    try:
        result.script = _write(folder / name, script, saved)
    except OSError:
        result.script = _write(Path(tempfile.mkdtemp(prefix="vecspec-")) / name, script, saved)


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
    text = read_text(path, "saved program")
    try:
        data = _from_script(text) if path.suffix == ".py" else json.loads(text)
        if isinstance(data, dict) and "subjects" in data:
            _check_format(data, REPORT_FORMAT)
            results = (result for subject in data["subjects"] for result in subject["results"])
            return [Saved.from_json(r["reproduction"]) for r in results if "reproduction" in r]
        return [Saved.from_json(data)]
    except (SyntaxError, ValueError, TypeError, KeyError) as error:
        raise CannotCheck(f"{path}: not a saved program: {error}") from None
    except CannotCheck as error:
        raise CannotCheck(f"{path}: {error}") from None


def _from_script(text: str) -> Any:
    for node in ast.parse(text).body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "SAVED":
            return ast.literal_eval(node.value)
    raise ValueError("it does not assign SAVED")
