"""The same work for a pool on processes and on Ray. Run as a script, it does it on Ray."""

import functools
import os
import signal
import sys
import time

import psutil
import torch

from support.loop_rows import Constant, cartpoles
from vecspec.reference import CollectorError, CollectorPool


class Coin(Constant):
    """Samples its actions. The weight 9 kills its process."""

    def forward(self, state):
        if self.action == 9:
            os.kill(os.getpid(), signal.SIGKILL)
        return state.set("action", (torch.rand(state.batch_size) < self.action).long())


def coin_pool(**options):
    return CollectorPool(
        [functools.partial(cartpoles, 2)] * 2, Coin(0.5), frames_per_batch=28, **options
    )


def seeded_batches(pool):
    pool.set_seed(0)
    first = next(pool)
    pool.update_policy_weights_(Coin(0.8))
    return [first, next(pool)]


def survivors(processes, seconds=10):
    """Those of `processes` that are still running after a wait."""

    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + seconds
    while (left := list(filter(running, processes))) and time.monotonic() < deadline:
        time.sleep(0.05)
    return left


def on_ray(folder):
    import ray

    up = [name for name, stats in psutil.net_if_stats().items() if stats.isup]
    assert up == ["lo"], f"Ray must reach nothing but loopback, and these are up: {up}"
    ray.init(
        address="local",
        num_cpus=2,
        include_dashboard=False,
        object_store_memory=100 * 2**20,
        _temp_dir=folder,
    )
    try:
        with coin_pool(backend="ray", timeout=240) as pool:
            batches = seeded_batches(pool)
            family = psutil.Process().children(recursive=True)
            actors = [each for each in family if "ray::Member" in " ".join(each.cmdline())]
            pool.update_policy_weights_(Coin(9))
            try:
                next(pool)
            except CollectorError as error:
                death = str(error)
        report = {
            "batches": batches,
            "death": death,
            "actors": len(actors),
            "left": len(survivors(actors)),
        }
        torch.save(report, os.path.join(folder, "report.pt"))
    finally:
        ray.shutdown()


if __name__ == "__main__":
    on_ray(sys.argv[1])
