"""Batches of PettingZoo games, on stand-ins."""

import pytest

from gallery.dialects.correct_games import ByAgent
from support.dialects import broken, judged, with_verdict
from support.in_process import Surveyed
from vecspec.spec import Autoreset, Rows

AGENTS = ("agents-get", "agents-may-leave", "accepts-agents")
ROWS = ("infos-reach-their-row", "rewards-reach-their-row", "seed-reaches-rows")


class Games(Surveyed):
    takes = "pz_env_fns"


@pytest.mark.parametrize(
    ("name", "mode", "ending"),
    [
        ("ByAgent", Autoreset.SAME_STEP, "same-step-keeps-final"),
        ("RowForEachAgent", Autoreset.NEXT_STEP, "next-step-restarts-row"),
    ],
)
def test_a_correct_batch_passes_on_games_of_one_agent_and_of_several(name, mode, ending):
    traits, verdicts = judged("correct_games", name, *AGENTS, *ROWS, ending)
    assert (traits.rows, traits.autoreset) == (Rows.PETTINGZOO, mode)
    assert with_verdict("pass", verdicts) == set(verdicts)


@pytest.mark.parametrize(("name", "clause"), broken("broken_games").items())
def test_a_broken_batch_fails_the_clause_that_names_its_fault_and_no_other(name, clause):
    _, verdicts = judged("broken_games", name, *AGENTS, *ROWS)
    assert with_verdict("fail", verdicts) == {clause}


def test_a_failure_says_whose_action_arrived():
    subject = Surveyed("gallery.dialects.broken_games:SortsTheActions")
    (finding,) = subject.evidence("nested-keys/agents-get-their-own-data").findings
    assert "At call 2, red_2 of row 0" in finding.message
    assert "after action 100, saw" in finding.message and "after action 102" in finding.message


def test_a_batch_that_never_gives_a_final_observation_is_a_dialect():
    class Forgetful(ByAgent):
        def advance(self, game, actions):
            *values, infos = super().advance(game, actions)
            return *values, {agent: info.get("final_info", info) for agent, info in infos.items()}

    subject = Games(lambda pz_env_fns: Forgetful(pz_env_fns))
    assert subject.traits.final_observation is False
    assert any("no final observation" in note for note in subject.profile.notes)
    assert subject.verdict("reset/same-step-keeps-final-info") == "pass"
