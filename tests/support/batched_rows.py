"""TensorDict rows for the tests of BatchedEnv, written to the protocol and without torchrl."""

from functools import partial

import torch
from tensordict import NonTensorData, TensorDict

from vecspec.reference.batched.trees import leaves


class Teams:
    """Teams of agents that count their steps. An agent ends when its count reaches its limit.

    With `length`, there is a root flag too. `"clock"` counts the steps since any reset.
    """

    def __init__(self, teams, length=None, batch_size=(), device=None, flag="terminated"):
        self.limits = {name: torch.tensor(limits)[:, None] for name, limits in teams.items()}
        self.length, self.flag, self.device = length, flag, device
        self.batch_size = torch.Size(batch_size)
        self.action_keys = [(name, "action") for name in teams]
        self.reward_keys = [(name, "reward") for name in teams]
        self.clock = torch.zeros(*batch_size, 1, dtype=torch.int64)
        self.counts = {
            name: torch.zeros(*batch_size, len(limits), 1, dtype=torch.int64)
            for name, limits in teams.items()
        }
        self.steps, self.seed, self.masks, self.options, self.action_devices = 0, None, [], None, []
        self.change = None

    def fake_tensordict(self):
        outcome = self._observe()
        for name, count in self.counts.items():
            outcome[name, "reward"] = count.float()
        for group in [*map(outcome.get, self.counts), *[outcome] * (self.length is not None)]:
            for flag in ("done", "terminated", "truncated"):
                group[flag] = torch.zeros(*group.batch_size, 1, dtype=torch.bool)
        return self.rand_action().set("next", outcome).apply(torch.zeros_like)

    def reset(self, tensordict=None, options=None):
        masks = {} if tensordict is None else dict(leaves(tensordict))
        self.masks, self.options = masks, options
        everything = torch.tensor(tensordict is None)
        self.clock.masked_fill_(masks.get(("_reset",), torch.tensor(True)), 0)
        for name, count in self.counts.items():
            count.masked_fill_(masks.get((name, "_reset"), everything), 0)
        return self._observe()

    def step(self, tensordict):
        self.steps += 1
        self.clock += 1
        outcome = self._observe()
        for name, count in self.counts.items():
            action = tensordict[name, "action"]
            self.action_devices.append(action.device.type)
            count += 1
            outcome[name, "reward"] = count.float() if action.is_meta else action[..., None] * 0.5
            outcome[name, self.flag] = count >= self.limits[name]
        if self.length is not None:
            outcome[self.flag] = self.clock >= torch.as_tensor(self.length).unsqueeze(-1)
        if self.change is not None:
            self.change(outcome)
        return TensorDict(next=outcome, batch_size=self.batch_size)

    def rand_action(self, tensordict=None):
        shapes = {name: count.shape[:-1] for name, count in self.counts.items()}
        teams = {n: TensorDict(action=torch.randint(9, s), batch_size=s) for n, s in shapes.items()}
        return TensorDict(teams, self.batch_size)

    def set_seed(self, seed):
        self.seed = seed

    def state_dict(self):
        return {"clock": self.clock, "counts": self.counts}

    def load_state_dict(self, state_dict):
        self.clock, self.counts = state_dict["clock"], state_dict["counts"]

    def threads(self):
        return torch.get_num_threads()

    def _observe(self):
        """The env's own buffers, which it goes on changing."""
        teams = {n: TensorDict(count=c, batch_size=c.shape[:-1]) for n, c in self.counts.items()}
        return TensorDict({"clock": self.clock, **teams}, self.batch_size)


class Diary:
    """Keeps a list of pages, which it goes on changing, and a mark for each."""

    ragged_keys = ("marks",)

    def __init__(self, length=3):
        self.length, self.pages, self.change = length, [], None

    def fake_tensordict(self):
        outcome = self._observe().update({"marks": torch.zeros(1, 2), "reward": torch.zeros(1)})
        return self.rand_action().set("next", outcome)

    def reset(self, tensordict=None):
        self.pages.clear()
        return self._observe()

    def step(self, tensordict):
        self.pages.append(f"page {len(self.pages) + 1}")
        outcome = self._observe().set("reward", tensordict["action"])
        if self.change is not None:
            self.change(outcome)
        return TensorDict(next=outcome)

    def rand_action(self, tensordict=None):
        return TensorDict(action=torch.rand(1))

    def set_seed(self, seed):
        pass

    def state_dict(self):
        return {"pages": self.pages}

    def load_state_dict(self, state_dict):
        self.pages = state_dict["pages"]

    def _observe(self):
        count = len(self.pages)
        done, marks = torch.tensor([count >= self.length]), torch.full((count, 2), float(count))
        return TensorDict(pages=NonTensorData(self.pages), marks=marks, done=done)


def squads(*lengths, **keywords):
    """Rows with a root flag, and one team whose first agent ends at every step."""
    return [partial(Teams, {"red": [1, 99]}, length, **keywords) for length in lengths]


def rivals(red=(2, 99), blue=(3,), **keywords):
    """A row with two sibling done groups and no root flag."""
    return partial(Teams, {"red": list(red), "blue": list(blue)}, **keywords)


def listed(tensor):
    return tensor.squeeze(-1).tolist()


def assert_same(seen, expected):
    """Equal keys, batch sizes, dtypes, shapes and values, with lazy stacks taken apart."""
    assert seen.batch_size == expected.batch_size
    seen, expected = (sorted(leaves(it), key=lambda pair: pair[0]) for it in (seen, expected))
    assert [path for path, _ in seen] == [path for path, _ in expected]
    for (path, one), (_, other) in zip(seen, expected, strict=True):
        assert one.dtype == other.dtype and torch.equal(one, other), path


def storages(data):
    return {leaf.untyped_storage().data_ptr() for _, leaf in leaves(data) if leaf.numel()}
