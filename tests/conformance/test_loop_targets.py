"""Training loops in the command and the pytest plugin."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from gallery.loops.correct import shuffled_replay
from support.loop_reviews import LOOP_CLAUSES, Reviewed
from vecspec.conformance import clause_tests
from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.loop_targets import names_a_loop
from vecspec.spec.clause import clauses

RESTART = "loop/restart-step-is-left-out"
BROKEN = "from gallery.loops.broken import TrainsOnRestarts as collect"
MENDED = "from gallery.loops.rollouts import OnPolicy as collect"
ENV = "from gymnasium.vector import SyncVectorEnv\ndef make(env_fns): return SyncVectorEnv(env_fns)"


def test_a_failure_reaches_every_report_and_replays_until_it_is_mended(vecspec, write):
    write(BROKEN)
    reports = ("--json=r.json", "--junit=r.xml", "--html=r.html")
    status, output = vecspec("check", "mine.py:collect", *reports)
    assert status == 1 and re.search(r"restart +1 +yes  <", output)
    (subject,) = json.loads(Path("r.json").read_text())["subjects"]
    assert [result["id"] for result in subject["results"]] == LOOP_CLAUSES
    (failure,) = (result for result in subject["results"] if result["verdict"] == "fail")
    assert (failure["id"], failure["basis"]) == (RESTART, "model")
    assert all("restart step is trained on" in Path(p).read_text() for p in ("r.xml", "r.html"))

    write(RESTART, "known.txt")
    assert vecspec("check", "mine.py:collect", "-k", RESTART, "--known-failures=known.txt")[0] == 0
    assert vecspec("replay", failure["script"])[0] == 1
    write(MENDED)
    assert vecspec("replay", "r.json")[0] == 0


def test_describe_shows_the_env_that_a_loop_gets_and_what_it_returns(vecspec, write):
    write(MENDED)
    status, output = vecspec("describe", "mine.py:collect", "--trait", "autoreset=same-step")
    assert status == 0 and re.search(r"autoreset +same-step +declared", output)
    assert "yields batches of observations, actions" in output and "seeding" not in output


def test_an_env_owes_no_loop_clause_unless_only_those_are_required(vecspec, write):
    write(ENV)
    both = ("-k", "is-doubled", "-k", "close-may-be-repeated")
    status, output = vecspec("check", "mine.py:make", *both)
    assert status == 0 and "loop/" not in output
    status, output = vecspec("check", "mine.py:make", *both, "--require", "loop/no-step-is-lost")
    assert status == 1 and "loop/no-step-is-lost did not pass (unsupported)" in output


def test_a_substring_that_matches_both_kinds_requires_those_of_the_subjects_kind(vecspec, write):
    write(MENDED)
    assert {item.for_loops for id, item in clauses().items() if "flags" in id} == {True, False}
    assert vecspec("check", "mine.py:collect", "-k", RESTART, "--require", "flags")[0] == 0


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (MENDED, ["--edition", "1"], "edition 1 has no clause for loops"),
        ("def collect(env, value, steps): ...", [], "def collect(envs, value, steps)"),
        ("def collect(envs, value, steps, agent): ...", [], "agent needs a default"),
        ("def collect(envs, value, steps): return {'observations': []}", [], "never stepped"),
        (ENV.replace("make", "collect"), ["--trait", "loop=true"], "no training loop"),
    ],
)
def test_a_loop_that_cannot_be_checked_is_told_why(vecspec, write, text, options, words):
    write(text)
    status, output = vecspec("check", "mine.py:collect", *options)
    assert status == 2 and words in output and "Traceback" not in output


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda r: None, "returned nothing"),
        (lambda r: tuple(r.values()), "of type tuple"),
        (lambda r: iter(()), "yielded no batch"),
        (lambda r: {"obs": r["observations"]}, r"no 'observations', only \['obs'\]"),
        (lambda r: r | {"rewards": r["rewards"][1:]}, "leading dimensions.*'rewards' has shape"),
        (lambda r: r | {"rewards": r["observations"]}, "leading dimensions"),
        (lambda r: r | {"targets": r["rewards"]}, "'targets' without 'gamma'"),
        (lambda r: r | {"gamma": 99}, "'gamma' must be one number from 0 to 1"),
        (lambda r: r | {"actions": [[1], [1, 2]]}, "'actions'.*no array of numbers"),
        (
            lambda r: {"observations": np.tanh(r["observations"])},
            "no probe returned.*normalisation",
        ),
        (lambda r: {"observations": np.tile(r["observations"], 4)}, "no probe returned.*stacking"),
        (lambda r: {"observations": r["observations"] + [np.zeros(6)] * 999}, "unused part"),
        (lambda r: iter([r, {"observations": []}]), "another has 'observations'"),
    ],
)
def test_a_result_that_cannot_be_read_is_told_why(change, words):
    with pytest.raises(CannotCheck, match=words):
        Reviewed(lambda envs, value, steps: change(shuffled_replay(envs, value, steps)))


@pytest.mark.parametrize(
    ("mishap", "words"),
    [
        ("raise ValueError('out of \\x1b[2J memory')", "ValueError: out of \\x1b[2J memory"),
        ("time.sleep(600)", "batch 1"),
        ("os._exit(3)", "batch 1"),
    ],
)
def test_a_loop_that_raises_hangs_or_crashes_fails_one_clause(vecspec, write, mishap, words):
    write(f"import os, time\ndef collect(envs, value, steps):\n envs.reset()\n {mishap}\n yield")
    status, output = vecspec("check", "mine.py:collect", "--timeout", "1")
    assert status == 1 and words in output
    assert set(re.findall(r"FAIL +(\S+)", output)) == {"loop/runs-without-error"}
    assert "0 pass" in output


def test_a_loop_that_never_stops_stepping_is_stopped(monkeypatch):
    def collect(envs, value, steps):
        envs.reset()
        while True:
            envs.step(envs.action_space.sample())

    monkeypatch.setattr("vecspec.spec.probes.loop_env._MOST_CALLS", 30)
    assert "still steps row" in Reviewed(collect).messages["loop/runs-without-error"]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("def it(envs, value, steps, gamma=1): ...", True),
        ("def it(env_fns, *, value, steps): ...", True),
        ("class it:\n def __init__(self, envs, value, steps): ...", True),
        ("def it(env_fns, value=0, steps=0): ...", False),
        ("it = print", None),
        ("def it(", None),
    ],
)
def test_a_loop_is_told_from_an_env_without_an_import(write, monkeypatch, text, kind):
    path = write(f"raise SystemExit\n{text}", "package/mine.py")
    write("raise SystemExit", "package/__init__.py")
    monkeypatch.syspath_prepend(path.parents[1])
    assert names_a_loop(f"{path}:it") is names_a_loop("package.mine:it") is kind


def test_clause_tests_gives_each_subject_the_items_of_its_kind():
    def ids(*targets, **options):
        return [item.id for _, item in clause_tests(*targets, **options).pytestmark[0].args[1]]

    assert ids(shuffled_replay) == ids("gallery.loops.correct:in_torch") == LOOP_CLAUSES
    assert ids("reference-loop/collector") == LOOP_CLAUSES
    assert ids("gymnasium-sync/same-step") == [id for id in clauses() if id not in LOOP_CLAUSES]
    assert RESTART in ids("gymnasium-sync/same-step", require=RESTART)
    assert len(ids(shuffled_replay, edition=1)) == 1
