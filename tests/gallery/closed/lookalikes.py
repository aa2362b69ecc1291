"""Closed simulators that are right, and whose task looks like one of the usual mistakes."""

import numpy as np

from gallery.closed import sim


class ContextAtEveryStep(sim.Pucks):
    """A contextual bandit: each step draws a position just as a reset does."""

    def move(self, forces, live):
        self.position[live] = self.draw(live)
        self.age += live


class ServesAgain(sim.Pucks):
    """Every fourth step puts the puck back as a reset would, and the time limit runs on."""

    def move(self, forces, live):
        super().move(forces, live)
        served = live & (self.age % 4 == 0)
        self.position[served], self.speed[served], self.heat[served] = self.draw(served), 0, 0


class PhaseWrapsAtTheLimit(sim.Pucks):
    """The observed clock is back at 0 in the final observation."""

    limit = 6

    def observe(self):
        return np.float32(np.stack([self.position, self.age % self.limit], axis=1))


class PhaseWrapsThoughDisabled(PhaseWrapsAtTheLimit):
    mode = sim.DISABLED

    def observe(self):
        return np.float32(np.stack([self.speed, self.age % self.limit], axis=1))


class CountsDownToZeros(sim.SameStep):
    """Time left, and a position that is closed at the limit: the final observation is zeros."""

    limit = 4

    def observe(self):
        left = self.limit - self.age
        return np.float32(np.stack([self.position * (left > 0), left], axis=1))


class EndsInOneState(sim.SameStep):
    """Every truncated episode shows the same observation, as at the end of a price series."""

    limit = 4

    def observe(self):
        return np.where((self.age >= self.limit)[:, None], np.float32(7), super().observe())


class TerminalLooksLikeTheStart(sim.SameStep):
    """As in the Tiger problem: a hard push opens a door, and then nothing is heard."""

    limit = 150

    def move(self, forces, live):
        self.position[:], self.age = np.where(np.abs(forces) > 0.6, 2, 0.5), self.age + 1

    def observe(self):
        return np.float32(np.stack([self.position == 0.5] * 2, axis=1))


class StoppingLeavesTheState(sim.SameStep):
    """A push to the right accepts the offer, and the final observation still shows it."""

    limit = 10**6

    def move(self, forces, live):
        self.heat = 1.0 * (forces > 0)
        self.age += forces <= 0

    def observe(self):
        return np.float32(np.stack([self.position, self.age / 50], axis=1))

    def flags(self):
        return self.heat > 0, self.age >= self.limit


class LastStepDraws(sim.SameStep):
    """The outcome is a lottery, drawn from the row's stream just before the autoreset."""

    limit = 4

    def pay(self):
        rewards, ending = super().pay(), self.age >= self.limit
        rewards[ending] += np.add(self.draw(ending), self.draw(ending))
        return rewards


class StepsAllRowsThenOverwrites(sim.Pucks):
    """A row that restarts spends one draw of the wind first, whatever its action."""

    noise = 0.3

    def forces(self, actions, live):
        return super().forces(actions, self.everyone)


class InfoShowsAHiddenDraw(sim.OneStream):
    """Every start looks alike, and the shared stream's luck shows in the info first."""

    def restart(self, mask):
        super().restart(mask)
        self.secret = np.where(mask, self.position, getattr(self, "secret", 0.0))
        self.position[mask] = 0

    def step(self, actions):
        *results, infos = super().step(actions)
        return *results, {**infos, "secret": self.secret.copy()}


class RoundingGrows(sim.Pucks):
    """Chaos multiplies each step's rounding error, until two runs have nothing in common."""

    limit = 14

    def move(self, forces, live):
        error = np.random.default_rng().uniform(-4e-5, 4e-5, self.num_envs)
        folded = np.abs((5 * self.position + forces + error) % 2 - 1) - 0.5
        self.position, self.age = np.where(live, folded, self.position), self.age + live
