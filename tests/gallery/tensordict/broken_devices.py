"""TensorDict subjects that put something on the wrong device, or move it at the wrong time."""

import torch

from gallery.tensordict.batch import Batch, is_lazy
from vecspec.spec.probes.tensordict.leaves import tensors
from vecspec.spec.probes.tensordict.streams import Streams


class FinalFlagStaysOnTheHost(Batch):
    """The flag that it reads itself is never moved to the device that it was given."""

    def __init__(self, td_env_fns, device=None):
        super().__init__(td_env_fns, device)
        self._moves = device is not None

    def step_and_maybe_reset(self, tensordict):
        transition, state = super().step_and_maybe_reset(tensordict)
        if self._moves and self.device.type != "cpu" and not is_lazy(transition):
            flag = torch.zeros_like(transition["next", "done"], device="cpu")
            transition.clear_device_().set(("next", "done"), flag)
        return transition, state


class DefaultsToTheCpu(Batch):
    """Rows on the `meta` device come back as zeros on the CPU."""

    def __init__(self, td_env_fns, device=None):
        super().__init__(td_env_fns, device)
        self._fetches = device is None and self.device.type != "cpu"

    def reset(self, tensordict=None, **keywords):
        state = super().reset(tensordict, **keywords)
        if not self._fetches:
            return state
        return state.apply(lambda leaf: torch.zeros_like(leaf, device="cpu"), device="cpu")


class MixedRowsGetTheLastDevice(Batch):
    def __init__(self, td_env_fns, device=None):
        super().__init__(td_env_fns, device or td_env_fns[-1]().device)


class RowsGetActionsOnTheBatchDevice(Batch):
    def __init__(self, td_env_fns, device=None):
        self._target = device
        super().__init__(td_env_fns, device)

    def altered(self, row):
        step = row._step
        row._step = lambda given: step(given.to(self._target) if self._target else given)
        return row


class SimulatedGpu(Streams):
    """A stream on the CPU that, once held, does nothing until something waits for it."""

    def __init__(self):
        super().__init__("cpu:0")
        self.batch_is_here, self._held, self._queue = False, False, []

    def has(self, tensor):
        return self.batch_is_here

    def hold(self):
        self._held = True

    def enqueue(self, target, source):
        self._queue.append((target, source))
        if not self._held:
            self.drain()

    def copy(self, target, source):
        self.enqueue(target, source) if self.batch_is_here else target.copy_(source)

    def late(self, sources):
        copies = [torch.zeros_like(source) for source in sources]
        self.hold()
        self._queue += zip(copies, sources, strict=True)
        return copies

    def is_reading(self, buffers):
        return any(source is buffer for buffer in buffers for _, source in self._queue)

    def drain(self):
        queue, self._queue, self._held = self._queue, [], False
        for target, source in queue:
            target.copy_(source)


GPU = SimulatedGpu()


class OnSimulatedGpu(Batch):
    """Sends its results through reused buffers and the stream, and waits where it must."""

    waits = frozenset({"for the action", "for a row", "before reuse", "for the host"})

    def __init__(self, td_env_fns, device=None):
        GPU.drain()
        GPU.batch_is_here, self._buffers = device == GPU.device, {}
        self._rows_are_busy = False
        super().__init__(td_env_fns, "cpu")

    def altered(self, row):
        result = row._result

        def waiting(leaves):
            found = result(leaves)
            if row.role.declaration.late:
                self._rows_are_busy = True
                self._wait("for a row")
            return found

        row._result = waiting
        return row

    def reset(self, tensordict=None, **keywords):
        return self._deliver("state", super().reset(tensordict, **keywords))

    def step_and_maybe_reset(self, tensordict):
        if GPU.batch_is_here:
            self._wait("for the action")
        transition, state = super().step_and_maybe_reset(tensordict)
        transition["next"] = self._deliver("next", transition["next"])
        return transition, self._deliver("state", state)

    def packed(self, leaf):
        return leaf

    def _wait(self, why):
        if why in self.waits:
            GPU.drain()

    def _deliver(self, name, data):
        if self._buffers.get(name) and GPU.is_reading(self._buffers[name].values()):
            self._wait("before reuse")
        if self._rows_are_busy and not GPU.batch_is_here:
            GPU.hold()  # a real copy to the host would queue up behind the rows' work
        buffers, result = self._buffers.setdefault(name, {}), data.apply(torch.zeros_like)
        for index, ((path, leaf), (_, target)) in enumerate(
            zip(tensors(data), tensors(result), strict=True)
        ):
            buffer = buffers.setdefault((index, path), torch.empty_like(leaf))
            GPU.enqueue(target, buffer.copy_(self.packed(leaf)))
        if not GPU.batch_is_here:
            self._wait("for the host")
        return result


def _without(wait):
    return type("Hasty", (OnSimulatedGpu,), {"waits": OnSimulatedGpu.waits - {wait}})


ReadsTheActionEarly = _without("for the action")
ReadsARowEarly = _without("for a row")
ReusesItsBufferEarly = _without("before reuse")
ReturnsToTheHostEarly = _without("for the host")


class PacksLeavesAsFloat32(OnSimulatedGpu):
    def packed(self, leaf):
        return leaf.float() if GPU.batch_is_here else leaf
