import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import types
from pathlib import Path

import pytest
import torch

from support import loop_pools
from support.loop_rows import assert_same_leaves

LOOPBACK_ONLY = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def network_namespace():
    """A command prefix under which nothing but loopback exists, or None."""
    if shutil.which("unshare"):
        for flags in ("-n", "-rn"):
            prefix = ["unshare", flags, *LOOPBACK_ONLY]
            if subprocess.run([*prefix, "true"], capture_output=True).returncode == 0:
                return prefix
    return None


def run_on_ray(prefix):
    # Ray's socket paths must be short, which pytest's folders are not.
    with tempfile.TemporaryDirectory(prefix="ray") as home:
        # Without this file Ray asks cloud metadata addresses at start-up.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        variables = {name: value for name, value in os.environ.items() if name[:4] != "RAY_"} | {
            "HOME": home,
            "PYTHONPATH": str(Path(loop_pools.__file__).parents[1]),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        command = [*prefix, sys.executable, "-m", loop_pools.__name__, home]
        with subprocess.Popen(command, env=variables, start_new_session=True) as script:
            try:
                assert script.wait(timeout=300) == 0
            finally:
                if script.poll() is None:
                    os.killpg(script.pid, signal.SIGKILL)
        return torch.load(Path(home, "report.pt"), weights_only=False)


def test_the_synchronous_pool_gives_the_same_data_on_ray_and_reports_a_death():
    if importlib.util.find_spec("ray") is None:
        pytest.skip("Ray is not installed")
    if (prefix := network_namespace()) is None:
        pytest.skip("no network namespace can be made here, and Ray runs only inside one")
    report = run_on_ray(prefix)
    with loop_pools.coin_pool() as pool:
        batches = loop_pools.seeded_batches(pool)
    for on_ray, on_processes in zip(report["batches"], batches, strict=True):
        assert_same_leaves(on_ray, on_processes)
    assert len(batches[0]["observation"][:, :, 0].flatten(0, 1).unique(dim=0)) == 4
    assert not batches[0]["action"][0].equal(batches[0]["action"][1])
    assert "collector 0 died" in report["death"] or "collector 1 died" in report["death"]
    assert (report["actors"], report["left"]) == (2, 0)


@pytest.mark.parametrize(
    ("ray", "message"),
    [(types.SimpleNamespace(is_initialized=lambda: False), r"ray\.init"), (None, r"\[ray\]")],
)
def test_a_pool_neither_starts_ray_nor_hides_that_it_is_missing(ray, message, monkeypatch):
    # With a stand-in, a fault here cannot start a real Ray outside the namespace.
    monkeypatch.setitem(sys.modules, "ray", ray)
    try:
        with pytest.raises((RuntimeError, ModuleNotFoundError), match=message):
            loop_pools.coin_pool(backend="ray")
    finally:
        sys.modules.pop("vecspec.reference.loops.pool_ray", None)
