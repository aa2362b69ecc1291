"""What `nox -s conformance` checks. Everything is strict, so SHOULD clauses count."""

import os

from support.checks import known_failures
from vecspec.conformance import clause_tests

DEVICE = os.environ.get("VECSPEC_DEVICE", "cpu")

test_reference = clause_tests("reference", strict=True, device=DEVICE)

test_torchrl = clause_tests(
    "torchrl-serial",
    "torchrl-parallel",
    known_failures=known_failures("torchrl"),
    strict=True,
    device=DEVICE,
)

if DEVICE == "cpu":
    test_loops = clause_tests(
        "reference-loop", "torchrl-loop", known_failures=known_failures("torchrl"), strict=True
    )
    # AsyncVectorEnv hangs in some clauses, and each hang costs the whole timeout.
    test_gymnasium = clause_tests(
        "gymnasium-sync",
        "gymnasium-async",
        known_failures=known_failures("gymnasium"),
        strict=True,
        timeout=10,
    )
