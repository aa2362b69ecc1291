import pytest

from gallery.tensordict import broken_devices
from gallery.tensordict.expected import ON_SIMULATED_GPU
from support.tensordict_checks import DEVICE_CLAUSES, breaches, evidence
from vecspec.spec.probes.tensordict import streams

CORRECT = "gallery.tensordict.batch:Batch"
VALUES, ORDER = "device/transfers-keep-values", "device/transfers-complete-before-use"
PLACEMENT = [clause for clause in DEVICE_CLAUSES if clause not in (VALUES, ORDER)]


@pytest.fixture
def on_simulated_gpu(monkeypatch):
    monkeypatch.setattr(streams, "CudaStreams", lambda: broken_devices.GPU)
    return lambda target, clause: evidence(target, clause, like=CORRECT, device="cuda")


@pytest.mark.parametrize("clause", PLACEMENT)
def test_placement_is_checked_on_the_meta_device(clause):
    assert evidence(CORRECT, clause).verdict == "pass"


@pytest.mark.parametrize("clause", [VALUES, ORDER])
def test_transfers_are_not_run_without_cuda(clause):
    found = evidence(CORRECT, clause)
    assert (found.verdict, found.reason[:10]) == ("not-run", "needs CUDA")


def refuses_meta(td_env_fns, device=None):
    from gallery.tensordict.batch import Batch

    if "meta" in {device, *(str(make().device) for make in td_env_fns)}:
        raise ValueError("no such device")
    return Batch(td_env_fns, device)


def takes_no_device(td_env_fns):
    return refuses_meta(td_env_fns)


@pytest.mark.parametrize("clause", PLACEMENT)
@pytest.mark.parametrize(
    ("name", "verdict"), [("refuses_meta", "not-run"), ("takes_no_device", "unsupported")]
)
def test_one_device_alone_never_gives_a_pass(name, verdict, clause):
    assert evidence(f"{__file__}:{name}", clause, like=CORRECT).verdict == verdict


@pytest.mark.parametrize("clause", [VALUES, ORDER])
def test_a_subject_that_waits_passes_on_a_simulated_gpu(on_simulated_gpu, clause):
    found = on_simulated_gpu("gallery.tensordict.broken_devices:OnSimulatedGpu", clause)
    assert (found.verdict, breaches(found)) == ("pass", {})


@pytest.mark.parametrize(("target", "clause"), ON_SIMULATED_GPU.items())
def test_each_fault_fails_its_own_clause_on_a_simulated_gpu(on_simulated_gpu, target, clause):
    failed = [c for c in (VALUES, ORDER) if breaches(on_simulated_gpu(target, c))]
    assert failed == [clause]
