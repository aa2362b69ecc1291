"""The docs are current. Their examples are run by the suites; see support/examples.py."""

import json
import re
import runpy
import textwrap
import tomllib

import pytest

from support.checks import ROOT
from support.examples import PAGES, SUITES, blocks
from support.loop_reviews import Reviewed
from vecspec.conformance.known_failures import read_known_failures
from vecspec.conformance.reports.specification import specification
from vecspec.spec.clause import clauses

LOOPS = (ROOT / "docs" / "loop-checks.md").read_text(encoding="utf-8")
BLOCKS = [block for page in PAGES for block in blocks(page)]


def shown(language):
    return [block.text for block in BLOCKS if block.language == f"{language} shown"]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_written_specification_is_current():
    written = (ROOT / "docs" / "specification.md").read_text(encoding="utf-8")
    assert written == specification(), "run `nox -s docs -- specification`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for path, anchor in set(re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", text)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in prose(PAGES[0])] == []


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


@pytest.mark.parametrize("suite", SUITES)
def test_each_suite_runs_its_examples(suite):
    assert f'examples("{suite}")' in (ROOT / f"tests/suites/test_{suite}.py").read_text()


def test_the_commands_that_set_up_name_real_extras_and_sessions():
    commands = "".join(block.text for block in BLOCKS if block.language == "sh")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = ",".join(re.findall(r"pip install .*\[(.*)\]", commands)).split(",")
    assert set(extras) <= set(project["optional-dependencies"])
    tasks = (ROOT / "noxfile.py").read_text()
    sessions = re.findall(r"@nox.session.*\n(?:@.*\n)*def (\w+)", tasks)
    assert set() < set(re.findall(r"nox -s (\w+)", commands)) <= set(sessions)


def test_code_that_is_only_shown_is_an_excerpt_of_code_that_runs():
    files = [path for path in ROOT.glob("examples/**/*") if path.suffix in (".py", ".toml")]
    running = [path.read_text() for path in files] + [block.text for block in BLOCKS if block.file]
    for text in (*shown("python"), *shown("toml")):
        if not text.startswith(("# same-step", "# disabled")):
            assert any(text in whole for whole in running), text


def test_the_formats_that_are_shown_are_the_real_ones(tmp_path):
    (known,) = (text for text in shown("text") if text.startswith("format"))
    (tmp_path / "known.txt").write_text(known)
    assert len(read_known_failures(tmp_path / "known.txt").entries) == 3

    (page,) = map(json.loads, shown("json"))
    stored = json.loads((ROOT / "tests/formats/1/report.json").read_text())
    assert page.keys() == stored.keys()
    assert page["subjects"][0].keys() >= stored["subjects"][0].keys()

    (step,) = shown("yaml")
    inputs = re.findall(r"(?m)^    ([\w-]+):", step.partition("vecspec@")[2])
    assert inputs and all(f"\n  {name}:" in (ROOT / "action.yml").read_text() for name in inputs)


@pytest.mark.parametrize("mode", ["same-step", "disabled"])
def test_the_lines_for_each_autoreset_mode_are_right(mode):
    mended, lines = (
        re.search(rf"\n# {name}\n(.*?)```", LOOPS, re.DOTALL)[1] for name in ("mended.py", mode)
    )
    names = {}
    exec(re.sub(r" +# next-step\n(.+\n){3}", textwrap.indent(lines, " " * 12), mended), names)
    reviewed = Reviewed(names["collect"], autoreset=mode)
    assert reviewed.messages == {} and len(reviewed.having("pass")) == 17
