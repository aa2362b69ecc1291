"""A state dict that was stored with a release still loads. Its file never changes."""

import torch

from support.checks import ROOT
from support.loop_rows import IDS, Constant, flat, tickers
from vecspec.reference import Collector, StepCounter, TransformedEnv


def collector(action):
    env = TransformedEnv(tickers((2, 9)), StepCounter(4))
    return Collector(env, Constant(action), frames_per_batch=6)


def test_a_collector_of_format_1_goes_on_after_its_first_batch():
    saved = torch.load(ROOT / "tests" / "formats" / "1" / "collector.pt", weights_only=False)
    with collector(action=0) as resumed:
        resumed.load_state_dict(saved)
        batch = next(resumed)
    assert flat(batch["observation"]) == [[11, 20, 21], [3, 10, 11]]
    assert flat(batch["step_count"]) == [[1, 0, 1], [3, 0, 1]]
    assert flat(batch[IDS]) == [[2, 3, 3], [1, 4, 4]]
    assert (batch["action"] == 2).all() and resumed.frames == 12
