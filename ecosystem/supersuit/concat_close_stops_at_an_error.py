"""When a game raises in close, ConcatVecEnv leaves the later ones open."""

import sys
from contextlib import suppress
from unittest.mock import Mock

from supersuit.vector import ConcatVecEnv

CLAUSES = ["lifecycle/close-goes-on-after-an-error"]

games = [Mock(num_envs=1), Mock(num_envs=1)]
games[0].close.side_effect = OSError("the disk is full")
with suppress(OSError):
    ConcatVecEnv([lambda game=game: game for game in games]).close()
print(f"seen: the second game was closed: {games[1].close.called}\nexpected: True")
sys.exit(not games[1].close.called)
