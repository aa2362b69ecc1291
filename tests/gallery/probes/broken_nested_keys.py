"""Faults in how leaves of observations and actions travel, and valid spaces that are refused."""

import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gallery.probes import batch, meant


class DictLeavesTakenByPosition(batch.Batch):
    """Like leaves of a Dict observation are matched to keys by the order they arrive in."""

    def record(self, row, observation):
        space = self.single_observation_space
        if isinstance(space, spaces.Dict):
            kinds = {key: (type(part), part.shape, part.dtype) for key, part in space.items()}
            arrived = {
                kind: [k for k in observation if kinds[k] == kind] for kind in kinds.values()
            }
            observation = {
                key: observation[key if kind[1] is None else arrived[kind].pop(0)]
                for key, kind in kinds.items()
            }
        super().record(row, observation)


class LeavesReadInMemoryOrder(batch.Batch):
    """A leaf in Fortran order is read as if it were in C order."""

    def own_leaf(self, space, leaf):
        if isinstance(leaf, np.ndarray):
            leaf = leaf.ravel("K").reshape(leaf.shape)
        return super().own_leaf(space, leaf)


class LargeIntegersRounded(batch.Batch):
    """int64 observations pass through float64, which rounds those beyond 2**53."""

    def own_leaf(self, space, leaf):
        if isinstance(space, spaces.Box) and space.dtype == np.int64:
            with np.errstate(invalid="ignore"):
                leaf = np.asarray(leaf, np.float64).astype(np.int64)
        return super().own_leaf(space, leaf)


class SingleRowRewardSqueezed(batch.Batch):
    """With one row, the rewards lose their batch axis."""

    def rewards(self, rewards):
        return super().rewards(rewards).squeeze()


class SquareLeavesTransposed(batch.Batch):
    """The batch axis is guessed from sizes, so a vector as long as the batch is transposed."""

    def stack(self, space, *leaves):
        stacked = super().stack(space, *leaves)
        return stacked.T.copy() if space.shape == (self.num_envs,) else stacked


class LastLeafStaleAfterAutoreset(batch.Batch):
    """An autoreset leaves the last leaf of a Dict observation at its final value."""

    def autoreset(self, row):
        final = self.latest[row]
        info = super().autoreset(row)
        if isinstance(final, dict) and len(final) > 1:
            last = next(reversed(final))
            self.latest[row][last] = final[last]
        return info


class FinalObservationCastToFloat32(batch.SameStepBatch):
    """Box leaves of `final_obs` are float32, whatever the space says."""

    def final(self, row, outcome):
        def cast(space, leaf):
            with np.errstate(over="ignore"):
                return leaf.astype(np.float32) if isinstance(space, spaces.Box) else leaf

        final = batch.map_leaves(cast, self.single_observation_space, self.latest[row])
        return {**super().final(row, outcome), "final_obs": final}


class TextLosesLastCharacter(batch.Batch):
    """Text of the greatest length loses its last character to a terminator."""

    def own_leaf(self, space, leaf):
        if isinstance(space, spaces.Text):
            return leaf[: space.max_length - 1]
        return super().own_leaf(space, leaf)


class DiscreteActionsLoseStart(batch.Batch):
    """A Discrete action reaches its row as an index from 0, whatever the space's start."""

    def action_leaf(self, space, leaf):
        return leaf - space.start if isinstance(space, spaces.Discrete) else batch.own(leaf)


class LoneActionKeyUnwrapped(batch.Batch):
    """A Dict action with one key reaches its row as the bare leaf."""

    def action_for(self, row, actions):
        action = super().action_for(row, actions)
        return next(iter(action.values())) if type(action) is dict and len(action) == 1 else action


class TupleActionsShareLastLeaf(batch.Batch):
    """Every row gets row 0's value for the last leaf of a Tuple action."""

    def action_for(self, row, actions):
        action = super().action_for(row, actions)
        if isinstance(self.single_action_space, spaces.Tuple):
            return action[:-1] + super().action_for(0, actions)[-1:]
        return action


class BatchedSpaceForgetsStart(batch.Batch):
    """The batched space of a Discrete observation starts at 0, whatever the single one says."""

    def prepare(self):
        self.observation_space = self.widen(self.single_observation_space)

    def widen(self, space):
        if isinstance(space, spaces.Dict):
            return spaces.Dict([(key, self.widen(part)) for key, part in space.items()])
        if isinstance(space, spaces.Tuple):
            return spaces.Tuple([self.widen(part) for part in space])
        if isinstance(space, spaces.Discrete):
            return spaces.MultiDiscrete([space.n] * self.num_envs, dtype=space.dtype)
        return gym.vector.utils.batch_space(space, self.num_envs)


class _Refuses(batch.Batch):
    def check_spaces(self):
        super().check_spaces()
        for whole in (self.single_observation_space, self.single_action_space):
            for space in batch.subspaces(whole):
                if self.refuses(space, nested=space is not whole):
                    raise TypeError(f"cannot allocate a buffer for {space}")


class RefusesDict(_Refuses):
    """Raises on a Dict space."""

    def refuses(self, space, nested):
        return isinstance(space, spaces.Dict)


class RefusesTuple(_Refuses):
    """Raises on a Tuple space."""

    def refuses(self, space, nested):
        return isinstance(space, spaces.Tuple)


class RefusesNesting(_Refuses):
    """Raises on a Dict or Tuple inside another."""

    def refuses(self, space, nested):
        return nested and isinstance(space, (spaces.Dict, spaces.Tuple))


class RefusesMultiDiscreteAndBinary(_Refuses):
    """Raises on MultiDiscrete and MultiBinary spaces."""

    def refuses(self, space, nested):
        return isinstance(space, (spaces.MultiDiscrete, spaces.MultiBinary))


class RefusesFloat16(_Refuses):
    """Raises on a float16 Box."""

    def refuses(self, space, nested):
        return space.dtype == np.float16


class RefusesScalarBox(_Refuses):
    """Raises on a Box of shape ()."""

    def refuses(self, space, nested):
        return isinstance(space, spaces.Box) and not space.shape


class RefusesEmptyLeaves(_Refuses):
    """Raises on a leaf with no elements."""

    def refuses(self, space, nested):
        return 0 in (space.shape or ())


class RefusesListLeaves(batch.Batch):
    """Raises when a sub-env returns a list for a Box."""

    def own_leaf(self, space, leaf):
        if isinstance(space, spaces.Box) and space.shape:
            leaf = leaf.reshape(space.shape)
        return super().own_leaf(space, leaf)


class BoolLeavesBecomeBytes(batch.Batch):
    """A bool Box comes back as uint8."""

    def stack(self, space, *leaves):
        stacked = super().stack(space, *leaves)
        return stacked.astype(np.uint8) if space.dtype == bool else stacked


class Float64ActionsNarrowed(batch.Batch):
    """float64 actions reach the rows as float32."""

    def action_leaf(self, space, leaf):
        with np.errstate(over="ignore"):
            return np.float32(leaf) if space.dtype == np.float64 else batch.own(leaf)


class WorkersAnswerOutOfOrder(batch.Batch):
    """Observations are stacked in order of arrival, and the last of several rows comes first."""

    def stack(self, space, *leaves):
        return super().stack(space, leaves[-1], *leaves[:-1])


class ActionsWidenedToFloat64(batch.Batch):
    """float32 actions pass through a float64 buffer, and reach the rows in that dtype."""

    def action_leaf(self, space, leaf):
        return leaf.astype(np.float64) if space.dtype == np.float32 else batch.own(leaf)


class RewardDtypeFromFirstRow(batch.Batch):
    """The rewards take the type of the first row's, so an int there cuts the others."""

    def advance(self, row, action):
        observation, reward, *flags, info = self.envs[row].step(action)
        self.record(row, observation)
        return batch.Outcome(reward, *map(bool, flags), self.own_info(info))

    def rewards(self, rewards):
        return np.array(rewards, type(rewards[0]))


class FlagsAreBytes(batch.Batch):
    """The flags come straight out of a byte buffer."""

    def flags(self, terminated, truncated):
        return np.array(terminated, np.uint8), np.array(truncated, np.uint8)


class CloseObservationsNotResent(batch.Batch):
    """To save traffic, a leaf that is nearly what it was is not sent again."""

    def record(self, row, observation):
        old = self.latest[row]
        super().record(row, observation)
        if isinstance(old, np.ndarray) and np.allclose(old, self.latest[row]):
            self.latest[row] = old


class LargeLeavesCutShort(batch.Batch):
    """One read of a pipe is taken for the whole leaf, and the rest stays zero."""

    def own_leaf(self, space, leaf):
        leaf = super().own_leaf(space, leaf)
        if isinstance(leaf, np.ndarray):
            leaf.reshape(-1)[2**16 :] = 0
        return leaf


class TuplePositionsSortedAsText(batch.Batch):
    """Leaves cross under their position as a string, and "10" sorts before "2"."""

    def record(self, row, observation):
        if isinstance(observation, tuple):
            observation = tuple(observation[i] for i in sorted(range(len(observation)), key=str))
        super().record(row, observation)


class DottedKeysSplit(batch.Batch):
    """Keys are joined with a dot on the way, and split again at every dot."""

    def observations(self):
        stacked = super().observations()
        for key in [key for key in stacked if "." in key] if isinstance(stacked, dict) else ():
            outer, inner = key.split(".")
            stacked[outer] = {inner: stacked.pop(key)}
        return stacked


class LateRowsComeLast(batch.Batch):
    """Results are gathered as they arrive, which is in row order unless a row is slow."""

    def step_rows(self, actions):
        outcomes, late = [], []
        for row in self.rows:
            began = time.monotonic()
            outcomes.append(self.step_row(row, actions[row]))
            late.append(time.monotonic() - began > 0.05)
        self.latest = [self.latest[row] for row in sorted(self.rows, key=late.__getitem__)]
        return outcomes


class ActionsOnTheBoundsNudged(batch.Batch):
    """To keep `atanh` finite, an action on a bound is moved just inside."""

    def action_leaf(self, space, leaf):
        if isinstance(space, spaces.Box) and space.dtype == np.float32:
            return np.where(leaf == space.high, np.nextafter(leaf, 0), leaf)
        return super().action_leaf(space, leaf)


class ActionsClipped(batch.Batch):
    """Actions are clipped to their space, though nobody asked."""

    def action_leaf(self, space, leaf):
        if isinstance(space, spaces.Box):
            return np.asarray(np.clip(leaf, space.low, space.high))
        return super().action_leaf(space, leaf)


class ZeroRewardsNotWritten(batch.Batch):
    """`if reward:` guards the write, so a step that pays 0 shows the row's last reward."""

    def prepare(self):
        self.paid = [0.0] * self.num_envs

    def advance(self, row, action):
        outcome = super().advance(row, action)
        self.paid[row] = outcome.reward or self.paid[row]
        return outcome._replace(reward=self.paid[row])


class LargeRewardsClipped(batch.Batch):
    """A guard against overflow holds rewards within a million."""

    def rewards(self, rewards):
        given = super().rewards(rewards)
        return np.where(np.isfinite(given), given.clip(-1e6, 1e6), given)


class NanRewardsBecomeZero(batch.Batch):
    """A diverged simulation pays 0, and nobody hears of it."""

    def rewards(self, rewards):
        return np.nan_to_num(super().rewards(rewards), posinf=np.inf, neginf=-np.inf)


class RewardVectorsStackedByEntry(meant.RewardVectors):
    """Vectors of rewards are stacked along the wrong axis, and then reshaped to fit."""

    def rewards(self, rewards):
        stacked = super().rewards(rewards)
        return stacked.T.reshape(stacked.shape)


class ObservationsRowByRow(batch.Batch):
    """The rows' observations are never stacked."""

    def stack(self, space, *leaves):
        return tuple(map(batch.own, leaves))
