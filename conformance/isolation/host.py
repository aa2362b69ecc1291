"""The host: a fresh interpreter that imports one target, and forks a child for each job.

A fork is cheap, where importing torch for every clause is not. The host never builds a subject,
so each child starts from a process without simulators, threads or a CUDA context.
"""

from __future__ import annotations

import gc
import importlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection

from vecspec.conformance.errors import CannotCheck
from vecspec.conformance.isolation.child import Orphaned, run_in_child
from vecspec.conformance.loading import LoadedSource, load_source
from vecspec.conformance.registry import registry
from vecspec.spec.bench import Settings
from vecspec.spec.clause import clauses


def serve(asker: Connection) -> None:
    location, settings = asker.recv()
    try:
        source = _load(asker, location, settings)
    except CannotCheck as error:
        asker.send(error)
        return
    unset = {name: v for name, v in source.defaults.items() if getattr(settings, name) is None}
    settings = replace(settings, **unset)
    asker.send(None)
    warm = False
    while True:
        outcome = run_in_child(pickle.loads(asker.recv_bytes()), source, settings, asker)
        imported, outcome.imported = outcome.imported, []
        asker.send(outcome)
        if not warm:
            warm = True
            _preload(imported)
            gc.freeze()  # or each child, and each worker that it forks, walks and copies all of it


def _load(asker: Connection, location: str, settings: Settings) -> LoadedSource:
    """Import the target, while a thread watches that somebody still waits for it."""
    loaded = threading.Event()

    def watch() -> None:
        while not loaded.wait(0.02):
            if asker.poll():
                os.killpg(0, signal.SIGKILL)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        clauses()
        registry()
        if settings.device == "cuda":
            _require_cuda()
        source = load_source(location, settings.device)
    finally:
        loaded.set()
        watcher.join()
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized():
        raise CannotCheck(
            "importing it starts CUDA, which a forked process cannot use. "
            "Move that code into the function that builds the env"
        )
    return source


def _require_cuda() -> None:
    """A CUDA job must not go green by skipping."""
    try:
        import torch
    except ImportError:
        raise CannotCheck("--device cuda needs torch: install the extra 'torch'") from None
    if not torch.cuda.is_available():
        why = "finds no GPU" if torch.version.cuda else "is a build without CUDA"
        raise CannotCheck(f"--device cuda needs a usable GPU, and torch {torch.__version__} {why}")


def _preload(names: list[str]) -> None:
    """Import what the first job did, so that the others need not."""
    for name in names:
        if "." not in name or name.count(".") == 1 or name.startswith("vecspec."):
            with suppress(Exception, SystemExit):
                importlib.import_module(name)
    multiprocessing.set_forkserver_preload([name for name in names if "." not in name])


def _leave(signum: int, frame: object) -> None:
    raise Orphaned


def main() -> None:
    signal.signal(signal.SIGTERM, _leave)
    descriptor = int(sys.argv.pop())
    os.set_inheritable(descriptor, False)
    with suppress(Orphaned, EOFError, ConnectionError):
        serve(Connection(descriptor))
    os.killpg(0, signal.SIGKILL)  # along with whatever importing the target started
