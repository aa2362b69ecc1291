"""Closed simulators that are known by their shape, on stand-ins."""

import os

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from gallery.dialects.correct_simulators import Board, IsaacLabStyle
from support.checks import check, having
from support.dialects import broken, judged, with_verdict
from support.in_process import Closed
from vecspec.adapters.simulator import SimulatorAdapter
from vecspec.conformance.driving.closed.legal import Referee
from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.registry import registry
from vecspec.spec import Autoreset, Flags, MaskForm
from vecspec.spec.closed.actions import Act

ENDINGS = ("same-step-restarts-row", "declared-mode-is-real")
MASKS = ("mask-restarts-chosen-rows", "mask-spares-other-rows")
FINALS = ("same-step-keeps-final-observation", "final-data-only-for-ended-rows")
VALUES = ("rewards-reach-their-row", "outputs-lie-in-declared-spaces")


@pytest.mark.parametrize(
    ("name", "found", "passed"),
    [
        ("IsaacLabStyle", {"tensors": True, "flags": Flags.TWO}, (*ENDINGS, *MASKS, *FINALS)),
        ("LeggedGymStyle", {"flags": Flags.ONE, "final_observation": False}, ENDINGS),
        ("ManiSkillStyle", {"mask_form": MaskForm.INDICES}, (*MASKS, *FINALS)),
        ("MaskAsATensor", {"mask_form": MaskForm.TENSOR}, MASKS),
        ("Board", {"partial_reset": False}, (*ENDINGS, *VALUES)),
        ("TwoAgents", {"final_observation": False}, (ENDINGS[0], *VALUES, "flags-are-boolean")),
    ],
)
def test_each_shape_needs_no_adapter_code(name, found, passed):
    traits, verdicts = judged("correct_simulators", name, *passed)
    assert traits.autoreset is Autoreset.SAME_STEP
    assert {key: getattr(traits, key) for key in found} == found
    assert with_verdict("pass", verdicts) == set(verdicts)


def test_a_simulator_without_reset_is_checked_as_far_as_new_instances_go():
    _, verdicts = judged("correct_simulators", "RslRlStyleWithoutReset", "reset/", "nested-keys/")
    assert not with_verdict("fail", verdicts)
    assert verdicts["reset/ending-step-keeps-reward"] == "pass"
    assert verdicts["nested-keys/rewards-reach-their-row"] == "not-exercised"
    assert verdicts["reset/full-reset-restarts-every-row"] == "not-exercised"


@pytest.mark.parametrize(("name", "clause"), broken("broken_simulators").items())
def test_a_broken_simulator_fails_the_clause_that_names_its_fault(name, clause):
    assert judged("broken_simulators", name, clause)[1] == {clause: "fail"}


def test_edition_1_keeps_its_one_number_for_a_reward():
    class Lenient(Board):
        def observe(self):
            return {**super().observe(), "action_mask": np.ones((self.num_envs, 5), bool)}

    subject = Closed(lambda num_envs: Lenient(num_envs), edition=1)
    assert subject.verdict("nested-keys/rewards-reach-their-row") == "fail"


def test_a_simulator_is_found_under_the_wrappers_of_gymnasium_make():
    adapter = registry().adapt(gymnasium.wrappers.OrderEnforcing(IsaacLabStyle(3)))
    assert isinstance(adapter, SimulatorAdapter)
    assert adapter.spaces().single_action.shape == (1,)
    assert not adapter.traits.partial_reset  # the wrapper does not pass env_ids on


@pytest.mark.parametrize(
    ("made", "told"),
    [
        (gymnasium.make("CartPole-v1"), "Isaac Lab or mjlab, and lacks num_envs. "),
        (type("Sim", (), {"num_envs": 2, "num_actions": 1, "reset": print})(), r"lacks step\(\)"),
        (3, "type int, which no adapter serves. Return"),
    ],
)
def test_an_unknown_object_is_told_what_it_lacks_for_the_nearest_dialect(made, told):
    with pytest.raises(CannotCheck, match=told):
        registry().adapt(made)


@pytest.mark.parametrize(("module", "extra"), [("jax", "jax"), ("brax", "brax"), ("ale_py", "ale")])
def test_a_missing_library_names_the_extra_to_install(module, extra):
    def make(num_envs):
        raise ModuleNotFoundError(f"No module named {module!r}", name=module)

    with pytest.raises(CannotCheck, match=rf"install the extra '{extra}' \(vecspec\[{extra}\]\)"):
        Closed(make)


@pytest.mark.parametrize(
    ("space", "mask", "legal"),
    [
        (spaces.Discrete(3, start=-1), np.array([0, 0, 1]), 1),
        (spaces.MultiDiscrete([2, 3]), np.array([0, 1, 0, 0, 1]), [1, 2]),
        (spaces.MultiDiscrete([3, 3]), np.array([[0, 1, 0], [0, 0, 1]]), [1, 2]),
        (spaces.MultiDiscrete([2, 3]), np.array([[0, 0, 0], [0, 0, 1]]), [1, 2]),
    ],
    ids=["one choice", "side by side", "one for each choice", "one for all combinations"],
)
def test_an_illegal_action_is_replaced_whatever_the_form_of_the_mask(space, mask, legal):
    referee, first = Referee(space), (np.zeros(space.shape, np.int64) + space.start)[()]
    referee.watch({"observations": np.zeros(1), "infos": {"action_mask": mask[None]}}, [0])
    (chosen,) = referee.legal(Act((first,))).rows
    assert np.array_equal(chosen, legal) and chosen in space


class Costly(Board):
    """Notes each construction in a file, and refuses a second in one process."""

    built = False

    def __init__(self, num_envs):
        assert not Costly.built
        Costly.built = True
        with open(os.environ["BUILDS"], "a") as file:
            file.write("built\n")
        super().__init__(num_envs)


def test_with_the_trait_one_instance_serves_the_whole_check(tmp_path, monkeypatch):
    monkeypatch.setenv("BUILDS", str(tmp_path / "builds"))
    results = check(f"{__file__}:Costly", traits=["reuse_instance=true"])
    assert (tmp_path / "builds").read_text() == "built\n"
    assert not having("fail", results) | having("error", results)
    assert {"reset/same-step-restarts-row", "seeding/same-seed-same-trace"} <= having(
        "pass", results
    )
    assert "reuse_instance=false" in results["lifecycle/use-after-close-is-refused"].reason


def test_a_reset_that_requires_its_rows_gets_all_of_them_as_a_tensor():
    import torch

    class NeedsRows(IsaacLabStyle):
        device = torch.device("cpu")

        def reset(self, env_ids, *, seed=None):
            return super().reset(env_ids.long(), seed=seed)

    subject = Closed(lambda num_envs: NeedsRows(num_envs))
    for rule in ("full-reset-restarts-every-row", "mask-spares-other-rows"):
        assert subject.verdict(f"reset/{rule}") == "pass"


class KeepsItsLastAction:
    """Takes no seed, and draws from NumPy's global generator."""

    num_actions = 1

    def __init__(self, num_envs):
        self.num_envs = num_envs
        self.place, self.last, self.age = np.zeros((3, num_envs))

    def restart(self, rows):
        self.place[rows], self.age[rows] = np.random.rand(self.num_envs)[rows], 0
        return np.stack([self.place, self.last], 1)

    def reset(self):
        return self.restart(slice(None)), {}

    def step(self, actions):
        self.last[:] = actions[:, 0]
        self.place += self.last
        self.age += 1
        rewards, done = -abs(self.place), self.age >= 6
        return self.restart(done), rewards, done, {"time_outs": done}


@pytest.mark.parametrize(
    "clause", ["reset/full-reset-restarts-every-row", "reset/nothing-leaks-into-next-episode"]
)
def test_what_outlives_a_reset_without_a_seed_is_named(clause):
    (finding,) = Closed(KeepsItsLastAction).evidence(clause).findings
    assert finding.message.endswith("Hint: these outlive a reset: `last`.")
