"""What a loop stores: each step that happened, once, as it happened."""

from vecspec.spec.clause import MUST, SHOULD, Need, clause
from vecspec.spec.clauses.needs import SAME_REWARDS
from vecspec.spec.loop.review import Aspect
from vecspec.spec.loop.summary import reviewed
from vecspec.spec.traits import Autoreset

MAY_WAIT = Need("next-step autoreset", lambda t: t.autoreset in (Autoreset.NEXT_STEP, None))
MAY_LEND = Need("an env that may lend its buffers", lambda t: t.lends_buffers)


@clause("loop/runs-without-error", MUST, edition=2)
class RunsWithoutError:
    """A loop gives its batches without raising, hanging or crashing, however the episodes end.

    An episode of one step, or a step on which every row ends, comes sooner or later in a long run.

    Example: Every row ends on one step, and the loop raises as it takes the mean of the live rows.
    """

    judged = reviewed(Aspect.RUNNING)


@clause("loop/observation-was-acted-on", MUST, edition=2)
class ObservationWasActedOn:
    """The observation of an entry is one from which its row took a step.

    Otherwise the policy is credited with a choice in a state where it made none.

    Example: Under same-step autoreset, the loop goes on from the final observation, though the row
    has already restarted.
    """

    judged = reviewed(Aspect.OBSERVATION)


@clause("loop/restart-step-is-left-out", MUST, needs=[MAY_WAIT], edition=2)
class RestartStepIsLeftOut:
    """The step on which a next-step env only restarts a row is dropped, or marked as not valid.

    Its action is ignored and its reward is 0. Trained on, it leads from one episode's final
    observation to the next one's first, and spoils the value that a truncation bootstraps from.

    Example: A row ends at step 3. The loop stores the next step too: from the final observation to
    the new first one, with reward 0.
    """

    judged = reviewed(Aspect.RESTART)


@clause("loop/no-step-is-lost", MUST, edition=2)
class NoStepIsLost:
    """Every step that happened is trained on. A generator may hold a step back for a later batch.

    The steps that get lost are seldom a fair sample: they end an episode, or begin one.

    Example: The loop drops the step after each ending, though its env is same-step. No episode's
    first step is trained on.
    """

    judged = reviewed(Aspect.LOST)


@clause("loop/last-steps-are-valid", SHOULD, edition=2)
class LastStepsAreValid:
    """A batch does not mark the last steps of a row as not valid.

    They were paid for, and are never trained on. No target is wrong for it, and some libraries
    give them up on purpose, to call the critic only once.

    Example: `valid` is false on each row's last step, for which the critic has no next value.
    """

    judged = reviewed(Aspect.TAIL)


@clause("loop/no-step-is-doubled", MUST, edition=2)
class NoStepIsDoubled:
    """No step is stored twice, within a batch or across batches.

    It would weigh twice in the loss, and the second time under a policy that did not take it.

    Example: The last step of one batch is also the first of the next.
    """

    judged = reviewed(Aspect.DOUBLED)


@clause("loop/action-belongs-to-its-step", MUST, edition=2)
class ActionBelongsToItsStep:
    """The action of an entry is the one that was taken from its observation.

    Otherwise the gradient favours an action that earned nothing. A loop may store it one-hot, or
    as it was sampled, before it was clipped or squashed for the env.

    Example: The action is stored after the next one has been chosen, so each observation has the
    following step's action.
    """

    judged = reviewed(Aspect.ACTION, "actions")


@clause("loop/reward-belongs-to-its-step", MUST, needs=[SAME_REWARDS], edition=2)
class RewardBelongsToItsStep:
    """The reward of an entry is the one that its step paid.

    Otherwise another action gets the credit. A loop may scale all rewards by one positive factor,
    and may add a truncation's bootstrap to that step's reward.

    Example: The reward is stored at the top of the loop, so each entry has the reward of the step
    before.
    """

    judged = reviewed(Aspect.REWARD, "rewards")


@clause("loop/next-observation-follows-its-step", MUST, edition=2)
class NextObservationFollowsItsStep:
    """Within an episode, the next observation of an entry is the one that its step returned.

    Every target that is later made from the entry bootstraps from it.

    Example: `obs` is replaced after the entry is stored, so the entry's next observation equals its
    observation.
    """

    judged = reviewed(Aspect.NEXT_OBSERVATION, "next_observations")


@clause("loop/next-observation-is-the-final-one", MUST, edition=2)
class NextObservationIsTheFinalOne:
    """The next observation of an ending step is its episode's final observation.

    A same-step env returns the new episode's first observation there, and the final one aside.

    Example: A row is truncated under same-step autoreset, and the loop stores what `step` returned,
    and not `final_obs`.
    """

    judged = reviewed(Aspect.FINAL_OBSERVATION, "next_observations")


@clause("loop/stored-values-do-not-change", MUST, needs=[MAY_LEND], edition=2)
class StoredValuesDoNotChange:
    """What a loop has stored stays as it was, also when the env lends its buffers.

    Fast envs write each step's results over the last. A loop that keeps a reference then files
    each action under a later observation, with no error.

    Example: The loop appends the env's observation array to a list without a copy, and ends with
    the last observation in every place.
    """

    judged = reviewed(Aspect.KEPT)
