"""Names the situations that each row is in at a call."""

from __future__ import annotations

from vecspec.spec.probe import Probe, State, ended, flags
from vecspec.spec.program import Call, Reset
from vecspec.spec.topics import Situation
from vecspec.spec.traits import Autoreset

_ENDING = {
    Autoreset.NEXT_STEP: Situation.ENDING_NEXT_STEP,
    Autoreset.SAME_STEP: Situation.RESTARTING,
    Autoreset.DISABLED: Situation.ENDING_DISABLED,
    None: Situation.ANY,
}

Situations = tuple[Situation, ...]


class History:
    """Remembers what explicit resets did to each row since its last step."""

    def __init__(self, probes: tuple[Probe, ...], mode: Autoreset | None) -> None:
        self._probes, self._mode, self._started = probes, mode, False
        self._marks: list[Situation | None] = [None] * len(probes)

    def enter(self, call: Call, states: list[State], paths: list[list[State]]) -> list[Situations]:
        """Each row's situations at the next call, the most particular first."""
        if isinstance(call, Reset):
            found = [self._at_reset(call, state) for state in states]
            self._started = True
            return found
        rows = zip(self._probes, paths, strict=True)
        boundary = any(path[0].step == 0 or ended(probe, path[0]) for probe, path in rows)
        found = [self._at_step(path[0], boundary) for path in paths]
        self._marks = [None] * len(states)
        return found

    def _at_reset(self, call: Reset, state: State) -> Situations:
        row = state.row
        if not self._started:
            return (Situation.FIRST_RESET,)
        if call.rows is not None and row not in call.rows:
            self._marks[row] = self._marks[row] or Situation.AFTER_SPARED
            return (Situation.SPARED,) if call.rows else (Situation.EMPTY_MASK, Situation.SPARED)
        full = call.rows is None
        if ended(self._probes[row], state):
            self._marks[row] = Situation.CANCELLED_BY_RESET if full else Situation.CANCELLED_BY_MASK
        elif self._marks[row] is Situation.AFTER_SPARED:
            self._marks[row] = None
        if call.rows is None:
            return (Situation.FULL_RESET,)
        every = len(set(call.rows)) == len(self._probes)
        return (Situation.FULL_MASK, Situation.CHOSEN) if every else (Situation.CHOSEN,)

    def _at_step(self, moved: State, boundary: bool) -> Situations:
        mark = self._marks[moved.row]
        if moved.step == 0:
            after_spared = (Situation.AUTORESET_AFTER_SPARED,) if mark else ()
            return (*after_spared, Situation.AUTORESET)
        set_flags = flags(self._probes[moved.row], moved)
        found = (
            mark if mark is not Situation.AFTER_SPARED else None,
            Situation.BOTH_FLAGS if all(set_flags) else None,
            _ENDING[self._mode] if any(set_flags) else None,
            mark if mark is Situation.AFTER_SPARED else None,
            Situation.BESIDE_BOUNDARY if boundary and not any(set_flags) else None,
            Situation.FRESH if moved.step == 1 and moved.episode > 0 else None,
        )
        return tuple(filter(None, found))
