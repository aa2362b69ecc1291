"""Constructors of TensorDict probes, as `make(td_env_fns)` is given them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from vecspec.spec.probes.teams import Team
from vecspec.spec.probes.tensordict.roles import CounterRole, Role, TeamRole


def as_tensordict_rows(makers: Sequence[Callable[[], Any]]) -> list[Callable[[], Any]]:
    """Turn constructors of Gymnasium probes into constructors of the same probes as rows."""
    return [partial(_probe_row, maker) for maker in makers]


def team_row(team: Team, row: int, journal_path: str | None = None) -> Any:
    return _row(TeamRole(team, row, journal_path))


def _probe_row(maker: Callable[[], Any]) -> Any:
    return _row(CounterRole(maker()))


def _row(role: Role) -> Any:
    """An `EnvBase` in a process that uses TorchRL. No other has to install or import it."""
    if "torchrl" in sys.modules:
        from vecspec.spec.probes.tensordict.torchrl_row import TorchRLRow

        return TorchRLRow(role)
    from vecspec.spec.probes.tensordict.plain_row import PlainRow

    return PlainRow(role)
