"""The docs are current, and what they tell a user to do works."""

import os
import re
import runpy
import shutil
import subprocess
import sys
import textwrap

import pytest

from support.checks import ROOT
from support.loop_reviews import Reviewed
from vecspec.conformance.known_failures import read_known_failures
from vecspec.conformance.reports.specification import specification
from vecspec.spec.clause import clauses

GUIDE = (ROOT / "docs" / "guide.md").read_text(encoding="utf-8")
LOOPS = (ROOT / "docs" / "loop-checks.md").read_text(encoding="utf-8")
EXAMPLE = ROOT / "examples" / "tinyvec"


def run(command, folder, **environment):
    command = command.replace("vecspec ", "vecspec.conformance ", 1)
    return subprocess.run(
        [sys.executable, "-m", *command.split()],
        cwd=folder,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
    )


def test_the_written_specification_is_current():
    written = (ROOT / "docs" / "specification.md").read_text(encoding="utf-8")
    assert written == specification(), "run `nox -s docs -- specification`"


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    links = set(re.findall(r"\]\((?!https?:)([^)#]+)", prose))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_known_failure_has_a_reason_and_a_script_without_the_kit():
    generate = runpy.run_path(str(ROOT / "docs" / "generate.py"))
    matrix = (ROOT / "docs" / "matrix.md").read_text(encoding="utf-8")
    files = ROOT.glob("ecosystem/*/*.txt")
    entries = [entry for path in files for entry in read_known_failures(path).entries]
    assert entries
    for entry in entries:
        assert entry.reason.replace("|", "\\|") in matrix and entry.reason, entry.where
        if entry.reason.startswith("Documented"):
            assert clauses()[entry.clause].level == "SHOULD", entry.where
        scripts = generate["scripts_for"](entry.subject.rstrip("*"), entry.clause)
        assert scripts, entry.where
        assert not any(re.search(r"(import|from) vecspec", path.read_text()) for path in scripts)


def test_the_guide_leads_to_a_checked_env(tmp_path):
    for text, name in re.findall(r"```\w+\n(# (\S+\.\w+)\n.*?)```", GUIDE, re.DOTALL):
        (tmp_path / name).write_text(text)
    first, *others = (run(c, tmp_path) for c in re.findall(r"```sh\n(.*?)\n```", GUIDE))
    assert [done.returncode for done in (first, *others)] == [1, 0, 0]
    shown = re.search(r"```\n(FAIL.*?)  Reproduce", GUIDE, re.DOTALL)[1]
    assert shown in first.stdout
    assert re.search(r"\d\d passed, \d+ skipped, \d+ xfailed", others[-1].stdout)


def test_the_page_on_loops_leads_to_a_checked_loop(tmp_path):
    for text, name in re.findall(r"```\w+\n(# (\S+\.py)\n.*?)```", LOOPS, re.DOTALL):
        (tmp_path / name).write_text(text)
    first, *others = (run(c, tmp_path) for c in re.findall(r"```sh\n(.*?)\n```", LOOPS))
    assert [done.returncode for done in (first, *others)] == [1, 0, 0]
    shown = re.search(r"```\n(FAIL.*?)```", LOOPS, re.DOTALL)[1].split("FAIL")
    assert all(" ".join(part.split()) in " ".join(first.stdout.split()) for part in shown)
    assert "18 passed, 2 skipped" in others[-1].stdout


@pytest.mark.parametrize("mode", ["same-step", "disabled"])
def test_the_lines_for_each_autoreset_mode_are_right(mode):
    mended, lines = (
        re.search(rf"```python\n# {name}\n(.*?)```", LOOPS, re.DOTALL)[1]
        for name in ("mended.py", mode)
    )
    names = {}
    exec(re.sub(r" +# next-step\n(.+\n){3}", textwrap.indent(lines, " " * 12), mended), names)
    reviewed = Reviewed(names["collect"], autoreset=mode)
    assert reviewed.messages == {} and len(reviewed.having("pass")) == 17


def test_the_example_package_registers_an_adapter_and_passes_its_test(tmp_path):
    assert (EXAMPLE / "tinyvec" / "adapter.py").read_text().split('"""\n\n')[1] in GUIDE
    shutil.copytree(EXAMPLE, tmp_path / "source")
    install = "pip install --quiet --no-index --no-deps --no-build-isolation --target site ./source"
    assert run(install, tmp_path).returncode == 0
    done = run("pytest source/test_conformance.py", tmp_path, PYTHONPATH=str(tmp_path / "site"))
    assert done.returncode == 0, done.stdout
    assert re.search(r"tinyvec: \d\d pass, 2 fail \(2 known\)", done.stdout)
