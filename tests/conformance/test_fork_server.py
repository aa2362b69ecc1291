import subprocess
import sys

import pytest

SCRIPT = """
import multiprocessing, sys, threading
from vecspec.conformance.isolation import fork_server
from vecspec.conformance.isolation.processes import descendants

fork_server.hasten()
if sys.argv[1] == "threads":
    threading.Thread(target=threading.Event().wait, daemon=True).start()
sys.inherited = True
context = multiprocessing.get_context("forkserver")
ours, theirs = context.Pipe()
report = "pipe.send(('psutil' in sys.modules, hasattr(sys, 'inherited')))"
worker = context.Process(target=exec, args=(f"import sys; {report}", {"pipe": theirs}))
worker.start()
theirs.close()
print(*ours.recv(), end=" ")
worker.join()
print(ours.poll(20), descendants() == set())
"""


@pytest.mark.parametrize(("state", "forked"), [("plain", True), ("threads", False)])
def test_workers_find_the_libraries_loaded_and_the_server_holds_no_pipe(state, forked, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    command = [sys.executable, "-c", SCRIPT, state]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.stdout == f"True {forked} True True\n", done.stderr
