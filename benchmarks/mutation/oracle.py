"""Tells whether a mutant changes any output. It imports nothing of the kit, and judges nothing.

It makes fixed random calls through the subject's own API, and notes all that a caller could see.
"""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

WIDTHS, CALLS = (1, 5), 80


def frozen(value: Any) -> Any:
    """A value as plain data, with its arrays' dtypes and shapes."""
    if isinstance(value, dict):
        return sorted((key, frozen(item)) for key, item in value.items())
    if isinstance(value, np.ndarray) and value.dtype != object:
        return str(value.dtype), value.shape, value.tobytes()
    if isinstance(value, list | tuple | np.ndarray):
        return [frozen(item) for item in value]
    return repr(value.item() if isinstance(value, np.generic) else value)


def scribble(value: Any) -> None:
    """Write over every array, as one may who owns them."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        value[...] = value == 0
    elif isinstance(value, dict | list | tuple | np.ndarray):
        for item in value.values() if isinstance(value, dict) else value:
            scribble(item)


class Row(gymnasium.Env[Any, Any]):
    """A sub-env that shows all that it was given, reuses its buffers and has varied infos."""

    metadata = {"render_modes": ["ansi"], "render_fps": 7}  # noqa: RUF012
    render_mode = "ansi"

    def __init__(self, row: int, size: int = 3, moves: int = 4) -> None:
        word = spaces.Text(3, charset="0123456789")
        pair = spaces.Tuple((spaces.Discrete(50), word))
        self.observation_space = spaces.Dict(state=spaces.Box(-99, 99, (size,)), pair=pair)
        self.action_space = spaces.Dict(push=spaces.Box(-1, 1, (2,)), move=spaces.Discrete(moves))
        self.row, self.gain, self.closings, self.age = row, 1, 0, 0
        self.state, self.push = np.zeros(size, np.float32), np.zeros(2)
        self.info: dict[str, Any] = {"history": []}

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.state[:], self.age = self.np_random.uniform(-1, 1), 0
        self.state[1] = (options or {}).pop("level", 0) + len(options or {})
        self.info["history"].clear()
        return self._shown(), {"seed": seed, **self.info}

    def step(self, action: Any) -> Any:
        self.state[2], self.push = self.push.sum(), action["push"]
        self.state[0] += self.gain * self.push[0] + action["move"] / 9
        self.age += 1
        self.info["history"].append(self.age)
        kinds = (self.age, 0.5, 2**60 + 1, True, "text", self.state, np.arange(self.age), {"a": 1})
        luck = self.np_random.integers(len(kinds))
        told = {f"only{luck}": kinds[luck], "any": kinds[luck], "number": kinds[luck % 4]}
        flags = self.state[0] > 1.5, self.age >= 3 + self.row
        return self._shown(), self.state[0] / 3, *flags, {**told, **self.info}

    def _shown(self) -> Any:
        return {"state": self.state, "pair": (self.age % 50, str(self.age))}

    def scaled(self, by: int = 1, plus: int = 0) -> int:
        return self.row * by + plus

    def render(self) -> Any:
        return f"row {self.row}"

    def close(self) -> None:
        self.closings += 1


class Caller:
    """`seen` is what ordinary calls gave. They may raise; `refusals` says which misuses did."""

    def __init__(self, make: Callable[..., Any], takes_rows: bool, width: int) -> None:
        self.make, self.takes_rows, self.width = make, takes_rows, width
        self.rng, self.seen = np.random.default_rng(width), list[Any]()

    def build(self) -> Any:
        self.rows = [Row(row) for row in range(self.width)]
        env = self.make([lambda r=r: r for r in self.rows] if self.takes_rows else self.width)
        self.is_vector = isinstance(env, gymnasium.vector.VectorEnv)
        return env

    def actions(self, env: Any, width: int) -> Any:
        size = getattr(env, "num_actions", None) or (env.single_action_space.shape or (2,))[0]
        push = np.float32(self.rng.uniform(-0.7, 1.2, (width, size)))
        return {"push": push, "move": self.rng.integers(4, size=width)} if self.takes_rows else push

    def reset_arguments(self, env: Any, first: bool) -> dict[str, Any]:
        takes, given = inspect.signature(env.reset).parameters, {}
        seeds = [0, 5, None, None, *[list(range(9, 9 + 2 * self.width, 2))] * self.is_vector]
        if "seed" in takes:
            given["seed"] = 3 if first else seeds[self.rng.integers(len(seeds))]
        mask = self.rng.random(self.width) < 0.5
        options = {"level": 2} if self.takes_rows and self.rng.random() < 0.5 else {}
        if not first and self.rng.random() < 0.6:
            options["reset_mask"] = mask
            given |= {"env_ids": np.flatnonzero(mask)} if "env_ids" in takes else {}
        return given | ({"options": options} if self.is_vector and options else {})

    def play(self, scribbles: bool) -> None:
        env, kept = self.build(), []
        for tick in range(CALLS):
            resets = hasattr(env, "reset") and (
                not tick or self.rng.random() < 0.2 * (tick > CALLS / 2)
            )
            given = self.reset_arguments(env, not tick) if resets else {}
            given = given if resets else {"actions": self.actions(env, self.width)}
            kept.append((env.reset if resets else env.step)(**given))
            self.seen.append(frozen((given, kept[-1])))
            if scribbles and self.is_vector:  # the other styles lend their buffers
                scribble((given, kept[-1]))
        self.seen.append(frozen(kept) if self.is_vector else None)
        if self.takes_rows:
            self.use_attributes(env)

    def use_attributes(self, env: Any) -> None:
        names = ("observation_space", "action_space", "metadata", "render_mode", "num_envs")
        self.seen += [frozen(getattr(env, name)) for name in names]
        for gain in (2, list(range(self.width))):
            env.set_attr("gain", gain)
            self.seen.append(frozen(env.get_attr("gain")))
        self.seen.append(frozen((env.call("scaled", 3, plus=1), env.render())))
        env.close()
        self.seen.append([row.closings for row in self.rows])

    def misuses(self) -> Iterator[Callable[[], object]]:
        env, wide = self.build(), self.width + 1
        if not self.is_vector:
            return
        step = partial(env.step, self.actions(env, self.width))
        yield from (step, partial(env.reset, options={"reset_mask": np.arange(self.width) == 0}))
        env.reset(seed=1)
        yield partial(env.step, self.actions(env, wide))
        yield partial(env.reset, seed=list(range(wide)))
        for mask in (np.ones(wide, bool), np.ones(self.width, int)):
            yield partial(env.reset, options={"reset_mask": mask})
        if self.takes_rows:
            yield partial(env.set_attr, "gain", [1] * wide)
            for unlike in (partial(Row, 1, size=4), partial(Row, 1, moves=5)):
                yield partial(self.make, [partial(Row, 0), unlike, partial(Row, 2)])
                yield partial(self.make, [partial(Row, 0), partial(Row, 2), unlike])
        env.close()
        yield from (step, env.reset)
        if self.takes_rows:
            yield from (partial(env.get_attr, "gain"), partial(env.set_attr, "gain", 1))

    def refusals(self) -> list[bool]:
        refused = []
        for call in self.misuses():
            refused.append(True)
            with contextlib.suppress(Exception):
                call()
                refused[-1] = False
        return refused


def outputs(make: Callable[..., Any], takes_rows: bool) -> list[Any] | None:
    """`None` if an ordinary call raises."""
    found = []
    for width in WIDTHS:
        caller = Caller(make, takes_rows, width)
        try:
            caller.play(scribbles=False)
            caller.play(scribbles=True)
            found.append((caller.seen, caller.refusals()))
        except Exception:
            return None
    return found
