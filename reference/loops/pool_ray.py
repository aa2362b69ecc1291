"""Runs a pool's member as a Ray actor. Where it runs is for Ray to decide."""

from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from vecspec.reference.loops.pool_member import Member

try:
    import ray
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "A pool with backend='ray' needs Ray: pip install 'vecspec[ray]'", name="ray"
    ) from error


class RayHost:
    def __init__(self, remote_options: Mapping[str, Any]) -> None:
        _require_ray()
        self._actor = ray.remote(Member).options(**{"num_cpus": 1, **remote_options}).remote()
        self._stopping: list[Any] = []

    def submit(self, message: bytes) -> Future[bytes]:
        _require_ray()
        reply: Future[bytes] = self._actor.answer.remote(message).future()
        return reply

    def ask_to_stop(self) -> None:
        if ray.is_initialized():
            self._stopping = [self._actor.shutdown.remote()]

    def stop(self, grace: float) -> None:
        if ray.is_initialized():
            ray.wait(self._stopping, timeout=grace)
            ray.kill(self._actor)


def _require_ray() -> None:
    # Nearly any call into Ray would otherwise start a cluster, with settings that nobody chose.
    if not ray.is_initialized():
        raise RuntimeError(
            "Ray is not running. Call ray.init(...) before using a pool with backend='ray': "
            "the pool never starts Ray itself."
        )
