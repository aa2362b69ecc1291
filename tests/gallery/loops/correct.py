"""Right training loops, each written its own way. `TRAITS` has the env that each is written for."""

from collections import deque

import numpy as np
from gymnasium.vector import SyncVectorEnv

GAMMA, LAM = 0.97, 0.9
SAME_STEP, DISABLED = {"autoreset": "same-step"}, {"autoreset": "disabled"}


def with_finals(observations, infos):
    finals = observations.copy()
    for row in np.flatnonzero(infos.get("_final_obs", ())):
        finals[row] = infos["final_obs"][row]
    return finals


def masks_restarts(envs, value, steps):
    """Time first, in float32, in buffers that every batch uses again."""
    shape = (steps, envs.num_envs)
    observations = np.zeros((steps + 1, *envs.observation_space.shape), np.float32)
    actions, rewards, stops, ends, real = (np.zeros(shape, np.float32) for _ in range(5))
    observations[-1], restarting = envs.reset(seed=0)[0], np.zeros(envs.num_envs, bool)
    while True:
        observations[0] = observations[-1]
        for t in range(steps):
            actions[t] = action = envs.action_space.sample()
            observations[t + 1], rewards[t], stops[t], truncated, _ = envs.step(action)
            real[t] = ~restarting
            ends[t] = restarting = (stops[t] > 0) | truncated
        values = value(observations)
        advantages = rewards + GAMMA * (1 - stops) * values[1:] - values[:-1]
        for t in reversed(range(steps - 1)):
            advantages[t] += GAMMA * LAM * (1 - ends[t]) * advantages[t + 1]
        yield {
            "observations": observations[:-1],
            "actions": actions,
            "rewards": rewards,
            "targets": advantages + values[:-1],
            "valid": real,
            "gamma": np.float32(GAMMA),
            "lam": LAM,
        }


def _transitions(envs):
    """For each step of a next-step env, the transitions of the rows that did not restart."""
    observations, restarting = envs.reset(seed=1)[0].copy(), np.zeros(envs.num_envs, bool)
    while True:
        actions = envs.action_space.sample()
        onward, rewards, terminated, truncated, _ = (np.copy(x) for x in envs.step(actions))
        columns = {"observations": observations, "actions": actions, "rewards": rewards}
        columns |= {"next_observations": onward, "terminated": terminated, "truncated": truncated}
        live = np.flatnonzero(~restarting)
        yield {row: {key: column[row] for key, column in columns.items()} for row in live}
        observations, restarting = onward, terminated | truncated


def _columns(entries, *keys, **others):
    return {key: [entry[key] for entry in entries] for key in keys or entries[0]} | others


def shuffled_replay(envs, value, steps):
    """Drops the restart steps, and returns lists in a random order."""
    source = _transitions(envs)
    entries = [entry for _ in range(steps) for entry in next(source).values()]
    np.random.default_rng(0).shuffle(entries)
    return _columns(entries)


def three_step_returns(envs, value, steps):
    """Each step waits for the two after it, also across batches."""
    source, waiting = _transitions(envs), [deque() for _ in range(envs.num_envs)]
    while True:
        ready = []
        for _ in range(steps):
            for row, last in next(source).items():
                window = waiting[row]
                window.append(last)
                onward = 0 if last["terminated"] else value(last["next_observations"])
                while len(window) > (0 if last["terminated"] or last["truncated"] else 2):
                    earned = sum(GAMMA**k * entry["rewards"] for k, entry in enumerate(window))
                    window[0]["targets"] = earned + GAMMA ** len(window) * onward
                    ready.append(window.popleft())
        yield _columns(ready, "observations", "actions", "targets", gamma=GAMMA)


def whole_episodes(envs, value, steps):
    """Monte Carlo returns in float64. An episode is handed over once it has ended."""
    source, episodes = _transitions(envs), [[] for _ in range(envs.num_envs)]
    while True:
        ready = []
        for _ in range(steps):
            for row, last in next(source).items():
                episodes[row].append(last)
                if last["terminated"] or last["truncated"]:
                    total = 0.0 if last["terminated"] else float(value(last["next_observations"]))
                    for entry in reversed(episodes[row]):
                        entry["targets"] = total = entry["rewards"] + GAMMA * total
                    ready, episodes[row] = ready + episodes[row], []
        yield _columns(ready, "observations", "targets", gamma=GAMMA, lam=1)


def leaves_the_last_step(envs, value, steps):
    """A batch's last step only bootstraps the others, and is the next batch's first."""
    observations, held = envs.reset()[0].copy(), []
    while True:
        for _ in range(steps):
            onward, rewards, terminated, truncated, infos = envs.step(envs.action_space.sample())
            future = value(with_finals(onward, infos)) * ~terminated
            held.append((observations, rewards + GAMMA * future, terminated | truncated))
            observations = onward.copy()
        seen, targets, ends = map(np.stack, zip(*held, strict=True))
        for t in reversed(range(len(held) - 1)):
            targets[t] += GAMMA * LAM * ~ends[t] * (targets[t + 1] - value(seen[t + 1]))
        yield {"observations": seen[:-1], "targets": targets[:-1], "gamma": GAMMA, "lam": LAM}
        held = held[-1:]


def bootstraps_in_the_reward(envs, value, steps):
    """A truncated step's reward takes in the final value, and then every ending is a stop.

    The rewards are scaled, and the sampled actions are stored and sent clipped.
    """
    observations, random, rows = envs.reset()[0].copy(), np.random.default_rng(0), []
    for _ in range(steps):
        actions = random.normal(size=envs.action_space.shape).astype(np.float32)
        onward, rewards, terminated, truncated, infos = envs.step(actions.clip(-1, 1))
        rewards = 0.1 * rewards
        for row in np.flatnonzero(truncated & ~terminated):
            rewards[row] += GAMMA * value(infos["final_obs"][row])
        rows.append((observations, actions, rewards, terminated | truncated))
        observations = onward.copy()
    seen, actions, rewards, stops = map(np.stack, zip(*rows, strict=True))
    targets, onward_value = np.zeros_like(rewards), value(observations)
    target = onward_value
    for t in reversed(range(steps)):
        future = (1 - LAM) * onward_value + LAM * target
        targets[t] = target = rewards[t] + GAMMA * ~stops[t] * future
        onward_value = value(seen[t])
    stored = {"observations": seen, "actions": actions, "rewards": rewards, "terminated": stops}
    return stored | {"targets": targets, "gamma": GAMMA, "lam": LAM}


def resets_by_hand(envs, value, steps):
    """One-step targets, with the row first. Every batch begins with the same seeded reset."""
    while True:
        observations, rows = envs.reset(seed=3)[0].copy(), []
        for _ in range(steps):
            onward, rewards, terminated, truncated, _ = envs.step(envs.action_space.sample())
            targets = np.where(terminated, rewards, rewards + GAMMA * value(onward))
            rows.append((observations, onward.copy(), targets))
            if (ended := terminated | truncated).any():
                onward, _ = envs.reset(options={"reset_mask": ended})
            observations = onward.copy()
        seen, finals, targets = (np.stack(column, 1) for column in zip(*rows, strict=True))
        stored = {"observations": seen, "next_observations": finals, "targets": targets}
        yield stored | {"gamma": GAMMA, "lam": 0}


def builds_its_own_batch(env_fns, value, steps):
    """It first tries one env out, and then the batch."""
    trial = env_fns[0]()
    trial.reset()
    trial.step(0)
    envs = SyncVectorEnv(env_fns, autoreset_mode="SameStep")
    envs.reset()
    envs.step(envs.action_space.sample())
    yield from leaves_the_last_step(envs, value, steps)


def in_torch(envs, value, steps):
    """Tensors with the row first and a trailing dimension, and one-hot actions."""
    import torch

    observations, rows = torch.tensor(envs.reset()[0]), []
    for _ in range(steps):
        actions = torch.randint(envs.single_action_space.n, (envs.num_envs,))
        onward, rewards, terminated, truncated, infos = envs.step(actions.numpy())
        results = (with_finals(onward, infos), rewards.astype("float32"), terminated, truncated)
        rows.append((observations, actions, *map(torch.tensor, results)))
        observations = torch.tensor(onward)
    columns = (torch.stack(column, 1) for column in zip(*rows, strict=True))
    seen, actions, finals, rewards, terminated, truncated = columns
    advantages = rewards + 0.999 * value(finals) * ~terminated - value(seen)
    for t in reversed(range(steps - 1)):
        advantages[:, t] += 0.999 * ~(terminated | truncated)[:, t] * advantages[:, t + 1]
    return {
        "observations": seen,
        "actions": torch.nn.functional.one_hot(actions, int(envs.single_action_space.n)),
        "rewards": rewards[..., None],
        "next_observations": finals,
        "terminated": terminated[..., None],
        "targets": (advantages + value(seen))[..., None].requires_grad_(),
        "gamma": torch.tensor(0.999),
    }


TRAITS = {
    masks_restarts: {},
    shuffled_replay: {},
    three_step_returns: {},
    whole_episodes: {},
    leaves_the_last_step: SAME_STEP,
    bootstraps_in_the_reward: {**SAME_STEP, "box_actions": "true"},
    resets_by_hand: DISABLED,
    builds_its_own_batch: {},
    in_torch: SAME_STEP,
}
