"""Training loops with one mistake each. `BROKEN` says under which autoreset modes it shows, the
clauses that it fails, and words of the first one's message."""

import numpy as np

from gallery.loops.rollouts import OnPolicy, Replay

NEXT, SAME = ("next-step",), ("same-step",)
BROKEN = {}


def fails(clauses, words, modes=NEXT + SAME):
    def register(loop):
        BROKEN[loop] = modes, [f"loop/{name}" for name in clauses.split()], words
        return loop

    return register


def later(array):
    return np.concatenate([np.zeros_like(array[:1]), array[:-1]])


def earlier(array):
    return np.concatenate([array[1:], array[-1:]])


@fails("runs-without-error", "KeyError", NEXT)
class ExpectsFinalObservations(Replay):
    def onward(self, data):
        return {}["final_obs"] if self.waits else data.finals


@fails("observation-was-acted-on", "observations are one step off")
class StoresTheObservationAfter(OnPolicy):
    def batch(self, data):
        return super().batch(data) | {"observations": data.returned}


@fails("observation-was-acted-on", "no probe returned")
class LeavesASlotUnwritten(Replay):
    def batch(self, data):
        data.observations[-1] = 0
        return super().batch(data)


@fails("observation-was-acted-on", "starts from the final observation", SAME)
class GoesOnFromTheFinalObservation(Replay):
    def step(self):
        record = super().step()
        self.observations = record["finals"]
        return record


@fails("observation-was-acted-on", "never moves on")
class ActsOnTheFirstObservation(OnPolicy):
    def step(self):
        record = super().step()
        self.observations = record["observations"]
        return record


@fails("restart-step-is-left-out", "restart step is trained on", NEXT)
class TrainsOnRestarts(OnPolicy):
    def valid(self, data):
        return np.ones_like(data.ended)


@fails("restart-step-is-left-out", "restart step is trained on", NEXT)
class ForgetsRestartsBetweenBatches(Replay):
    def valid(self, data):
        return ~later(data.ended)


@fails("no-step-is-lost restart-step-is-left-out", "steps that end an episode", NEXT)
class MasksTheEndingStep(Replay):
    def valid(self, data):
        return ~data.ended


@fails("no-step-is-lost", "first step of an episode", SAME)
class MasksRestartsThatAreNone(OnPolicy):
    def valid(self, data):
        return ~data.began


@fails("no-step-is-lost", "between batches")
class DropsTheLastStep(OnPolicy):
    def batch(self, data):
        stored = super().batch(data)
        return {key: one[:-1] if np.ndim(one) else one for key, one in stored.items()}


@fails("last-steps-are-valid", "`valid` leaves it out", SAME)
class MasksTheLastStep(OnPolicy):
    def valid(self, data):
        return np.ones_like(data.ended).cumsum(0) < len(data.ended)


@fails("no-step-is-lost", "no batch holds it")
class DropsTheLastRow(Replay):
    def batch(self, data):
        return {key: column[:, :-1] for key, column in super().batch(data).items()}


@fails("no-step-is-lost", "`valid` leaves it out", NEXT)
class KnowsRestartsByTheirReward(OnPolicy):
    def valid(self, data):
        return data.rewards != 0


@fails("no-step-is-doubled no-step-is-lost", "and again in batch 2", SAME)
class BeginsEachBatchWithAStaleObservation(Replay):
    def batch(self, data):
        self.observations = data.observations[-1]
        return super().batch(data)


@fails("no-step-is-doubled", "in batch 1, and again in batch 2")
class RepeatsTheLastStep(Replay):
    last = None

    def batch(self, data):
        stored, last = super().batch(data), self.last
        self.last = stored
        return {k: np.concatenate([last[k][-1:], v]) for k, v in stored.items()} if last else stored


@fails("action-belongs-to-its-step", "one step off: each entry has that of the step before")
class StoresThePreviousAction(OnPolicy):
    def batch(self, data):
        return super().batch(data) | {"actions": later(data.actions)}


@fails("action-belongs-to-its-step", "was given the action")
class FlattensActionsByRow(Replay):
    def batch(self, data):
        return super().batch(data) | {"actions": data.actions.T.reshape(data.actions.shape)}


@fails("reward-belongs-to-its-step", "one step off: each entry has that of the step after")
class LearnsFromTheNextReward(OnPolicy):
    def batch(self, data):
        data.rewards = earlier(data.rewards)
        return super().batch(data)


@fails("reward-belongs-to-its-step", "Its entry has 0")
class ZeroesTheLastReward(OnPolicy):
    def batch(self, data):
        data.rewards *= ~data.ended
        return super().batch(data)


@fails("next-observation-follows-its-step", "in place of the one that the step returned")
class NeverMovesOn(Replay):
    def onward(self, data):
        return data.observations


@fails("next-observation-is-the-final-one", "the new episode's first", SAME)
class StoresTheResetObservation(Replay):
    def onward(self, data):
        return data.returned


@fails("flags-belong-to-their-step", "one step late")
class StoresFlagsLate(Replay):
    def stops(self, data):
        return later(data.terminated)


@fails("flags-belong-to-their-step", "one step late")
class MasksWithTheFlagsBefore(OnPolicy):
    def stops(self, data):
        return data.began

    cuts = stops


@fails("flags-belong-to-their-step", "one step early")
class MasksWithTheFlagsAfter(OnPolicy):
    def stops(self, data):
        return earlier(data.ended)

    cuts = stops


@fails("flags-belong-to-their-step", "is marked as terminated")
class StopsEveryRowWithOne(Replay):
    def stops(self, data):
        return data.terminated | (data.terminated.any(1, keepdims=True) & ~data.ended)


@fails("flags-belong-to-their-step", "the reward alone, as if the episode had ended")
class StopsEveryRowsBootstrapWithOne(OnPolicy):
    def stops(self, data):
        others = data.terminated[:, :1] & ~data.ended
        others[-1] = False
        return data.terminated | others

    def cuts(self, data):
        return data.ended | self.stops(data)


@fails("termination-stops-the-bootstrap", "bootstraps through the termination")
class BootstrapsThroughTerminations(OnPolicy):
    def stops(self, data):
        return np.zeros_like(data.ended)


@fails("termination-stops-the-bootstrap", "bootstraps through the termination")
class OneStepThroughTerminations(BootstrapsThroughTerminations):
    lam = 0.0

    def learned(self, data):
        return super().learned(data) | {"lam": 0}


@fails("termination-stops-the-bootstrap", "only on a batch's last step")
class ForgetsTheLastFlags(OnPolicy):
    def stops(self, data):
        return np.concatenate([data.terminated[:-1], np.zeros_like(data.ended[:1])])


@fails("termination-stops-the-bootstrap", "It should be the reward alone")
class PunishesTerminations(OnPolicy):
    def bootstraps(self, data):
        return super().bootstraps(data) - data.terminated


@fails("termination-outranks-truncation", "was truncated as well")
class BootstrapsWheneverTruncated(OnPolicy):
    def stops(self, data):
        return data.terminated & ~data.truncated


@fails("termination-outranks-truncation", "is not marked as terminated")
class ClearsTheFlagWheneverTruncated(Replay):
    stops = BootstrapsWheneverTruncated.stops


@fails("truncation-bootstraps", "which is the reward alone")
class TakesALimitForDeath(OnPolicy):
    def stops(self, data):
        return data.ended


@fails("truncation-bootstraps", "does not bootstrap")
class StoresDone(Replay):
    stops = TakesALimitForDeath.stops


@fails("truncation-bootstraps", "`valid` leaves it out")
class LeavesTruncationsUntrained(OnPolicy):
    def valid(self, data):
        return super().valid(data) & (data.terminated | ~data.truncated)


@fails("bootstrap-is-from-the-final-observation", "the new episode's first observation", SAME)
class BootstrapsFromTheReset(OnPolicy):
    onward = StoresTheResetObservation.onward


@fails("bootstrap-is-from-the-final-observation", "of another episode")
class GivesAllRowsOneFinalObservation(OnPolicy):
    def onward(self, data):
        for finals, ended in zip(data.finals, data.ended, strict=True):
            finals[ended] = finals[ended.argmax()]
        return data.finals


@fails("bootstrap-is-from-the-final-observation", "twice")
class BootstrapsTwice(OnPolicy):
    def batch(self, data):
        timed_out = data.truncated & ~data.terminated
        data.rewards += self.gamma * self.value(data.finals) * timed_out
        return super().batch(data)


@fails("bootstrap-is-from-the-final-observation", "With the final observation's value")
class ForgetsToDiscountTheFinalValue(OnPolicy):
    def bootstraps(self, data):
        return super().bootstraps(data) / np.where(data.truncated, self.gamma, 1)


@fails("bootstrap-is-not-approximated", "the observation before the step")
class BootstrapsFromTheStepBefore(OnPolicy):
    def onward(self, data):
        return np.where(data.ended[..., None], data.observations, data.finals)


@fails("trace-stops-at-an-ending", "the trace runs across the ending")
class TracesAcrossTruncations(OnPolicy):
    def cuts(self, data):
        return data.terminated


@fails("trace-stops-at-an-ending", "the trace runs across the ending", NEXT)
class TracesAcrossDroppedRestarts(TracesAcrossTruncations):
    def batch(self, data):
        stored = super().batch(data)
        return {key: one[stored["valid"]] if np.ndim(one) else one for key, one in stored.items()}


@fails("trace-stops-at-an-ending", "draws on what follows the ending", SAME)
class AddsTheNextEpisodesReward(OnPolicy):
    def bootstraps(self, data):
        following = np.concatenate([data.rewards[1:], np.zeros_like(data.rewards[:1])])
        return super().bootstraps(data) + following * data.ended


@fails("last-step-bootstraps", "which is the reward alone")
class EndsEveryEpisodeWithTheBatch(OnPolicy):
    def bootstraps(self, data):
        values = super().bootstraps(data)
        values[-1] *= data.ended[-1]
        return values


@fails("last-step-bootstraps", "the observation before the step")
class BootstrapsTheBatchFromAStaleValue(OnPolicy):
    def onward(self, data):
        going = ~data.ended[-1]
        data.finals[-1, going] = data.observations[-1, going]
        return data.finals


@fails("target-is-the-lambda-return", "fit gamma 0.99 and lam 0.9596")
class ForgetsGammaInTheTrace(OnPolicy):
    lam = 0.95 / 0.99


@fails("target-is-the-lambda-return", "advantages")
class ReturnsAdvantages(OnPolicy):
    def targets(self, data):
        return super().targets(data) - self.value(data.observations)


@fails("target-is-the-lambda-return", "The trace is cut here")
class CutsEveryRowsTraceWithOne(OnPolicy):
    def cuts(self, data):
        return data.ended.any(1, keepdims=True)


@fails("target-is-the-lambda-return", "With gamma 0.99 and lam 0.95")
class NormalisesBeforeAddingTheValue(OnPolicy):
    def targets(self, data):
        values = self.value(data.observations)
        advantages = super().targets(data) - values
        return (advantages - advantages.mean()) / advantages.std() + values


@fails("stored-values-do-not-change", "lends its buffers")
class KeepsWhatItIsLent(OnPolicy):
    def keep(self, array):
        return array


@fails("stored-values-do-not-change", "lends its buffers")
class KeepsLentRewards(Replay):
    def keep(self, array):
        return array if array.dtype == np.float64 else array.copy()


@fails("stored-values-do-not-change", "changed after they were stored")
class ReusesItsActionArray(Replay):
    def act(self):
        self.actions = getattr(self, "actions", super().act())
        self.actions[:] = super().act()
        return self.actions


@fails("stored-values-do-not-change", "changed after they were stored")
class ReusesItsObservationArray(Replay):
    def step(self):
        kept, record = self.observations, super().step()
        kept[:], self.observations = self.observations, kept
        return record


# Several mistakes at once.


@fails(
    "restart-step-is-left-out truncation-bootstraps",
    "With same-step autoreset, the loop would be right",
    NEXT,
)
class WrittenForOldGym(TrainsOnRestarts, TakesALimitForDeath):
    pass


@fails("bootstrap-is-from-the-final-observation no-step-is-lost", "With next-step autoreset", SAME)
class WrittenForNextStep(MasksRestartsThatAreNone, BootstrapsFromTheReset):
    pass


@fails(
    "trace-stops-at-an-ending termination-stops-the-bootstrap "
    "bootstrap-is-from-the-final-observation",
    "the trace runs across the ending",
    SAME,
)
class IgnoresEndings(BootstrapsThroughTerminations, BootstrapsFromTheReset):
    cuts = BootstrapsThroughTerminations.stops


@fails(
    "truncation-bootstraps target-is-the-lambda-return last-step-bootstraps "
    "action-belongs-to-its-step",
    "which is the reward alone",
)
class FourMistakes(
    TakesALimitForDeath,
    ForgetsGammaInTheTrace,
    EndsEveryEpisodeWithTheBatch,
    StoresThePreviousAction,
):
    pass
