"""Batches of teams that several clauses share."""

from __future__ import annotations

from vecspec.spec.probes.counters import ENDLESS
from vecspec.spec.probes.teams import Group, Team
from vecspec.spec.teams.drills import Teams

RED, BLUE = ("red",), ("side", "blue")


def under_root_flag(root: int, agents: tuple[int, ...] = (ENDLESS,)) -> Team:
    """Two agents with flags of their own, in a team with a root flag."""
    return Team((Group(lengths=(root,)), Group(("agents",), (2,), agents, acts=True, earns=True)))


def siblings(red: tuple[int, ...] = (ENDLESS,), blue: tuple[int, ...] = (ENDLESS,)) -> Team:
    """Two done groups, of two and of three agents, and nothing at the root."""
    sides = ((RED, 2, red), (BLUE, 3, blue))
    return Team(tuple(Group(key, (n,), ends, acts=True, earns=True) for key, n, ends in sides))


ROOTED: Teams = tuple(under_root_flag(length, (length,)) for length in (2, 3, ENDLESS))
LIVE_SIBLINGS: Teams = (siblings(),) * 3
