"""When a sub-env raises in close, DummyVecEnv leaves the later ones open."""

import sys
from contextlib import suppress
from unittest.mock import Mock

from stable_baselines3.common.env_util import make_vec_env

CLAUSES = ["lifecycle/close-goes-on-after-an-error"]

venv = make_vec_env("CartPole-v1", 2)
first, second = (env.unwrapped for env in venv.envs)
first.close, second.close = Mock(side_effect=OSError("the disk is full")), Mock()
with suppress(OSError):
    venv.close()
print("seen: row 1 was closed", second.close.call_count, "times\nexpected: once")
sys.exit(not second.close.called)
