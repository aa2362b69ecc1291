"""ownership: what a sub-env may do with the values that it gets and gives."""

from __future__ import annotations

from vecspec.spec.blame import Channel, Situation, on
from vecspec.spec.clause import MUST, SHOULD, clause
from vecspec.spec.clauses import needs
from vecspec.spec.clauses.witnesses import EVERY_ENDING, boundaries, on_layouts
from vecspec.spec.probes.counters import Quirk
from vecspec.spec.probes.layouts import Layout
from vecspec.spec.program import Reset, Step, counters, program

_ACTIONS: tuple[Layout, ...] = ("control", {"arm": "control", "grip": "multi-discrete"})


@clause("ownership/given-actions-stay-put", MUST, edition=2)
class GivenActionsStayPut:
    """Later steps do not change an action that a sub-env was given.

    Sub-envs keep the last action as they got it, to charge for its rate of change or to delay it.

    Example: A worker hands its sub-env a view of the shared action buffer, so `last_action` always
    equals `action`, and the cost of jerky motion is 0.
    """

    answers_for = on(Situation.ANY, Channel.KEPT_ACTION)
    witnesses = tuple(on_layouts(action=one, quirks=(Quirk.KEEPS_ACTIONS,)) for one in _ACTIONS)


@clause("ownership/each-row-gets-its-own-options", SHOULD, needs=[needs.OPTIONS], edition=2)
class EachRowGetsItsOwnOptions:
    """What a sub-env does to the options of its reset reaches neither another row nor the caller.

    Sub-envs take out the entries that they use. Some libraries regard that as the sub-env's fault,
    but it does no harm to a single env, nor to rows in separate processes.

    Example: Row 0 calls `options.pop("level")`, and every other row begins the default level.
    """

    answers_for = on(Quirk.CONSUMES_OPTIONS, Channel.OPTIONS, Channel.RESET_ARGUMENTS)
    options = {"level": 3, "goal": {"x": 0.5}}
    calls = (Reset(options=options), Step(), Reset(rows=(0, 1, 3), options=options), Step())
    witnesses = (program(counters(5, 7, 11, 3, quirks=(Quirk.CONSUMES_OPTIONS,)), *calls),)


@clause("ownership/info-values-survive-reuse", SHOULD, needs=[needs.INFOS], edition=2)
class InfoValuesSurviveReuse:
    """Infos are right, and stay so, even if the sub-env updates the arrays and lists inside them in
    place.

    A shallow copy of the dict is not enough. Some libraries regard the reuse as the sub-env's
    fault, but simulators commonly report a view of their state.

    Example: A sub-env reports `{"position": self.position}`, and after the autoreset the final
    info holds the position of the next start.
    """

    answers_for = on(Quirk.REUSES_INFO_VALUES)
    witnesses = (boundaries(quirks=(Quirk.REUSES_INFO_VALUES,), endings=EVERY_ENDING),)
