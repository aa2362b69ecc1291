import runpy
from pathlib import Path

import pytest
import torch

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
