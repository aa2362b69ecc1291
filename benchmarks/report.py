"""Turns the stored results into the tables and the chart of docs/performance.md."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from contenders import (
    ENVPOOL,
    GYM_FACE,
    IN_PYTHON,
    LIMIT,
    LOCKSTEP_LIMIT,
    NO_WORKERS,
    PEERS,
    SYNC,
    TENSORDICT_FACE,
    TORCHRL_PEERS,
)
from overlap import LOCKSTEP, SEND_RECV
from timing import Rounds

_ABSENT = "not run"
_RATIOS = {
    "`GymVectorEnv` over the limit": (GYM_FACE, [LIMIT]),
    "`GymVectorEnv` over the limit in lockstep": (GYM_FACE, [LOCKSTEP_LIMIT]),
    "`GymVectorEnv` over the fastest peer": (GYM_FACE, list(PEERS)),
    "`BatchedEnv` over TorchRL's faster env": (TENSORDICT_FACE, list(TORCHRL_PEERS)),
    "no workers, over `SyncVectorEnv`": (NO_WORKERS, [SYNC]),
    "Python loop, over the limit": (IN_PYTHON[GYM_FACE], [LIMIT]),
    "Python loop and no workers, over `SyncVectorEnv`": (IN_PYTHON[NO_WORKERS], [SYNC]),
    "the limit in lockstep over the limit": (LOCKSTEP_LIMIT, [LIMIT]),
}


def _table(header: Iterable[object], rows: Iterable[Iterable[object]]) -> str:
    header = list(header)
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def _over_best(rates: Rounds, name: str, others: Iterable[str]) -> str:
    """The median and quartiles of the ratio, round by round, to the fastest of the others."""
    best = max((rates[other] for other in others if other in rates), key=median, default=None)
    if best is None or name not in rates:
        return _ABSENT
    low, middle, high = np.percentile(np.divide(rates[name], best), [25, 50, 75])
    digits = 1 if middle >= 10 else 2
    spread = f"{low:.{digits}f}\N{EN DASH}{high:.{digits}f}"
    return f"{middle:.{digits}f}\N{MULTIPLICATION SIGN} ({spread})"


def _rate(rates: Rounds, name: str) -> str:
    return f"{median(rates[name]):,.0f}" if name in rates else _ABSENT


def _rate_rows(columns: dict[str, Rounds]) -> list[list[str]]:
    names = dict.fromkeys(name for rates in columns.values() for name in rates)
    return [[name, *(_rate(rates, name) for rates in columns.values())] for name in names]


def _throughput(results: dict[str, Rounds]) -> str:
    rows = [
        [title, *(_over_best(rates, *ratio) for rates in results.values())]
        for title, ratio in _RATIOS.items()
    ]
    steps = _table(["env steps per second", *results], _rate_rows(results))
    return _table(["ratio", *results], rows) + "\n\n" + steps


def _placement(results: dict[str, dict[str, Rounds]]) -> str:
    widths = list(dict.fromkeys(rows for by_rows in results.values() for rows in by_rows))

    def cell(rates: Rounds) -> str:
        return _over_best(rates, "auto", set(rates) - {"auto"})

    return _table(
        ["rows", *results],
        ([rows, *(cell(each.get(rows, {})) for each in results.values())] for rows in widths),
    )


def _crowding(results: dict[str, Rounds]) -> str:
    columns = {"alone": results["alone"], "beside a busy process": results["busy"]}
    rows = _rate_rows(columns)
    for name in [name for name in results["busy"] if "auto" in name]:
        ratios = (_over_best(each, name, ["num_workers=0"]) for each in columns.values())
        rows.append([f"{name}, over 0", *ratios])
    return _table(["env steps per second", *columns], rows)


def _overlap(results: dict[str, Rounds]) -> str:
    rows = [
        [title, *(_rate(rates, way) for way in rates), _over_best(rates, SEND_RECV, [LOCKSTEP])]
        for title, rates in results.items()
    ]
    return _table(["env steps per second", LOCKSTEP, SEND_RECV, "ratio"], rows)


def _against_torchrl(unit: str) -> Callable[[Rounds], str]:
    return lambda rates: _table(
        ["library", unit, "vecspec over it"],
        (
            [
                name,
                _rate(rates, name),
                "" if name == "vecspec" else _over_best(rates, "vecspec", [name]),
            ]
            for name in rates
        ),
    )


def _scaling(results: dict[str, dict[str, float]]) -> str:
    rows, previous = [], None
    for width, seen in results.items():
        added = ""
        if previous is not None:
            kib = 1024 * (seen["mib"] - results[previous]["mib"])
            added = f"{kib / (int(width) - int(previous)):.1f}"
        rows.append([width, f"{1e6 / seen['rate']:.1f}", f"{seen['mib']:.0f}", added])
        previous = width
    return _table(["rows", "µs for each row's step", "MiB in all", "KiB for each added row"], rows)


def _footprint(results: dict[str, Any]) -> str:
    marks = list(results["mib_after"].items())
    return _table(
        ["measure", "value"],
        [
            ["from the first import to the end of the first step", f"{results['seconds']:.2f} s"],
            ["resident memory of the three processes", f"{results['mib']:.0f} MiB"],
            ["torch loaded", "yes" if results["torch"] else "no"],
            *(
                [f"memory after {int(steps):,} env steps", f"{mib:.1f} MiB"]
                for steps, mib in (marks[0], marks[-1])
            ),
        ],
    )


def _machine(facts: dict[str, Any]) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in facts["versions"].items())
    return (
        f"Measured on {facts['cores']} cores ({facts['cpu']}) under {facts['system']}, in "
        f"{facts['rounds']} rounds of {facts['seconds']:g} s, with the {facts['row_loop']} row "
        f"loop. {versions}."
    )


_SECTIONS: dict[str, Callable[[Any], str]] = {
    "machine": _machine,
    "throughput": _throughput,
    "placement": _placement,
    "crowding": _crowding,
    "overlap": _overlap,
    "step_mdp": _against_torchrl("calls per second"),
    "collector": _against_torchrl("frames per second"),
    "scaling": _scaling,
    "footprint": _footprint,
}


def section(name: str, results: Any) -> str:
    """Write one part's results as Markdown."""
    return _SECTIONS[name](results)


def rewrite(page: Path, results: dict[str, Any]) -> None:
    """Replace what stands between `<!-- NAME -->` and `<!-- /NAME -->` for each stored part."""

    def fill(match: re.Match[str]) -> str:
        name = match[1]
        if name not in results or name not in _SECTIONS:
            return match[0]
        return f"<!-- {name} -->\n{section(name, results[name])}\n<!-- /{name} -->"

    text = page.read_text(encoding="utf-8")
    page.write_text(re.sub(r"(?s)<!-- (\w+) -->.*?<!-- /\1 -->", fill, text), encoding="utf-8")


def draw(path: Path, throughput: dict[str, Rounds]) -> None:
    """Draw one panel of bars for each workload."""
    from matplotlib.figure import Figure

    ours = dict.fromkeys([GYM_FACE, NO_WORKERS, TENSORDICT_FACE], "#1f6feb")
    colours = ours | {LIMIT: "#24292f", LOCKSTEP_LIMIT: "#24292f", ENVPOOL: "#d4a72c"}
    names = list(dict.fromkeys(name for rates in throughput.values() for name in rates))
    names = [name for name in names if name not in IN_PYTHON.values()]
    figure = Figure(figsize=(2.2 + 2.4 * len(throughput), 4.2), layout="constrained")
    panels = figure.subplots(1, len(throughput), sharey=True, squeeze=False)[0]
    for panel, (title, rates) in zip(panels, throughput.items(), strict=True):
        thousands = [median(rates.get(name, [0])) / 1000 for name in names]
        bars = panel.barh(names, thousands, color=[colours.get(name, "#afb8c1") for name in names])
        labels = [f"{rate:,.1f}" if rate else _ABSENT for rate in thousands]
        panel.bar_label(bars, labels, padding=2, fontsize=8)
        panel.set_title(title, fontsize=10)
        panel.margins(x=0.25)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.supxlabel("thousands of env steps per second, 16 rows", fontsize=10)
    figure.savefig(path, dpi=110)
