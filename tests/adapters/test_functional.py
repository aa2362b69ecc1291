"""The JAX adapters, on stand-ins. JAX stays out of this process, whose other tests fork."""

import importlib.util
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from support.dialects import broken, judged, with_verdict
from vecspec.spec import Autoreset, Flags

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="needs JAX")

PURITY = ("same-arguments", "state-is-not-mutated", "row-equals-the-single-env", "same-seed-same")
ALWAYS = (*PURITY, "rewards-reach-their-row", "row-ignores-its-neighbours")


@pytest.fixture(scope="module")
def apart():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield lambda *arguments: pool.submit(judged, *arguments).result()


@pytest.mark.parametrize(
    ("name", "mode", "flags", "more"),
    [
        ("GymnaxStyle", Autoreset.SAME_STEP, Flags.TWO, "same-step-keeps-final-observation"),
        ("BraxStyle", Autoreset.SAME_STEP, Flags.ONE, "same-step-restarts-row"),
        ("JumanjiStyle", Autoreset.DISABLED, Flags.ONE, "outputs-lie-in-declared-spaces"),
        ("PgxStyle", Autoreset.DISABLED, Flags.TWO, "ending-step-returns-final-observation"),
    ],
)
def test_each_interface_needs_no_adapter_code(apart, name, mode, flags, more):
    traits, verdicts = apart("correct_functional", name, *ALWAYS, more, "lifecycle/", "reset/mask")
    assert (traits.functional, traits.autoreset, traits.flags) == (True, mode, flags)
    # The kit holds the state, so a pass on closing or on masks would be its own.
    kits_own = {id for id in verdicts if id.startswith(("lifecycle/", "reset/mask"))}
    assert with_verdict("unsupported", verdicts) == kits_own
    assert with_verdict("pass", verdicts) == set(verdicts) - kits_own


@pytest.mark.sampled(4)
@pytest.mark.parametrize(("name", "clause"), broken("broken_functional").items())
def test_a_broken_env_fails_the_clause_that_names_its_fault_and_no_other(apart, name, clause):
    _, verdicts = apart("broken_functional", name, *PURITY)
    assert with_verdict("fail", verdicts) == {clause}
