import numpy as np
import pytest

from vecspec.adapters.ale import AleAdapter
from vecspec.conformance.registry import registry

vector_env = pytest.importorskip("ale_py.vector_env")
pytestmark = pytest.mark.ecosystem


@pytest.fixture(autouse=True)
def own_metadata(monkeypatch):
    # The class writes its mode into the dict that all vector envs share.
    monkeypatch.setattr(vector_env.AtariVectorEnv, "metadata", {})


def test_a_users_env_is_recognised_and_takes_a_list_of_seeds():
    subject = registry().adapt(vector_env.AtariVectorEnv("pong", 2))
    assert isinstance(subject, AleAdapter)
    first, second = subject.reset([5, 5], None, None).observations
    np.testing.assert_array_equal(first, second)


def test_an_asynchronous_env_has_no_lockstep_and_names_the_rows_that_it_returns():
    subject = AleAdapter(vector_env.AtariVectorEnv("pong", 2, batch_size=1))
    assert (subject.traits.lockstep, subject.traits.send) == (False, "last")
    assert {*subject.reset(5, None, None).rows, *subject.recv(1, None).rows} == {0, 1}
