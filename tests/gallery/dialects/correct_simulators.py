"""Closed simulators that no adapter serves by their type."""

import gymnasium
import numpy as np
from gymnasium import spaces


class _Carts:
    """Carts on a rail, which end at its edge or after a dozen steps."""

    def __init__(self, num_envs):
        self.num_envs, self.rng = num_envs, np.random.default_rng()
        self.state, self.age = np.zeros((num_envs, 2), np.float32), np.zeros(num_envs, int)

    def seed(self, seed):
        self.rng = np.random.default_rng(seed)

    def restart(self, rows=slice(None)):
        self.state[rows] = self.rng.uniform(-0.1, 0.1, self.state[rows].shape)
        self.age[rows] = 0

    def advance(self, push):
        """The final observations, the rewards and both flags."""
        self.state[:, 1] += 0.3 * np.clip(push, -1, 1)
        self.state[:, 0] += 0.3 * self.state[:, 1]
        self.age += 1
        final, fell, late = self.state.copy(), abs(self.state[:, 0]) > 1, self.age >= 12
        self.restart(np.flatnonzero(fell | late))
        return final, 2 - final[:, 0] ** 2, fell, late


def _tensors(*arrays):
    import torch

    return [torch.tensor(array) for array in arrays]


class IsaacLabStyle(_Carts, gymnasium.Env):
    """Takes only tensors. Its final observation covers every row, and stays in the extras."""

    single_observation_space = spaces.Dict(policy=spaces.Box(-np.inf, np.inf, (2,)))
    single_action_space = spaces.Box(-np.inf, np.inf, (1,))

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.extras = {}

    def reset(self, env_ids=None, *, seed=None, options=None):
        if seed is not None:
            self.seed(seed)
        self.restart(slice(None) if env_ids is None else env_ids.long().numpy())
        return {"policy": _tensors(self.state)[0]}, self.extras

    def step(self, action):
        final, *results = _tensors(*self.advance(action.numpy()[:, 0]))
        if (results[1] | results[2]).any():
            self.extras |= {"final_obs": {"policy": final}, "log": {"paid": results[0].mean()}}
        return {"policy": _tensors(self.state)[0]}, *results, self.extras


class RslRlStyleWithoutReset(_Carts):
    """No spaces, no reset and no close, and integer dones beside the time-outs."""

    num_actions = 1

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.seed(3)
        self.restart()

    def get_observations(self):
        return {"policy": self.state.copy()}

    def step(self, actions):
        _, rewards, fell, late = self.advance(actions[:, 0])
        return self.get_observations(), rewards, (fell | late).astype(int), {"time_outs": late}


class LeggedGymStyle(RslRlStyleWithoutReset):
    """rsl_rl's first interface, with the critic's observations as the second of five values."""

    def reset(self):
        self.restart()
        return self.get_observations(), None

    def step(self, actions):
        observations, *rest = super().step(actions)
        return observations, None, *rest


class ManiSkillStyle(_Carts, gymnasium.vector.VectorEnv):
    """A vector env of tensors that takes `env_idx`, and masks a `final_observation`."""

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.single_observation_space = spaces.Box(-np.inf, np.inf, (2,))
        self.single_action_space = spaces.Box(-1, 1, (1,))
        self.observation_space = spaces.Box(-np.inf, np.inf, (num_envs, 2))
        self.action_space = spaces.Box(-1, 1, (num_envs, 1))

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.seed(seed)
        self.restart(self.chosen(options or {}))
        return _tensors(self.state)[0], {}

    def chosen(self, options):
        return options["env_idx"].long().numpy() if "env_idx" in options else slice(None)

    def step(self, actions):
        final, *results = _tensors(*self.advance(actions.numpy()[:, 0]))
        ended = results[1] | results[2]
        infos = {"final_observation": final, "_final_observation": ended} if ended.any() else {}
        return _tensors(self.state)[0], *results, infos


class MaskAsATensor(ManiSkillStyle):
    """Takes Gymnasium's `reset_mask`, but only as a tensor."""

    def chosen(self, options):
        return options["reset_mask"].bool().numpy() if "reset_mask" in options else slice(None)


class Board(_Carts):
    """Refuses a move that its mask rules out, pays two players, and has an int64 clock."""

    single_action_space = spaces.Discrete(5)
    single_observation_space = spaces.Dict(
        state=spaces.Box(-np.inf, np.inf, (2,)),
        age=spaces.Box(0, np.iinfo(np.int64).max, (), np.int64),
        action_mask=spaces.MultiBinary(5),
    )

    def observe(self):
        legal = (np.arange(5) + self.age[:, None]) % 2 == 0
        return {"state": self.state.copy(), "age": self.age.copy(), "action_mask": legal}

    def reset(self, seed=None):
        if seed is not None:
            self.seed(seed)
        self.restart()
        return self.observe(), {}

    def step(self, moves):
        if not self.observe()["action_mask"][np.arange(self.num_envs), moves].all():
            raise ValueError("an illegal move")
        _, rewards, fell, late = self.advance(moves / 2 - 1)
        return self.observe(), self.shares(rewards), fell, late, {}

    def shares(self, rewards):
        return np.stack([rewards, -rewards], axis=1)


class TwoAgents(_Carts):
    """Each has flags of its own. The second leaves after three steps, and is NaN from then on."""

    possible_agents = ("driver", "rider")

    def observation_space(self, agent):
        return spaces.Box(-9, 9, (2,))

    def action_space(self, agent):
        return spaces.Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.seed(int(seed))
        self.restart()
        return dict.fromkeys(self.possible_agents, self.state.copy()), {}

    def step(self, actions):
        away, leaves = self.age >= 3, self.age == 2
        _, rewards, fell, late = self.advance(actions["driver"][:, 0])
        shown = np.where((away & ~(fell | late))[:, None], np.nan, self.state).astype(np.float32)
        rider = (np.where(away, np.nan, value) for value in (rewards, fell | leaves, late))
        pairs = zip((self.state.copy(), rewards, fell, late), (shown, *rider), strict=True)
        return *(dict(zip(self.possible_agents, pair, strict=True)) for pair in pairs), {}
