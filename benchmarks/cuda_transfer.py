"""Steps per second from CPU workers to a GPU policy, on Atari-sized frames or four floats.

    python benchmarks/cuda_transfer.py [--small] [--rows 16] [--workers 4]
        [--seconds 3] [--rounds 5]

Every contender steps the same rows and feeds the same small network. Rounds are interleaved, and
the median is reported. `--device cpu` checks that the script runs, and measures no transfer.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

FRAME = (210, 160, 3)
EPISODE_STEPS = 500
ACTIONS = 4


class Frames(gym.Env[Any, Any]):
    """Costs nothing to step, so that moving its frames is what gets measured."""

    observation_space = gym.spaces.Box(0, 255, FRAME, np.uint8)
    action_space = gym.spaces.Discrete(ACTIONS)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        space = self.observation_space
        self.frame, self.steps = self.np_random.integers(0, 256, space.shape).astype(space.dtype), 0
        return self.frame, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.steps += 1
        return self.frame, 0.0, False, self.steps >= EPISODE_STEPS, {}


class Floats(Frames):
    """Observations so small that only the fixed cost of a transfer is left."""

    observation_space = gym.spaces.Box(0, 255, (4,), np.float32)


def torchrl_row(row: type[Frames]) -> Any:
    from torchrl.envs import GymWrapper

    return GymWrapper(row(), categorical_action_encoding=True)


def stepping(
    env: Any, policy: Callable[[Any], Any], move_to: Any = None, key: str = "observation"
) -> Iterator[None]:
    """Take one batched step at each turn. With `move_to`, transfer by a blocking `.to`."""
    state = env.reset()
    while True:
        if move_to is None:
            _, state = env.step_and_maybe_reset(state.set("action", policy(state[key])))
        else:
            action = policy(state[key].to(move_to)).cpu()
            transition, state = env.step_and_maybe_reset(state.set("action", action))
            # The others deliver the outcome too, which a learner needs for its final observations.
            transition["next"].to(move_to, non_blocking=False)
        yield


def steps_per_second(steps: Iterator[None], seconds: float, finish: Callable[[], None]) -> float:
    finish()
    began, count = time.perf_counter(), 0
    while time.perf_counter() - began < seconds:
        next(steps)
        count += 1
    finish()
    return count / (time.perf_counter() - began)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--small", action="store_true", help="four floats instead of a frame")
    parser.add_argument("--rows", type=int, default=16)
    parser.add_argument("--workers", type=int, help="for BatchedEnv; by default 'auto'")
    parser.add_argument("--seconds", type=float, default=3.0, help="for each contender and round")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    # Imported here, so that workers which import this file for its rows stay light.
    import torch
    from torchrl.envs import ParallelEnv

    from vecspec.reference import BatchedEnv

    device, rows = torch.device(options.device), options.rows
    workers = "auto" if options.workers is None else options.workers
    on_gpu = device.type == "cuda"
    if on_gpu and not torch.cuda.is_available():
        print("This benchmark needs a CUDA device, and torch finds none.", file=sys.stderr)
        return 2
    row, key = (Floats, "observation") if options.small else (Frames, "pixels")
    eyes = [] if options.small else [torch.nn.Conv2d(3, 16, 8, stride=8), torch.nn.Flatten()]
    network = torch.nn.Sequential(*eyes, torch.nn.LazyLinear(ACTIONS)).to(device)

    def policy(observations: torch.Tensor) -> Any:
        return network(observations.movedim(-1, 1) / 255).argmax(-1)

    def finish() -> None:
        if on_gpu:
            torch.cuda.synchronize(device)

    with ExitStack() as stack, torch.no_grad():
        ours, on_host = (
            stack.enter_context(BatchedEnv([row] * rows, num_workers=workers, device=to))
            for to in (device, "cpu")
        )
        theirs = ParallelEnv(rows, partial(torchrl_row, row), device=device)
        stack.enter_context(closing(theirs))
        contenders = {
            f"BatchedEnv(device='{device}')": stepping(ours, policy),
            f"BatchedEnv, then a blocking .to('{device}')": stepping(on_host, policy, device),
            f"TorchRL ParallelEnv(device='{device}')": stepping(theirs, policy, key=key),
        }
        for steps in contenders.values():
            next(steps)
            steps_per_second(steps, options.seconds / 5, finish)
        rates: dict[str, list[float]] = {name: [] for name in contenders}
        for _ in range(options.rounds):
            for name, steps in contenders.items():
                rates[name].append(rows * steps_per_second(steps, options.seconds, finish))

    card = torch.cuda.get_device_name(device) if on_gpu else "no GPU: no transfer is measured"
    shape = row.observation_space.shape
    print(f"{card}; {os.cpu_count()} cores; torch {torch.__version__}; {rows} rows of {shape}")
    medians = {name: statistics.median(each) for name, each in rates.items()}
    first = next(iter(medians.values()))
    for name, rate in medians.items():
        print(f"{name:<45} {rate:>10,.0f} env steps/s   ours is {first / rate:.2f}x")
    return 0


if __name__ == "__main__":
    sys.exit(main())
