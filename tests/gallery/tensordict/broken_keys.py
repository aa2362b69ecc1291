"""TensorDict subjects that get groups, the policy's entries, the batch lock or a state wrong."""

from tensordict import TensorDict

from gallery.tensordict.batch import Batch, by_row, is_lazy
from vecspec.adapters.reference_batched import BatchedEnvAdapter


class NestedRewardIsShared(Batch):
    """Where a reward has no action beside it, each agent is paid its group's mean."""

    def step_and_maybe_reset(self, tensordict):
        transition, state = super().step_and_maybe_reset(tensordict)
        for key in self.reward_keys:
            if isinstance(key, tuple) and (*key[:-1], "action") not in self.action_keys:
                reward = transition["next"].get(key)
                reward.copy_(reward.mean(-2, keepdim=True))
        return transition, state


class RolloutFlattensGroups(Batch):
    """The rollout is rebuilt from its leaves, so every group gets the root's batch size."""

    def rollout(self, *arguments, **keywords):
        data = super().rollout(*arguments, **keywords)
        return data if is_lazy(data) else TensorDict(data.to_dict(), data.batch_size, data.device)


class RewardGroupIsLeftAtTheRoot(Batch):
    """Dropping a deep reward from the state leaves its empty group under the wrong parent."""

    def step_and_maybe_reset(self, tensordict):
        transition, state = super().step_and_maybe_reset(tensordict)
        if len(key := self.reward_keys[0]) == 3 and isinstance(key, tuple):
            state[key[1]] = TensorDict(batch_size=state.batch_size)
        return transition, state


class OneElementRestartsItsRow(Batch):
    def step_and_maybe_reset(self, tensordict):
        if len(self.batch_size) == 1 or not self.batch_size.numel():
            return super().step_and_maybe_reset(tensordict)

        def whole_rows(outcome):
            done = outcome["done"]
            return by_row(done).reshape(-1, *[1] * (done.ndim - 1)).expand_as(done)

        return self.step_and_reset(tensordict, whole_rows)


class TakesTheMaximumOfNoFlags(Batch):
    def step(self, tensordict):
        transition = super().step(tensordict)
        if "done" in self.done_keys:
            self._any_ended = transition["next", "done"].max()
        return transition


class RecurrentStateIsNotPromoted(Batch):
    def step_and_maybe_reset(self, tensordict):
        transition, state = super().step_and_maybe_reset(tensordict)
        written = tensordict.get("next", None)
        return transition, state if written is None else state.exclude(*written.keys(True, True))


class ResetKeepsNestedRecurrentState(Batch):
    """Only the entries at the root are zeroed."""

    def step_and_maybe_reset(self, tensordict):
        transition, state = super().step_and_maybe_reset(tensordict)
        if (written := tensordict.get("next", None)) is not None:
            state.update(written.select(*(k for k in written.keys(True, True) if type(k) is tuple)))
        return transition, state


class StateHoldsOnlyDeclaredKeys(Batch):
    def step_and_maybe_reset(self, tensordict):
        transition, state = super().step_and_maybe_reset(tensordict)
        if is_lazy(state):
            return transition, state
        written = transition["next"].keys(True, True)
        return transition, state.select(*written, strict=False)


class RolloutKeepsOnlySharedKeys(Batch):
    def rollout(self, *arguments, **keywords):
        data = super().rollout(*arguments, **keywords)
        if is_lazy(data):
            rows = [row["next"] for row in data.unbind(0)]
            shared = set.intersection(*(set(row.keys()) for row in rows))
            for row in rows:
                row.select(*shared, inplace=True)
        return data


class LockIsAPlainAttribute(Batch):
    batch_locked = True


class ClaimsToBeUnlocked(Batch):
    batch_locked = property(lambda self: False)


class BroadcastsOneRow(Batch):
    def step(self, tensordict):
        return super().step(
            tensordict.expand(self.batch_size) if not tensordict.ndim else tensordict
        )


class _ModelWithOneBatchDimension(BatchedEnvAdapter):
    def stateless(self, dynamics, width):
        def summing_the_wrong_way(observation, action):
            following, reward = dynamics(observation, action)
            return following, reward.flip(0) if observation.ndim > 2 else reward

        return super().stateless(summing_the_wrong_way, width)


def model_mixes_up_rewards(td_env_fns):
    return _ModelWithOneBatchDimension(Batch(td_env_fns))


class _AlwaysLockedTransform(BatchedEnvAdapter):
    def transformed(self, env):
        transformed = super().transformed(env)
        transformed.__class__ = type("Locked", (type(transformed),), {"batch_locked": True})
        return transformed


def transform_is_always_locked(td_env_fns):
    return _AlwaysLockedTransform(Batch(td_env_fns))


class StateDictLoadsFirstRowIntoAll(Batch):
    def load_state_dict(self, state_dict):
        rows = state_dict["rows"]
        super().load_state_dict({**state_dict, "rows": rows[:1] * len(rows)})


class StateDictLoadsRowsSortedAsText(Batch):
    def load_state_dict(self, state_dict):
        rows = state_dict["rows"]
        order = sorted(range(len(rows)), key=str)
        super().load_state_dict({**state_dict, "rows": [rows[row] for row in order]})


class LoadKeepsTheLastObservations(Batch):
    """What a masked reset returns for the other rows is not restored."""

    def load_state_dict(self, state_dict):
        super().load_state_dict({**state_dict, "state": self.state_dict()["state"]})


class TruncationKeepsRecurrentState(Batch):
    def step_and_maybe_reset(self, tensordict):
        transition, state = super().step_and_maybe_reset(tensordict)
        if (written := tensordict.get("next", None)) is not None:
            cut = transition["next", "truncated"]
            for key, value in written.items(True, True):
                state[key] = value.where(cut, state[key])
        return transition, state
