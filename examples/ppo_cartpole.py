"""Train PPO on CartPole through `BatchedEnv` and `Collector`, and save the learning curve.

python examples/ppo_cartpole.py [--seed N] [--max-frames N] [--curve PATH]

Needs `pip install 'vecspec[torch]' matplotlib`.
"""

import argparse
import statistics
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch
from rich.progress import Progress
from tensordict import TensorDictBase
from torch import nn

from vecspec.reference import BatchedEnv, Collector

ROWS, STEPS = 16, 128
EPOCHS, MINIBATCHES = 8, 8
DISCOUNT, LAMBDA, CLIP = 0.99, 0.95, 0.2
LEARNING_RATE = 1e-3
REWARD_SCALE = 0.1  # Values then lie between 0 and 10, which a small critic learns quickly.
GOAL, WINDOW = 475.0, 100
MAX_FRAMES = 250 * ROWS * STEPS

Curve = Sequence[tuple[int, float]]


def network(outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs)
    )


class Agent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.actor, self.critic = network(2), network(1)

    def forward(self, state: TensorDictBase) -> TensorDictBase:
        log_probs = self.actor(state["observation"]).log_softmax(-1)
        action = torch.multinomial(log_probs.exp(), 1)
        return state.set("action", action[:, 0]).set("log_prob", log_probs.gather(1, action))


def collect(
    env: Any,
    policy: Callable[[TensorDictBase], TensorDictBase] | None,
    critic: Callable[[torch.Tensor], torch.Tensor],
    steps: int,
    *,
    seed: int | None = None,
    reward_scale: float = 1.0,
) -> Iterator[TensorDictBase]:
    """Batches of `steps` steps of every row, with GAE's "advantage" and the critic's "target"."""
    rows = env.num_envs if isinstance(env, gym.vector.VectorEnv) else env.batch_size[0]
    with Collector(env, policy, frames_per_batch=rows * steps, seed=seed) as collector:
        for batch in collector:
            add_targets(batch, critic, reward_scale)
            yield batch


@torch.no_grad()
def add_targets(
    batch: TensorDictBase, critic: Callable[[torch.Tensor], torch.Tensor], reward_scale: float
) -> None:
    """GAE. "next" holds the true final observation, so a truncated episode can bootstrap."""
    results = batch["next"]
    reward = reward_scale * results["reward"]
    value = critic(batch["observation"]).reshape_as(reward)
    onward = critic(results["observation"]).reshape_as(reward) * ~results["terminated"]
    advantage = reward + DISCOUNT * onward - value
    decay = DISCOUNT * LAMBDA * ~results["done"]
    for step in reversed(range(batch.shape[1] - 1)):
        advantage[:, step] += decay[:, step] * advantage[:, step + 1]
    batch["target"] = advantage + value
    batch["advantage"] = (advantage - advantage.mean()) / (advantage.std() + 1e-8)


def improve(agent: Agent, optimizer: torch.optim.Optimizer, batch: TensorDictBase) -> None:
    frames = batch.select("observation", "action", "log_prob", "advantage", "target").reshape(-1)
    for _ in range(EPOCHS):
        for chosen in torch.randperm(len(frames)).chunk(MINIBATCHES):
            sample = frames[chosen]
            log_probs = agent.actor(sample["observation"]).log_softmax(-1)
            ratio = (log_probs.gather(1, sample["action"][:, None]) - sample["log_prob"]).exp()
            clipped = ratio.clamp(1 - CLIP, 1 + CLIP)
            gain = torch.minimum(ratio * sample["advantage"], clipped * sample["advantage"])
            error = agent.critic(sample["observation"]) - sample["target"]
            optimizer.zero_grad()
            (0.5 * error.square() - gain).mean().backward()
            nn.utils.clip_grad_norm_(agent.parameters(), 0.5)
            optimizer.step()


def finished_returns(batch: TensorDictBase, running: torch.Tensor) -> Iterator[float]:
    """The returns of the episodes that end in `batch`. `running` carries the others over."""
    for reward, done in zip(
        batch["next", "reward"].unbind(1), batch["next", "done"].unbind(1), strict=True
    ):
        running += reward
        yield from running[done].tolist()
        running[done] = 0


def train(seed: int, max_frames: int = MAX_FRAMES) -> Curve:
    """Frames so far and the mean return of the last 100 episodes, until that reaches the goal."""
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    agent = Agent()
    optimizer = torch.optim.Adam(agent.parameters(), LEARNING_RATE)
    env = BatchedEnv([lambda: gym.make("CartPole-v1")] * ROWS, num_workers=0)
    batches = collect(env, agent, agent.critic, STEPS, seed=seed * ROWS, reward_scale=REWARD_SCALE)
    running, returns, curve = torch.zeros(ROWS, 1), deque[float](maxlen=WINDOW), []

    with closing(batches), Progress() as progress:
        bar = progress.add_task("starting", total=GOAL)
        for count, batch in enumerate(batches, 1):
            frames = count * ROWS * STEPS
            returns.extend(finished_returns(batch, running))
            mean = statistics.fmean(returns)
            curve.append((frames, mean))
            label = f"seed {seed}: {frames:,} frames, mean return {mean:.0f}"
            progress.update(bar, completed=mean, description=label)
            if mean >= GOAL or frames >= max_frames:
                break
            improve(agent, optimizer, batch)
    return curve


def save_curves(curves: Mapping[int, Curve], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    for seed, curve in curves.items():
        axes.plot(*zip(*curve, strict=True), label=f"seed {seed}")
    axes.axhline(GOAL, color="grey", linestyle=":", label="goal")
    axes.set(title="PPO on CartPole-v1", xlabel="frames", ylabel="mean return, last 100 episodes")
    axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train PPO on CartPole.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--max-frames", type=int, default=MAX_FRAMES)
    parser.add_argument("--curve", type=Path, default=Path("ppo_cartpole.png"))
    arguments = parser.parse_args()
    curve = train(arguments.seed, arguments.max_frames)
    save_curves({arguments.seed: curve}, arguments.curve)
    print(f"Saved the learning curve to {arguments.curve}")


if __name__ == "__main__":
    main()
