"""Noisy simulators with one mistake each, of the kinds that mutation has shown to be hard."""

from gallery.closed import rovers


class _WithoutAMask(rovers.NoisyIsaacStyle):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)


class OneEndingRestsEveryRow(_WithoutAMask):
    """Hidden state is cleared without the ids, and no masked reset can show that."""

    def restart(self, ids):
        super().restart(ids)
        self.fatigue[:] = 0


class GripIsNotDrawnAgain(rovers.NoisySelecting):
    """The autoreset lacks the line for a hidden parameter, which no action changes."""

    max_episode_length = 6

    def select(self, done, wide, position, command, grip):
        super().select(done, wide, position, command, self.grip)


class ClockCountsSubsteps(rovers.NoisyIsaacStyle):
    """The step count goes up in the physics as well."""

    def move(self, actions):
        super().move(actions)
        self.age += 1


class ClockStandsStill(rovers.NoisyIsaacStyle):
    """The step count never goes up."""

    def move(self, actions):
        super().move(actions)
        self.age[:] = 0


class PhysicsIsNeverStepped(rovers.NoisyIsaacStyle):
    """A step only reads the sensors."""

    def move(self, actions):
        self.age[:] = 0


class TimeOutsAreTheFalls(rovers.NoisyRslRlStyle):
    """The wrong one of the two flags goes into the extras."""

    def flags(self):
        return super().flags()[::-1]


class LeavesOutTheTimeOuts(rovers.NoisyRslRlStyle):
    """Its extras are empty."""

    def step(self, actions):
        return *super().step(actions)[:3], {}


class SeedingSlips(rovers.NoisyIsaacStyle):
    """The code that only a seed reaches has never been run."""

    def seed(self, seed):
        self.rng = self.generators[0]


class ClockIsNeverCleared(rovers.NoisyRslRlStyleWithoutReset):
    """With no reset to compare with, a row times out at every step after its first episode."""

    def restart(self, ids):
        age = self.age.copy()
        super().restart(ids)
        self.age = age


class AnyEndingDrawsEveryCommand(rovers.NoisyRslRlStyleWithoutReset):
    """The commands are drawn without the ids, and there is no reset to sample starts with."""

    def restart(self, ids):
        super().restart(ids)
        if len(ids):
            self.command = self.draw(self.num_envs)


class FatigueIsNeverCleared(rovers.NoisyRslRlStyleWithoutReset):
    """Hidden state outlives the episode, and there is no reset to compare with."""

    def restart(self, ids):
        fatigue = self.fatigue.copy()
        super().restart(ids)
        self.fatigue = fatigue
