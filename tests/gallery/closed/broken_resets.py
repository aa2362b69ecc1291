"""Closed simulators with one mistake each in how episodes end and begin."""

import time
from typing import ClassVar

import numpy as np
from gymnasium.vector import VectorEnv

from gallery.closed import sim


class StaleReward(sim.Pucks):
    """The reward buffer is not cleared, so the restart pays the last reward again."""

    def step(self, actions):
        waiting = self.pending.copy()
        observations, rewards, *rest = super().step(actions)
        self.rewards = np.where(waiting, getattr(self, "rewards", 0), rewards)
        return observations, self.rewards.copy(), *rest


class StaleFlag(sim.Pucks):
    """The flags are computed before the restart, so an ended row ends twice."""

    def step(self, actions):
        (_, late), waiting = self.flags(), self.pending.copy()
        observations, rewards, terminated, truncated, infos = super().step(actions)
        return observations, rewards, terminated, truncated | (late & waiting), infos


class HeatSurvivesAutoreset(sim.Pucks):
    """The autoreset is a second copy of the reset, and lacks a line for hidden state."""

    def autoreset(self, mask):
        heat = self.heat.copy()
        self.restart(mask)
        self.heat = heat


class ClockSurvivesAutoreset(sim.OneStream):
    """The step count runs on, which shows only when a distant time limit strikes."""

    limit = 300

    def autoreset(self, mask):
        age = self.age % self.limit
        self.restart(mask)
        self.age = np.where(mask, age, self.age)


class SpeedSurvivesAutoreset(sim.Windy):
    """Only the position is drawn anew, in a simulator whose runs can hardly be compared."""

    mode = sim.SAME

    def autoreset(self, mask):
        speed = self.speed.copy()
        self.restart(mask)
        self.speed = speed


class RestartTakesAStep(sim.Pucks):
    """Rows are restarted first and then all are stepped, so the first observation is lost."""

    def step(self, actions):
        waiting = self.pending.copy()
        _, *rest = super().step(actions)
        self.move(self.forces(actions, waiting), waiting)
        return self.observe(), *rest


class TruncationDoesNotRestart(sim.Pucks):
    """Only `terminated` is looked at."""

    limit = 6

    def ends(self, terminated, truncated):
        return terminated.copy()


class ResetsInSilence(sim.Pucks):
    """A time limit restarts the row without a flag."""

    limit = 5

    def flags(self):
        self.restart(self.age >= self.limit)
        return super().flags()


class FinalObservationIsTheNextFirst(sim.SameStep):
    """The final observation is taken after the restart."""

    def finish(self, ended):
        self.autoreset(ended)
        return self.observe()


class FinalObservationIsOneStepOld(sim.SameStep):
    """The final observation is read from the buffer that the last step filled."""

    def step(self, actions):
        self.before = self.observe()
        return super().step(actions)

    def finish(self, ended):
        self.autoreset(ended)
        return self.before


class FinalMaskIsNeverCleared(sim.SameStep):
    """A row that has ended once reports a final observation whenever any row ends."""

    def step(self, actions):
        *results, infos = super().step(actions)
        if infos:
            self.had = infos["_final_obs"] = infos["_final_obs"] | getattr(self, "had", False)
        return *results, infos


class RestartZeroesTheReward(sim.SameStep):
    """The restart clears the reward buffer, with the last reward in it."""

    def step(self, actions):
        observations, rewards, terminated, truncated, infos = super().step(actions)
        return observations, rewards * ~(terminated | truncated), terminated, truncated, infos


class EndingStepShowsTheNextStart(sim.Pucks):
    """An ended row is restarted at once, and then held for the step that should restart it."""

    def step(self, actions):
        _, *rest = super().step(actions)
        ended = self.pending.copy()
        self.restart(ended)
        self.pending = ended
        return self.observe(), *rest

    def autoreset(self, mask):
        self.pending[mask] = False


class DeclaresTheWrongMode(sim.SameStep):
    """The metadata was copied from a next-step simulator."""

    declared = sim.NEXT


class WritesItsModeToTheClass(sim.Pucks):
    """The mode goes into the metadata that all vector envs share."""

    def __init__(self, num_envs):
        super().__init__(num_envs)
        VectorEnv.metadata["autoreset_mode"] = self.mode


class RestartsAtTheLimitThoughDisabled(sim.Pucks):
    """With autoreset disabled, a time limit restarts the row all the same."""

    mode, limit = sim.DISABLED, 7

    def observe(self):
        return np.stack([self.position, self.age], axis=1).astype(np.float32)

    def step(self, actions):
        _, rewards, terminated, truncated, infos = super().step(actions)
        self.restart(truncated & ~terminated & (np.arange(self.num_envs) % 2 == 0))
        return self.observe(), rewards, terminated, truncated, infos

    def flags(self):
        return ~self.everyone, self.age >= self.limit


class ResetKeepsThePendingAutoreset(sim.Pucks):
    """A full reset forgets to clear the rows that were about to restart."""

    def reset(self, *, seed=None, options=None):
        pending, result = self.pending.copy(), super().reset(seed=seed, options=options)
        self.pending = self.pending if options else pending
        return result


class ResetSkipsTheLastRow(sim.Pucks):
    """An unseeded reset loops over one row too few."""

    def mask_in(self, options):
        return super().mask_in(options) if options or self.seeded else self.others

    def reset(self, *, seed=None, options=None):
        self.seeded, self.others = seed is not None, np.arange(self.num_envs) < self.num_envs - 1
        return super().reset(seed=seed, options=options)


class IgnoresTheMask(sim.OneStream):
    """The options are never read."""

    def mask_in(self, options):
        return self.everyone


class MaskedResetHangs(sim.Pucks):
    """It waits for a result from every row, and only the chosen ones give one."""

    def mask_in(self, options):
        mask = super().mask_in(options)
        time.sleep(0 if mask.all() else 3600)
        return mask


class _Masked(sim.Pucks):
    kept: ClassVar[tuple[str, ...]] = ()
    cleared: ClassVar[tuple[str, ...]] = ()

    def reset(self, *, seed=None, options=None):
        before = {name: getattr(self, name).copy() for name in self.kept}
        result = super().reset(seed=seed, options=options)
        if options:
            vars(self).update(before)
            for name in self.cleared:
                getattr(self, name)[:] = 0
        return result


class MaskKeepsTheClock(_Masked):
    """A masked reset does not clear the chosen rows' step count."""

    kept = ("age",)


class MaskClearsEveryClock(_Masked):
    """A masked reset clears the step count of all rows, in a simulator with one stream."""

    cleared, shared = ("age",), True


class MaskKeepsThePendingAutoreset(_Masked):
    """A masked reset leaves the chosen rows marked as ended."""

    kept = ("pending",)


class MaskCancelsEveryAutoreset(_Masked):
    """A masked reset clears the marks of all ended rows."""

    cleared = ("pending",)


class MaskBlanksTheOtherRows(sim.Pucks):
    """A masked reset fills a new array for the chosen rows only."""

    def reset(self, *, seed=None, options=None):
        observations, infos = super().reset(seed=seed, options=options)
        return observations * self.mask_in(options)[:, None], infos


class FullMaskDoesNothing(sim.Pucks):
    """A shortcut for uniform masks takes a full one for an empty one."""

    def mask_in(self, options):
        mask = super().mask_in(options)
        return ~mask if options and mask.all() else mask


class RefusesAnEmptyMask(sim.Pucks):
    """It asserts that some row is chosen."""

    def mask_in(self, options):
        assert super().mask_in(options).any()
        return super().mask_in(options)


class RareStateSurvivesAutoreset(sim.Pucks):
    """A bonus that few episodes earn is paid again in the next one."""

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.earned, self.bonus = np.zeros((2, num_envs), bool)

    def restart(self, mask):
        super().restart(mask)
        self.earned[mask] = self.bonus[mask] = self.position[mask] > 0.195

    def autoreset(self, mask):
        old = self.earned & mask
        super().autoreset(mask)
        self.bonus |= old

    def pay(self):
        return super().pay() + self.bonus


class RestartsAfterTheLimitThoughDisabled(sim.Pucks):
    """Most episodes end by falling off, and only those that time out restart by themselves."""

    mode, limit = sim.DISABLED, 14

    def step(self, actions):
        over = self.age >= self.limit
        _, rewards, terminated, truncated, infos = super().step(actions)
        self.restart(over)
        return self.observe(), rewards, terminated & ~over, truncated & ~over, infos


class MaskStopsTheShownClock(MaskClearsEveryClock):
    """Only the observation shows it, since there is noise and no time limit."""

    noise = 0.3

    def observe(self):
        return np.float32(np.stack([self.position, self.age / 70], axis=1))

    def flags(self):
        return np.abs(self.position) > 1, ~self.everyone
