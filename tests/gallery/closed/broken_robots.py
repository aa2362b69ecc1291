"""Noisy simulators with one mistake each, for what edition 2 adds."""

import numpy as np

from gallery.closed import correct, robots, sim
from vecspec.adapters.gymnasium import GymnasiumAdapter
from vecspec.spec import Autoreset, Flags, Output, Traits


class _Keeps(robots.Robot):
    """The autoreset lacks the line for one attribute."""

    def autoreset(self, mask):
        kept = getattr(self, self.kept).copy()
        self.restart(mask)
        setattr(self, self.kept, kept)


class LastActionSurvives(_Keeps):
    kept = "last_action"


class HiddenHeatSurvives(_Keeps):
    kept = "heat"


class CommandIsNotDrawnAgain(_Keeps):
    kept = "command"


class ClockOutlivesAFall(robots.Robot):
    """Only a time-out clears the step count."""

    limit = 60

    def autoreset(self, mask):
        age = self.age % self.limit
        self.restart(mask)
        self.age = age


class RewardComesAfterTheRestart(robots.Robot):
    """The last action is scored on the next episode's state, less the cost of the action."""

    def step(self, actions):
        observations, _, *rest = super().step(actions)
        return observations, self.pay() + 0.1 * (self.jerk - np.abs(actions[:, 0])), *rest


class FinalSensorsAreReadLate(robots.Robot):
    """The final observation is taken after the restart, with noise of its own."""

    def finish(self, ended):
        self.autoreset(ended)
        return self.observe()


class OneEndingDrawsEveryCommand(robots.Robot):
    """The commands are drawn without the mask."""

    def autoreset(self, mask):
        self.restart(mask)
        self.command[:] = np.multiply(self.draw(self.everyone), 5)


class OneEndingRewindsEveryClock(robots.Robot):
    """The step counts are cleared without the mask."""

    limit = 6

    def autoreset(self, mask):
        self.restart(mask)
        self.age[:] = 0


class OthersWaitForARestart(sim.Pucks):
    """A step either restarts rows or moves them."""

    def move(self, forces, live):
        super().move(forces, live & live.all())


class _Unflagged(robots.Robot):
    def step(self, actions):
        observations, rewards, *flags, _ = super().step(actions)
        shown = (flag & keeps for flag, keeps in zip(flags, self.keeps, strict=True))
        return observations, rewards, *shown, {}


class FallsWithoutAFlag(_Unflagged):
    """The restart clears the flags, and there is no time limit."""

    keeps, limit = (False, False), 10**6


class FallClearsItsFlag(_Unflagged):
    """The restart clears `terminated`."""

    keeps = False, True


class LimitHasNoFlag(_Unflagged):
    """The time limit restarts the row, and is not reported."""

    keeps = True, False


class MaskCoolsEveryRow(robots.Robot):
    """A masked reset clears hidden state in all rows."""

    def reset(self, *, seed=None, options=None):
        self.heat[:] = 0
        return super().reset(seed=seed, options=options)


class MaskKeepsTheHeat(robots.Robot):
    """A masked reset does not clear hidden state."""

    def reset(self, *, seed=None, options=None):
        heat, result = self.heat.copy(), super().reset(seed=seed, options=options)
        self.heat = heat if options else self.heat
        return result


class _Unseeded(robots.Robot):
    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.streams = self.new_streams(3)

    def seed(self, seed, mask):
        if seed is not None:
            raise ValueError("it takes no seed")


class ResetOnlyReadsTheSensors(_Unseeded):
    """After the first, a reset restarts nothing."""

    def mask_in(self, options):
        return self.everyone & (not self.started)


class ResetWithoutASeedKeepsTheHeat(_Unseeded):
    """Its reset takes no seed, and lacks a line for hidden state."""

    def reset(self, *, seed=None, options=None):
        heat, result = self.heat.copy(), super().reset(seed=seed, options=options)
        self.heat = heat
        return result


class HasACurriculum(robots.Robot):
    """Each finished episode raises the row's commands, until it is seeded again."""

    def seed(self, seed, mask):
        super().seed(seed, mask)
        self.level = getattr(self, "level", 0) * (~mask | (seed is None))

    def autoreset(self, mask):
        self.level = self.level + mask
        self.restart(mask)

    def restart(self, mask):
        super().restart(mask)
        self.command[mask] += self.level[mask]


class LimitTerminates(robots.Robot):
    """The time limit goes into `terminated`."""

    def flags(self):
        return np.logical_or(*super().flags()), ~self.everyone


class DeclaredLimitTerminates(robots.Robot):
    """Every episode has one length, and that is the limit which it declares."""

    max_episode_length = 10

    def flags(self):
        return self.age >= self.max_episode_length, ~self.everyone


class OneFlagTwice(robots.Robot):
    """`done` is returned as both flags."""

    def flags(self):
        return (np.logical_or(*super().flags()),) * 2


class StaleTimeOuts(GymnasiumAdapter):
    """The time-outs are written only when some row restarts."""

    traits = Traits(autoreset=Autoreset.SAME_STEP, flags=Flags.ONE, final_observation=False)

    def __init__(self, num_envs):
        super().__init__(robots.Robot(num_envs))
        self.time_outs = np.zeros(num_envs, bool)

    def step(self, actions):
        observations, rewards, fell, late, _ = self.env.step(actions)
        self.time_outs = late if (fell | late).any() else self.time_outs
        return Output(observations, rewards, truncated=self.time_outs.copy(), done=fell | late)


class StartsAreDrawnOnce(sim.Pucks):
    """The constructor draws each row's start."""

    def draw(self, mask):
        return np.random.default_rng(0).uniform(-0.2, 0.2, self.num_envs)[mask]


class KeepsItsFirstState(sim.SameStep):
    """An autoreset goes back to the state that the last reset drew."""

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed, options=options)
        self.first = np.where(self.mask_in(options), self.position, getattr(self, "first", 0))
        return result

    def autoreset(self, mask):
        self.position[mask] = self.first[mask]
        self.speed[mask] = self.heat[mask] = self.age[mask] = self.pending[mask] = 0


class ConstructorDropsItsSeed(correct.SeededAtConstruction):
    """The seed is taken, and not passed on."""

    def __init__(self, num_envs, seed=None):
        super().__init__(num_envs)
        self.streams = self.new_streams(None)


class SeedsOnlyTheGlobalGenerator(ConstructorDropsItsSeed):
    """The constructor seeds NumPy, and the rows draw from generators of their own."""

    def __init__(self, num_envs):
        np.random.seed(1)
        super().__init__(num_envs)


class LivesOnTheGlobalGenerator(robots.Robot):
    """As in Isaac Lab: a reset seeds the global generator, and every draw is from that."""

    def new_streams(self, seed):
        if seed is not None:
            np.random.seed(seed)
        return [np.random] * self.num_envs


class TotalsCrossTimeLimits(robots.NoisyRowsWithOwnStreams):
    """Only a termination clears the running return."""

    def clears(self, terminated, truncated):
        return terminated
