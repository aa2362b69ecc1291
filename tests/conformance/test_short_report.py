"""The short report: what to fix comes first, in the same order in every kind of report."""

import json
import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.made_up_reports import MUST, SHOULD, made_up
from vecspec.conformance.gate import Gate
from vecspec.conformance.known_failures import read_known_failures
from vecspec.conformance.reports import terminal
from vecspec.conformance.reports.faults import each, faults
from vecspec.conformance.reports.html import render_html
from vecspec.conformance.reports.json import render_json
from vecspec.conformance.reports.junit import render_junit
from vecspec.conformance.reports.markdown import render_markdown
from vecspec.spec.blame import Channel
from vecspec.spec.probes.counters import Probe, Quirk
from vecspec.spec.program import Program, Reset, Step

FLAGS, MASK, FULL = (
    "reset/both-flags-arrive",
    "reset/mask-cancels-autoreset",
    "reset/full-reset-cancels-autoreset",
)
TRUNCATION_AS_TERMINATION = """
    from gymnasium.vector import SyncVectorEnv

    class Mine(SyncVectorEnv):
        def step(self, actions):
            observations, rewards, terminated, truncated, infos = super().step(actions)
            return observations, rewards, terminated | truncated, truncated & False, infos
"""


def short(*reports):
    return "\n".join(map(str, terminal.brief(reports)))


def test_one_fault_fits_a_screen_and_listing_it_makes_a_strict_check_pass(vecspec, write):
    write(TRUNCATION_AS_TERMINATION)
    check = ("check", "mine.py:Mine", "--trait", "slow_start=true")
    status, output = vecspec(*check, "--write-known-failures=known.txt", "--junit=r.xml")
    assert status == 1 and len(output.splitlines()) <= 80
    assert output.startswith("FAIL  reset/episode-ends-when-row-says  (MUST)  mine.py:Mine\n")
    assert "step 1, terminated  <" in output and "close-may-be-repeated" not in output
    suite = ElementTree.parse("r.xml").find("testsuite")
    assert float(suite.get("time")) > sum(float(case.get("time")) for case in suite) > 0
    listed = [entry.clause for entry in read_known_failures(Path("known.txt")).entries]
    assert listed == re.findall(r"FAIL  (\S+)", output)
    some = ("-k", "use-after-close", "-k", "close-may", "-v")
    status, output = vecspec(*check, "--strict", "--known-failures=known.txt", *some)
    assert status == 0 and re.search(r"(?m)^pass +lifecycle/close-may-be-repeated", output)


def test_own_failures_come_before_inherited_ones_in_every_report():
    report = made_up({FLAGS: "fail", SHOULD: "fail", MUST: "fail"})
    report.results[0].inherited = "library.Base"
    (subject,) = json.loads(render_json([report]))["subjects"]
    assert subject["faults"] == [[MUST], [SHOULD], [FLAGS]]
    for text in (
        short(report),
        "\n".join(map(str, terminal.failures([report]))),
        render_markdown([report]),
        render_html([report]),
        render_junit([report], Gate().counts),
    ):
        assert text.index(MUST) < text.index(SHOULD) < text.index(FLAGS)
        assert text.index(SHOULD) < text.index("nherited from")
        assert "library.Base" in text


@pytest.mark.parametrize(
    ("verdicts", "inherited", "strict", "tables"),
    [
        ([SHOULD], [], False, []),
        ([SHOULD], [], True, [SHOULD]),
        ([SHOULD, MUST, FLAGS], [], True, [FLAGS, MUST]),
        ([MUST, FLAGS], [FLAGS], False, [MUST]),
        ([SHOULD, MUST, FLAGS], [MUST, FLAGS], False, [FLAGS]),
    ],
)
def test_tables_go_to_own_serious_faults_or_else_the_first_that_counts(
    verdicts, inherited, strict, tables
):
    report = made_up(dict.fromkeys(verdicts, "fail"))
    for result in report.results:
        result.inherited = "library.Base" if result.id in inherited else None
    Gate(strict=strict).annotate(report)
    text = short(report)
    assert re.findall(r"(?m)^FAIL  (\S+)  \(\w+\)  subject$", text) == tables
    assert text.count("FAIL  ") == len(verdicts)


def judged(message, channel=Channel.STEPS, quirks=(), rows=None, steps=1, general=False):
    program = Program((Probe(quirks=quirks),) * 2, (Reset(), *[Step()] * steps, Reset(rows=rows)))
    claims = frozenset(() if general else [repr((quirks, rows))])
    return {"message": message, "channel": channel, "program": program, "claims": claims}


def raised(frame, error):
    return {"detail": f'Traceback:\n  File "a.py", line 1\n  File "{frame}", line 7\n{error}'}


def recorded(message, calls):
    return {"message": message, "table": (("", "call"), *[("1", "step")] * calls)}


RESTARTED = "the sub-env was reset; it should have been stepped."
REUSING, STRIDED = (Quirk.REUSES_ARRAYS,), (Quirk.STRIDED,)


@pytest.mark.parametrize(
    ("first", "second", "together"),
    [
        (judged(f"At call 4: {RESTARTED}"), judged(f"At call 5: {RESTARTED}", rows=(1,)), True),
        (judged("saw 1.5.", general=True), judged("saw nan. The probes x.", quirks=REUSING), True),
        (judged("saw 1.5."), judged("saw nan.", quirks=REUSING), False),
        (judged("a step", steps=200), judged("a flag", Channel.FLAGS, steps=200), True),
        (judged("saw 1.", quirks=STRIDED), judged("saw 1.", quirks=REUSING), False),
        (judged("a reward"), judged("a flag", Channel.FLAGS), False),
        (judged("a value", quirks=STRIDED), judged("a dtype", Channel.FLAGS, STRIDED), True),
        (raised("b.py", "KeyError: 1"), raised("b.py", "KeyError: 2"), True),
        (raised("b.py", "KeyError: 1"), raised("c.py", "KeyError: 1"), False),
        (recorded("At call 9, row 1: this", 9), recorded("At call 9, row 1: that", 9), True),
        (recorded("At call 2, row 1: this", 2), recorded("At call 2, row 1: that", 2), False),
        (recorded("A read is wrong.", 4), recorded("A write is wrong.", 4), False),
    ],
)
def test_clauses_that_fail_for_one_cause_are_shown_together(first, second, together):
    report = made_up({FULL: "fail", MASK: "fail"})
    for result, fields in zip(report.results, (first, second), strict=True):
        result.finding = replace(result.finding, **{"detail": "", **fields})
    found = [[fault.result.id for fault in each([lead])] for lead in faults([report])]
    assert found == ([[FULL, MASK]] if together else [[FULL], [MASK]])
    assert ("Probably the same cause" in short(report)) is together
    report.results[1].inherited = "library.Base"
    assert len(faults([report])) == 2


def test_a_failure_that_subjects_share_is_shown_once():
    reports = [made_up({MUST: "fail"}, name=f"a/{n}", group="a") for n in range(3)]
    other = made_up({MUST: "pass"}, name="b", group="b")
    assert re.findall("FAIL.*", short(*reports, other)) == [f"FAIL  {MUST}  (MUST)  a"]
    assert re.findall("FAIL.*", short(*reports)) == [f"FAIL  {MUST}  (MUST)  all 3 subjects"]


def test_a_long_message_traceback_or_error_is_abridged_and_keeps_its_end():
    text = "\n".join(f"line {number}" for number in range(500))
    report = made_up({MUST: "fail", FLAGS: "error", FULL: "error"}, text=text)
    assert len(short(report).splitlines()) <= 70 and short(report).count("line 499\n") == 4
    assert f"ERROR  {FLAGS}  (MUST)  and 1 other clause" in short(report)
    assert "  line 250\n" in str(next(terminal.failures([report])))


def test_what_was_not_checked_is_counted_by_what_stands_in_the_way():
    reasons = {
        FULL: ("not-exercised", "no episode ended: raise --max-steps"),
        MASK: ("not-exercised", "no episode ended: raise --max-steps"),
        FLAGS: ("not-exercised", "another fault got in the way"),
        SHOULD: ("unsupported", "needs TensorDict"),
        "heterogeneous/row-equals-the-single-env": ("unsupported", "needs --against"),
    }
    report = made_up({MUST: "fail"} | {id: verdict for id, (verdict, _) in reasons.items()})
    for result in report.results[1:]:
        result.reason, result.blocked = reasons[result.id][1], result.id == FLAGS
    assert short(report).splitlines()[-3:] == [
        f"  {FLAGS}: another fault is in the way; mend the failures first",
        "  2 clauses: no episode ended: raise --max-steps",
        "  heterogeneous/row-equals-the-single-env: needs --against",
    ]


def test_a_wide_table_keeps_the_marked_row_and_a_neighbour_that_ended():
    cells = ["x" * 45, "x" * 45, "x" * 20 + ", truncated", "x" * 30 + "  <"]
    table = (("", "call", *(f"row {row}" for row in range(4))), ("1", "step", *cells))
    report = made_up({MUST: "fail"})
    report.results[0].finding = replace(report.results[0].finding, table=table)
    assert re.findall(r"row \d", short(report)) == ["row 2", "row 3"]
    assert "(left out for width: rows 0, 1)" in short(report)
    assert len(re.findall(r"row \d", str(next(terminal.failures([report]))))) == 4
