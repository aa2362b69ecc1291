import pytest

from support.in_process import Closed
from vecspec.adapters.vmas import VmasAdapter
from vecspec.spec import Autoreset, Flags

vmas = pytest.importorskip("vmas")
pytestmark = pytest.mark.ecosystem


def test_named_agents_with_discrete_actions_and_one_flag_are_served():
    def make(num_envs):
        keywords = {"continuous_actions": False, "dict_spaces": True, "n_agents": 2}
        return vmas.make_env("dispersion", num_envs, max_steps=5, **keywords)

    subject = Closed(make, {"slow_start": True})
    assert (subject.traits.autoreset, subject.traits.flags) == (Autoreset.DISABLED, Flags.ONE)
    for clause in (
        "nested-keys/outputs-lie-in-declared-spaces",
        "nested-keys/actions-reach-their-row",
        "reset/mask-keeps-last-observation",
        "device/results-are-on-the-batch-device",
    ):
        assert subject.verdict(clause) == "pass", clause
    assert subject.verdict("nested-keys/rewards-reach-their-row") == "not-exercised"


def test_a_release_that_knows_only_one_flag_declares_one():
    env = vmas.make_env("dispersion", 2)
    del env.terminated_truncated
    assert VmasAdapter(env).traits.flags is Flags.ONE
