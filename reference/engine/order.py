"""Which call may come next, and the error for one that may not."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable

from gymnasium.error import AlreadyPendingCallError, ResetNeeded

from vecspec.reference.engine.commands import CALL, STEP
from vecspec.reference.engine.errors import RowError, WorkerDied, WorkerTimeout
from vecspec.reference.engine.row_ids import name_ids

INTERRUPTED = "the previous call was interrupted, so the rows may be out of step"


class Order:
    """Where an engine's calls stand. `sent` is a live view of the rows in flight."""

    def __init__(self, sent: Collection[int]) -> None:
        self._sent = sent
        # Makes the error for every call, once the rows can no longer be reached.
        self.refusal: Callable[[], Exception] | None = None
        self.needs_reset: str | None = "reset() has not been called yet"
        # The kind of split call that awaits its second half, and whether that has timed out.
        self.pending: str | None = None
        self.overdue = False

    def check_open(self) -> None:
        """Raise if the rows can no longer be reached."""
        if self.refusal:
            raise self.refusal()

    def check_at_rest(self, call: str) -> None:
        """Raise if a result is owed to the caller."""
        self.check_not_pending(call)
        self._check_not_sent(call, self._sent)

    def check_ready(self) -> None:
        """Raise unless the rows can be stepped. Call it before writing to the input buffers."""
        if self.needs_reset or self.refusal or self.pending or self._sent:
            self.check_not_pending(STEP)
            self.check_idle(STEP, self._sent)

    def check_not_pending(self, call: str, *, unless_overdue: bool = False) -> None:
        self.check_open()
        if (kind := self.pending) and not (unless_overdue and self.overdue):
            raise AlreadyPendingCallError(
                f"cannot {call} while {kind}_async() is pending. Call {kind}_wait() first", kind
            )

    def check_idle(self, call: str, rows: Iterable[int]) -> None:
        if self.needs_reset:
            raise ResetNeeded(f"{self.needs_reset}. Call reset() for every row first")
        self._check_not_sent(call, rows)

    def _check_not_sent(self, call: str, rows: Iterable[int]) -> None:
        if busy := [row for row in rows if row in self._sent]:
            raise AlreadyPendingCallError(
                f"cannot {call} with {name_ids(busy)} in flight. Call recv() first", STEP
            )

    def note_failure(self, kind: str, error: Exception, *, broken: bool) -> None:
        """Decide what may follow an error. `broken`: the workers can no longer be talked to."""
        if self.refusal:  # closed meanwhile, which is the cause
            raise self.refusal() from None
        cause = str(error).partition("\n")[0]
        lost = isinstance(error, WorkerDied | WorkerTimeout) and not isinstance(error, RowError)
        if lost or broken:
            refusal = type(error) if lost else RuntimeError
            self.refusal = lambda: refusal(f"the env cannot be used any more: {cause}")
        elif kind != CALL:
            self.needs_reset = f"the rows may be out of step after an earlier error ({cause})"
