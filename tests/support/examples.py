"""Runs the examples in the README and the docs as a reader would: from the top of the page.

| a fenced block | is |
|---|---|
| whose first line is `# NAME.EXTENSION` | saved under that name |
| `python` | run, with the names that the page has defined so far |
| `sh` | run line by line; a line exits with 0 unless its comment says `exits with N` |
| `text`, right after `sh` | part of what that printed, where `…` stands for anything |
| marked `shown` after its language | no example, but a drawing or an excerpt; see test_docs.py |

A section that names a library of `APART` is an example of its own, which that library's suite runs.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass

import pytest

from support.checks import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
APART = {"gymnax": "jax", "gymnasium-jax": "jax", "mjlab": "mjlab", "agilerl": "agilerl"}
SUITES = sorted({"ecosystem", *APART.values()})
PROGRAMS = {
    "vecspec": ["-m", "vecspec.conformance"],
    "pytest": ["-m", "pytest"],
    "python": [],
    "pip": ["-m", "pip"],
}
SETTING_UP = ('pip install ".', "nox ")
"""These commands prepare the tests' own environments, so test_docs.py only checks their words."""

_OFFLINE = "--quiet --no-index --no-deps --no-build-isolation --target site"
_FENCE = r"^```(.*?)\n(.*?)^```$"


@dataclass(frozen=True)
class Block:
    language: str
    text: str

    @property
    def file(self):
        named = re.match(r"# ([\w-]+\.\w+)\n", self.text)
        return named and named[1]


def sections(page):
    """The blocks under each heading."""
    found = [[]]
    text = page.read_text(encoding="utf-8")
    for match in re.finditer(rf"{_FENCE}|^#", text, re.DOTALL | re.MULTILINE):
        if match[0] == "#":
            found.append([])
        else:
            found[-1].append(Block(*match.groups()))
    return found


def blocks(page):
    return [block for section in sections(page) for block in section]


def _suite(section):
    code = " ".join(block.text for block in section if block.language in ("python", "sh"))
    named = (s for name, s in APART.items() if re.search(rf"(import|from|check) {name}\b", code))
    return next(named, "ecosystem")


def examples(suite):
    """A test for each example that belongs to this suite."""
    chosen = []
    for page in PAGES:
        own = [section for section in sections(page) if _suite(section) == suite]
        runs = [[block for section in own for block in section]] if suite == "ecosystem" else own
        chosen += [pytest.param(run, id=page.name) for run in map(_to_run, runs) if run]

    @pytest.mark.parametrize("example", chosen)
    def test(example, tmp_path, monkeypatch):
        shutil.copytree(ROOT / "examples", tmp_path / "examples")
        monkeypatch.chdir(tmp_path)
        _follow(example, tmp_path)

    return test


def _to_run(example):
    return [block for block in example if not block.language.endswith(" shown")]


def _follow(example, folder):
    names, printed = {"__name__": "example"}, ""
    for block in example:
        if block.file:
            (folder / block.file).write_text(block.text, encoding="utf-8")
        elif block.language == "python":
            exec(block.text, names)
        elif block.language == "sh":
            printed = "".join(_run(line) for line in block.text.splitlines())
        else:
            assert block.language == "text", f"nothing runs this block:\n{block.text}"
            parts = (re.escape(" ".join(part.split())) for part in block.text.split("…"))
            assert re.search(".*".join(parts), " ".join(printed.split())), printed


def _run(line):
    if line.startswith(SETTING_UP):
        return ""
    offline = line.replace("pip install", f"pip install {_OFFLINE}")
    program, *arguments = shlex.split(offline, comments=True)
    done = subprocess.run(
        [sys.executable, *PROGRAMS[program], *arguments],
        env={**os.environ, "PYTHONPATH": os.path.abspath("site")},
        capture_output=True,
        text=True,
    )
    status = re.search(r"#.*exits with (\d)", line)
    assert done.returncode == (int(status[1]) if status else 0), line + done.stdout + done.stderr
    return done.stdout
