"""How the kit's processes are started, and how they talk over their standard streams."""

from __future__ import annotations

import base64
import os
import sys
from collections.abc import Iterator, Sequence
from typing import IO

_MARK = b"vecspec"


def command(module: str, first: Sequence[str], last: Sequence[str] = ()) -> list[str]:
    """Runs `main` of a module in this folder, with more folders around the import path."""
    code = (
        f"import sys; first, last = {list(first)!r}, {list(last)!r}; "
        "sys.path[:] = [*first, *(p for p in sys.path if p not in first), *last]; "
        f"from {__package__}.{module} import main; main()"
    )
    return [sys.executable, "-P", "-c", code]


def take_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Keep standard input and output for messages. What is printed goes to standard error."""
    streams = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return streams


def send(stream: IO[bytes], kind: str, data: bytes = b"") -> None:
    stream.write(b"\n%b %b %b %b\n" % (_MARK, kind.encode(), base64.b64encode(data), _MARK))
    stream.flush()


def receive(stream: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    """Each whole message. What a start-up hook printed, or a death cut short, is passed over."""
    for line in stream:
        words = line.rstrip().split(b" ")
        if len(words) == 4 and words[0] == words[3] == _MARK:
            yield words[1].decode(), base64.b64decode(words[2])
