"""nested-keys: rewards and infos in forms that do not fit a plain column."""

from __future__ import annotations

from typing import Any

import numpy as np

from vecspec.spec.bench import Bench
from vecspec.spec.blame import Channel, Feature, on
from vecspec.spec.clause import MUST, SHOULD, Witness, clause, driven
from vecspec.spec.clauses import needs
from vecspec.spec.clauses.witnesses import EVERY_ENDING, LIVE, OBJECTIVES, boundaries
from vecspec.spec.probes.counters import Quirk
from vecspec.spec.probes.gymnasium_env import ProbeEnv
from vecspec.spec.program import Reset, Step
from vecspec.spec.verdicts import Basis, SubjectRaised, Unsupported

_INFOS = (Channel.INFO, Channel.FINAL_INFO, Channel.STALE_INFO)
_RAGGED = boundaries(quirks=(Quirk.RAGGED_INFOS,))


@clause(
    "nested-keys/reward-vectors-keep-their-entries",
    MUST,
    needs=[needs.SAME_REWARDS, needs.GYMNASIUM_ROWS],
    edition=2,
)
class RewardVectorsKeepTheirEntries:
    """A subject that passes on a reward that is a vector keeps each entry in its place and row.

    Tasks with several objectives or agents pay one. A subject that pays only numbers is not asked.

    Example: The rows' rewards are stacked by objective and then reshaped, so that with three of
    each, a row gets the first objective of every row.
    """

    answers_for = on(Feature.REWARD_VECTORS, Channel.REWARD)

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        if bench.traits.reward_size:
            raise Unsupported("all its rewards are vectors, which the other clauses judge")
        witness = boundaries(reward_size=OBJECTIVES, endings=EVERY_ENDING)
        try:
            with bench.open(witness.probes) as run:
                records = [run.play(call) for call in (Reset(), Step())]
        except SubjectRaised as raised:
            raise Unsupported(f"it takes no vector of rewards: {raised}") from None
        if not all(seen and np.shape(seen.reward) == (OBJECTIVES,) for seen in records[1].results):
            raise Unsupported("it returns no vector of rewards for each row")
        if not bench.judge(Witness(witness, may_refuse=True)):
            raise Unsupported("it does not carry vectors of rewards from one episode to the next")


@clause("nested-keys/underscore-infos-arrive", SHOULD, needs=[needs.INFOS], edition=2)
class UnderscoreInfosArrive:
    """An info key that begins with an underscore arrives like any other.

    Gymnasium's layout marks the rows that have `key` under `_key`, so some libraries reserve such
    names. Without `key` beside it, `_key` is the sub-env's own entry.

    Example: A sub-env reports `{"_cost": 0.5}`, and a wrapper that makes a list of infos skips it
    as a mask.
    """

    answers_for = on(Quirk.UNDERSCORE_INFOS, *_INFOS, Channel.RAISED)
    witnesses = (boundaries(quirks=(Quirk.UNDERSCORE_INFOS,)),)


@clause("nested-keys/ragged-infos-keep-their-shape", MUST, needs=[needs.INFOS], edition=2)
class RaggedInfosKeepTheirShape:
    """An info value keeps its shape when other rows or steps give that key another, or is refused.

    The contacts of a step, or its legal moves, vary in number.

    Example: Row 0 reports three contacts and row 1 one, which a column of the first row's shape
    repeats three times.
    """

    answers_for = on(Quirk.RAGGED_INFOS, *_INFOS)
    witnesses = (_RAGGED,)


@clause("nested-keys/accepts-ragged-infos", SHOULD, needs=[needs.INFOS], edition=2)
class AcceptsRaggedInfos:
    """Info values whose shape varies from row to row, or from step to step, are accepted.

    No space describes an info, so a sub-env cannot know that they are not.

    Example: Row 0 reports three contacts and row 1 two, and `np.stack` raises.
    """

    answers_for = on(Quirk.RAGGED_INFOS, Channel.RAISED)
    witnesses = (_RAGGED,)


def _column(bench: Bench, first: Any, others: Any) -> Any:
    """The batch's entry for an info key whose value is `first` in row 0."""

    class Telling(ProbeEnv):
        def step(self, action: Any) -> Any:
            *results, info = super().step(action)
            return *results, {**info, "count": others if self.row else first}

    with bench.open(LIVE, Telling) as run:
        bench.play(run, Reset(seed=11), Step())
        actions = run.actions()
        with bench.rig.calling("step"):
            infos = run.subject.step(actions).infos
    if not (isinstance(infos, dict) and isinstance(infos.get("count"), np.ndarray)):
        raise Unsupported("needs infos with an array for each key")
    return infos["count"]


@clause(
    "nested-keys/info-columns-fit-their-numbers",
    SHOULD,
    needs=[needs.INFOS, needs.GYMNASIUM_ROWS],
    edition=2,
)
class InfoColumnsFitTheirNumbers:
    """Where infos have an array for each key, numbers come in a numeric one unless it would round.

    `torch.as_tensor` and `np.isnan` refuse an array of objects, and a float has no room for the low
    bits of a seed or a hash.

    Example: Every row reports `lives` as an integer, and `infos["lives"]` has the dtype `object`.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        for first, others in ((3, 4), (0.5, 3)):
            given = f"Row 0 gave {first} and the others {others}"
            plain = _column(bench, first, others).dtype != object
            bench.require(plain, f"{given}, and they came in an array of objects.")
        # A cast to the first row's type has a clause of its own.
        if 0.5 in _column(bench, 3, 0.5).tolist():
            large = 2**53 + 1
            seen = _column(bench, large, 0.5).tolist()
            bench.require(large in seen, f"Row 0 gave {large} and the others 0.5: {seen} came.")
