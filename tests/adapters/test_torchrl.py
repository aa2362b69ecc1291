import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from torchrl import data
from torchrl.envs import EnvBase, GymEnv, GymWrapper, SerialEnv, StepCounter, TransformedEnv

from support.tensordict_checks import breaches, evidence, profile_of
from vecspec.adapters.torchrl import TorchRLAdapter
from vecspec.adapters.torchrl_specs import spaces_of_specs
from vecspec.conformance.errors import CannotCheck
from vecspec.spec.probes.gymnasium_env import ProbeEnv
from vecspec.spec.probes.teams import solo
from vecspec.spec.probes.tensordict.rows import team_row
from vecspec.spec.program import counters

pytestmark = pytest.mark.filterwarnings("ignore")


def wrapped(env_fns):
    return SerialEnv(len(env_fns), [lambda make=make: GymWrapper(make()) for make in env_fns])


def counted(env_fns):
    return TransformedEnv(wrapped(env_fns), StepCounter())


def vectorised(env_fns):
    return GymWrapper(SyncVectorEnv(env_fns, autoreset_mode="SameStep"))


def unbatched(env_fns):
    return GymWrapper(env_fns[0]())


@pytest.mark.parametrize("name", ["wrapped", "counted"])
@pytest.mark.parametrize(
    "clause",
    [
        "reset/same-step-keeps-final-observation",
        "reset/mask-keeps-last-observation",
        "reset/options-reach-reset-rows",
        "reset/rollout-steps-are-chained",
        "nested-keys/observation-dtypes-intact",
        "ownership/writing-to-results-is-harmless",
        "seeding/same-seed-same-trace",
    ],
)
def test_a_batch_of_wrapped_gymnasium_probes_passes(name, clause):
    found = evidence(f"{__file__}:{name}", clause)
    assert (found.verdict, breaches(found)) == ("pass", {})


def test_infos_that_gym_wrapper_puts_beside_a_dict_are_no_part_of_the_observation():
    probes = [partial(ProbeEnv, probe, 0) for probe in counters(9, 9, observation={"a": "stamp"})]
    env = vectorised(probes)
    assert len(env.observation_keys) > 1
    assert list(TorchRLAdapter(env).reset(0, None, None).observations) == ["a"]


def test_a_state_dict_that_never_held_the_gymnasium_rows_is_not_a_failure():
    found = evidence(f"{__file__}:wrapped", "lifecycle/state-dict-round-trips")
    assert found.verdict == "unsupported"


def test_an_env_without_a_batch_dimension_is_refused_with_advice():
    with pytest.raises(CannotCheck, match="has no batch dimension"):
        profile_of(f"{__file__}:unbatched")


def test_only_the_serial_env_misses_a_lone_terminated_flag():
    clause = "reset/terminated-alone-ends-episode"
    assert list(breaches(evidence("torchrl-serial", clause))) == [clause]
    assert evidence("torchrl-parallel", clause, like="torchrl-serial").verdict == "pass"


def test_only_the_parallel_env_raises_on_an_empty_mask():
    clause = "reset/empty-mask-is-accepted"
    assert evidence("torchrl-serial", clause).verdict == "pass"
    found = evidence("torchrl-parallel", clause, like="torchrl-serial")
    assert "IndexError" in breaches(found)[clause]


def test_a_probe_is_an_env_base_with_true_specs_where_torchrl_is_in_use():
    from torchrl.envs import check_env_specs

    row = team_row(solo(3, batch_size=(2,)), 0)
    assert isinstance(row, EnvBase)
    check_env_specs(row)


def test_probes_need_no_torchrl_and_clauses_no_torch():
    script = """
import sys
from vecspec.spec.clause import clauses
from vecspec.conformance.registry import registry
clauses(), registry()
assert "torch" not in sys.modules
from vecspec.reference import BatchedEnv
from vecspec.spec.probes.tensordict.rows import team_row
from vecspec.spec.probes.teams import solo
assert BatchedEnv([lambda: team_row(solo(3), 0)], num_workers=0).rollout(9).shape == (1, 3)
assert "torchrl" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)


def test_a_closed_env_takes_the_actions_that_its_declared_space_draws():
    subject = TorchRLAdapter(SerialEnv(2, lambda: GymEnv("CartPole-v1")))
    declared = subject.spaces()
    actions = np.stack([declared.single_action.sample() for _ in range(2)])
    assert actions.sum(-1).tolist() == [1, 1]
    subject.reset(3, None, None)
    assert subject.step(actions).observations[0].numpy() in declared.single_observation


def test_specs_become_the_spaces_of_one_row():
    action = data.Composite(
        move=data.Bounded(-2, 3, (4, 2)),
        pick=data.Categorical(5, (4,)),
        picks=data.MultiCategorical([2, 7]).expand(4, 2),
        shape=(4,),
    )
    declared = spaces_of_specs({"pixels": data.Unbounded((4, 3), dtype=torch.uint8)}, action, 1)
    assert declared.single_observation == spaces.Box(0, 255, (3,), np.uint8)
    assert declared.single_action == spaces.Dict(
        move=spaces.Box(-2, 3, (2,)),
        pick=spaces.Discrete(5),
        picks=spaces.Box(np.zeros(2), np.array([1, 6]), dtype=np.int64),
    )
