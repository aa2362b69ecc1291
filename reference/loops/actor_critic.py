"""The loop of a recurrent actor-critic, with gradients and true bootstrap values."""

from collections.abc import Callable, Generator
from types import TracebackType
from typing import Any, TypeGuard

import torch
from gymnasium.vector import VectorEnv
from tensordict import TensorDict, TensorDictBase

from vecspec.reference.batched.keys import Key
from vecspec.reference.batched.model_env import BURNIN
from vecspec.reference.batched.results import ROW_FAILED
from vecspec.reference.batched.streams import CPU
from vecspec.reference.loops.endings import Endings, spread
from vecspec.reference.loops.env_protocol import LoopEnv
from vecspec.reference.loops.frame_counts import count
from vecspec.reference.loops.sampling import Sampler
from vecspec.reference.loops.stacking import snapshot, stack_steps
from vecspec.reference.loops.vector_env import as_loop_env, stepping

State = tuple[torch.Tensor, ...]
Model = Callable[[Any, State], tuple[torch.Tensor, torch.Tensor, State]]
VALID = "valid"


def env_loop(
    env: LoopEnv | VectorEnv[Any, Any, Any],
    model: Model,
    *,
    initial_state: State,
    epsilon: float = 0.0,
    seed: int | None = None,
    observation_key: Key = "observation",
) -> Generator[TensorDictBase, int, None]:
    """A generator whose `.send(n)` steps `env` n times with `model`, and keeps its place.

    `.send(n)` returns `[N, n]`: the transitions, "logits", "value" and "bootstrap_value".
    Gradients flow through logits and values within one call. "bootstrap_value" has none: it is
    the value of the next observation, which for a row that ended is the true final one, under the
    state from before the reset. Both values keep the shape that the model gives them.

    Where some steps may be no transition, since a row spends one on its autoreset or fails in it,
    "valid" says which are. The others have no gradient.

    Args:
        env: a real or model-based env, or a Gymnasium `VectorEnv`, with one action. It is reset on
            the first call.
        model: `model(observation, state)` returns `(logits, value, state)`, always for all N rows.
            For a continuous action, logits are the means and then the log standard deviations.
        initial_state: a tuple of tensors with the row first. A row that ends gets zeros. Where a
            reset supplies "burnin_obs" `[N, T, ...]`, those frames then warm its state up.
        epsilon: the chance, for each row and step, of a uniform action in place of the sampled.
        seed: seeds the rows, each differently, and the sampling.
        observation_key: what the model is given.
    """
    return _Loop(as_loop_env(env), model, initial_state, epsilon, seed, observation_key)


class _Loop(Generator[TensorDictBase, int, None]):
    """A class, because a generator function needs priming and is finished by its first error."""

    def __init__(
        self,
        env: LoopEnv,
        model: Model,
        initial_state: State,
        epsilon: float,
        seed: int | None,
        observation_key: Key,
    ) -> None:
        self._rows = _count_rows(env, initial_state)
        self._env, self._model, self._observation_key = env, model, observation_key
        self._endings = Endings(getattr(env, "done_keys", ()))
        self._sampler = Sampler(env, self._rows, epsilon, seed)
        if seed is not None:
            env.set_seed(seed)
        self._state = tuple(part.clone() for part in initial_state)
        self._blank = tuple(torch.zeros_like(part) for part in initial_state)
        self._current: TensorDictBase | None = None
        self._just_reset = torch.ones(self._rows, dtype=torch.bool, device=CPU)
        self._masked = self._closed = False

    def send(self, num_steps: int, /) -> TensorDictBase:
        if self._closed:
            raise RuntimeError("The loop has been closed. Make a new one with env_loop.")
        num_steps = count("The number of steps sent to env_loop", num_steps)
        made_in_inference_mode = torch.is_inference_mode_enabled()
        try:
            return self._run(num_steps)
        finally:
            # Cloned, lest a model that works in place disturb a graph that is still to be used.
            # What is made in inference mode could not enter the graph of a later call.
            with torch.inference_mode(False):
                self._state = tuple(part.detach().clone() for part in self._state)
                if self._current is not None and made_in_inference_mode:
                    self._current = snapshot(self._current)
                    self._just_reset = self._just_reset.clone()

    def throw(
        self, error: Any, value: Any = None, traceback: TracebackType | None = None, /
    ) -> Any:
        self._closed = True
        return super().throw(error, value, traceback)

    def _run(self, num_steps: int) -> TensorDictBase:
        if self._current is None:
            self._current = self._reset()
        transitions, logits, values, bootstraps, endings = [], [], [], [], []
        for step in range(num_steps):
            state = self._burn_in(self._current)
            step_logits, value, state = self._evaluate(self._observe(self._current), state)
            with torch.no_grad():
                transition, ended = self._step(self._current, step_logits)
            fresh = self._just_reset
            self._state = _where(fresh, self._blank, state) if fresh.any() else state
            if ended.any() or step == num_steps - 1:
                bootstraps.append(self._peek(transition.get("next"), state))
            else:
                bootstraps.append(value.detach())  # A placeholder: the next value replaces it.
            transitions.append(transition)
            logits.append(step_logits)
            values.append(value)
            endings.append(ended)

        value, bootstrap = torch.stack(values, 1), torch.stack(bootstraps, 1)
        went_on = spread(~torch.stack(endings, 1)[:, :-1], value)
        bootstrap[:, :-1] = torch.where(went_on, value.detach()[:, 1:], bootstrap[:, :-1])
        batch = stack_steps(transitions)
        outputs = {"logits": torch.stack(logits, 1), "value": value}
        if self._masked:
            valid = batch.get(VALID)
            outputs = {k: it.where(spread(valid, it), it.detach()) for k, it in outputs.items()}
        batch.update({**outputs, "bootstrap_value": bootstrap})
        return batch

    def _step(
        self, current: TensorDictBase, logits: torch.Tensor
    ) -> tuple[TensorDictBase, torch.Tensor]:
        """Act on `logits`. Returns a copy of the transition, and the rows that it ended."""
        notes = self._sampler.act(current, logits)
        real = stepping(self._env)
        # Should the env fail, the next call starts again from a reset of every row.
        self._current, self._state = None, self._blank
        transition, self._current = self._env.step_and_maybe_reset(current)
        ended = self._endings.ended(transition.get("next"))
        self._just_reset = torch.from_numpy(ended if real is None else ended | ~real)
        valid = None if real is None else torch.from_numpy(real)
        if (failed := transition.get(("next", ROW_FAILED), None)) is not None:
            sound = ~failed.reshape(-1).cpu()
            valid = sound if valid is None else valid & sound
        if valid is not None:
            notes[VALID], self._masked = valid, True
        return snapshot(transition).update(notes), torch.from_numpy(ended)

    def _reset(self) -> TensorDictBase:
        self._just_reset = torch.ones_like(self._just_reset)
        with torch.no_grad():
            if getattr(self._env, "batch_locked", True) or self._env.batch_size:
                return self._env.reset()
            return self._env.reset(TensorDict(batch_size=[self._rows]))

    def _observe(self, source: TensorDictBase) -> Any:
        observation = source.get(self._observation_key, None)
        if observation is None:
            raise KeyError(
                f"The env gives no {self._observation_key!r}, only "
                f"{sorted(map(str, source.keys()))}. Pass observation_key to env_loop."
            )
        # The model may scale it in place, and autograd may keep it.
        return observation.clone()

    def _burn_in(self, current: TensorDictBase) -> State:
        """The state, warmed up on the rows that were just reset.

        This waits until the state is needed, so that after a reset on a call's last step the
        burn-in belongs to the next call's graph, and uses that call's weights.
        """
        frames = current.get(BURNIN, None)
        if frames is None or not self._just_reset.any():
            return self._state
        # The other rows' frames mean nothing, and a NaN among them would reach the gradients.
        stand_ins = torch.where(
            self._just_reset, torch.arange(self._rows, device=CPU), self._just_reset.nonzero()[0]
        )
        warm = tuple(part.clone() for part in self._state)
        for frame in frames[stand_ins].unbind(1):
            warm = self._evaluate(frame.clone(), warm)[2]
        return _where(self._just_reset, warm, self._state)

    def _peek(self, results: TensorDictBase, state: State) -> torch.Tensor:
        """The value of the observation in `results`, leaving the state as it is."""
        with torch.no_grad():
            return self._evaluate(self._observe(results), tuple(p.clone() for p in state))[1]

    def _evaluate(self, observation: Any, state: State) -> tuple[torch.Tensor, torch.Tensor, State]:
        outputs = self._model(observation, state)
        if not isinstance(outputs, tuple | list) or len(outputs) != 3:
            raise TypeError(f"The model must return (logits, value, state), got {_shape(outputs)}.")
        logits, value, new_state = outputs
        rows = self._rows
        self._sampler.require_fitting(logits)
        if not isinstance(value, torch.Tensor) or value.shape not in ((rows,), (rows, 1)):
            raise ValueError(
                f"The model's value must have shape [{rows}] or [{rows}, 1], got {_shape(value)}."
            )
        if not _is_state(new_state) or [p.shape for p in new_state] != [p.shape for p in state]:
            raise ValueError(
                f"The model's state must keep the shape of initial_state, {_shape(state)}, "
                f"got {_shape(new_state)}."
            )
        # Either may be a view of a state that the model goes on to change in place.
        return logits.clone(), value.clone(), tuple(new_state)


def _count_rows(env: LoopEnv, initial_state: object) -> int:
    if not _is_state(initial_state):
        raise TypeError(f"initial_state must be a tuple of tensors, got {_shape(initial_state)}.")
    shape = tuple(getattr(env, "batch_size", ()))
    takes_any = not hasattr(env, "batch_size") or not getattr(env, "batch_locked", True)
    if not shape and takes_any and initial_state:
        shape = initial_state[0].shape[:1]
    if len(shape) != 1:
        raise ValueError(
            f"env_loop needs an env of batch size [N], got {list(shape)}. An env that takes any "
            "batch size gets N from initial_state."
        )
    if any(part.shape[:1] != shape for part in initial_state):
        raise ValueError(
            f"Each tensor of initial_state must have shape [{shape[0]}, ...], with the row first, "
            f"got {_shape(initial_state)}."
        )
    return int(shape[0])


def _is_state(state: object) -> TypeGuard[State]:
    return isinstance(state, tuple | list) and all(isinstance(p, torch.Tensor) for p in state)


def _shape(value: object) -> str:
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_shape, value))})"
    return str(list(value.shape)) if isinstance(value, torch.Tensor) else type(value).__name__


def _where(rows: torch.Tensor, chosen: State, others: State) -> State:
    pairs = zip(chosen, others, strict=True)
    return tuple(torch.where(spread(rows, other), new, other) for new, other in pairs)
