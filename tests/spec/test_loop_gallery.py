"""Right training loops fail nothing, and each broken one fails the clauses of its mistake."""

import itertools

import numpy as np
import pytest

from gallery.loops import broken, correct
from gallery.loops.rollouts import OnPolicy, Replay
from support.loop_reviews import LOOP_CLAUSES, Reviewed
from vecspec.spec.loop.critic import value, value_at
from vecspec.spec.loop.review import TOLERANCE, Aspect
from vecspec.spec.loop.summary import clause_for
from vecspec.spec.loop.witnesses import BATCHES, LONGEST, WITNESSES
from vecspec.spec.probes.counters import Ending


@pytest.mark.parametrize("loop", correct.TRAITS, ids=lambda loop: loop.__name__)
def test_a_correct_loop_fails_nothing(loop):
    reviewed = Reviewed(loop, **correct.TRAITS[loop])
    assert reviewed.messages == {}
    assert len(reviewed.having("pass")) >= 13


def test_the_loops_that_the_broken_ones_build_on_pass_every_clause_between_them():
    reviews = Reviewed(OnPolicy), Reviewed(Replay, autoreset="same-step")
    assert [one.messages for one in reviews] == [{}, {}]
    assert len(reviews[0].having("pass") | reviews[1].having("pass")) == len(LOOP_CLAUSES)


@pytest.mark.parametrize("loop", broken.BROKEN, ids=lambda loop: loop.__name__)
def test_a_broken_loop_fails_only_its_own_clauses_and_is_told_why(loop, request):
    modes, ids, words = broken.BROKEN[loop]
    whole = request.config.getoption("--whole-gallery")
    for mode in modes if whole else [modes[len(loop.__name__) % len(modes)]]:
        lends = whole or clause_for(Aspect.KEPT) in ids
        messages = Reviewed(loop, autoreset=mode, lends_buffers=lends).messages
        assert set(messages) == set(ids)
        assert words in messages[ids[0]]


def test_each_aspect_has_a_clause_of_its_own():
    assert sorted(map(clause_for, Aspect)) == sorted(LOOP_CLAUSES)


def test_a_mistake_with_owned_buffers_is_not_blamed_on_lending_as_well():
    reviewed = Reviewed(broken.TakesALimitForDeath)
    assert reviewed.having("fail") == {"truncation-bootstraps"}
    assert "stored-values-do-not-change" in reviewed.having("pass")
    blocked = reviewed.results["loop/bootstrap-is-from-the-final-observation"]
    assert blocked.reason == "blocked by loop/truncation-bootstraps"


def test_a_clause_without_its_key_is_unsupported_and_names_it():
    def collect(envs, value, steps):
        return {"observations": correct.shuffled_replay(envs, value, steps)["observations"]}

    reviewed = Reviewed(collect)
    assert len(reviewed.having("pass")) == 7 and len(reviewed.having("unsupported")) == 13
    assert reviewed.results["loop/last-step-bootstraps"].reason == "needs the key 'targets'"
    assert reviewed.results["loop/action-belongs-to-its-step"].reason == "needs the key 'actions'"


def test_a_clause_that_could_not_have_failed_does_not_pass():
    class Constant(OnPolicy):
        lam = 0.0

        def act(self):
            return np.zeros(self.envs.num_envs, int)

        def learned(self, data):
            return super().learned(data) | {"lam": 0}

    unexercised = Reviewed(Constant, lends_buffers=False).having("not-exercised")
    assert unexercised == {"action-belongs-to-its-step", "trace-stops-at-an-ending"}


def test_a_plain_function_owes_its_last_step():
    def collect(envs, value, steps):
        return next(correct.leaves_the_last_step(envs, value, steps))

    assert Reviewed(collect, autoreset="same-step").having("fail") == {"no-step-is-lost"}


def test_clipped_rewards_fail_until_they_are_declared():
    class Clips(OnPolicy):
        def batch(self, data):
            data.rewards = data.rewards.clip(-1, 1)
            return super().batch(data)

    ((id, message),) = Reviewed(Clips, lends_buffers=False).messages.items()
    assert id == "loop/reward-belongs-to-its-step" and "changes_rewards=true" in message
    declared = Reviewed(Clips, changes_rewards=True, lends_buffers=False)
    assert declared.messages == {} and "target-is-the-lambda-return" in declared.having("pass")


def test_targets_in_half_precision_are_told_the_tolerance_that_they_pass_with():
    class Half(OnPolicy):
        def targets(self, data):
            return super().targets(data).astype(np.float16)

    messages = Reviewed(Half, lends_buffers=False).messages
    assert "--tolerance 0.02" in messages["loop/target-is-the-lambda-return"]
    assert Reviewed(Half, tolerance=0.02, lends_buffers=False).messages == {}


def test_a_loop_for_box_actions_is_told_the_trait():
    def collect(envs, value, steps):
        assert envs.single_action_space.shape, "only continuous actions are supported"
        return correct.shuffled_replay(envs, value, steps)

    assert "--trait box_actions=true" in Reviewed(collect).messages["loop/runs-without-error"]


def test_a_loop_over_its_own_envs_must_copy_what_they_reuse():
    def collect(env_fns, value, steps):
        seen = []
        for env in (make() for make in env_fns):
            observation, _ = env.reset()
            for _ in range(steps):
                seen.append(observation)
                observation, _, terminated, truncated, _ = env.step(0)
                if terminated or truncated:
                    observation, _ = env.reset()
        return {"observations": seen}

    assert Reviewed(collect).having("fail") == {"stored-values-do-not-change"}


def episodes(probe, steps, restart):
    """The number, length, ending and last tick of each episode within `steps` ticks."""
    tick = -restart
    for episode in itertools.count():
        length = probe.lengths[episode % len(probe.lengths)]
        if (tick := tick + restart + length) > steps:
            return
        yield episode, length, probe.endings[episode % len(probe.endings)], tick


@pytest.mark.parametrize("restart", [0, 1], ids=["same-step", "next-step"])
def test_one_batch_provokes_each_ending_at_each_place(restart):
    seen = set()
    for witness in WITNESSES:
        every = [one for probe in witness.probes for one in episodes(probe, witness.steps, restart)]
        for _, length, ending, tick in every:
            together = sum(other[3] == tick for other in every)
            places = {"first": tick == 1, "last": tick == witness.steps, "one step": length == 1}
            places |= {"alone": together == 1, "together": together > 1}
            places |= {"all": together == len(witness.probes)}
            seen |= {(ending, place) for place, is_so in places.items() if is_so}
    assert seen >= set(itertools.product(Ending, ["first", "last", "one step", "together", "all"]))
    assert {(Ending.TERMINATED, "alone"), (Ending.TRUNCATED, "alone")} <= seen


def test_each_known_source_of_a_bootstrap_gives_another_number():
    for witness in WITNESSES:
        for row, probe in enumerate(witness.probes):
            assert max(probe.lengths) <= LONGEST and max(probe.lengths) < 2 * witness.steps
            for episode, length, _, _ in episodes(probe, witness.steps * BATCHES, 0):
                final, before = (value_at(row, episode, n) for n in (length, length - 1))
                first = value_at(row, episode + 1, 0)
                numbers = sorted([0, final, before, first, 2 * final, final + first])
                assert min(np.diff(numbers)) > 5 * TOLERANCE * 140


def test_the_critic_answers_in_kind_and_exactly():
    import torch

    stamps = np.array([[[3, 40, 19, 0, 0, 0], [7, 0, 1, 0, 0, 0]]], np.float32)
    right = [[value_at(3, 40, 19), value_at(7, 0, 1)]]
    assert value(stamps).dtype == np.float32 and value(stamps).tolist() == right
    assert torch.vmap(value)(torch.tensor(stamps)).tolist() == right
    assert value(stamps[0, 0]) == right[0][0] and value(list(stamps[0])).tolist() == right[0]
    finals = np.empty(2, object)
    finals[:] = list(stamps[0])
    assert value(finals).tolist() == right[0] and value(finals[:0]).shape == (0,)
