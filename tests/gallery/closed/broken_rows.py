"""Closed simulators with one mistake each in seeding, or in keeping the rows apart."""

import numpy as np

from gallery.closed import sim


class WorkersOverlapTheirSeeds(sim.SameStep):
    """Each worker of two rows is given the seed plus its own number, not its first row's."""

    def row_seeds(self, seed):
        if seed is None or isinstance(seed, list):
            return super().row_seeds(seed)
        return [seed + row // 2 + row % 2 for row in range(self.num_envs)]


class IgnoresTheSeed(sim.Pucks):
    """The seed goes to a generator that nothing draws from."""

    def seed(self, seed, mask):
        self.np_random = np.random.default_rng(seed)


class SeedsOnlyOnce(sim.Pucks):
    """Only the first seed is used."""

    def seed(self, seed, mask):
        if not self.started:
            super().seed(seed, mask)


class SeedIsAConstant(sim.Pucks):
    """Any seed is replaced by the default of the configuration."""

    def seed(self, seed, mask):
        super().seed(None if seed is None else 42, mask)


class ZeroIsNoSeed(sim.Pucks):
    """`if seed:`."""

    def seed(self, seed, mask):
        super().seed(seed or None, mask)


class ListGivesItsFirstSeed(sim.Pucks):
    """Of a list of seeds, only the first is used."""

    def row_seeds(self, seed):
        return super().row_seeds(super().row_seeds(seed)[0])


class MaskCountsItsSeedsOff(sim.Pucks):
    """The chosen rows get the seed plus their place among the chosen."""

    def seed(self, seed, mask):
        super().seed(
            [seed + int(n) for n in mask.cumsum() - 1] if type(seed) is int else seed, mask
        )


class AutoresetReplaysTheSeed(sim.SameStep):
    """The autoreset passes the remembered seed again."""

    def seed(self, seed, mask):
        self.remembered = getattr(self, "remembered", None) if seed is None else seed
        super().seed(seed, mask)

    def autoreset(self, mask):
        super().seed(self.remembered, mask)
        self.restart(mask)


class AutoresetTakesNewEntropy(sim.Pucks):
    """The autoreset makes a new generator."""

    def autoreset(self, mask):
        self.restart(mask)
        self.position[mask] = np.random.default_rng().uniform(-0.2, 0.2, mask.sum())


class UnseededResetTakesNewEntropy(sim.Pucks):
    """Every reset makes new generators, also without a seed."""

    def seed(self, seed, mask):
        super().seed(self.row_seeds(seed), mask)


class UnseededRowsShareADefault(sim.Pucks):
    """Until it is seeded, every row has the default seed."""

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.streams = self.new_streams([0] * num_envs)


class SeedsTheGlobalGenerator(sim.Pucks):
    """It seeds NumPy's global generator as well as its own."""

    def seed(self, seed, mask):
        super().seed(seed, mask)
        if type(seed) is int:
            np.random.seed(seed)


class NoiseFromTheGlobalGenerator(sim.Pucks):
    """The wind comes from `np.random`, which the seed does not reach."""

    def forces(self, actions, live):
        return super().forces(actions, live) + 0.1 * np.random.normal(size=self.num_envs)


class NoiseFromAnUnseededGenerator(sim.Pucks):
    """The wind has a generator of its own, which is never seeded."""

    def forces(self, actions, live):
        wind = np.random.default_rng().normal(size=self.num_envs)
        return super().forces(actions, live) + 0.1 * wind


class NormOverTheBatch(sim.Windy):
    """A norm lacks its axis, so every row's force depends on the others'."""

    def forces(self, actions, live):
        return super().forces(actions / max(1, np.linalg.norm(actions)), live)


class OneEndingClearsEveryClock(sim.OneStream):
    """The autoreset clears the step count of all rows."""

    def autoreset(self, mask):
        self.restart(mask)
        self.age[:] = 0


class LastRowGetsNoAction(sim.Pucks):
    """A loop over the actions stops one short."""

    def forces(self, actions, live):
        return np.append(super().forces(actions, live)[:-1], 0)


class RemainderIsNeverStepped(sim.Pucks):
    """The rows are stepped in blocks of four, and those left over are forgotten."""

    def move(self, forces, live):
        whole = max(self.num_envs // 4 * 4, min(self.num_envs, 4))
        super().move(forces, live & (np.arange(self.num_envs) < whole))


class NeedsSeveralRows(sim.Pucks):
    """The constructor cannot handle a batch of one."""

    def __init__(self, num_envs):
        super().__init__(len(np.zeros((num_envs, 1)).squeeze()))


class TimeLimitIsReportedAsTermination(sim.Pucks):
    """One flag stands for both. Only the single env can tell."""

    def flags(self):
        terminated, truncated = super().flags()
        return terminated | truncated, ~self.everyone


class LastRowKeepsItsHeat(sim.SameStep):
    """An autoreset clears all rows but the last. Noise hides that from an explicit reset."""

    noise, limit = 0.3, 14

    def autoreset(self, mask):
        heat, cut = self.heat[-1], self.age[-1] >= self.limit
        super().autoreset(mask)
        self.heat[-1] = heat if cut else self.heat[-1]


class EachEpisodeTakesTheNextSeed(sim.Pucks):
    """A row is seeded with seed + row + episode, so it replays its neighbour's episodes."""

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.next_seeds = np.random.default_rng().integers(2**40, size=num_envs)

    def seed(self, seed, mask):
        if seed is not None:
            self.next_seeds = np.where(mask, self.row_seeds(seed), self.next_seeds)

    def restart(self, mask):
        self.streams = list(map(np.random.default_rng, self.next_seeds))
        self.next_seeds += mask
        super().restart(mask)


class RowsThatRestartTogetherShareADraw(sim.OneStream):
    """An autoreset draws one speed without a size, which is broadcast to all its rows."""

    mode = sim.SAME

    def restart(self, mask):
        super().restart(mask)
        self.speed[mask] = np.divide(self.draw(mask), 10)

    def autoreset(self, mask):
        super().autoreset(mask)
        self.speed[mask] = self.speed[mask][0]


class PaysTheNeighbour(sim.Pucks):
    """The rewards are gathered one row off."""

    def pay(self):
        return np.roll(super().pay(), 1)


class ActsOnTheNeighbour(sim.SameStep):
    """The actions are scattered one row off."""

    def forces(self, actions, live):
        return super().forces(np.roll(actions, 1, axis=0), live)


class AutoresetSkipsADraw(sim.Pucks):
    """The autoreset restarts its rows twice, so they miss one episode of their stream."""

    def autoreset(self, mask):
        self.restart(mask)
        self.restart(mask)
