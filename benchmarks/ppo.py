"""Does the PPO example reach its goal on three seeds, each within five minutes?

python benchmarks/ppo.py [--curve PATH]
"""

import argparse
import runpy
import sys
import time
from pathlib import Path

from rich.console import Console
from rich.table import Table

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "ppo_cartpole.py"
SEEDS = (0, 1, 2)
MAX_SECONDS = 300


def main() -> int:
    parser = argparse.ArgumentParser(description="Run the PPO example on three seeds.")
    parser.add_argument("--curve", type=Path, help="save the learning curves to this image")
    arguments = parser.parse_args()
    example = runpy.run_path(str(EXAMPLE))

    table = Table("seed", "mean return", "frames", "seconds", "goal met")
    curves, met = {}, []
    for seed in SEEDS:
        began = time.perf_counter()
        curves[seed] = example["train"](seed)
        seconds = time.perf_counter() - began
        frames, mean = curves[seed][-1]
        met.append(mean >= example["GOAL"] and seconds <= MAX_SECONDS)
        verdict = "yes" if met[-1] else "NO"
        table.add_row(str(seed), f"{mean:.1f}", f"{frames:,}", f"{seconds:.1f}", verdict)
    Console().print(table)
    if arguments.curve:
        example["save_curves"](curves, arguments.curve)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
