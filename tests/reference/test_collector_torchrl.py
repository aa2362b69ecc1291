import functools

import pytest
import torch

from support.loop_rows import IDS, assert_same_leaves, flat, renamed
from vecspec.reference import BatchedEnv, Collector, split_trajectories

collectors = pytest.importorskip("torchrl.collectors")

from torchrl.collectors.utils import split_trajectories as torchrl_split  # noqa: E402
from torchrl.envs import GymEnv, SerialEnv  # noqa: E402

from support.loop_teams import Team, team_policy  # noqa: E402

TorchRLCollector = getattr(collectors, "Collector", None) or collectors.SyncDataCollector


def serial(fns):
    return SerialEnv(len(fns), fns)


def batched(fns):
    return BatchedEnv(fns, num_workers=0)


def teams(*arguments):
    return [functools.partial(Team, *each) for each in arguments]


def collected(collector):
    data = torch.cat([batch.clone() for batch in collector], -1)
    collector.shutdown()
    return data.set(IDS, renamed(data[IDS]))


@pytest.mark.parametrize("make", [serial, batched])
@pytest.mark.parametrize("options", [{}, {"reset_at_each_iter": True}, {"max_frames_per_traj": 4}])
def test_it_equals_torchrls_collector_on_a_nested_env(make, options):
    fns = teams([2], [3], [50])
    options = {"frames_per_batch": 15, "total_frames": 30, **options}
    theirs = collected(TorchRLCollector(serial(fns), team_policy, trust_policy=True, **options))
    ours = collected(Collector(make(fns), team_policy, **options))
    assert_same_leaves(ours, theirs)
    assert_same_leaves(split_trajectories(ours), torchrl_split(theirs))


@pytest.mark.parametrize("make", [serial, batched])
def test_it_equals_torchrls_collector_on_cartpole(make):
    def cartpole(limit):
        env = GymEnv("CartPole-v1", categorical_action_encoding=True, max_episode_steps=limit)
        reset = env._env.reset
        # TorchRL's collector resets while it is built, so every episode gets the same start.
        env._env.reset = lambda **options: reset(seed=limit)
        return env

    def policy(state):
        return state.set("action", (state["observation"][..., 2] > 0).long())

    fns = [functools.partial(cartpole, limit) for limit in (2, 3, 50)]
    options = {"frames_per_batch": 60, "total_frames": 180}
    theirs = collected(TorchRLCollector(serial(fns), policy, trust_policy=True, **options))
    assert_same_leaves(collected(Collector(make(fns), policy, **options)), theirs)


def test_the_root_flag_decides_alone():
    batch = next(Collector(batched(teams([2, 1], [3, 1])), team_policy, frames_per_batch=10))
    assert batch["next", "agents", "done"][:, :, 0].all()
    assert flat(batch[IDS]) == [[0, 0, 2, 2, 4], [1, 1, 1, 3, 3]]


@pytest.mark.parametrize("make", [serial, batched])
def test_without_a_root_flag_any_agent_ends_the_trajectory_and_so_does_the_cap(make):
    env = make(teams([None, 2], [None, 9]))
    batch = next(Collector(env, team_policy, frames_per_batch=10, max_frames_per_traj=3))
    assert batch["agents"].batch_size == (2, 5, 2)
    assert flat(batch[IDS]) == [[0, 0, 2, 2, 4], [1, 1, 1, 3, 3]]
    assert flat(batch["agents", "count"][:, :, 0]) == [[0, 1, 0, 1, 0], [0, 1, 2, 0, 1]]
    assert flat(batch["next", "agents", "truncated"].all(2)) == [[0] * 5, [0, 0, 1, 0, 0]]


def test_teams_of_different_sizes_keep_their_agents():
    env = batched(teams([None, 2, 2], [None, 9, 5]))
    batch = next(Collector(env, team_policy, frames_per_batch=10, max_frames_per_traj=3))
    assert flat(batch[IDS]) == [[0, 0, 2, 2, 4], [1, 1, 1, 3, 3]]
    assert batch[1]["agents", "count"][..., 0].tolist() == [[n] * 5 for n in (0, 1, 2, 0, 1)]
    sizes = [each["agents"].batch_size for each in split_trajectories(batch)]
    assert sizes == [(3, 2)] * 3 + [(3, 5)] * 2


def test_shutdown_closes_a_batch_of_torchrl_rows():
    env = batched(teams([2]))
    Collector(env, frames_per_batch=1).shutdown()
    with pytest.raises(Exception, match="closed"):
        env.reset()


def test_it_runs_on_a_batched_env_in_torchrls_clothes():
    env = batched(teams([2], [3])).as_torchrl()
    batch = next(Collector(env, team_policy, frames_per_batch=10))
    assert flat(batch[IDS]) == [[0, 0, 2, 2, 4], [1, 1, 1, 3, 3]]


def test_after_loading_into_a_torchrl_env_new_trajectories_start():
    original = Collector(serial(teams([9], [9])), team_policy, frames_per_batch=4)
    next(original)
    resumed = Collector(serial(teams([9], [9])), team_policy, frames_per_batch=4)
    resumed.load_state_dict(original.state_dict())
    batch = next(resumed)
    assert flat(batch["agents", "count"][:, :, 0]) == [[0, 1], [0, 1]]
    assert flat(batch[IDS]) == [[2, 2], [3, 3]]


def test_an_env_without_a_batch_gives_time_alone():
    batch = next(Collector(Team(2), frames_per_batch=5))
    assert batch[IDS].tolist() == [0, 0, 1, 1, 2]


def test_rows_that_are_batches_themselves_have_an_id_for_each_element():
    env = batched([lambda: serial(teams([2], [3]))] * 2)
    batch = next(Collector(env, team_policy, frames_per_batch=16))
    assert batch[IDS].tolist() == [[[0, 0, 4, 4], [1, 1, 1, 6]], [[2, 2, 5, 5], [3, 3, 3, 7]]]
    assert split_trajectories(batch).batch_size == (8, 3)
