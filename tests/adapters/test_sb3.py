import pytest

from support.checks import check
from support.in_process import Surveyed
from vecspec.spec import Autoreset, Flags

vec_env = pytest.importorskip("stable_baselines3.common.vec_env")
pytestmark = pytest.mark.ecosystem


class Forgetful(vec_env.VecEnvWrapper):
    """Takes every truncation for a termination, and forwards no calls."""

    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        *results, infos = self.venv.step_wait()
        return *results, [{**info, "TimeLimit.truncated": False} for info in infos]

    def env_method(self, *arguments, **keywords):
        raise NotImplementedError


@pytest.fixture(scope="module")
def dummy():
    return Surveyed(vec_env.DummyVecEnv)


@pytest.fixture(scope="module")
def wrapped():
    return Surveyed(lambda env_fns: Forgetful(vec_env.DummyVecEnv(env_fns)))


def test_a_vec_env_is_recognised_with_its_dialect(dummy):
    assert dummy.profile.observed_mode is Autoreset.SAME_STEP
    assert dummy.traits.flags is Flags.ONE
    assert not dummy.traits.wrapper


@pytest.mark.parametrize(
    "clause",
    [
        "reset/episode-ends-when-row-says",
        "reset/same-step-keeps-final-observation",
        "reset/options-reach-reset-rows",
        "nested-keys/action-leaves-intact",
        "seeding/zero-is-a-seed",
        "lifecycle/attribute-writes-reach-each-row",
        "lifecycle/calls-reach-each-row",
    ],
)
def test_each_part_of_the_interface_is_reached(dummy, clause):
    assert dummy.verdict(clause) == "pass"


def test_reset_infos_are_read_from_below_the_wrappers(wrapped):
    assert wrapped.verdict("nested-keys/infos-reach-their-row") == "pass"


def test_a_lost_truncation_is_not_repaired(wrapped):
    assert wrapped.verdict("reset/episode-ends-when-row-says") == "fail"


def test_a_method_that_is_not_implemented_is_unsupported(wrapped):
    assert wrapped.verdict("lifecycle/calls-reach-each-row") == "unsupported"


def test_a_dead_worker_of_the_fork_server_is_noticed():
    results = check("sb3-subproc", "error-reaches-the-caller", "close-leaves-no-process", edition=1)
    assert [result.verdict for result in results.values()] == ["pass", "pass"]
