"""A probe as a Gymnasium env, and the journal in which it records each call that it gets."""

from __future__ import annotations

import io
import os
import pickle
import tempfile
import time
from collections import deque
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from vecspec.spec.probes import counters as rules
from vecspec.spec.probes.counters import Probe, Quirk, State
from vecspec.spec.probes.layouts import space_of
from vecspec.spec.values import map_arrays

STRAGGLE_SECONDS = 0.06
LAG_SECONDS = 0.15
"""It outlasts the tenth of a second that a subject may grant a row before it goes on."""
DECLARED_LIMIT = 3
_KEPT_ACTIONS = 4
"""A subject may take turns between a few buffers."""


class Entry(NamedTuple):
    event: str
    """"reset", "step", "close", or a note by a subclass."""
    instance: int
    state: State


class Journal:
    """A file that probes append to from any process, behind the subject's back."""

    def __init__(self) -> None:
        self._descriptor, self.path = tempfile.mkstemp(prefix="vecspec-journal-")

    def read(self) -> list[Entry]:
        """The entries written since the last read."""
        data = b"".join(iter(lambda: os.read(self._descriptor, 1 << 16), b""))
        stream, entries = io.BytesIO(data), []
        while (start := stream.tell()) < len(data):
            try:
                event, instance, state = pickle.load(stream)
            except (EOFError, pickle.UnpicklingError):  # a row in flight is still writing it
                os.lseek(self._descriptor, start - len(data), os.SEEK_CUR)
                break
            entries.append(Entry(event, instance, State(*state)))
        return entries

    def discard(self) -> None:
        os.close(self._descriptor)
        os.unlink(self.path)


class ProbeEnv(gymnasium.Env[Any, Any]):
    """Takes calls in any order, so that a refusal which the kit sees is the subject's own."""

    metadata: dict[str, Any] = {"render_modes": []}  # noqa: RUF012  (shared, as in real envs)

    def __init__(self, probe: Probe, row: int, journal_path: str | None = None) -> None:
        self.probe, self.row, self.journal_path = probe, row, journal_path
        self.observation_space = space_of(probe.observation)
        self.action_space = space_of(probe.action)
        self.instance = int.from_bytes(os.urandom(7))
        self.probe_state = State(row, stream=self.instance)
        self.setting: Any = f"setting of row {row}"
        self._arrays: Any = None
        self._info: dict[str, Any] = {}
        self._info_values: dict[str, Any] = {}
        self._kept: deque[tuple[Any, str]] = deque(maxlen=_KEPT_ACTIONS)
        if probe.reward_size:
            self.reward_space = gymnasium.spaces.Box(-np.inf, np.inf, (probe.reward_size,))
            self.reward_dim = probe.reward_size
        if Quirk.DECLARES_LIMIT in probe.quirks:
            self.spec = EnvSpec("VecspecProbe-v0", max_episode_steps=DECLARED_LIMIT)
            self.max_episode_steps = self._max_episode_steps = DECLARED_LIMIT

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._straggle(resetting=True)
        if seed is None:
            seed = self._assigned_seed()
        self.probe_state = rules.after_reset(self.probe_state, seed, options)
        self._kept.clear()
        if Quirk.CONSUMES_OPTIONS in self.probe.quirks:
            _consume(options)
        self.record("reset")
        return self._observation(), self._current_info()

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        self._straggle(resetting=False)
        if (stream := self._assigned_seed()) is not None:
            self.probe_state = self.probe_state._replace(stream=stream)
        self.probe_state = state = rules.after_step(self.probe, self.probe_state, action)
        if Quirk.KEEPS_ACTIONS in self.probe.quirks:
            self.probe_state = state._replace(spoiled=self._spoiled())
            self._kept.append((action, state.action))
        self.record("step")
        flags: tuple[Any, ...] = rules.flags(self.probe, state)
        reward: Any = rules.reward(self.probe, state)
        if Quirk.MIXED_SCALARS in self.probe.quirks and self.row % 3:
            flags = tuple(map(np.bool_, flags))
            reward = (np.float32, np.float64)[self.row % 2](reward)
        return self._observation(), reward, flags[0], flags[1], self._current_info()

    def close(self) -> None:
        self.record("close")

    @property
    def steps_taken(self) -> int:
        return self.probe_state.step

    def answer(self, first: Any = None, *, second: Any = None) -> str:
        """A method for the subject to forward."""
        return f"row {self.row} got {first!r} and {second!r}, and holds {self.setting!r}"

    def record(self, event: str) -> None:
        if self.journal_path is None:
            return
        try:
            descriptor = os.open(self.journal_path, os.O_WRONLY | os.O_APPEND)
        except FileNotFoundError:  # the run is over
            return
        try:
            os.write(descriptor, pickle.dumps((event, self.instance, tuple(self.probe_state))))
        finally:
            os.close(descriptor)

    def _straggle(self, resetting: bool) -> None:
        if Quirk.STRAGGLES in self.probe.quirks and self.row == 0:
            time.sleep(STRAGGLE_SECONDS)
        # Its first episode has each kind of step, and every wait makes the check longer.
        if Quirk.LAGS in self.probe.quirks and (resetting or self.probe_state.episode == 0):
            time.sleep(LAG_SECONDS)

    def _spoiled(self) -> str:
        for action, given in reversed(self._kept):
            if (now := rules.describe_action(self.probe.action, action)[0]) != given:
                return f"the action {given}, which now reads {now}"
        return ""

    def _assigned_seed(self) -> int | None:
        """A seed that stands for a generator which was assigned to `np_random` since last call."""
        # Gymnasium marks that with -1, from release 1.0.0 on.
        if getattr(self, "_np_random_seed", None) != -1:
            return None
        self._np_random_seed = int(self.np_random.integers(2**31))
        return self._np_random_seed

    def _observation(self) -> Any:
        value = restyle(rules.observe(self.probe, self.probe_state), self.probe.quirks)
        if Quirk.ARRAY_LIKES in self.probe.quirks:
            return map_arrays(value, _ArrayLike if self.row % 2 else _as_list)
        if Quirk.REUSES_ARRAYS in self.probe.quirks:
            value = self._arrays = _write_into(self._arrays, value)
        return value

    def _current_info(self) -> dict[str, Any]:
        if Quirk.REUSES_INFO not in self.probe.quirks:
            self._info = {}
        self._info.clear()
        self._info.update(rules.info(self.probe, self.probe_state))
        if Quirk.REUSES_INFO_VALUES in self.probe.quirks:
            self._info["event"]["route"] = self._info["route"]  # one list under two keys
            values = {key: self._info[key] for key in ("position", "route", "event")}
            self._info_values = _write_into(self._info_values or None, values)
            self._info.update(self._info_values)
        return self._info


def _consume(options: Any) -> None:
    """Take the entries out, as a sub-env does that passes the rest on. The mask is not its own."""
    if isinstance(options, dict):
        for key in options.keys() - {"reset_mask"}:
            _consume(options.pop(key))


class _ArrayLike:
    """Converts to an array without being one, as lazy frames and tensors do."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self._array, dtype)

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, index: Any) -> Any:
        return self._array[index]


def _as_list(array: Any) -> Any:
    return array.tolist()


def restyle(value: Any, quirks: tuple[Quirk, ...]) -> Any:
    """The same value in the key order and memory layout that the quirks ask for."""
    if Quirk.STRIDED in quirks:
        value = map_arrays(value, _strided)
    return _reversed_keys(value) if Quirk.REVERSED_KEYS in quirks else value


def _strided(array: Any) -> Any:
    if array.ndim > 1:
        return np.asfortranarray(array)
    return np.repeat(array, 2)[::2] if array.ndim else array


def _reversed_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _reversed_keys(item) for key, item in reversed(value.items())}
    return tuple(map(_reversed_keys, value)) if isinstance(value, tuple) else value


def _write_into(old: Any, new: Any) -> Any:
    if isinstance(old, dict):
        old.update({key: _write_into(old[key], item) for key, item in new.items()})
    elif isinstance(old, np.ndarray):
        old[...] = new
    elif isinstance(old, list):
        old[:] = new
    elif isinstance(old, tuple):
        return tuple(map(_write_into, old, new))
    else:
        return new
    return old
