from functools import partial

import pytest

from support.in_process import Surveyed
from vecspec.conformance.errors import CannotCheck
from vecspec.spec import Autoreset

env = pytest.importorskip("tianshou.env")
pytestmark = pytest.mark.ecosystem


@pytest.fixture(scope="module")
def dummy():
    return Surveyed(env.DummyVectorEnv)


def test_rows_are_seen_to_wait_for_a_reset(dummy):
    assert dummy.profile.observed_mode is Autoreset.DISABLED


@pytest.mark.parametrize(
    "clause",
    [
        "reset/mask-restarts-chosen-rows",
        "reset/options-reach-reset-rows",
        "nested-keys/accepts-dict-spaces",
        "heterogeneous/declared-spaces-cover-every-row",
        "seeding/list-seeds-each-row",
        "seeding/rows-get-distinct-streams",
        "lifecycle/attribute-reads-keep-row-order",
    ],
)
def test_each_part_of_the_interface_is_reached(dummy, clause):
    assert dummy.verdict(clause) == "pass"


@pytest.mark.parametrize(
    "clause", ["lifecycle/wrong-length-mask-is-refused", "lifecycle/calls-reach-each-row"]
)
def test_what_the_library_has_no_form_for_is_unsupported(dummy, clause):
    assert dummy.verdict(clause) == "unsupported"


def test_ids_that_are_ignored_are_not_repaired():
    class ResetsAll(env.DummyVectorEnv):
        def reset(self, env_id=None, **keywords):
            rows = slice(None) if env_id is None else env_id
            return tuple(part[rows] for part in super().reset(**keywords))

    assert Surveyed(ResetsAll).verdict("reset/mask-spares-other-rows") == "fail"


def test_a_normalising_wrapper_changes_observations_on_purpose():
    subject = Surveyed(lambda env_fns: env.VectorEnvNormObs(env.DummyVectorEnv(env_fns)))
    assert subject.traits.changes_observations


def test_rows_that_step_apart_get_the_async_contract_alone():
    apart = partial(env.DummyVectorEnv, wait_num=1)
    subject = Surveyed(apart)
    assert subject.verdict("async/history-equals-lockstep") == "pass"
    assert subject.verdict("reset/mask-spares-other-rows") == "unsupported"
    with pytest.raises(CannotCheck, match="without wait_num"):
        Surveyed(apart, edition=1)
