import runpy
from pathlib import Path

import pytest
import torch

from support.loop_rows import Constant, flat, without_masks
from support.loop_ticker import Ticker
from vecspec.reference import BatchedEnv

EXAMPLE = Path(__file__).parents[2] / "examples" / "ppo_cartpole.py"


def test_the_example_runs_and_saves_its_curve(tmp_path):
    pytest.importorskip("matplotlib")
    example = runpy.run_path(str(EXAMPLE))
    threads = torch.get_num_threads()
    try:
        with torch.random.fork_rng(devices=[]):
            curve = example["train"](seed=0, max_frames=4096)
    finally:
        torch.set_num_threads(threads)
    example["save_curves"]({0: curve}, tmp_path / "curve.png")
    assert [frames for frames, _ in curve] == [2048, 4096]
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("batcher", [BatchedEnv, without_masks])
def test_targets_bootstrap_from_a_truncation_and_stop_at_a_termination(batcher):
    example = runpy.run_path(str(EXAMPLE))
    gamma, lam = example["DISCOUNT"], example["LAMBDA"]
    env = batcher([lambda: Ticker(2), lambda: Ticker(2, terminates=True)])
    batch = next(example["collect"](env, Constant(1), lambda seen: seen[..., 0], 3))
    for targets, ending in zip(flat(batch["target"]), (1 + gamma * 2, 1), strict=True):
        first = 1 + gamma * ((1 - lam) * 1 + lam * ending)
        assert targets == pytest.approx([first, ending, 1 + gamma * 11])
