"""Each report holds every verdict, and whatever a subject wrote stays text in it."""

import ast
import json
import math
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from support.made_up_reports import MUST, SHOULD, made_up
from vecspec.conformance.gate import Gate
from vecspec.conformance.reports import terminal
from vecspec.conformance.reports.html import render_html
from vecspec.conformance.reports.json import render_json
from vecspec.conformance.reports.junit import render_junit
from vecspec.conformance.reports.markdown import render_markdown
from vecspec.conformance.reports.reproduction import read_saved, write_reproductions
from vecspec.spec.verdicts import Basis

NASTY = (
    '</pre><script>alert(1)</script>]]> & "\'\'\'""" [bold]x[/bold] {0} \x1b[2J\x00\udc80'
    "\rimport os\nimport os\u2028 coding: utf-7\n```\n# title\n| @someone | ` [link](x) `` *y* \\"
)
VERDICTS = {
    MUST: "fail",
    SHOULD: "fail",
    "reset/both-flags-arrive": "pass",
    "reset/done-is-the-union": "unsupported",
    "lifecycle/close-may-be-repeated": "error",
}


def nasty():
    report = made_up(VERDICTS, name=f"../{NASTY}", text=NASTY)
    report.notes.append(NASTY)
    report.results[1].inherited = NASTY
    return report


def test_json_has_the_promised_fields():
    data = json.loads(render_json([nasty()]).encode())
    (subject,) = data["subjects"]
    assert (data["format"], subject["name"]) == (1, f"../{NASTY}")
    assert subject["traits"]["flags"] == "two"
    assert {result["id"]: result["verdict"] for result in subject["results"]} == VERDICTS
    assert [result["level"] for result in subject["results"][:2]] == ["MUST", "SHOULD"]


def test_a_pass_shows_its_basis_in_every_report():
    report = made_up({MUST: "pass", SHOULD: "unsupported"})
    report.results[0].basis = Basis.APPEARANCE
    (subject,) = json.loads(render_json([report]))["subjects"]
    assert [result["basis"] for result in subject["results"]] == ["appearance", None]
    assert "<b>appearance</b>" in render_html([report])
    for reports in ([report], [report, report]):
        assert "appearance" in str(next(terminal.matrix(reports)))


def test_no_timeout_is_saved_as_plain_json(tmp_path):
    write_reproductions(made_up({MUST: "fail"}, timeout=math.inf), tmp_path)
    for path in tmp_path.glob("*/*"):
        assert read_saved(path)[0].options.timeout == math.inf
    assert '"timeout": null' in next(tmp_path.glob("*/*.json")).read_text()


def test_junit_parses_and_fails_only_what_counts():
    root = ElementTree.fromstring(render_junit([nasty()], Gate().counts).encode())
    kinds = [[child.tag for child in case] for case in root.iter("testcase")]
    assert kinds == [["failure"], ["skipped"], [], ["skipped"], ["error"]]
    assert [root.get(name) for name in ("tests", "failures", "errors")] == ["5", "1", "1"]
    assert "<script>" in root.find(".//failure").text


def test_junit_has_times_and_only_the_attributes_of_its_schema():
    report = made_up({MUST: "pass"})
    report.seconds, report.results[0].seconds = 1234.56789, 0.25
    root = ElementTree.fromstring(render_junit([report, report], Gate().counts))
    assert [element.get("time") for element in root.iter()][:3] == ["2469.136", "1234.568", "0.250"]
    assert set(root.keys()) == {"name", "time", "tests", "failures", "errors"}


@pytest.mark.parametrize("subjects", [1, 2])
def test_markdown_holds_what_a_subject_wrote_in_code_alone(subjects):
    reports = [nasty() for _ in range(subjects)]
    reports[-1].results[0].script = NASTY
    reports[0].results[1].known = NASTY if subjects > 1 else None
    text = render_markdown(reports, [NASTY])
    assert text.replace("\n", "").isprintable()
    blocks = MarkdownIt().enable("table").parse(text)
    tokens = [token for block in blocks for token in block.children or [block]]
    code = [token.content for token in tokens if token.type in ("fence", "code_inline")]
    prose = "".join(token.content for token in tokens if token.content not in code)
    assert not any(word in prose for word in ("script", "bold", "title", "someone", "link", "`"))
    assert not {"html_inline", "html_block", "link_open", "em_open"} & {t.type for t in tokens}
    assert sum("<script>" in part and "@someone" in part for part in code) >= 6
    assert sum(token.type == "tr_open" for token in tokens) == subjects + 1


def test_markdown_fits_a_comment_however_much_there_is_to_say():
    names = (f"{number} {'x' * 900}" for number in range(80))
    text = render_markdown([made_up({MUST: "fail"}, name=name) for name in names])
    assert len(text) < 65_536 and "it broke" in text and "The rest is left out" in text


def test_html_is_self_contained_and_holds_no_markup_of_the_subject():
    tags, attributes, text = [], [], []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attrs):
            tags.append(tag)
            attributes.extend(name for name, _ in attrs)

        def handle_data(self, data):
            text.append(data)

    Reader().feed(render_html([nasty()]).encode().decode())
    assert "script" not in tags and not {"src", "href"} & set(attributes)
    assert attributes.count("name") == len(VERDICTS) + 1  # the cells, and the viewport
    assert all(part in "".join(text) for part in ("<script>", "Seed 0 seeds", "replay(SAVED)"))


def test_the_terminal_gets_no_control_characters_and_no_markup():
    for reports in ([nasty()], [nasty(), nasty()]):
        blocks = (terminal.brief, terminal.matrix, terminal.failures, terminal.summary)
        text = "".join(str(line) for block in blocks for line in block(reports))
        assert text.replace("\n", "").isprintable()
        assert "[bold]x[/bold]" in text


def test_a_script_holds_no_code_of_the_subject_and_stays_in_its_folder(tmp_path):
    report = nasty()
    write_reproductions(report, tmp_path / "out")
    (script,) = (tmp_path / "out").glob("*/*zero*.py")
    assert [type(node) for node in ast.parse(script.read_bytes()).body] == [ast.Assign, ast.If]
    for path in (script, script.with_suffix(".json")):
        assert [saved.target.name for saved in read_saved(path)] == [report.target.name]


def test_a_folder_that_cannot_be_written_loses_no_reproduction(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / "file").touch()
    report = made_up({MUST: "fail"})
    write_reproductions(report, tmp_path / "file")
    assert report.results[0].script == str(next(tmp_path.glob("vecspec-*/*/*.py")))
