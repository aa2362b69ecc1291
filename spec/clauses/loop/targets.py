"""What a loop bootstraps from, as its targets or its `terminated` flags show it."""

from vecspec.spec.clause import MUST, SHOULD, clause
from vecspec.spec.loop.review import Aspect
from vecspec.spec.loop.summary import reviewed


@clause("loop/flags-belong-to-their-step", MUST, edition=2)
class FlagsBelongToTheirStep:
    """An ending takes effect at the step that returned its flags, and at no other.

    Flags that are one step off bootstrap through the real ending, and cut a live episode short.
    """

    judged = reviewed(Aspect.FLAG, "targets", "terminated")


@clause("loop/termination-stops-the-bootstrap", MUST, edition=2)
class TerminationStopsTheBootstrap:
    """The target of a step that terminates its episode is its reward alone.

    Nothing follows a terminal state. To bootstrap through it makes failure look like living on.
    """

    judged = reviewed(Aspect.TERMINATION, "targets", "terminated")


@clause("loop/termination-outranks-truncation", MUST, edition=2)
class TerminationOutranksTruncation:
    """A step that is both terminated and truncated does not bootstrap.

    The state is terminal, whether or not the limit fell on the same step.
    """

    judged = reviewed(Aspect.BOTH_FLAGS, "targets", "terminated")


@clause("loop/truncation-bootstraps", SHOULD, edition=2)
class TruncationBootstraps:
    """A step that is only truncated bootstraps.

    A time limit that counts as a death teaches that ordinary states are worth nothing. It is a
    SHOULD because some tasks do end at their limit, and show the time left.
    """

    judged = reviewed(Aspect.TRUNCATION, "targets", "terminated")


@clause("loop/bootstrap-is-from-the-final-observation", MUST, edition=2)
class BootstrapIsFromTheFinalObservation:
    """A truncated step that bootstraps does so once, from its own episode's final observation.

    The new episode's first observation, or another row's final one, says nothing of what this
    episode would still have earned.
    """

    judged = reviewed(Aspect.BOOTSTRAP, "targets")


@clause("loop/bootstrap-is-not-approximated", SHOULD, edition=2)
class BootstrapIsNotApproximated:
    """The value of the observation before a truncated step does not stand in for the final one's.

    Some libraries choose this where the env gives no final observation. It is close only while a
    step changes the value little.
    """

    judged = reviewed(Aspect.APPROXIMATION, "targets")


@clause("loop/trace-stops-at-an-ending", MUST, edition=2)
class TraceStopsAtAnEnding:
    """No return or trace runs across the end of an episode, terminated or truncated.

    Otherwise an episode's last actions are credited with what the next episode earns.
    """

    judged = reviewed(Aspect.TRACE, "targets")


@clause("loop/last-step-bootstraps", MUST, edition=2)
class LastStepBootstraps:
    """Where a batch ends within an episode, its last step bootstraps from what follows it.

    The end of a batch is no event in the task, and the error reaches each step before it.
    """

    judged = reviewed(Aspect.LAST_STEP, "targets")


@clause("loop/target-is-the-lambda-return", MUST, edition=2)
class TargetIsTheLambdaReturn:
    """Within an episode, a target is the λ-return for the loop's `gamma` and `lam`.

    That is `reward + gamma * ((1 - lam) * next value + lam * next target)`, which equals GAE's
    advantage plus the value. Where `lam` is 1, an n-step return with one n throughout is right too.
    """

    judged = reviewed(Aspect.RETURN, "targets")
