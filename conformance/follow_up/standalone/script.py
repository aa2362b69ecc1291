"""Lays out a script: its heading, imports, sub-env, calls, and the test that ends it."""

from __future__ import annotations

import math
import os
import re
import textwrap
from collections.abc import Sequence

from vecspec.conformance.follow_up.standalone.apis import APIS
from vecspec.conformance.follow_up.standalone.calls import Calls, folded
from vecspec.conformance.follow_up.standalone.entry import Entry
from vecspec.conformance.follow_up.standalone.failure import Failure
from vecspec.conformance.follow_up.standalone.literals import WIDTH, TooLong, literal, wrapped
from vecspec.conformance.follow_up.standalone.plans import Plan, noted
from vecspec.conformance.follow_up.standalone.readings import Reading
from vecspec.conformance.follow_up.standalone.sub_env import SubEnv, indented
from vecspec.conformance.isolation.pulse import FIRST_CALL_SECONDS
from vecspec.conformance.reports.text import one_line

MOST_LINES = 250
_STANDARD = {
    **{f"{name}.": f"import {name}" for name in ("contextlib", "faulthandler", "importlib")},
    **{f"{name}.": f"import {name}" for name in ("multiprocessing", "os", "runpy", "signal")},
    **{f"{name}.": f"import {name}" for name in ("sys", "tempfile", "time", "traceback")},
    "partial(": "from functools import partial",
    "Path(": "from pathlib import Path",
}
_LIBRARIES = {
    "gym.": "import gymnasium as gym",
    "np.": "import numpy as np",
    "spaces.": "from gymnasium import spaces",
}
_DEFINITIONS = {
    "ArrayLike(": '''\
class ArrayLike:
    """Converts to an array without being one, as lazy frames do."""

    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return np.array(self.array, dtype)

    def __len__(self):
        return len(self.array)

    def __getitem__(self, index):
        return self.array[index]''',
    "refill(": '''\
def refill(old, new):
    """The new value, in the arrays, lists and dicts of the old one."""
    if isinstance(old, tuple):
        return tuple(map(refill, old, new))
    if isinstance(old, dict):
        old.update({key: refill(old[key], new[key]) for key in new})
    elif isinstance(old, np.ndarray):
        old[...] = new
    elif isinstance(old, list):
        old[:] = new
    else:
        return new
    return old''',
    "consume(": '''\
def consume(options):
    """Take the entries out, as a sub-env does that passes the rest on."""
    if isinstance(options, dict):
        for key in options.keys() - {"reset_mask"}:
            consume(options.pop(key))''',
    "plain(": """\
def plain(value):
    if hasattr(value, "keys"):
        return {key: plain(value[key]) for key in sorted(value.keys())}
    if isinstance(value, (tuple, list)):
        return [plain(part) for part in value]
    return np.asarray(value).tolist()""",
    "scribble(": '''\
def scribble(value):
    """Write over what a call was given and returned, which is the caller's own."""
    if isinstance(value, dict):
        scribble(list(value.values()))
        value.clear()
    elif isinstance(value, (list, tuple)) or getattr(value, "dtype", None) == np.dtype(object):
        for part in value:
            scribble(part)
    elif isinstance(value, np.ndarray) and value.flags.writeable:
        value[...] = ~value if value.dtype == bool else 99
    elif hasattr(value, "detach"):
        value.detach().copy_(value == 0)''',
}
_MAIN = """\
if __name__ == "__main__":
    seen, expected = reproduce()
    print("CLAUSE")
    print(f"seen:     {seen}\\nexpected: {expected}")
    sys.exit(seen != expected)"""
_FOLDER = "folder = tempfile.TemporaryDirectory()  # where sub-envs in any process can leave a note"
_REFUSED = 'return "a refusal", "a refusal"'


class Script:
    """The scripts for one failure under one plan. Any of its methods may raise `TooLong`."""

    def __init__(self, entry: Entry, failure: Failure, plan: Plan) -> None:
        self._entry, self._failure = entry, failure
        self._sub_env = SubEnv(failure, plan)
        self.calls = Calls(failure, APIS[entry.api], plan)
        self.preparing = [_FOLDER] * bool(noted(failure))
        self.preparing.append(f"env_fns = {self._sub_env.constructors()}")
        self.building = f"envs = {entry.code}"

    def definitions(self) -> str:
        """A module in which the lines of the calls can be tried one by one."""
        return self._module([], [*self.preparing, self.building, *self._making(), "np."])

    def comparing(self, reading: Reading, closes: bool) -> str:
        making = self._making(reading)
        if self._failure.may_refuse:
            making = _tried(making, "to refuse this input is right as well", _REFUSED)
        body = [*self.preparing, *self._built(_REFUSED), *making, *reading.setup]
        if len(reading.seen) > WIDTH - 12 and " and " in reading.seen:
            body += [
                "seen = (",
                *indented(reading.seen.replace(" and ", "\nand ").split("\n")),
                ")",
            ]
        else:
            body.append(f"seen = {reading.seen}")
        legend = self._sub_env.legend(reading.expected) * ("obs" in reading.seen)
        body += [f"expected = {literal(reading.expected)}{legend}"] * (reading.since is None)
        body += ["envs.close()"] * closes + ["folder.cleanup()"] * (_FOLDER in body)
        return self._whole(_function("reproduce", [*body, "return seen, expected"]))

    def raising(self, closes: bool) -> str:
        calls = [*self._built(_REFUSED), *self._making(), *["envs.close()"] * closes]
        ending = ["for worker in multiprocessing.active_children():", "    worker.kill()"]
        caught = [
            "traceback.print_exc()",
            *ending * self._entry.workers_linger,
            'return f"{type(error).__name__}: {error}", "no error"',
        ]
        kinds = "BaseException" if "SystemExit" in self._failure.message else "Exception"
        body = ["try:", *indented(calls), f"except {kinds} as error:", *indented(caught)]
        body = [*self.preparing, *body, 'return "no error", "no error"']
        return self._whole(_function("reproduce", body))

    def dying(self, timeout: float, has_workers: bool, forks: bool) -> str:
        """The calls run in a child, so that the script outlives a hang or a crash."""

        def deadline(seconds: float) -> list[str]:
            line = f"faulthandler.dump_traceback_later({seconds:g}, exit=True, file=2)"
            return [f"{line}  # ends a hang, and says where it is"] * math.isfinite(seconds)

        grouped = has_workers and hasattr(os, "killpg")
        child = [
            *["os.setpgrp()"] * grouped,
            "faulthandler.enable(file=2)  # says where a crash is",
            *deadline(max(timeout, FIRST_CALL_SECONDS)),
            *self.preparing,
            *self._built("return finished.set()"),
            *deadline(timeout) * (timeout < FIRST_CALL_SECONDS),
            *self._making(),
            "envs.close()",
            "finished.set()",
        ]
        ending = "    os.killpg(child.pid, signal.SIGKILL)  # its workers"
        parent = [
            f"context = multiprocessing.get_context({'' if forks else literal('spawn')})",
            "finished = context.Event()",
            "child = context.Process(target=make_the_calls, args=(finished,))",
            "child.start()",
            "child.join()",
            *["with contextlib.suppress(ProcessLookupError):", ending] * grouped,
            'expected = "the calls return"',
            'return expected if finished.is_set() else f"exit code {child.exitcode}", expected',
        ]
        functions = _function("make_the_calls", child, "finished"), _function("reproduce", parent)
        return self._whole(*functions)

    def _built(self, on_refusal: str) -> list[str]:
        if not (self._failure.unlike("observation") or self._failure.unlike("action")):
            return [self.building]
        return _tried([self.building], "to refuse unlike sub-envs here is right", on_refusal)

    def _making(self, reading: Reading | None = None) -> list[str]:
        count = len(self._failure.program.calls)
        lines = [[*x, *y] for x, y in map(self.calls.lines, range(count))]
        if reading:
            tick = count - 1 if reading.since is None else reading.since
            code = "\n".join([reading.seen, *reading.setup])
            names = set(re.findall(r"(?<![\w\"])\w+", code))
            naming, making = self.calls.lines(tick, names)
            kept = [f"expected = {reading.seen}"] * (reading.since is not None)
            lines[tick] = [*naming, *kept, *making] if naming else [*making, *kept]
        return list(folded([one for one in lines if one]))

    def _whole(self, *functions: str) -> str:
        name = self._failure.clause.id.partition("/")[2].replace("-", "_")
        test = _function(
            f"test_{name}", ["seen, expected = reproduce()", "assert seen == expected"]
        )
        text = self._module(
            [*functions, test, _MAIN.replace("CLAUSE", self._failure.clause.id)], []
        )
        if text.count("\n") > MOST_LINES:
            raise TooLong
        return text

    def _module(self, functions: Sequence[str], hidden: Sequence[str]) -> str:
        """`hidden` are lines that are not written, and need their imports all the same."""
        entry, parts = self._entry, ["\n".join(self._sub_env.lines), *functions]

        def needed(table: dict[str, str]) -> list[str]:
            code = "\n".join([*parts, *hidden, *entry.paths])
            return [table[use] for use in table if re.search(rf"(?<![\w.]){re.escape(use)}", code)]

        parts = [*needed(_DEFINITIONS), *parts]
        own = entry.imports[0].endswith(" make") if entry.imports else True
        groups = (
            needed(_STANDARD),
            entry.paths,
            [*needed(_LIBRARIES), *(() if own else entry.imports)],
            entry.imports if own else (),
        )
        head = "\n\n".join("\n".join(group) for group in groups if group)
        lines = "\n\n\n".join([head, *parts]).split("\n")
        return "".join(f"{part}\n" for line in lines for part in wrapped(line))


def heading(failure: Failure, libraries: Sequence[tuple[str, str]], outcome: Sequence[str]) -> str:
    """The first two lines are the kit's, since Python reads an encoding from a comment there."""
    clause, versions = failure.clause, ", ".join(" ".join(pair) for pair in libraries)
    how = "It exits with 1 while the fault is there, and with 0 once it is gone."
    lines = [f"{clause.id} ({clause.level}), found by vecspec", ""]
    lines += [*textwrap.wrap(clause.rule, WIDTH - 2), "", how]
    lines += textwrap.wrap(one_line(f"With {versions or 'this subject'}:"), WIDTH - 2)
    lines += [f"  {_shortened(one_line(line))}" for line in outcome]
    return "".join(f"# {line}".rstrip() + "\n" for line in lines)


def _shortened(text: str) -> str:
    text = re.sub(r"\\n *", " ", text)
    return text if len(text) <= 2 * WIDTH else f"{text[: 2 * WIDTH]}..."


def _function(name: str, body: Sequence[str], parameters: str = "") -> str:
    return "\n".join([f"def {name}({parameters}):", *indented(body)])


def _tried(lines: Sequence[str], why: str, on_error: str) -> list[str]:
    return ["try:", *indented(lines), f"except Exception:  # {why}", f"    {on_error}"]
