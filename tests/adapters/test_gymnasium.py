import numpy as np
import pytest
from gymnasium import vector

from support.in_process import Surveyed
from vecspec.adapters.gymnasium import MODES, GymnasiumAdapter
from vecspec.spec import Autoreset
from vecspec.spec.probes.counters import Probe
from vecspec.spec.probes.gymnasium_env import ProbeEnv


def batch(**keywords):
    return vector.SyncVectorEnv([lambda: ProbeEnv(Probe((1,)), 0)] * 2, **keywords)


@pytest.mark.parametrize("mode", MODES)
def test_each_mode_is_declared_and_observed(mode):
    subject = Surveyed(lambda env_fns: vector.SyncVectorEnv(env_fns, autoreset_mode=MODES[mode]))
    assert subject.profile.declared.autoreset is subject.profile.observed_mode is mode


def test_an_env_without_metadata_leaves_its_mode_to_the_survey():
    def make(env_fns):
        env = vector.SyncVectorEnv(env_fns)
        env.metadata = None
        return env

    subject = Surveyed(make)
    assert subject.profile.declared.autoreset is None
    assert subject.traits.autoreset is Autoreset.NEXT_STEP


def test_copy_false_declares_lent_buffers():
    assert GymnasiumAdapter(batch(copy=False)).traits.lends_buffers
    assert not GymnasiumAdapter(batch()).traits.lends_buffers


def test_results_are_the_librarys_own_objects():
    env = batch(copy=False, autoreset_mode="SameStep")
    subject = GymnasiumAdapter(env)
    subject.reset(0, None, None)
    output = subject.step(np.zeros((2, 2), np.float32))
    assert output.observations is env._observations
    assert output.final_observations is output.infos["final_obs"]


def test_the_options_that_carry_the_mask_are_watched():
    class TakesTheMask(vector.VectorWrapper):
        def reset(self, *, seed=None, options=None):
            result = self.env.reset(seed=seed, options=options and dict(options))
            (options or {}).pop("reset_mask", None)
            return result

    subject = Surveyed(lambda env_fns: TakesTheMask(vector.SyncVectorEnv(env_fns)))
    assert subject.verdict("ownership/reset-arguments-are-not-mutated") == "fail"
