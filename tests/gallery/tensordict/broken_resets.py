"""TensorDict subjects that get a reset, a mask or a rollout wrong."""

import torch

from gallery.tensordict.batch import Batch, by_row, is_lazy, masks_in


class StepRestartsToo(Batch):
    """A plain step takes the path of `step_and_maybe_reset`, and drops the second result."""

    def step(self, tensordict):
        return self.step_and_maybe_reset(tensordict)[0]


class StateKeepsTruncated(Batch):
    """A restart clears `done` and `terminated`, and forgets the third flag."""

    def step_and_maybe_reset(self, tensordict):
        transition, state = super().step_and_maybe_reset(tensordict)
        if "truncated" in self.done_keys:
            state["truncated"] = transition["next", "truncated"].clone()
        return transition, state


class ResetOverwritesSharedObservation(Batch):
    """The state borrows the transition's observation, and a reset refills the borrowed tensor."""

    _borrowed = None

    def step_and_maybe_reset(self, tensordict):
        transition, state = super().step_and_maybe_reset(tensordict)
        if self.observation_keys == ["observation"] and not transition["next", "done"].any():
            self._borrowed = state["observation"] = transition["next", "observation"]
        return transition, state

    def reset(self, tensordict=None, **keywords):
        state = super().reset(tensordict, **keywords)
        if masks_in(tensordict) and tensordict.get("observation", 0) is self._borrowed:
            self._borrowed.copy_(state["observation"])
        return state


class ReturnsNestedMasks(Batch):
    """Only the mask at the root is taken out."""

    def reset(self, tensordict=None, **keywords):
        state = super().reset(tensordict, **keywords)
        for key in set(masks_in(tensordict)) - {"_reset"}:
            state[key] = tensordict[key].clone()
        return state


class NestedMaskWins(Batch):
    def reset(self, tensordict=None, **keywords):
        if len(masks := masks_in(tensordict)) > 1 and "_reset" in masks:
            nested = by_row(tensordict[next(key for key in masks if key != "_reset")])
            tensordict = tensordict.copy().set("_reset", tensordict["_reset"] | nested)
        return super().reset(tensordict, **keywords)


class RowsAreNotGivenTheMasks(Batch):
    """The right rows are reset, but wholly."""

    def reset(self, tensordict=None, **keywords):
        masks = masks_in(tensordict)
        if len(masks) > 1 and "_reset" not in masks:
            rows = by_row(torch.cat([by_row(tensordict[key]) for key in masks], 1))
            tensordict = tensordict.exclude(*masks).set("_reset", rows)
        return super().reset(tensordict, **keywords)


class MissingSiblingMaskMeansNone(Batch):
    def reset(self, tensordict=None, **keywords):
        if (masks := masks_in(tensordict)) and "_reset" not in masks:
            tensordict = tensordict.copy()
            for *group, done in self.nested_flags:
                tensordict.setdefault((*group, "_reset"), tensordict[*group, done] & False)
        return super().reset(tensordict, **keywords)


class NestedFlagRestartsLiveRow(Batch):
    """The root flag says whether to reset at all, and every flag then says which rows."""

    def step_and_maybe_reset(self, tensordict):
        if "done" not in self.done_keys or not self.nested_flags:
            return super().step_and_maybe_reset(tensordict)

        def rows(outcome):
            return (outcome["done"] | by_row(outcome[self.nested_flags[0]])) & outcome["done"].any()

        return self.step_and_reset(tensordict, rows)


class OnlyFirstDoneGroupIsWatched(Batch):
    def step_and_maybe_reset(self, tensordict):
        if "done" in self.done_keys or len(self.nested_flags) < 2:
            return super().step_and_maybe_reset(tensordict)
        transition = self.step(tensordict)
        state = self.promoted(transition)
        return transition, self.maybe_reset(state) if state[self.nested_flags[0]].any() else state


class NestedResetRenewsOnlyItsGroup(Batch):
    def step_and_maybe_reset(self, tensordict):
        transition, state = super().step_and_maybe_reset(tensordict)
        if "done" not in self.done_keys and "observation" in self.observation_keys:
            state["observation"] = transition["next", "observation"].clone()
        return transition, state


class DoneIsNotDerived(Batch):
    """A row that writes no `done` keeps the zero that its buffer started with."""

    _writes_done = True

    def altered(self, row):
        step = row._step

        def noting(tensordict):
            outcome = step(tensordict)
            self._writes_done = "done" in outcome or "terminated" not in outcome
            return outcome

        row._step = noting
        return row

    def step_and_maybe_reset(self, tensordict):
        if self.done_keys != ["done", "terminated"]:
            return super().step_and_maybe_reset(tensordict)
        return self.step_and_reset(tensordict, lambda o: o["done"].logical_and_(self._wrote()))

    def _wrote(self):
        return torch.tensor(self._writes_done)


class EmptyMaskRaises(Batch):
    """It takes the first of the rows to reset, and there is none."""

    def reset(self, tensordict=None, **keywords):
        if masks_in(tensordict) == ["_reset"]:
            self._first_row = tensordict["_reset"].nonzero()[0]
        return super().reset(tensordict, **keywords)


class RolloutIsTimeFirst(Batch):
    def rollout(self, *arguments, **keywords):
        return super().rollout(*arguments, **keywords).transpose(0, -1)


class RolloutStopsOnlyAtTermination(Batch):
    def rollout(self, max_steps, policy=None, *, break_when_any_done=True):
        data = super().rollout(max_steps, policy, break_when_any_done=break_when_any_done)
        if break_when_any_done and "truncated" in self.done_keys:
            ends = data["next", "truncated"]
            if not ends.is_meta and ends.any():
                return torch.cat([data, data[..., -1:]], -1)
        return data


class RolloutLosesFinalObservations(Batch):
    """To save memory, "next" is filled in from the following step."""

    def rollout(self, *arguments, **keywords):
        data = super().rollout(*arguments, **keywords)
        if self.observation_keys == ["observation"] and not is_lazy(data):
            data["next", "observation"][:, :-1] = data["observation"][:, 1:]
        return data


class RolloutStartsFromFinalObservations(Batch):
    """To save memory, the root is filled in from the step before."""

    def rollout(self, *arguments, **keywords):
        data = super().rollout(*arguments, **keywords)
        if self.observation_keys == ["observation"] and not is_lazy(data) and data.ndim == 2:
            data["observation"][:, 1:] = data["next", "observation"][:, :-1]
        return data


class RolloutRestartsRowsTogether(Batch):
    def rollout(self, max_steps, policy=None, *, break_when_any_done=True):
        if break_when_any_done or "done" not in self.done_keys or self.device.type == "meta":
            return super().rollout(max_steps, policy, break_when_any_done=break_when_any_done)
        state, steps = self.reset(), []
        for _ in range(max_steps):
            steps.append(self.step(policy(state)))
            ended = steps[-1]["next", "done"].any()
            state = self.reset() if ended else self.promoted(steps[-1])
        return torch.stack(steps, len(self.batch_size))


class LongRolloutRestartsEachChunk(Batch):
    def rollout(self, max_steps, policy=None, *, break_when_any_done=True):
        if break_when_any_done:
            return super().rollout(max_steps, policy)
        roll = super().rollout
        sizes = [min(128, max_steps - start) for start in range(0, max_steps, 128)]
        chunks = [roll(size, policy, break_when_any_done=False) for size in sizes]
        return chunks[0] if len(chunks) == 1 else torch.cat(chunks, -1)


class RolloutsShareOneBuffer(Batch):
    _buffer = None

    def rollout(self, *arguments, **keywords):
        data = super().rollout(*arguments, **keywords)
        if self._buffer is not None and self._buffer.shape == data.shape and not is_lazy(data):
            return self._buffer.update_(data).copy()
        self._buffer = data.copy()
        return data


class RolloutRepeatsTheSeed(Batch):
    _seed = None

    def set_seed(self, seed):
        self._seed = seed
        return super().set_seed(seed)

    def rollout(self, *arguments, **keywords):
        if self._seed is not None:
            self.set_seed(self._seed)
        return super().rollout(*arguments, **keywords)
