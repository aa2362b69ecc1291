"""What `nox -s ecosystem` checks. Everything is strict, so SHOULD clauses count."""

import pytest

from support.checks import known_failures
from support.examples import examples
from vecspec.conformance import clause_tests

pytestmark = pytest.mark.ecosystem


def suite(library, *targets):
    # Some of these libraries hang on misuse, and each hang costs the whole timeout.
    return clause_tests(*targets, known_failures=known_failures(library), strict=True, timeout=10)


test_reference = clause_tests("reference/sb3", strict=True)
test_sb3 = suite("sb3", "sb3-dummy", "sb3-subproc")
test_tianshou = suite("tianshou", "tianshou")
test_supersuit = suite("supersuit", "supersuit")
test_cartpole = suite("gymnasium", "gymnasium-cartpole")
test_envpool = suite("envpool", "envpool")
test_ale = suite("ale", "ale")
test_torchrl_async = suite("torchrl-async", "torchrl-async")
test_vmas = suite("vmas", "vmas")
test_examples = examples("ecosystem")

# Tianshou compiles its buffers and returns within the first batch.
test_loops = clause_tests(
    *("sb3-loop", "tianshou-loop", "rsl_rl-loop"),
    known_failures=known_failures("rsl_rl"),
    strict=True,
    timeout=120,
)
