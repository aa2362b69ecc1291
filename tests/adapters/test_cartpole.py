import gymnasium
from gymnasium.wrappers import vector

from support.in_process import Closed
from vecspec.spec import Autoreset, Seeding


def test_the_dialect_is_found_with_no_adapter_code():
    subject = Closed("gymnasium-cartpole")
    assert subject.profile.observed_mode is Autoreset.NEXT_STEP
    assert subject.traits.seeding is Seeding.SHARED
    assert subject.verdict("reset/mask-is-honoured-or-refused") == "fail"
    assert subject.verdict("heterogeneous/row-equals-the-single-env") == "pass"


def test_running_statistics_on_top_of_it_break_no_relation():
    def make(num_envs):
        env = gymnasium.make_vec("CartPole-v1", num_envs)
        return vector.NormalizeReward(vector.NormalizeObservation(env))

    subject = Closed(make)
    assert subject.traits.changes_observations
    assert subject.traits.changes_rewards
    assert subject.failures()[0].keys() <= {
        "lifecycle/use-after-close-is-refused",
        "reset/mask-is-honoured-or-refused",
    }
