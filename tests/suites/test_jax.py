"""What `nox -s jax` checks. JAX starts threads, so a fork of it would hang."""

from support.checks import check, having

AUTORESET = {
    "reset/episode-ends-when-row-says",
    "reset/same-step-restarts-row",
    "reset/nothing-leaks-into-next-episode",
    "seeding/autoreset-continues-the-stream",
}


def gymnax_wrapper(num_envs):
    import gymnax
    from gymnax.wrappers import GymnaxToVectorGymWrapper

    env, params = gymnax.make("CartPole-v1")
    return GymnaxToVectorGymWrapper(env, num_envs, params.replace(max_steps_in_episode=25))


def test_gymnax_is_checked_to_the_end_with_no_option():
    results = check(f"{__file__}:gymnax_wrapper")
    assert having("pass", results) >= AUTORESET and not having("error", results)
    assert not any(result.finding and result.finding.fatal for result in results.values())
