"""A probe for a training loop, and the Gymnasium batch of them that a loop is given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from gymnasium import vector

from vecspec.spec.probes import counters as rules
from vecspec.spec.probes.counters import Probe, State
from vecspec.spec.probes.gymnasium_env import ProbeEnv
from vecspec.spec.traits import Autoreset

_MOST_CALLS = 10_000
"""Far more than any loop is asked for. It keeps the journal of a runaway loop small."""


def reward(probe: Probe, state: State) -> float:
    """A probe's reward, without the entropy that tells two instances of a row apart."""
    return float(rules.reward(probe, state._replace(stream=0)))


class LoopProbeEnv(ProbeEnv):
    """Never returns one observation twice, whatever the seeds, so each says where it came from."""

    def __init__(self, probe: Probe, row: int, journal_path: str | None, seed: int) -> None:
        super().__init__(probe, row, journal_path)
        self.metadata = dict(self.metadata)  # some vector envs write their mode into it
        self.action_space.seed(seed + row)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._arrays = None  # to keep a final observation is the vector env's job, not the loop's
        return super().reset()[0], {}

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self.probe_state.calls > _MOST_CALLS:
            raise RuntimeError(f"the loop still steps row {self.row} after {_MOST_CALLS} calls")
        observation, _, terminated, truncated, _ = super().step(action)
        return observation, reward(self.probe, self.probe_state), terminated, truncated, {}


class ProbeBatch(vector.SyncVectorEnv):
    """If it `lends`, each step writes over the arrays that the last one returned."""

    def __init__(self, env_fns: Sequence[Callable[[], Any]], mode: Autoreset, lends: bool) -> None:
        chosen: dict[str, Any] = {}
        if mode is not Autoreset.NEXT_STEP:
            chosen["autoreset_mode"] = vector.AutoresetMode[mode.name]
        super().__init__(env_fns, copy=not lends, **chosen)
        self.action_space.seed(int(self.single_action_space.np_random.integers(2**31)))
        self._lent: list[Any] = []

    @staticmethod
    def has(mode: Autoreset) -> bool:
        """Gymnasium 1.0 has only next-step autoreset."""
        return mode is Autoreset.NEXT_STEP or hasattr(vector, "AutoresetMode")

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, *results, infos = super().step(actions)
        if not self.copy:
            self._lent = self._lent or results
            for buffer, result in zip(self._lent, results, strict=True):
                buffer[...] = result
            results = self._lent
        rewards, terminated, truncated = results
        return observations, rewards, terminated, truncated, infos
