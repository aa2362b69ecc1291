"""Pools with one fault each, which lockstep does not show."""

import numpy as np

from gallery.asynchronous.pools import EnvPoolLike, Pool, closed
from gallery.probes.batch import Outcome


class AutoresetForgotten(Pool):
    def step_sent(self, row, action):
        self.pending[row] = False
        return super().step_sent(row, action)


class RewardsInRowOrder(Pool):
    def pack(self, rows, outcomes):
        observations, rewards, *others = super().pack(rows, outcomes)
        return observations, rewards[np.argsort(rows)], *others


class IdsSorted(Pool):
    def ids(self, rows):
        return sorted(rows)


class IdsArePositions(Pool):
    def ids(self, rows):
        return range(len(rows))


class ReturnsAllThatIsReady(Pool):
    def choose(self, count):
        return list(self.ready)


class SendSortsIdsAlone(Pool):
    def checked(self, actions, env_id):
        return sorted(super().checked(actions, env_id))


class ActionIsAView(Pool):
    def sent_action(self, place, actions):
        return actions[place]


class RewardsInOneBuffer(Pool):
    def pack(self, rows, outcomes):
        observations, rewards, *others = super().pack(rows, outcomes)
        buffer = vars(self).setdefault("buffer", np.zeros(self.num_envs))
        buffer[: len(rows)] = rewards
        return observations, buffer[: len(rows)], *others


class BusyRowQueued(Pool):
    def require_idle(self, rows):
        pass


class UnreadResultReplaced(Pool):
    def require_idle(self, rows):
        super().require_idle([row for row in rows if row not in self.ready])


class RefusalComesLate(Pool):
    def send(self, actions, env_id):
        self.require_ids(actions, list(env_id))
        for place, row in enumerate(env_id):
            super().send(actions[place : place + 1], [row])


class RepeatedIdTaken(Pool):
    def require_ids(self, actions, rows):
        super().require_ids(actions[: len(set(rows))], list(set(rows)))


class ReceiveReturnsFewer(Pool):
    def take(self, count, timeout=None):
        return super().take(min(count, len(self.jobs)), timeout)


class EmptyReceiveHangs(Pool):
    def require_in_flight(self, count):
        pass


class TimeoutOfZeroIsNone(Pool):
    def wait(self, count, timeout):
        super().wait(count, timeout or None)


class TimeoutDropsWhatWasReady(Pool):
    def wait(self, count, timeout):
        try:
            super().wait(count, timeout)
        except TimeoutError:
            while self.ready:
                del self.jobs[self.ready.pop()]
            raise


class LowestRowFirst(Pool):
    def choose(self, count):
        return sorted(self.ready)[:count]


class WaitsForEveryRow(Pool):
    def wait(self, count, timeout):
        super().wait(len(self.jobs), timeout)


class ResetKeepsOldResults(EnvPoolLike):
    def async_reset(self, seed=None):
        self.pool.wait(len(self.pool.jobs), None)
        self.stale = [self.pool.take(2) for _ in range(len(self.pool.jobs) // 2)]
        super().async_reset(seed)

    def recv(self):
        return self.stale.pop(0) if self.stale else super().recv()


class ErrorBecomesTruncation(Pool):
    def outcome(self, row, job):
        return Outcome(0.0, False, True, {}) if job.exception() else job.result()


class ErrorHasNoId(Pool):
    def outcome(self, row, job):
        return job.result()


class CloseRefusesWorkInFlight(Pool):
    def close_extras(self, **kwargs):
        self.require_idle(self.rows)
        super().close_extras()


class _SortsIdsAlone(EnvPoolLike):
    inner = SendSortsIdsAlone


closed_autoreset_forgotten = closed(AutoresetForgotten)
closed_without_lockstep_sorts_ids_alone = closed(_SortsIdsAlone)
closed_reset_keeps_old_results = closed(ResetKeepsOldResults)
