"""Measures the reference beside its peers, and refreshes docs/performance.md and its chart.

The results of the parts and workloads that are not run are kept.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

FORMAT = 2
ROOT = Path(__file__).resolve().parent.parent
LIBRARIES = ("gymnasium", "stable-baselines3", "pufferlib", "torchrl", "envpool", "torch", "numpy")


def describe_machine() -> dict[str, Any]:
    from vecspec.reference import row_loop
    from vecspec.reference.engine.placement import usable_cores

    cpu = platform.machine()
    with suppress(OSError, IndexError):
        cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    versions = {"Python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return {
        "cpu": cpu,
        "cores": usable_cores(),
        "system": platform.system(),
        "row_loop": row_loop(),
        "versions": versions,
    }


def _dumps(results: dict[str, Any]) -> str:
    """Indented JSON, with each list of rounds on one line."""
    text = json.dumps(results, indent=1)
    return re.sub(r"\[[\d\s,]+\]", lambda found: "".join(found[0].split()), text) + "\n"


def main() -> None:
    # Before NumPy or torch loads: idle compute threads spin, and would slow the next contender.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    import report
    from contenders import NAMES
    from parts import PARTS, Settings
    from workloads import WORKLOADS

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--parts", nargs="*", choices=PARTS, default=list(PARTS), help="none: only redraw the page"
    )
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument(
        "--contenders",
        nargs="+",
        choices=NAMES,
        default=NAMES,
        metavar="NAME",
        help="for throughput, as its table names them",
    )
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--seconds", type=float, default=0.1, help="the length of one trial")
    parser.add_argument("--json", type=Path, default=ROOT / "benchmarks" / "results.json")
    parser.add_argument("--no-docs", action="store_true", help="leave docs/ as it is")
    given = parser.parse_args()
    if given.rounds < 1 or given.seconds <= 0:
        parser.error("--rounds and --seconds must be positive")

    results = json.loads(given.json.read_text()) if given.json.exists() else {"format": FORMAT}
    if results.get("format") != FORMAT:
        parser.error(f"{given.json} is not a results file of format {FORMAT}; choose another path")
    workloads = [WORKLOADS[key] for key in given.workloads]
    settings = Settings(workloads, given.contenders, given.rounds, given.seconds)
    if given.parts:
        results["machine"] = describe_machine() | {"rounds": given.rounds, "seconds": given.seconds}
    for name in given.parts:
        print(f"\n{name}: {PARTS[name].__doc__}\n", flush=True)
        measured = PARTS[name](settings)
        print(report.section(name, measured), flush=True)
        by_workload = name in ("throughput", "placement")
        results[name] = results.get(name, {}) | measured if by_workload else measured
        given.json.write_text(_dumps(results))
    if not given.no_docs:
        report.rewrite(ROOT / "docs" / "performance.md", results)
        if "throughput" in results:
            report.draw(ROOT / "docs" / "performance.png", results["throughput"])


if __name__ == "__main__":
    main()
