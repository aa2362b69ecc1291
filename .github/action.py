"""The one step of action.yml: installs vecspec, runs a check, and publishes its summary."""

from __future__ import annotations

import os
import secrets
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

NO_SUMMARY = "## vecspec: the check could not run\n\nThe log of this step says why.\n"


def words(name: str) -> list[str]:
    """An input, split at spaces outside quotes. Nothing in it is expanded or escaped."""
    reader = shlex.shlex(os.environ[f"INPUT_{name.upper()}"], posix=True)
    reader.whitespace_split, reader.commenters, reader.escape = True, "", ""
    try:
        return list(reader)
    except ValueError:
        raise ValueError(f"the input {name} has a quote that is not closed") from None


def is_true(name: str) -> bool:
    text = os.environ[f"INPUT_{name.upper()}"].strip().lower()
    if text not in ("true", "false"):
        raise ValueError(f"the input {name} must be true or false, not {text!r}")
    return text == "true"


def check(summary: Path) -> int:
    options, targets = words("arguments"), words("targets")
    if not targets:
        raise ValueError("the input targets is empty")
    if any(option.partition("=")[0] == "--markdown" for option in options):
        raise ValueError("leave out --markdown: the output `summary` is the path of that file")
    if known := os.environ["INPUT_KNOWN_FAILURES"].strip():
        options.append(f"--known-failures={known}")
    options += ["--strict"] * is_true("strict") + [f"--markdown={summary}"]
    python, source = [sys.executable, "-m"], str(Path(__file__).absolute().parents[1])
    if is_true("install") and subprocess.call([*python, "pip", "install", "--quiet", source]):
        raise ValueError("pip could not install vecspec")
    return subprocess.call([*python, "vecspec.conformance", "check", *options, "--", *targets])


def main() -> int:
    summary = Path(tempfile.mkdtemp(dir=os.environ.get("RUNNER_TEMP")), "vecspec.md")
    # The runner would obey a line such as `::error::...` in a subject's message.
    token = secrets.token_hex(16)
    print(f"::stop-commands::{token}", flush=True)
    try:
        status = check(summary)
    except ValueError as error:
        print(f"vecspec: {error}")
        status = 2
    print(f"::{token}::", flush=True)
    if not summary.exists():
        summary.write_text(NO_SUMMARY, encoding="utf-8")
    with open(os.environ["GITHUB_STEP_SUMMARY"], "ab") as page:
        page.write(summary.read_bytes())
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as outputs:
        outputs.write(f"status={status}\nsummary={summary}\n")
    return status


if __name__ == "__main__":
    raise SystemExit(main())
