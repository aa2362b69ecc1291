import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import vector as wrappers

from support.in_process import Surveyed

VALUES = ("observations", "rewards", "actions")


def around_sync(name, *arguments):
    return Surveyed(lambda env_fns: getattr(wrappers, name)(SyncVectorEnv(env_fns), *arguments))


def changed(subject):
    return [name for name in VALUES if getattr(subject.traits, f"changes_{name}")]


@pytest.mark.parametrize(
    ("wrapper", "values"),
    [
        (["RecordEpisodeStatistics"], []),
        (["DictInfoToList"], []),
        (["FlattenObservation"], []),
        (["NormalizeObservation"], ["observations"]),
        (["GrayscaleObservation"], ["observations"]),
        (["FilterObservation", ["observation"]], ["observations"]),
        (["DtypeObservation", np.float64], ["observations"]),
        (["NormalizeReward"], ["rewards"]),
        (["ClipReward", -60, 60], ["rewards"]),
        (["ClipAction"], ["actions"]),
        (["TransformAction", np.negative], ["actions"]),
    ],
    ids=lambda value: str(value[0]) if value else "nothing",
)
def test_the_survey_says_once_what_a_wrapper_changes(wrapper, values):
    subject = around_sync(*wrapper)
    assert changed(subject) == values
    assert len(subject.profile.notes) == len(values)
    assert subject.verdict("reset/options-reach-reset-rows") == "pass"


def test_a_wrapper_for_dicts_need_not_take_other_spaces():
    subject = around_sync("FilterObservation", ["observation"])
    assert subject.verdict("nested-keys/accepts-discrete-spaces") != "fail"


def test_a_one_hot_wrapper_gets_no_space_that_fills_the_memory():
    subject = around_sync("FlattenObservation")
    assert subject.verdict("nested-keys/accepts-discrete-spaces") == "pass"


def test_statistics_are_judged_apart_from_masks():
    subject = around_sync("RecordEpisodeStatistics")
    assert subject.verdict("nested-keys/episode-statistics-agree") == "pass"


@pytest.mark.ecosystem
@pytest.mark.parametrize(
    ("name", "arguments", "values"),
    [
        ("VecMonitor", (), []),
        ("VecCheckNan", (), []),
        ("VecNormalize", (), ["observations", "rewards"]),
        ("VecFrameStack", (3,), ["observations"]),
        ("VecTransposeImage", (), ["observations"]),
        ("VecExtractDictObs", ("observation",), ["observations"]),
    ],
)
def test_sb3_wrappers_are_subjects(name, arguments, values):
    sb3 = pytest.importorskip("stable_baselines3.common.vec_env")
    subject = Surveyed(lambda env_fns: getattr(sb3, name)(sb3.DummyVecEnv(env_fns), *arguments))
    assert changed(subject) == values
    assert subject.traits.episode_statistics == (name == "VecMonitor")
    assert subject.verdict("reset/options-reach-reset-rows") == "pass"
