import numpy as np
import pytest

from support.checks import check
from vecspec.adapters.envpool import EnvPoolAdapter
from vecspec.conformance.errors import CannotCheck

pytest.importorskip("envpool")
pytestmark = pytest.mark.ecosystem


def pendulum(num_envs):
    import envpool

    return envpool.make_gymnasium("Pendulum-v1", num_envs=num_envs, max_episode_steps=5)


def asynchronous(num_envs):
    import envpool

    return envpool.make_gymnasium("CartPole-v1", num_envs=num_envs, batch_size=2)


def test_a_users_pool_is_recognised_by_its_type():
    results = check(f"{__file__}:pendulum", "mask-restarts", "mask-keeps-last", "same-seed")
    assert {clause: result.verdict for clause, result in results.items()} == {
        "reset/mask-restarts-chosen-rows": "pass",
        "reset/mask-keeps-last-observation": "unsupported",
        "seeding/same-seed-same-trace": "unsupported",
    }


def test_an_asynchronous_pool_gets_the_async_contract_alone():
    results = check(f"{__file__}:asynchronous", "same-seed", "history-equals")
    assert results["async/history-equals-lockstep"].verdict == "pass"
    assert results["seeding/same-seed-same-trace"].verdict == "unsupported"
    with pytest.raises(CannotCheck, match="rows that step together"):
        check(f"{__file__}:asynchronous", "same-seed", edition=1)


def test_a_release_whose_reset_takes_only_ids_is_given_the_chosen_rows():
    env = pendulum(4)
    reset = env.reset
    env.reset = lambda env_id=None: reset(env_id)
    adapter = EnvPoolAdapter(env)
    adapter.reset(None, None, None)
    assert list(adapter.reset(None, np.array([False, True, False, True]), None).rows) == [1, 3]
