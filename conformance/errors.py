"""The one error that stops a check before it has verdicts."""


class CannotCheck(Exception):
    """Bad input, or a target that cannot be built. The message names the cause; the exit is 2."""
