from dataclasses import replace

import pytest

from gallery.tensordict.batch import Batch
from gallery.tensordict.expected import EXPECTED, ON_CPU
from support.in_process import Surveyed
from support.tensordict_checks import DEVICE_CLAUSES, TEAM_CLAUSES, breaches, evidence, profile_of
from vecspec.spec import Rows

CORRECT = "gallery.tensordict.batch:Batch"


@pytest.mark.parametrize("clause", TEAM_CLAUSES)
def test_a_correct_subject_passes(clause):
    found = evidence(CORRECT, clause)
    assert (found.verdict, breaches(found), found.reason) == ("pass", {}, "")


@pytest.mark.parametrize(("target", "clause"), ON_CPU.items())
def test_a_broken_subject_fails_its_clause(target, clause):
    found = evidence(target, clause, like=CORRECT)
    assert list(breaches(found)) == [clause], found.reason


def test_every_clause_has_a_broken_subject():
    assert set(EXPECTED.values()) >= {*TEAM_CLAUSES, *DEVICE_CLAUSES}


@pytest.mark.parametrize("name", ["RolloutLosesFinalObservations", "RolloutIsTimeFirst"])
def test_a_fault_in_every_rollout_turns_one_clause_red(name):
    target = f"gallery.tensordict.broken_resets:{name}"
    others = [c for c in TEAM_CLAUSES if any(word in c for word in ("rollout", "roles", "group"))]
    failed = [c for c in others if breaches(evidence(target, c, like=CORRECT))]
    assert failed == [EXPECTED[target]]


def test_a_failure_names_the_row_the_key_and_both_places():
    target = "gallery.tensordict.broken_resets:NestedFlagRestartsLiveRow"
    (finding,) = evidence(target, EXPECTED[target], like=CORRECT).findings
    assert finding.message == (
        "At the last call, in row 1 of the state, 'observation' shows episode 1, step 0 "
        "in place of episode 0, step 2."
    )
    assert [line[1] for line in finding.table[1:]] == ["reset()", *["step_and_maybe_reset"] * 2]


def on_gymnasium_rows(env_fns, device=None):
    from vecspec.reference import BatchedEnv

    return BatchedEnv(env_fns, num_workers=0, device=device)


def test_gymnasium_rows_get_the_clauses_that_need_no_groups():
    verdicts = {c: evidence(f"{__file__}:on_gymnasium_rows", c) for c in TEAM_CLAUSES}
    others = {c: found for c, found in verdicts.items() if found.verdict != "pass"}
    assert all("make(td_env_fns)" in found.reason for found in others.values()), others
    assert "reset/root-flag-decides-alone" in others
    assert not {"reset/masks-are-consumed", "lifecycle/state-dict-round-trips"} & set(others)


def cannot_step(td_env_fns):
    from gallery.tensordict.batch import Batch

    env = Batch(td_env_fns)
    env.step = env.step_and_maybe_reset = lambda tensordict: 1 / 0
    return env


def test_a_step_that_always_raises_is_left_to_the_general_clauses():
    target = f"{__file__}:cannot_step"
    assert [c for c in TEAM_CLAUSES if breaches(evidence(target, c, like=CORRECT))] == []


def test_a_subject_with_both_kinds_of_row_gets_every_witness():
    def instances(rows):
        built = []

        def make(env_fns):
            built.append(len(env_fns))
            return Batch(env_fns)

        profile = profile_of(CORRECT)
        profile = replace(profile, traits=replace(profile.traits, rows=rows))
        found = Surveyed(make, profile=profile).evidence("reset/terminated-alone-ends-episode")
        return found.verdict, len(built)

    assert instances(Rows.BOTH) == instances(Rows.TENSORDICT) == ("pass", 2)
    assert instances(Rows.GYMNASIUM) == ("unsupported", 0)
