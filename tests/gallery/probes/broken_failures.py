"""Faults in what follows an error, a slow close or the death of a worker."""

import collections
import contextlib
import threading

from gallery.probes import batch, correct


class StopIterationEndsTheStep(batch.Batch):
    """The rows are stepped through `map`, and those that gave no outcome are taken to idle."""

    def step_rows(self, actions):
        outcomes = list(map(self.step_row, self.rows, actions))
        return outcomes + [batch.Outcome(0.0, False, False, {})] * (self.num_envs - len(outcomes))


class DeadWorkersRowsIdle(correct.WorkerProcesses):
    """The rows of a worker that has died keep their last observation, and pay nothing."""

    def advance(self, row, action):
        try:
            return super().advance(row, action)
        except (EOFError, ConnectionError):
            return batch.Outcome(0.0, False, False, {})


class AnswersLagAfterAnError(batch.Batch):
    """An error stops the reading of the rows' answers, and the later ones stay in their queues."""

    def prepare(self):
        self.queues = [collections.deque() for _ in self.rows]

    def step_rows(self, actions):
        for row, queue in enumerate(self.queues):
            try:
                queue.append((self.step_row(row, actions[row]), self.latest[row]))
            except Exception as error:
                queue.append((error, self.latest[row]))
        return [self.answer(row) for row in self.rows]

    def answer(self, row):
        outcome, self.latest[row] = self.queues[row].popleft()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


class CloseAfterAnErrorHangs(batch.Batch):
    """Close waits for the step in progress, which one that raised is for ever."""

    def prepare(self):
        self.idle = threading.Event()
        self.idle.set()

    def step_rows(self, actions):
        self.idle.clear()
        outcomes = super().step_rows(actions)
        self.idle.set()
        return outcomes

    def close_extras(self, **kwargs):
        if self.started:
            self.idle.wait()
        super().close_extras()


class CloseStopsAtAnError(batch.Batch):
    """The rows after one whose close raises stay open."""

    def close_extras(self, **kwargs):
        for env in self.envs:
            env.close()


class CloseKillsASlowWorker(correct.WorkerProcesses):
    """A worker gets 0.1 s to close each of its rows."""

    def close_extras(self, **kwargs):
        for number, index in self.places:
            worker = self.workers[number]
            with contextlib.suppress(EOFError, ConnectionError):
                worker.pipe.send((index, "close", (), {}))
                if not worker.pipe.poll(0.1):
                    worker.process.kill()
                worker.pipe.recv()
        self.stop_workers()


# Bounded, so that a long check leaks a few processes and not thousands.
_HALF_BUILT = collections.deque(maxlen=2)


class FailedConstructorLeaksWorkers(correct.WorkerProcesses):
    """Workers are listed as they start, and only close takes them off the list."""

    def stop_workers(self):
        if hasattr(self, "envs"):
            super().stop_workers()
        else:
            _HALF_BUILT.append(self.workers)
