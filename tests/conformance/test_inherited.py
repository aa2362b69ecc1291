"""A failure is inherited if the library's class, run by itself, fails in the same way."""

import pytest

from support.follow_ups import followed_up

SYNC = "gymnasium.vector.SyncVectorEnv"
POPS_MASK = "ownership/reset-arguments-are-not-mutated"
AFTER_CLOSE = "lifecycle/use-after-close-is-refused"
FINAL = "ownership/final-observation-survives-reuse"
ENDS = "reset/episode-ends-when-row-says"
IMPORTS = """
        import time
        import gymnasium as gym
        from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper
"""


@pytest.fixture
def origins(write):
    def origins(source, *ids, **options):
        write(IMPORTS + source)
        results = followed_up("mine.py:make", *ids, **options).results
        assert {result.verdict for result in results} == {"fail"}
        return [result.inherited for result in results]

    return origins


def test_a_subclass_inherits_what_its_base_fails_in_the_mode_that_it_chose(origins):
    source = """
        class make(SyncVectorEnv):
            def __init__(self, env_fns):
                super().__init__(env_fns, autoreset_mode=AutoresetMode.SAME_STEP)

            def step(self, actions):
                observations, rewards, terminated, truncated, infos = super().step(actions)
                return observations, rewards, terminated | truncated, truncated, infos
    """
    assert origins(source, ENDS, FINAL, AFTER_CLOSE) == [None, SYNC, SYNC]


def test_the_innermost_layer_that_fails_is_named(origins):
    source = """
        class Mine(VectorWrapper):
            pass

        def make(env_fns):
            return Mine(gym.wrappers.vector.RecordEpisodeStatistics(SyncVectorEnv(env_fns)))
    """
    ids = AFTER_CLOSE, "nested-keys/episode-statistics-survive-a-mask"
    assert origins(source, *ids) == [SYNC, "gymnasium.wrappers.vector.RecordEpisodeStatistics"]


def test_the_same_clause_failed_in_another_way_is_not_inherited(origins):
    source = """
        class make(SyncVectorEnv):
            def reset(self, *, seed=None, options=None):
                result = super().reset(seed=seed, options=options and dict(options))
                if options and "reset_mask" in options:
                    options["reset_mask"][:] = False
                return result
    """
    assert origins(source, POPS_MASK) == [None]


def test_what_the_user_puts_around_the_sub_envs_or_declares_is_not_inherited(origins):
    source = """
        def make(env_fns):
            envs = SyncVectorEnv([lambda fn=fn: Blurs(fn()) for fn in env_fns])
            envs.metadata["autoreset_mode"] = AutoresetMode.SAME_STEP
            return envs

        class Blurs(gym.Wrapper):
            def step(self, action):
                observation, reward, terminated, truncated, info = self.env.step(action)
                return observation, reward, terminated or truncated, truncated, info
    """
    assert origins(source, ENDS, "reset/declared-mode-is-real") == [None, None]


def test_a_name_makes_no_base(origins):
    source = """
        from gallery.probes.broken_lifecycle import UsableAfterClose

        class SyncVectorEnv(UsableAfterClose):
            pass

        def make(env_fns):
            gym.vector.SyncVectorEnv(env_fns).close()
            return SyncVectorEnv(env_fns)
    """
    assert origins(source, AFTER_CLOSE) == [None]


def test_a_closed_simulator_inherits_too(origins):
    source = """
        from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

        class make(CartPoleVectorEnv):
            def __init__(self, num_envs):
                super().__init__(num_envs, max_episode_steps=20)
    """
    assert origins(source, AFTER_CLOSE) == [
        "gymnasium.envs.classic_control.cartpole.CartPoleVectorEnv"
    ]


def test_a_closed_batch_inherits_from_its_class_on_other_sub_envs(origins):
    source = """
        def make(num_envs):
            return gym.make_vec("CartPole-v1", num_envs, vectorization_mode="sync")
    """
    assert origins(source, POPS_MASK, "lifecycle/refused-step-advances-no-row") == [SYNC] * 2


@pytest.mark.parametrize("alone", ["raise TypeError", "time.sleep(600)"], ids=["raises", "hangs"])
def test_a_base_that_does_not_run_by_itself_changes_nothing(origins, write, alone):
    library = f"""
        import time
        from gymnasium.vector import SyncVectorEnv

        class Pool(SyncVectorEnv):
            def reset(self, **arguments):
                if type(self) is Pool:
                    {alone}
                return super().reset(**arguments)
    """
    write(library, "site-packages/pools.py")
    source = """
        import sys
        sys.path.append("site-packages")
        from pools import Pool

        class make(Pool):
            pass
    """
    assert origins(source, AFTER_CLOSE, isolated="sleep" in alone, timeout=1) == [None]
