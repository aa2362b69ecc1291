"""Two right loops for next-step or same-step envs, in parts that a broken one can replace."""

from types import SimpleNamespace

import numpy as np

from gallery.loops.correct import with_finals


class Replay:
    """Yields transitions. `data` has an array `[steps, rows, ...]` for each name in `step`."""

    def __init__(self, envs, value, steps):
        self.envs, self.value, self.steps = envs, value, steps
        self.waits = envs.metadata["autoreset_mode"].value == "NextStep"
        self.observations = self.keep(envs.reset(seed=0)[0])
        self.ended = np.zeros(envs.num_envs, bool)

    def __iter__(self):
        return self

    def __next__(self):
        records = [self.step() for _ in range(self.steps)]
        data = {name: np.stack([record[name] for record in records]) for name in records[0]}
        return self.batch(SimpleNamespace(**data))

    def keep(self, array):
        return array.copy()

    def act(self):
        return self.envs.action_space.sample()

    def step(self):
        actions = self.act()
        *results, infos = self.envs.step(actions)
        returned, rewards, terminated, truncated = map(self.keep, results)
        record = {
            "observations": self.observations,
            "actions": actions,
            "rewards": rewards,
            "returned": returned,
            "finals": with_finals(returned, infos),
            "terminated": terminated,
            "truncated": truncated,
            "began": self.ended,
            "ended": terminated | truncated,
        }
        self.observations, self.ended = returned, record["ended"]
        return record

    def valid(self, data):
        return ~(data.began & self.waits)

    def stops(self, data):
        return data.terminated

    def onward(self, data):
        return data.finals

    def batch(self, data):
        stored = {name: getattr(data, name) for name in ("observations", "actions", "rewards")}
        return stored | {"valid": self.valid(data)} | self.learned(data)

    def learned(self, data):
        return {"next_observations": self.onward(data), "terminated": self.stops(data)}


class OnPolicy(Replay):
    """Yields targets, by GAE."""

    gamma, lam = 0.99, 0.95

    def learned(self, data):
        return {"targets": self.targets(data), "gamma": 0.99, "lam": 0.95}

    def bootstraps(self, data):
        return self.value(self.onward(data)) * ~self.stops(data)

    def cuts(self, data):
        return data.ended

    def targets(self, data):
        values, decay = self.value(data.observations), self.gamma * self.lam * ~self.cuts(data)
        advantages = data.rewards + self.gamma * self.bootstraps(data) - values
        for t in reversed(range(len(values) - 1)):
            advantages[t] += decay[t] * advantages[t + 1]
        return advantages + values
