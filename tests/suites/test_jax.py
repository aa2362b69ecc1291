"""What `nox -s jax` checks. JAX starts threads, so a fork of it would hang."""

from support.checks import check, having, scripts_show_their_faults, strictly
from support.examples import examples
from vecspec.conformance import clause_tests

test_gymnax = clause_tests("gymnax", strict=True)
test_pgx = clause_tests("pgx", strict=True)
test_gymnasium = strictly("gymnasium-jax")
test_brax = strictly("brax")
test_jumanji = strictly("jumanji")
test_scripts = scripts_show_their_faults("gymnasium-jax", "brax", "jumanji")
test_examples = examples("jax")

AUTORESET = {
    "reset/episode-ends-when-row-says",
    "reset/same-step-restarts-row",
    "reset/same-step-keeps-final-observation",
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
    assert not any(result.serious for result in results.values())
