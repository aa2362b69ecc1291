"""The mistakes of three real projects, as loop targets. Each passes once it is mended."""

from functools import partial

import numpy as np
import pytest

from gallery.loops.correct import with_finals
from support.loop_reviews import Reviewed


def takes_a_limit_for_the_end(envs, value, steps, mended=False):
    """https://github.com/vwxyzjn/cleanrl/issues/198"""
    seen, targets = [envs.reset(seed=1)[0].copy()], []
    for _ in range(steps):
        onward, rewards, terminated, truncated, infos = envs.step(np.zeros(envs.num_envs, int))
        stop = terminated if mended else terminated | truncated
        targets.append(rewards + 0.9 * value(with_finals(onward, infos)) * ~stop)
        seen.append(onward.copy())
    return {"observations": seen[:-1], "targets": targets, "gamma": 0.9, "lam": 0}


def stores_the_restart_step(envs, value, steps, mended=False):
    """https://github.com/Denys88/rl_games/pull/362"""
    observations, restarting = envs.reset(seed=1)[0].copy(), np.zeros(envs.num_envs, bool)
    seen, paid = [], []
    for _ in range(steps):
        onward, rewards, terminated, truncated, _ = envs.step(np.zeros(envs.num_envs, int))
        kept = ~(restarting & mended)
        seen, paid = [*seen, *observations[kept]], [*paid, *rewards[kept]]
        observations, restarting = onward.copy(), terminated | truncated
    return {"observations": seen, "rewards": paid}


@pytest.mark.parametrize(
    ("loop", "mode", "clause"),
    [
        (takes_a_limit_for_the_end, "same-step", "truncation-bootstraps"),
        (stores_the_restart_step, "next-step", "restart-step-is-left-out"),
    ],
)
def test_a_real_mistake_fails_its_clause_until_it_is_mended(loop, mode, clause):
    assert Reviewed(loop, autoreset=mode).having("fail") == {clause}
    mended = Reviewed(partial(loop, mended=True), autoreset=mode)
    assert mended.messages == {} and clause in mended.having("pass")


@pytest.mark.ecosystem
def test_rsl_rl_keeps_a_lent_observation_until_it_is_given_a_copy(monkeypatch):
    """https://github.com/leggedrobotics/rsl_rl/issues/222"""
    from rsl_rl.algorithms import PPO

    clause, act = "stored-values-do-not-change", PPO.act
    assert clause in Reviewed("rsl_rl-loop", lends_buffers=True).having("fail")
    monkeypatch.setattr(PPO, "act", lambda self, observations: act(self, observations.clone()))
    assert clause in Reviewed("rsl_rl-loop", lends_buffers=True).having("pass")
