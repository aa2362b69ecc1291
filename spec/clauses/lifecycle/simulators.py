"""lifecycle: what array code and checkpoints get wrong."""

from __future__ import annotations

import copy
import pickle
from functools import partial
from typing import Any

from vecspec.spec.bench import Bench
from vecspec.spec.clause import MUST, ON_BATCHES, SHOULD, clause, driven
from vecspec.spec.clauses import needs
from vecspec.spec.clauses.lifecycle.misuse import WRONG_LENGTH, accepts, try_step, wrong_lengths
from vecspec.spec.probes.teams import solo
from vecspec.spec.probes.tensordict.roles import SAVED_POSITIONS
from vecspec.spec.teams.drills import (
    NEEDS,
    PLAIN,
    examined,
    require_controls,
    require_none,
    require_sound,
    reset_middle_row,
    takes_as_gymnasium,
)
from vecspec.spec.verdicts import Basis, Blocked, NotExercised, Unsupported


def _masks_work(bench: Bench) -> bool:
    try:
        require_controls(bench, [(PLAIN, reset_middle_row)])
    except NotExercised:
        return False
    return True


def _holds_the_rows(saved: Any) -> bool:
    try:
        return SAVED_POSITIONS.encode() in pickle.dumps(saved)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise NotExercised(f"its state dict cannot be read: {error}") from None


@clause("lifecycle/one-action-is-not-broadcast", SHOULD, needs=[needs.CLOSED])
class OneActionIsNotBroadcast:
    """A simulator refuses a batch of one action, and does not give it to every row.

    Array code does that unless it checks, so a policy that returns one row goes unnoticed. Some
    regard it as a convenience.

    Example: Four rows are given actions of shape `(1, 12)`, and all four take that action.
    """

    @driven(Basis.SINGLE_RUN, serves=ON_BATCHES)
    def check(bench: Bench) -> None:
        def takes(length: int) -> bool:
            return accepts(bench, partial(try_step, width=length, blame=WRONG_LENGTH))

        if bench.rows == 1:
            raise NotExercised("there is only one row")
        if any(map(takes, wrong_lengths(bench.rows))):
            raise Blocked
        accepted = accepts(bench, partial(try_step, width=1))
        bench.require(not accepted, f"A step with 1 action for {bench.rows} rows was accepted.")


@clause("lifecycle/state-dict-round-trips", MUST, needs=NEEDS)
class StateDictRoundTrips:
    """After `load_state_dict`, every row goes on from where it was at `state_dict`.

    A run that is resumed from a checkpoint otherwise pairs stored observations with rows that are
    somewhere else.

    Example: A state dict is saved at step 5 and loaded at step 9. The next step is step 10, and not
    step 6.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        width = 11  # row 10 sorts before row 2
        teams = [solo((2, 5, 3)[row % 3]) for row in range(width)]
        with examined(bench, teams) as run:
            if not all(hasattr(run.env, name) for name in ("state_dict", "load_state_dict")):
                raise Unsupported("needs state_dict and load_state_dict")
            run.reset()
            for _ in range(3):
                run.step_and_maybe_reset()
            with run.calling("state_dict"):
                saved = run.env.state_dict()
            if takes_as_gymnasium(bench, teams) and not _holds_the_rows(saved):
                raise Unsupported("the state of Gymnasium sub-envs is not part of its state dict")
            model, state = copy.deepcopy(run.model), run.state.clone()
            for masked in (False, True):  # a state dict is not used up by being loaded
                run.step_and_maybe_reset()
                run.step_and_maybe_reset()
                if not bench.required:
                    require_sound(run)
                with run.calling("load_state_dict"):
                    run.env.load_state_dict(saved)
                run.model, run.state = copy.deepcopy(model), state
                if masked and bench.traits.partial_reset and _masks_work(bench):
                    run.reset({(): [row == 0 for row in range(width)]})
                run.step_and_maybe_reset()
                require_none(bench, run.divergence, "After loading")
