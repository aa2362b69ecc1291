"""A small batched simulator, written as people write them, with a seam at each usual mistake."""

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

NEXT, SAME, DISABLED = AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP, AutoresetMode.DISABLED


class Pucks(VectorEnv):
    """Each row pushes a puck along a rail, until it falls off or time is up.

    The observation is the position and the speed. The step count and the heat, which scales the
    reward, are hidden.
    """

    mode = NEXT
    declared = None
    limit = 9
    noise = 0.0
    shared = False

    def __init__(self, num_envs):
        self.num_envs = num_envs
        self.metadata = {"autoreset_mode": self.declared or self.mode}
        self.single_observation_space = spaces.Box(-20, 20, (2,), np.float32)
        self.single_action_space = spaces.Box(-1, 1, (1,), np.float32)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.position, self.speed, self.heat = np.zeros((3, num_envs))
        self.age, self.pending = np.zeros(num_envs, int), np.zeros(num_envs, bool)
        self.everyone, self.started = np.ones(num_envs, bool), False
        self.streams = self.new_streams(None)

    def new_streams(self, seed):
        if self.shared:
            return [np.random.default_rng(seed)] * self.num_envs
        return [np.random.default_rng(one) for one in self.row_seeds(seed)]

    def row_seeds(self, seed):
        if not isinstance(seed, list):
            return [None if seed is None else seed + row for row in range(self.num_envs)]
        if len(seed) != self.num_envs:
            raise ValueError("one seed for each row")
        return seed

    def seed(self, seed, mask):
        if seed is not None:
            pairs = zip(self.new_streams(seed), self.streams, mask, strict=True)
            self.streams = [new if chosen or self.shared else old for new, old, chosen in pairs]

    def draw(self, mask):
        return [self.streams[row].uniform(-0.2, 0.2) for row in np.flatnonzero(mask)]

    def restart(self, mask):
        self.position[mask] = self.draw(mask)
        self.speed[mask] = self.heat[mask] = self.age[mask] = 0
        self.pending[mask] = False

    def autoreset(self, mask):
        self.restart(mask)

    def observe(self):
        return np.stack([self.position, self.speed], axis=1).astype(np.float32)

    def mask_in(self, options):
        mask = (options or {}).get("reset_mask", self.everyone)
        if mask.shape != (self.num_envs,):
            raise ValueError("one entry for each row")
        return mask

    def reset(self, *, seed=None, options=None):
        self.require_open()
        mask = self.mask_in(options)
        self.seed(seed, mask)
        self.restart(mask)
        self.started = True
        return self.observe(), {}

    def require_open(self):
        if self.closed:
            raise RuntimeError("the simulator is closed")

    def validate(self, actions):
        self.require_open()
        if not self.started or len(actions) != self.num_envs:
            raise ValueError("reset first, and give one action for each row")

    def forces(self, actions, live):
        forces = np.clip(actions, -1, 1)[:, 0].astype(float)
        for row in np.flatnonzero(live) if self.noise else ():
            forces[row] += self.noise * self.streams[row].normal()
        return forces

    def move(self, forces, live):
        self.speed += live * (0.12 * forces + 0.01)
        self.position += live * self.speed
        self.heat += live * np.abs(forces)
        self.age += live

    def pay(self):
        return 2 - np.abs(self.position) + 0.1 * self.heat

    def flags(self):
        return np.abs(self.position) > 1, self.age >= self.limit

    def ends(self, terminated, truncated):
        return terminated | truncated

    def step(self, actions):
        self.validate(actions)
        waiting = self.pending & (self.mode is NEXT)
        self.move(self.forces(actions, ~waiting), ~waiting)
        if waiting.any():
            self.autoreset(waiting)
        rewards, (terminated, truncated) = np.where(waiting, 0.0, self.pay()), self.flags()
        self.pending, infos = self.ends(terminated, truncated), {}
        if self.mode is SAME and self.pending.any():
            ended = self.pending.copy()
            infos = {"final_obs": self.finish(ended), "_final_obs": ended}
        return self.observe(), rewards, terminated, truncated, infos

    def finish(self, ended):
        finals = self.observe()
        self.autoreset(ended)
        return finals


class SameStep(Pucks):
    mode = SAME


class OneStream(Pucks):
    shared = True


class Windy(Pucks):
    """One stream, from which every step draws, so that hardly any two runs can be compared."""

    shared, noise = True, 0.3


class Counted(Pucks):
    """Reports episode statistics."""

    def restart(self, mask):
        super().restart(mask)
        self.clear(mask)

    def clear(self, mask):
        self.earned = np.where(mask, 0, getattr(self, "earned", 0.0))

    def step(self, actions):
        *results, infos = super().step(actions)
        self.earned = self.earned + results[1]
        ended = results[2] | results[3]
        if ended.any():
            infos |= {"episode": {"r": self.earned.copy(), "l": self.age.copy()}, "_episode": ended}
        return *results, infos


class SinglePuck:
    """What one row of `Pucks` simulates, as a Gymnasium env would."""

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.stream = np.random.default_rng(seed)
        self.position, self.speed, self.heat, self.age = self.stream.uniform(-0.2, 0.2), 0, 0, 0
        return np.float32([self.position, self.speed]), {}

    def step(self, action):
        force = float(np.clip(action[0], -1, 1))
        self.speed += 0.12 * force + 0.01
        self.position += self.speed
        self.heat, self.age = self.heat + abs(force), self.age + 1
        reward = 2 - abs(self.position) + 0.1 * self.heat
        flags = abs(self.position) > 1, self.age >= Pucks.limit
        return np.float32([self.position, self.speed]), reward, *flags, {}
