"""A pool of collectors, each in a process of its own, on this machine or on Ray."""

import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Self

import torch
from tensordict import TensorDictBase

from vecspec.reference.batched import trees
from vecspec.reference.batched.rollout import Policy, device_of
from vecspec.reference.batched.snapshot import check_seal, sealed
from vecspec.reference.batched.streams import CPU
from vecspec.reference.engine.shipping import export_registry
from vecspec.reference.loops.acting import (
    Weights,
    fitting_weights,
    placed,
    require_policy,
    weights_of,
)
from vecspec.reference.loops.collector import Collector, Postproc
from vecspec.reference.loops.env_protocol import is_constructor
from vecspec.reference.loops.frame_counts import count, frame_limit, share
from vecspec.reference.loops.pool_crew import Call, CollectorError, Crew, Host
from vecspec.reference.loops.pool_member import request
from vecspec.reference.loops.pool_processes import ProcessHost
from vecspec.reference.loops.stacking import name_time

_SAVED = ("sync", "frames", "policy_version", "policy", "members", "ahead")


class CollectorPool:
    """Iterates over batches from several collectors, each with its own env and copy of the policy.

    `("collector", "traj_ids")` is unique across the pool, and its remainder by the number of
    collectors is the collector's index. `("collector", "policy_version")` says which weights made
    each frame: 0, then what `update_policy_weights_` returned.

    Args:
        env_fns: for each collector, a function that makes its batched env.
        policy: as for `Collector`. Each collector gets a copy.
        frames_per_batch: frames in a yielded batch.
        total_frames: stop after the batch that reaches this many frames; -1 never stops.
        sync: if true, a batch is `[collector, *batch, time]`, an equal share from each in order,
            and nothing is collected ahead. If false, it is `[*batch, time]` from the first ready.
        max_ahead: without `sync`, how many undelivered batches each collector may have.
        backend: "process" for this machine, or "ray" for a Ray that the caller has started.
        remote_options: Ray's options for each actor, such as `{"num_cpus": 4}`.
        timeout: seconds to wait for a collector, at its start too. None waits for ever.
        init_random_frames: random frames over the whole pool.
        postproc: applied in the caller to each yielded batch.
        seed: as `set_seed`.
        **options: other arguments for each `Collector`, such as `max_frames_per_traj`.
    """

    def __init__(
        self,
        env_fns: Sequence[Callable[[], Any]],
        policy: Policy | None = None,
        *,
        frames_per_batch: int,
        total_frames: int = -1,
        sync: bool = True,
        max_ahead: int = 1,
        backend: Literal["process", "ray"] = "process",
        remote_options: Mapping[str, Any] | None = None,
        timeout: float | None = None,
        init_random_frames: int = 0,
        postproc: Postproc | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        _require_constructors(env_fns)
        require_policy(policy)
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout must be a positive number of seconds, got {timeout!r}.")
        self._size = size = len(env_fns)
        self.frames_per_batch = count("frames_per_batch", frames_per_batch)
        self._limit = frame_limit(total_frames)
        self._sync = sync
        self._max_ahead = count("max_ahead", max_ahead)
        self._policy = policy
        self._postproc = postproc
        random_frames = count("init_random_frames", init_random_frames or 0, least=0)
        options.update(
            frames_per_batch=share(
                "frames_per_batch", self.frames_per_batch, size if sync else 1, "collectors"
            ),
            init_random_frames=share("init_random_frames", random_frames, size, "collectors"),
        )
        options.pop("track_policy_version", None)
        # What can be refused without the seconds that it takes to start a process is refused now.
        inspect.signature(Collector).bind(None, **options)
        registry = export_registry()
        makes = [request("make_env", registry, env_fn) for env_fn in env_fns]
        # A collector that has its own device for the policy may well lack the learner's.
        sent = policy if options.get("policy_device") is None else placed(policy, CPU)
        starts = [request("start", index, size, sent, options) for index in range(size)]

        self.frames = 0
        """The number of frames delivered so far."""
        self.policy_version = 0
        """The version of the newest weights."""
        self._weights: Weights | None = None
        self._versions_sent = [0] * size
        self._ordered: list[Call] = []
        self._crew = Crew(_host_maker(backend, remote_options), size, timeout)
        try:
            self._require_dividing(self._ask_all(makes), random_frames)
            self._start(starts, device_of(sent))
            if seed is not None:
                self.set_seed(seed)
        except BaseException:
            self.shutdown()
            raise

    def _start(self, starts: Sequence[bytes], device: torch.device | None) -> None:
        try:
            self._ask_all(starts)
        except CollectorError as error:
            if device not in (None, CPU):
                error.add_note(
                    f"The policy is on {device}. If the collectors lack that device, pass "
                    'policy_device="cpu".'
                )
            raise

    def _require_dividing(self, batch_sizes: list[tuple[int, ...]], random_frames: int) -> None:
        """Check the caller's own numbers here. A collector would complain of its share of them."""
        if self._sync and len(set(batch_sizes)) > 1:
            raise ValueError(
                f"The envs have batch sizes {[list(each) for each in batch_sizes]}. A synchronous "
                "pool needs one batch size; with sync=False they may differ."
            )
        for rows in filter(None, map(math.prod, batch_sizes)):
            in_batch = rows * self._size if self._sync else rows
            share("frames_per_batch", self.frames_per_batch, in_batch, "rows")
            share("total_frames", self._limit or 0, in_batch, "rows")
            share("init_random_frames", random_frames, rows * self._size, "rows")

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> TensorDictBase:
        self._crew.require_running()
        if self._finished():
            raise StopIteration
        # Orders outlive an interrupt, so the next call picks up the same batches.
        self._order(1 if self._sync else self._max_ahead)
        if self._sync:
            batch = name_time(trees.stacked(self._crew.gather(self._ordered), 0))
            self._ordered = []
        else:
            call = self._crew.first(self._ordered)
            self._ordered.remove(call)
            batch = call.result
        self.frames += batch.numel()
        if not self._sync and not self._finished():
            self._order(self._max_ahead)
        return batch if self._postproc is None else self._postproc(batch)

    def _finished(self) -> bool:
        return self._limit is not None and self.frames >= self._limit

    def _order(self, depth: int) -> None:
        """Have `depth` batches on order from each collector. New weights go with an order."""
        held = [0] * self._size
        for call in self._ordered:
            held[call.index] += 1
        for place in range(depth):
            for index in range(self._size):
                if held[index] <= place:
                    behind = self._versions_sent[index] != self.policy_version
                    order = request(
                        "collect", self._weights if behind else None, self.policy_version
                    )
                    self._ordered.append(self._crew.call(index, order))
                    self._versions_sent[index] = self.policy_version

    def _ask_all(self, messages: Sequence[bytes]) -> list[Any]:
        return self._crew.gather([self._crew.call(*each) for each in enumerate(messages)])

    def update_policy_weights_(self, weights: object = None) -> int:
        """Push a module's weights or a state dict; by default, those of the policy passed in.

        They are copied at once, and make every batch that is not yet on order. Returns their
        version.
        """
        self._crew.require_running()
        self._weights = fitting_weights(self._policy, self._policy if weights is None else weights)
        self.policy_version += 1
        return self.policy_version

    def set_seed(self, seed: int) -> int:
        """Give every row a seed of its own, and `reset`. Returns the next unused seed.

        Each collector also seeds its process's global generators, for the policy.
        """
        seed = count("seed", seed, least=0)
        self._ordered = []
        for index in range(self._size):
            [seed] = self._crew.gather([self._crew.call(index, request("set_seed", seed))])
        return seed

    def reset(self) -> None:
        """Drop what was collected ahead, and start the next batches with a reset of every row."""
        self._ordered = []
        self._ask_all([request("reset")] * self._size)

    def state_dict(self) -> dict[str, Any]:
        """The counters, the newest weights, each collector's state and its undelivered batches."""
        members = self._ask_all([request("state_dict")] * self._size)
        self._crew.gather(self._ordered)
        return sealed(
            "CollectorPool",
            sync=self._sync,
            frames=self.frames,
            policy_version=self.policy_version,
            policy=weights_of(self._weights),
            members=members,
            ahead=[(call.index, call.result.clone()) for call in self._ordered],
        )

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from a `state_dict` of a pool with as many collectors."""
        check_seal(state_dict, "CollectorPool", *_SAVED)
        members, weights = state_dict["members"], state_dict["policy"]
        if (len(members), state_dict["sync"]) != (self._size, self._sync):
            raise ValueError(
                f"The state dict is of {len(members)} collectors with sync={state_dict['sync']}, "
                f"but this pool has {self._size} with sync={self._sync}."
            )
        if weights is not None:
            weights = fitting_weights(self._policy, weights)
        self._ask_all([request("load_state_dict", member) for member in members])
        self.frames = state_dict["frames"]
        self.policy_version = state_dict["policy_version"]
        self._weights = weights
        self._versions_sent = [member["collector"]["policy_version"] for member in members]
        self._ordered = [Call.done(index, batch.clone()) for index, batch in state_dict["ahead"]]

    def shutdown(self) -> None:
        """Close the envs and end the processes. May be repeated."""
        self._ordered = []
        self._crew.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()


def _require_constructors(env_fns: object) -> None:
    if not isinstance(env_fns, Sequence) or not env_fns:
        raise ValueError(f"env_fns must list one function for each collector, got {env_fns!r}.")
    for index, env_fn in enumerate(env_fns):
        if not is_constructor(env_fn):
            raise TypeError(
                f"env_fns[{index}] is a {type(env_fn).__name__}. Each collector makes its env in "
                "its own process, so pass a function such as `lambda: BatchedEnv(...)`."
            )


def _host_maker(backend: str, remote_options: Mapping[str, Any] | None) -> Callable[[], Host]:
    if backend == "ray":
        from vecspec.reference.loops.pool_ray import RayHost

        return functools.partial(RayHost, remote_options or {})
    if backend != "process":
        raise ValueError(f"backend must be 'process' or 'ray', got {backend!r}.")
    if remote_options is not None:
        raise ValueError("remote_options are Ray's, so they need backend='ray'.")
    return ProcessHost
