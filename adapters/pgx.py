"""Pgx: a game. It pays each player, and a finished game stays as it is."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from gymnasium import spaces

from vecspec.adapters.functional import FunctionalAdapter, Transition, plain
from vecspec.adapters.spaces import box
from vecspec.spec import Autoreset, Configuration, DeclaredSpaces


def _make(num_envs: int) -> Any:
    import pgx

    return pgx.make("tic_tac_toe")


class PgxAdapter(FunctionalAdapter):
    serves: ClassVar[tuple[str, ...]] = ("pgx.Env",)
    shapes: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "a Pgx game": ("init()", "step()", "num_actions", "num_players")
    }
    configurations: ClassVar[Sequence[Configuration]] = (
        Configuration("pgx", _make, ("jax", "pgx"), "pgx"),
    )

    def start(self, key: Any) -> Transition:
        state = self.env.init(key)
        return state, _shown(state)

    def advance(self, state: Any, action: Any, key: Any) -> Transition:
        state = self.env.step(state, action, key)
        ending = {"terminated": state.terminated, "truncated": state.truncated}
        return state, {**_shown(state), "rewards": state.rewards, **ending}

    def rows_in(self, started: Transition) -> tuple[int, ...]:
        return tuple(started[0].terminated.shape)

    def spaces(self) -> DeclaredSpaces:
        env = self.env
        return DeclaredSpaces(None, spaces.Discrete(env.num_actions), reward=box(env.num_players))

    def autoreset(self) -> Autoreset | None:
        # Its `auto_reset` wraps the function, so a game that restarts has a step from elsewhere.
        own = getattr(self.env.step, "__qualname__", "") == "Env.step"
        return Autoreset.DISABLED if own else None


def _shown(state: Any) -> dict[str, Any]:
    infos = {"legal_action_mask": state.legal_action_mask}
    return {"observations": plain(state.observation), "infos": infos}
