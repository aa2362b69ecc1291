import pytest

from support.in_process import Surveyed
from vecspec.adapters.supersuit import SuperSuitAdapter
from vecspec.conformance.registry import registry
from vecspec.spec import Autoreset, Seeding
from vecspec.spec.probes.counters import Probe
from vecspec.spec.probes.games import as_games
from vecspec.spec.probes.gymnasium_env import ProbeEnv

pytest.importorskip("supersuit")
pytestmark = pytest.mark.ecosystem

concat = registry().configurations["supersuit/concat"].make


def test_its_envs_are_not_taken_for_gymnasiums():
    env = concat(as_games([lambda: ProbeEnv(Probe(), 0)]))
    assert isinstance(registry().adapt(env), SuperSuitAdapter)
    assert isinstance(registry().adapt(env.vec_envs[0]), SuperSuitAdapter)


def test_the_dialect_is_same_step_with_integer_flags():
    subject = Surveyed("supersuit/concat")
    assert subject.profile.observed_mode is Autoreset.SAME_STEP
    assert subject.traits.seeding is Seeding.OFFSET
    assert subject.verdict("reset/same-step-keeps-final-observation") == "pass"
    assert subject.verdict("nested-keys/flags-are-boolean") == "unsupported"


def test_the_sb3_bridge_is_checked_although_it_refuses_seeds():
    bridge = pytest.importorskip("supersuit.vector.sb3_vector_wrapper").SB3VecEnvWrapper
    subject = Surveyed(lambda env_fns: bridge(concat(as_games(env_fns))))
    assert subject.verdict("seeding/seed-is-accepted") == "fail"
    assert subject.verdict("reset/options-are-accepted") == "fail"
    assert subject.verdict("nested-keys/infos-reach-their-row") == "pass"
    assert subject.verdict("nested-keys/accepts-dict-spaces") == "pass"
