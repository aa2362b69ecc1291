"""The order of transfers, on a simulated device. None of this stands in for a run on CUDA."""

import ast
import inspect
from dataclasses import dataclass
from random import Random
from unittest import mock

import pytest
import torch
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

from support.batched_gym_rows import clocks
from support.batched_rows import assert_same, squads
from support.simulated_device import InStreamOrder, SimulatedDevice, Stream
from vecspec.reference import BatchedEnv
from vecspec.reference.batched import results as results_module
from vecspec.reference.batched import streams, transfer
from vecspec.reference.batched.transfer import DirectLink, ResidentLink, StagedLink

CPU = torch.device("cpu")
QUICK = settings(max_examples=40, derandomize=True, database=None, deadline=None)
ARRANGEMENTS = ["host rows, device batch", "device rows, device batch", "device rows, host batch"]
PROGRAMS = st.lists(
    st.sampled_from(
        ["step", "step from the host", "reset", "read", "change stream", "run a bit", "run side"]
    ),
    min_size=4,
    max_size=16,
)


def payload(number):
    """Leaves of several dtypes and sizes, each of which says which call it belongs to."""
    return [
        torch.tensor(number % 2 == 1),
        torch.zeros(2, 0),
        torch.full((3, 5), number, dtype=torch.uint8),
        torch.full((2,), number + 0.5, dtype=torch.bfloat16),
        torch.arange(3) + number * 2**40,
    ]


@dataclass
class Rig:
    """A caller and a worker at the two ends of a set of buffers."""

    device: SimulatedDevice
    arrangement: str

    def __post_init__(self):
        device = self.device
        self.unread, self.right = [], True
        if self.arrangement.startswith("host rows"):
            self.worker, self.link, self.far_link = None, StagedLink(device), DirectLink(CPU)
            self.inputs, self.outputs = payload(0), payload(0)
            return
        self.worker = device.in_another_process()
        batch = device if self.arrangement.endswith("device batch") else None
        with mock.patch.object(streams, "streams_for", lambda _: batch):
            self.link = ResidentLink(device, CPU)
        with mock.patch.object(streams, "streams_for", lambda _: self.worker):
            self.far_link = ResidentLink(self.worker, CPU)
        self.inputs, self.outputs = (
            [device.empty(it.shape, it.dtype, Stream()) for it in payload(0)] for _ in range(2)
        )

    def run(self, program):
        for number, call in enumerate([*program, "read"], start=1):
            if call == "read":
                self.read()
            elif call == "change stream":
                self.device.stream = Stream()
            elif call == "run a bit":
                self.device.stream.run_until(self.device.stream.finished + 2)
            elif call == "run side":
                self.device.side().drain()
            else:
                self.exchange(call, number)
        return self.right

    def exchange(self, call, number):
        """The worker echoes a step's actions, and answers a reset with values of its own."""
        if call != "reset":
            actions = payload(number)
            sent = [*map(self.device.compute, actions)] if call == "step" else actions
            self.link.collect(self.inputs, sent)
        self.link.release()
        if call == "step from the host":
            actions[-1].zero_()  # the caller may reuse its tensors as soon as the rows are woken
        if call != "reset":
            results = self.far_link.deliver(self.inputs)
        else:
            results = (
                [*map(self.worker.compute, payload(number))] if self.worker else payload(number)
            )
        self.far_link.collect(self.outputs, results)
        self.far_link.release()
        self.unread.append((number, self.device.stream, self.link.deliver(self.outputs)))

    def read(self):
        for number, stream, results in self.unread:
            if any(map(self.device.holds, results)):
                stream.drain()
            for seen, expected in zip(results, payload(number), strict=True):
                self.right &= seen.dtype == expected.dtype and torch.equal(seen, expected)
        self.unread.clear()


def ordering_calls():
    """Every wait and record in the transfer logic, so that a new one is tested without asking."""
    return sorted(
        (node.func.attr, node.lineno)
        for node in ast.walk(ast.parse(inspect.getsource(transfer)))
        if isinstance(node, ast.Call)
        and isinstance(node.func, ast.Attribute)
        and node.func.attr in ("host_wait", "stream_wait", "keep", "record")
    )


@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
@QUICK
@given(program=PROGRAMS)
def test_every_program_delivers_right_data(arrangement, program):
    assert Rig(SimulatedDevice(), arrangement).run(program)


@pytest.mark.parametrize("fault", ordering_calls(), ids=lambda fault: f"{fault[0]}-{fault[1]}")
def test_dropping_any_wait_or_recording_any_event_early_corrupts_data(fault):
    arrangement, program = find(
        st.tuples(st.sampled_from(ARRANGEMENTS), PROGRAMS),
        lambda case: not Rig(SimulatedDevice(fault), case[0]).run(case[1]),
        settings=settings(QUICK, max_examples=300, phases=[Phase.generate]),
        random=Random(0),
    )
    assert Rig(SimulatedDevice(), arrangement).run(program)


def test_the_search_for_faults_covers_each_kind_of_call():
    assert {name for name, _ in ordering_calls()} == {"host_wait", "stream_wait", "keep", "record"}


@pytest.mark.parametrize("arrangement", [ARRANGEMENTS[0], ARRANGEMENTS[2]])
def test_all_leaves_cross_in_one_copy_each_way_on_the_side_stream(arrangement):
    device = SimulatedDevice()
    call = "step" if arrangement.startswith("host rows") else "step from the host"
    assert Rig(device, arrangement).run([call])
    assert device.crossings == [device.side()] * 2


def test_results_for_a_device_are_returned_before_any_copy_has_run():
    device = SimulatedDevice()
    StagedLink(device).deliver(payload(1))
    assert (device.side().finished, device.stream.finished) == (0, 0)


def test_rows_on_the_batchs_device_never_cross_to_the_host():
    device = SimulatedDevice()
    assert Rig(device, ARRANGEMENTS[1]).run(["reset", "step", "step"])
    assert device.crossings == []


def test_large_leaves_are_copied_exactly():
    frames = torch.rand(4, 100, 100).to(torch.bfloat16)
    (copy,) = DirectLink(CPU).deliver([frames])
    assert torch.equal(copy, frames) and copy.data_ptr() != frames.data_ptr()


def _rollout(env_fns, stops):
    with BatchedEnv(env_fns, num_workers=0, is_init=True) as env:
        env.set_seed(0)
        return env.rollout(7, break_when_any_done=stops).clone()


@pytest.mark.parametrize("stops", [True, False])
@pytest.mark.parametrize(
    "env_fns", [clocks(2, 3), [*clocks(2), *clocks(3, width=5)], squads(2, 3)], ids=range(3)
)
def test_a_batch_on_the_device_gives_what_it_gives_on_the_cpu(env_fns, stops, monkeypatch):
    expected, device = _rollout(env_fns, stops), SimulatedDevice()
    monkeypatch.setattr(results_module, "link_between", lambda *_: StagedLink(device))
    with InStreamOrder(device):
        seen = _rollout(env_fns, stops)
    assert_same(seen, expected)
    assert device.crossings


def test_rows_with_their_buffers_on_the_device_give_what_they_give_on_the_cpu(monkeypatch):
    expected, device = _rollout(squads(2, 3), False), SimulatedDevice()
    monkeypatch.setattr(streams, "streams_for", lambda _: device)
    monkeypatch.setattr(device, "holds", lambda tensor: True)
    # Rows reuse their buffers with ordinary calls, which a real stream orders after the copies.
    with InStreamOrder(device):
        seen = _rollout(squads(2, 3), False)
    assert_same(seen, expected)
    assert device.stream.finished
