"""Faults in errors, closing and attribute access."""

import collections
import contextlib
import signal
import threading

import numpy as np

from gallery.probes import batch, correct


class StepErrorBecomesTruncation(batch.Batch):
    """An error in a sub-env's step is swallowed and reported as a truncation."""

    def advance(self, row, action):
        try:
            return super().advance(row, action)
        except Exception:
            return batch.Outcome(0.0, False, True, {})


class SurplusActionsIgnored(batch.Batch):
    """A batch of actions that is too long is cut to fit."""

    def require_width(self, values, what):
        if what != "actions" or len(values) < self.num_envs:
            super().require_width(values, what)


class ShortActionsRefusedLate(batch.Batch):
    """A batch of actions that is too short is refused only after the first rows have moved."""

    def deal(self, actions):
        with contextlib.suppress(ValueError):
            return super().deal(actions)
        with contextlib.suppress(IndexError):
            for row in self.rows:
                self.step_row(row, self.action_for(row, actions))
        raise ValueError(f"expected actions for {self.num_envs} rows")


class StepBeforeResetAllowed(batch.Batch):
    """A step before any reset quietly resets first."""

    def step(self, actions):
        if not self.started:
            self.reset()
        return super().step(actions)


class UsableAfterClose(batch.Batch):
    """Steps and resets its closed sub-envs."""

    def require_open(self):
        pass


class StepAfterCloseSegfaults(batch.Batch):
    """A step after close dies of a segmentation fault, as on reading an unmapped buffer."""

    def step(self, actions):
        if self.closed:
            signal.raise_signal(signal.SIGSEGV)
        return super().step(actions)


class CloseSkipsLastRow(batch.Batch):
    """Close never reaches the last of several rows."""

    def close_extras(self, **kwargs):
        for env in self.envs[:-1] or self.envs:
            env.close()


class SecondCloseRaises(batch.Batch):
    """A second close raises."""

    def close(self, **kwargs):
        self.require_open()
        super().close()


# Bounded, so that a long check leaks a few processes and not thousands.
_PARKED = collections.deque(maxlen=4)


class CloseLeaksWorker(correct.WorkerProcesses):
    """Close leaves the last worker process running."""

    def stop_workers(self):
        _PARKED.append(self.workers.pop())
        super().stop_workers()


class CallResultsReversed(batch.Batch):
    """Calls and attribute reads return the rows' answers last first."""

    def call(self, name, *args, **kwargs):
        return super().call(name, *args, **kwargs)[::-1]


class SetAttrGivesEveryRowTheList(batch.Batch):
    """`set_attr` gives each row the whole list and not its own entry."""

    def set_attr(self, name, values):
        if isinstance(values, (list, tuple)):
            self.require_width(values, "values")
        super().set_attr(name, [values] * self.num_envs)


class StepErrorHangs(batch.Batch):
    """When a sub-env's step raises, the caller waits for ever for its result."""

    def advance(self, row, action):
        with contextlib.suppress(Exception):
            return super().advance(row, action)
        threading.Event().wait()


class _AllowsSurplus(batch.Batch):
    surplus = None

    def require_width(self, values, what):
        if what != self.surplus or len(values) < self.num_envs:
            super().require_width(values, what)


class SurplusSeedsIgnored(_AllowsSurplus):
    """A list of seeds that is too long is cut to fit."""

    surplus = "seeds"


class ShortMaskPadded(batch.Batch):
    """A mask that is too short is taken to leave out the last rows."""

    def masked_rows(self, mask):
        return super().masked_rows(np.pad(mask, (0, max(0, self.num_envs - len(mask)))))


class ErrorLosesItsMessage(batch.Batch):
    """An error in a sub-env's step arrives as the end of a pipe, with no word of the cause."""

    def advance(self, row, action):
        try:
            return super().advance(row, action)
        except RuntimeError:
            raise EOFError from None


class TypeErrorInResetRetried(batch.Batch):
    """Any `TypeError` is taken for a sub-env with the old API, and reset is called again."""

    def restart(self, row, seed=None, options=None):
        try:
            return super().restart(row, seed, options)
        except TypeError:
            return super().restart(row)


class FailedRowsLeftOut(batch.Batch):
    """A row whose constructor raises is skipped, so the batch is narrower than was asked."""

    def build(self, env_fns):
        envs = []
        for env_fn in env_fns:
            with contextlib.suppress(RuntimeError):
                envs.append(env_fn())
        return envs


class AutoresetBypassesWrappers(batch.Batch):
    """An autoreset restarts the innermost env."""

    def autoreset(self, row):
        observation, info = self.envs[row].unwrapped.reset()
        self.record(row, observation)
        return self.own_info(info)


class AttributesStopAtTheWrapper(batch.Batch):
    """Attributes are read from the outermost layer of a sub-env, and written to it."""

    def get_attr(self, name):
        return [getattr(env, name, None) for env in self.envs]

    def set_attr(self, name, values):
        for env, value in zip(self.envs, values, strict=True):
            setattr(env, name, value)


class SetAttrZipsItsValues(batch.Batch):
    """A write takes whatever number of values there are."""

    def set_attr(self, name, values):
        each = values if isinstance(values, list) else [values] * self.num_envs
        for env, value in zip(self.envs, each, strict=False):
            env.set_wrapper_attr(name, value)


class CallWaitsToBeRead(batch.Batch):
    """A call returns a generator, so it reaches no row unless its answers are read."""

    def call(self, name, *args, **kwargs):
        return (self.call_row(row, name, args, kwargs) for row in self.rows)
