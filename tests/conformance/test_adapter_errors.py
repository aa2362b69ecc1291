"""A mistake in an adapter's own code is an error, and one in its library is a failure."""

import pytest
from gymnasium.vector import SyncVectorEnv

from support.in_process import Surveyed
from vecspec.adapters.gymnasium import GymnasiumAdapter
from vecspec.spec.verdicts import SubjectRaised

CLAUSE = "lifecycle/attribute-writes-reach-each-row"


class Faulty(SyncVectorEnv):
    def set_attr(self, name, values):
        slip()


def slip():
    raise NameError("name 'actoins' is not defined")


def hand_on(env, *arguments):
    env.set_attr(*arguments)


def evidence(set_attr):
    class Adapter(GymnasiumAdapter):
        def __init__(self, env):
            self.env, self.get_attr, self.call = env, env.get_attr, env.call

    Adapter.set_attr = set_attr
    return Surveyed(lambda env_fns: Adapter(Faulty(env_fns))).evidence(CLAUSE)


@pytest.mark.parametrize("method", [lambda self, *_: self.absent, lambda self, *_: slip()])
def test_a_slip_in_a_method_or_a_helper_is_the_adapters(method):
    with pytest.raises(SubjectRaised) as caught:
        evidence(method)
    assert caught.value.in_adapter


def test_a_slip_in_an_env_of_the_same_file_is_the_envs():
    assert evidence(lambda self, *arguments: hand_on(self.env, *arguments)).verdict == "fail"
