"""What a loop bootstraps from, as its targets or its `terminated` flags show it."""

from vecspec.spec.clause import MUST, SHOULD, clause
from vecspec.spec.loop.review import Aspect
from vecspec.spec.loop.summary import reviewed


@clause("loop/flags-belong-to-their-step", MUST, edition=2)
class FlagsBelongToTheirStep:
    """An ending takes effect at the step that returned its flags, and at no other.

    Flags that are one step off bootstrap through the real ending, and cut a live episode short.

    Example: A row terminates at step 5, and the returns are cut at step 6.
    """

    judged = reviewed(Aspect.FLAG, "targets", "terminated")


@clause("loop/termination-stops-the-bootstrap", MUST, edition=2)
class TerminationStopsTheBootstrap:
    """The target of a step that terminates its episode is its reward alone.

    Nothing follows a terminal state. To bootstrap through it makes failure look like living on.

    Example: A step terminates with reward 1, and the final observation's value is 10. With gamma
    0.9 its target is 10, and not 1.
    """

    judged = reviewed(Aspect.TERMINATION, "targets", "terminated")


@clause("loop/termination-outranks-truncation", MUST, edition=2)
class TerminationOutranksTruncation:
    """A step that is both terminated and truncated does not bootstrap.

    The state is terminal, whether or not the limit fell on the same step.

    Example: A row falls on its last allowed step, and the loop adds the final observation's value
    because `truncated` is set.
    """

    judged = reviewed(Aspect.BOTH_FLAGS, "targets", "terminated")


@clause("loop/truncation-bootstraps", SHOULD, edition=2)
class TruncationBootstraps:
    """A step that is only truncated bootstraps.

    A time limit that counts as a death teaches that ordinary states are worth nothing. It is a
    SHOULD because some tasks do end at their limit, and show the time left.

    Example: A step is truncated with reward 1, and the final observation's value is 10. With gamma
    0.9 its target is 1, and not 10.
    """

    judged = reviewed(Aspect.TRUNCATION, "targets", "terminated")


@clause("loop/bootstrap-is-from-the-final-observation", MUST, edition=2)
class BootstrapIsFromTheFinalObservation:
    """A truncated step that bootstraps does so once, from its own episode's final observation.

    The new episode's first observation, or another row's final one, says nothing of what this
    episode would still have earned.

    Example: A truncated step's target uses the value of the new episode's first observation.
    """

    judged = reviewed(Aspect.BOOTSTRAP, "targets")


@clause("loop/bootstrap-is-not-approximated", SHOULD, edition=2)
class BootstrapIsNotApproximated:
    """The value of the observation before a truncated step does not stand in for the final one's.

    Some libraries choose this where the env gives no final observation. It is close only while a
    step changes the value little.

    Example: A step from a state worth 8 to a final one worth 10 is truncated, and its target uses
    the 8.
    """

    judged = reviewed(Aspect.APPROXIMATION, "targets")


@clause("loop/trace-stops-at-an-ending", MUST, edition=2)
class TraceStopsAtAnEnding:
    """No return or trace runs across the end of an episode, terminated or truncated.

    Otherwise an episode's last actions are credited with what the next episode earns.

    Example: GAE's running sum is cut at terminations alone, so a truncated step's advantage
    includes the next episode's.
    """

    judged = reviewed(Aspect.TRACE, "targets")


@clause("loop/last-step-bootstraps", MUST, edition=2)
class LastStepBootstraps:
    """Where a batch ends within an episode, its last step bootstraps from what follows it.

    The end of a batch is no event in the task, and the error reaches each step before it.

    Example: A batch of 128 steps ends in the middle of an episode, and the target of its last step
    is the reward alone.
    """

    judged = reviewed(Aspect.LAST_STEP, "targets")


@clause("loop/target-is-the-lambda-return", MUST, edition=2)
class TargetIsTheLambdaReturn:
    """Within an episode, a target is the λ-return for the loop's `gamma` and `lam`.

    That is `reward + gamma * ((1 - lam) * next value + lam * next target)`, which equals GAE's
    advantage plus the value. Where `lam` is 1, an n-step return with one n throughout is right too.

    Example: The loop reports `lam` 0.95, and decays its running sum by `lam` where it should by
    `gamma * lam`.
    """

    judged = reviewed(Aspect.RETURN, "targets")
