"""Steps an env with a policy, and hands out batches of `[*batch, time]`."""

import copy
import math
import threading
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Protocol, Self, cast

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from tensordict import TensorDictBase
from tensordict.nn import InteractionType, set_interaction_type

from vecspec.reference.batched.interface import TensorDictEnv
from vecspec.reference.batched.rollout import Policy
from vecspec.reference.batched.snapshot import check_seal, holds_episodes, sealed
from vecspec.reference.batched.streams import CPU, usable_device
from vecspec.reference.batched.transforms import STEP_COUNT
from vecspec.reference.loops.acting import Actor, fitting_weights, weights_of
from vecspec.reference.loops.endings import Endings, Rows
from vecspec.reference.loops.env_protocol import LoopEnv, close, is_constructor, private_results
from vecspec.reference.loops.frame_counts import count, frame_limit, share
from vecspec.reference.loops.overlap import Halves, SendingEnv, require_sending_env
from vecspec.reference.loops.recording import Recording, Step
from vecspec.reference.loops.stacking import snapshot
from vecspec.reference.loops.vector_env import as_loop_env, stepping

Postproc = Callable[[TensorDictBase], TensorDictBase]
Device = torch.device | str | None

_SAVED = (
    "frames",
    "policy_version",
    "policy",
    "env",
    "next_traj_id",
    "traj_ids",
    "traj_lengths",
    "state",
)
_SKIPPED = (
    "Frames of rows with long episodes were skipped, since the other rows spend more steps on "
    "next-step autoreset and fell behind. To keep them all, use same-step autoreset, or an "
    "unwrapped SyncVectorEnv, AsyncVectorEnv or GymVectorEnv."
)


class Interruptor(Protocol):
    def collection_stopped(self) -> bool: ...


class Collector:
    """Iterates over `[*batch, time]` batches of transitions, which belong to the caller.

    `("collector", "traj_ids")` is unique for each trajectory and continues across batches.

    Args:
        env: a `BatchedEnv`, a TorchRL env or a Gymnasium `VectorEnv`, or a function that makes one.
        policy: takes the state and returns it with the action set. None acts at random.
        frames_per_batch: frames in a batch, over all rows.
        total_frames: stop after the batch that reaches this many frames; -1 never stops.
        max_frames_per_traj: truncate and reset a row after this many steps.
        init_random_frames: act at random for this many frames first.
        reset_at_each_iter: reset every row before each batch.
        postproc: applied to each batch; what it returns is yielded.
        policy_device: where the policy runs. A module that is elsewhere is copied there.
        storing_device: where batches are kept. By default, on the env's device.
        seed: as `set_seed`.
        exploration_type: how TensorDict's probabilistic modules choose while collecting.
        interruptor: asked after each step; the batch ends early if `collection_stopped()`.
        track_policy_version: add `("collector", "policy_version")` to every frame.
        overlap: call the policy on half of the rows while the other half steps.
    """

    def __init__(
        self,
        env: LoopEnv | VectorEnv[Any, Any, Any] | Callable[[], Any],
        policy: Policy | None = None,
        *,
        frames_per_batch: int,
        total_frames: int = -1,
        max_frames_per_traj: int | None = None,
        init_random_frames: int = 0,
        reset_at_each_iter: bool = False,
        postproc: Postproc | None = None,
        policy_device: Device = None,
        storing_device: Device = None,
        seed: int | None = None,
        exploration_type: InteractionType = InteractionType.RANDOM,
        interruptor: Interruptor | None = None,
        track_policy_version: bool = False,
        overlap: bool = False,
    ) -> None:
        self.frames_per_batch = count("frames_per_batch", frames_per_batch)
        self._limit = frame_limit(total_frames)
        self._cap = None
        if max_frames_per_traj not in (None, -1):
            self._cap = count("max_frames_per_traj", max_frames_per_traj)
        self._random_frames = count("init_random_frames", init_random_frames or 0, least=0)
        self._reset_at_each_iter = reset_at_each_iter
        self._overlap = overlap and policy is not None
        self._postproc = postproc
        self._storing_device = _usable("storing_device", storing_device)
        self._exploration_type = exploration_type
        self._interruptor = interruptor
        self._interrupted = threading.Event()
        self._closed = False

        given: Any = env
        self.env = given() if is_constructor(given) else given
        try:
            if overlap:
                require_sending_env(self.env)
            self._env = as_loop_env(self.env, needs_partial_reset=self._cap is not None)
            self._actor = Actor(self._env, policy, _usable("policy_device", policy_device))
            self._endings = Endings(getattr(self._env, "done_keys", ()))
            self._private = private_results(self._env)
            self.num_rows = math.prod(self._env.batch_size)
            self._length = self._steps_per_batch()
            self._recording = Recording(self._length, track_policy_version)
            self._state: TensorDictBase | Halves | None = None
            if seed is not None:
                self.set_seed(seed)
        except BaseException:
            if self.env is not env:
                close(self.env)
            raise

        self.frames = 0
        """The number of frames delivered so far."""
        self.policy_version = 0
        """The number of calls to `update_policy_weights_` so far."""
        self._next_traj_id = 0
        self._traj_ids = np.zeros(self._env.batch_size, np.int64)
        self._traj_lengths = np.zeros_like(self._traj_ids)

    def _steps_per_batch(self) -> int:
        rows = self.num_rows
        if rows == 0:
            raise ValueError(f"An env of batch size {list(self._env.batch_size)} has no rows.")
        steps = share("frames_per_batch", self.frames_per_batch, rows, "rows")
        share("total_frames", self._limit or 0, rows, "rows")
        share("init_random_frames", self._random_frames, rows, "rows")
        return steps

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> TensorDictBase:
        self._require_open()
        if self._limit is not None and self.frames >= self._limit:
            raise StopIteration
        try:
            with torch.no_grad(), set_interaction_type(self._exploration_type):
                batch = self._collect()
            return batch if self._postproc is None else self._postproc(batch)
        except StopIteration as error:
            # Left as it is, it would end the caller's loop as if all frames had been collected.
            raise RuntimeError("The policy, the env or postproc raised StopIteration.") from error

    def _collect(self) -> TensorDictBase:
        # After an exception the steps so far are still recorded, and the batch goes on from there.
        while len(self._recording) < self._length:
            self._step()
            if not isinstance(self._state, Halves) and self._should_stop() and len(self._recording):
                break
        self._interrupted.clear()
        batch = self._recording.take()
        self.frames += batch.numel()
        if self._reset_at_each_iter:
            self.reset()
        elif (cut := self._recording.drop_backlog()) is not None:
            self._start_trajectories(cut)
            warnings.warn(_SKIPPED, stacklevel=3)
        return batch

    def _should_stop(self) -> bool:
        """Once true, this stays true until the batch has been taken."""
        asked = None if self._interrupted.is_set() else self._interruptor
        if asked is not None and asked.collection_stopped():
            self._interrupted.set()
        return self._interrupted.is_set()

    def _warming_up(self) -> bool:
        return self.frames + len(self._recording) * self.num_rows < self._random_frames

    def _step_together(self, state: TensorDictBase) -> tuple[TensorDictBase, Any]:
        action = (self._actor.act_at_random if self._warming_up() else self._actor.act)(state)
        # Should the env fail, its rows may have moved on from any state that is known here.
        self._state = None
        return self._env.step_and_maybe_reset(action)

    def _step_in_halves(self, state: Halves) -> tuple[TensorDictBase, Any]:
        self._state = None
        try:
            return state.step(self._actor.act, self._may_run_ahead)
        except BaseException:
            self._state = state if state.can_go_on else None
            raise

    def _may_run_ahead(self) -> bool:
        """Whether another step of this batch follows, with no reset of capped rows before it."""
        return (
            len(self._recording) + 1 < self._length
            and (self._cap is None or self._traj_lengths.max() + 1 < self._cap)
            and not self._should_stop()
        )

    def _step(self) -> None:
        if self._state is None:
            self._cut_recording()
            self._state = self._env.reset()
            self._start_trajectories(np.ones_like(self._traj_ids, bool))
        owed = stepping(self._env)
        given = self._state
        if self._overlap and not isinstance(given, Halves) and not self._warming_up():
            given = Halves(cast(SendingEnv, self._env), given)
        if isinstance(given, Halves):
            transition, state = self._step_in_halves(given)
        else:
            transition, state = self._step_together(given)
        ended = self._endings.ended(transition.get("next"))
        restarted = ended
        if self._cap is not None and ended.any():
            restarted = self._endings.wholly_ended(transition.get("next"))
        if self._storing_device is not None or not isinstance(given, Halves):
            transition = snapshot(transition, self._storing_device, self._private)
        if self._cap is not None:
            capped = self._cap_trajectories(transition, self._cap)
            if (live := np.asarray(capped & ~restarted)).any():
                self._endings.select(state, live)
                state = self._env.reset(state)
            ended |= capped
        self._recording.append(Step(transition, self._traj_ids, self.policy_version, owed))
        if ended.any():
            self._start_trajectories(ended)
        self._state = state

    def _cut_recording(self) -> None:
        """Truncate the episodes that the env's error cut short, lest a return run across."""
        if (last := self._recording.last) is not None:
            results = last.get("next")
            self._endings.truncate(results, np.asarray(~self._endings.wholly_ended(results)))

    def _cap_trajectories(self, transition: TensorDictBase, cap: int) -> Rows:
        """Count the step, and truncate the rows that reach the cap. Returns those rows."""
        self._traj_lengths += 1
        capped = np.asarray(self._traj_lengths >= cap)
        results = transition.get("next")
        self._endings.truncate(results, capped)
        if STEP_COUNT not in results.keys():  # noqa: SIM118
            steps = torch.tensor(self._traj_lengths, device=CPU).unsqueeze(-1)
            transition.set(STEP_COUNT, steps - 1)
            results.set(STEP_COUNT, steps)
        return capped

    def _start_trajectories(self, rows: Rows) -> None:
        first = self._next_traj_id
        self._next_traj_id += int(np.count_nonzero(rows))
        self._traj_ids = self._traj_ids.copy()  # Recorded steps hold on to the old ids.
        self._traj_ids[rows] = np.arange(first, self._next_traj_id)
        self._traj_lengths[rows] = 0

    def interrupt(self) -> None:
        """End the batch after the current step. Any thread may call this, and so may the policy.

        The batch comes out shorter, and the next one goes on where it stopped.
        """
        self._interrupted.set()

    def reset(self) -> None:
        """Start the next batch with a reset of every row, and so with new trajectories."""
        self._state = None
        self._recording.clear()

    def set_seed(self, seed: int) -> int | None:
        """Seed the rows and the random actions, and `reset`. Returns the env's next unused seed.

        The global generators, which a policy may draw from, are left alone.
        """
        self._require_open()
        unused = self._env.set_seed(seed)
        self.reset()
        return unused

    def update_policy_weights_(self, weights: object = None) -> int:
        """Load a module's weights or a state dict into the policy. Returns the new version.

        By default they are those of the policy that was passed in, which matters when the
        collector runs a copy of it on `policy_device`.
        """
        if weights is None and self._actor.policy is not self._actor.original:
            weights = self._actor.original
        if weights is not None:
            policy: Any = self._actor.policy
            fitting = fitting_weights(policy, weights)
            policy.load_state_dict(fitting)
        self.policy_version += 1
        return self.policy_version

    def state_dict(self) -> dict[str, Any]:
        """A copy of the counters, the policy's weights, the env's state and the rows' places."""
        self._require_open()
        return sealed(
            "Collector",
            frames=self.frames,
            policy_version=self.policy_version,
            policy=weights_of(self._actor.policy),
            env=copy.deepcopy(self._env.state_dict()),
            next_traj_id=self._next_traj_id,
            traj_ids=torch.tensor(self._traj_ids, device=CPU),
            traj_lengths=torch.tensor(self._traj_lengths, device=CPU),
            state=self._state.clone() if isinstance(self._state, TensorDictBase) else None,
        )

    def load_state_dict(self, state_dict: Mapping[str, Any], *, reset: bool | None = None) -> None:
        """Go on from a `state_dict`, in the middle of its episodes unless `reset` is true.

        That is only right if the env's own state dict holds those episodes. By default the rows
        are reset unless that is certain.
        """
        self._require_open()
        check_seal(state_dict, "Collector", *_SAVED)
        if state_dict["traj_ids"].shape != self._traj_ids.shape:
            raise ValueError(
                f"The state dict is of an env of batch size {list(state_dict['traj_ids'].shape)}, "
                f"but this one has {list(self._traj_ids.shape)}."
            )
        weights = state_dict["policy"]
        if weights is not None:
            fitting_weights(self._actor.policy, weights)
        self._env.load_state_dict(copy.deepcopy(state_dict["env"]))
        self.reset()
        self.update_policy_weights_(weights)
        self.frames = state_dict["frames"]
        self.policy_version = state_dict["policy_version"]
        self._next_traj_id = state_dict["next_traj_id"]
        self._traj_ids = state_dict["traj_ids"].numpy(force=True).copy()
        self._traj_lengths = state_dict["traj_lengths"].numpy(force=True).copy()
        if reset is None:
            reset = not (isinstance(self._env, TensorDictEnv) and holds_episodes(state_dict["env"]))
        if not reset and state_dict["state"] is not None:
            self._state = state_dict["state"].clone()

    def shutdown(self, *, close_env: bool = True) -> None:
        """Stop for good, and close the env unless told not to. May be repeated."""
        if self._closed:
            return
        self._closed = True
        self.reset()
        if close_env:
            close(self.env)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()

    def _require_open(self) -> None:
        if self._closed:
            raise RuntimeError("The collector has been shut down. Make a new one.")


def _usable(name: str, device: Device) -> torch.device | None:
    try:
        return None if device is None else usable_device(device)
    except (ValueError, RuntimeError) as error:
        raise ValueError(f"{name}={device!r} cannot be used: {error}") from error
