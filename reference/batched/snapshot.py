"""The envelope of a state dict: its format, and the kind of env that it belongs to."""

from collections.abc import Mapping
from typing import Any

FORMAT = 1


def sealed(kind: str, **fields: Any) -> dict[str, Any]:
    return {"format": FORMAT, "kind": kind, **fields}


def check_seal(state_dict: object, kind: str, *fields: str) -> None:
    if not isinstance(state_dict, Mapping) or "format" not in state_dict:
        raise ValueError(f'This is not the state dict of a {kind}: it has no "format" entry.')
    if state_dict["format"] != FORMAT:
        raise ValueError(
            f"The state dict has format {state_dict['format']!r}, but this release reads format "
            f"{FORMAT}. Load it with the release of vecspec that wrote it."
        )
    if state_dict.get("kind") != kind:
        raise ValueError(f"The state dict belongs to a {state_dict.get('kind')}, not a {kind}.")
    if missing := [field for field in fields if field not in state_dict]:
        raise ValueError(f"The state dict is incomplete: it lacks {missing}.")


def holds_episodes(state_dict: Mapping[str, Any]) -> bool:
    """Whether an env of this package that loads this is sure to go on with the same episodes."""
    if "below" in state_dict:
        return holds_episodes(state_dict["below"])
    return all(row.get("holds_episode", True) for row in state_dict.get("rows", ()))


def check_rows(state_dict: dict[str, Any], count: int, leaves: list[str]) -> None:
    """Raise unless it was saved from `count` rows with these leaves."""
    if (found := len(state_dict["rows"])) != count:
        raise ValueError(f"The state dict has {found} rows, but this env has {count}.")
    saved, own = set(state_dict["leaves"]), set(leaves)
    if saved != own:
        raise ValueError(
            f"The state dict is of other rows: it has {sorted(saved - own)} where this env "
            f"has {sorted(own - saved)}."
        )
