"""The final observations and infos that a library keeps among its other infos."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from vecspec.spec import PerRow

NAMES = ("final_obs", "final_observation", "terminal_observation", "terminal_obs")
"""Gymnasium 1 and Isaac Lab; Gymnasium 0.29, ManiSkill and gymnax; SB3; and its short form."""


def with_finals(infos: Any) -> dict[str, Any]:
    """The fields of an `Output` that these infos hold, in either of their forms."""
    if isinstance(infos, list):
        finals = PerRow(info.get(_name_in(info)) for info in infos)
        final_infos = [info.get("final_info", {}) for info in infos]
        return {"infos": infos, "final_observations": finals, "final_infos": final_infos}
    name = _name_in(infos)
    return {
        "infos": infos,
        "final_observations": infos.get(name),
        "has_final": infos.get(f"_{name}"),
        "final_infos": infos.get("final_info", {}),
        "has_final_info": infos.get("_final_info"),
    }


def _name_in(infos: Mapping[str, Any]) -> str:
    return next((name for name in NAMES if name in infos), NAMES[0])
