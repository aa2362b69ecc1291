"""`send` and `recv`, and the split calls of `AsyncVectorEnv`. Gates decide when a row finishes."""

import copy
import multiprocessing
import os
import random
import signal
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.error import AlreadyPendingCallError, NoAsyncCallError, ResetNeeded
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector.utils import iterate

from support import engine_rows
from support.engine_rows import Counter, Echo, Scripted, counters, faulty, gated
from vecspec.reference import GymVectorEnv, RowError, WorkerDied, WorkerTimeout
from vecspec.reference.engine import mailbox, startup

forked = partial(GymVectorEnv, num_workers=2, context="fork")
anywhere = pytest.mark.parametrize("num_workers", [0, 2])
LENGTHS = (1, 2, 3, 5, 2, 4, 3, 7)


def ids(result):
    return result[4]["env_id"].tolist()


def row_of(infos, place):
    """One row's infos, as plain values."""
    found = {}
    for key, values in infos.items():
        if key != "env_id" and f"_{key}" in infos and infos[f"_{key}"][place]:
            nested = isinstance(values, dict)
            found[key] = row_of(values, place) if nested else np.array(values[place]).tolist()
    return found


def entry(result, place):
    return (*(part[place].tolist() for part in result[:-1]), row_of(result[-1], place))


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize(
    "place",
    [{"num_workers": 0}, {"num_workers": 3}, {"num_workers": "auto"}, {"on_failure": "restart"}],
    ids=str,
)
def test_any_mix_of_calls_gives_each_row_its_history_in_lockstep(
    place, mode, tmp_path, monkeypatch
):
    monkeypatch.setattr(startup, "usable_cores", lambda: 2)
    chance, count = random.Random(f"{place} {mode}"), len(LENGTHS)
    alone = [
        GymVectorEnv([partial(Counter, row, length)], autoreset_mode=mode)
        for row, length in enumerate(LENGTHS)
    ]
    owed, ended, seen = {}, set(), set()

    def check(result, rows):
        for position, row in enumerate(rows):
            expected = owed.pop(row)
            assert entry(result, position) == entry(expected, 0)
            if mode == "Disabled" and (expected[2][0] or expected[3][0]):
                ended.add(row)

    def actions_for(rows):
        actions = [chance.randrange(2) for _ in rows]
        owed.update({row: alone[row].step([it]) for row, it in zip(rows, actions, strict=True)})
        return np.array(actions, np.int64)

    def reset(rows):
        seed = chance.randrange(100)
        result = env.reset(seed=seed, options={"reset_mask": np.isin(range(count), rows)})
        for row in rows:
            assert entry(result, row) == entry(alone[row].reset(seed=seed + row), 0)
            owed.pop(row, None)
            ended.discard(row)

    with forked(
        gated(tmp_path, *LENGTHS), autoreset_mode=mode, **{"num_workers": 2} | place
    ) as env:
        remote = [row for row, pid in enumerate(env.call("pid")) if pid != os.getpid()]
        reset(range(count))
        for _ in range(150):
            idle = [row for row in range(count) if row not in owed]
            live = [row for row in idle if row not in ended]
            some = chance.sample(live, chance.randint(0, len(live)))
            move = chance.choice(
                ["send"] * 4 + ["recv"] * 4 + ["these", "late", "mask", "reset", "step", "call"]
            )
            if move == "send":
                env.send(actions := actions_for(some), some)
                actions[:] = 9
            elif move == "recv" and owed:
                size = chance.choice([None, chance.randint(1, len(owed))])
                result = env.recv(size)
                assert ids(result) == sorted(set(ids(result)))
                assert len(ids(result)) == (size or len(owed))
                check(result, ids(result))
            elif move == "these" and owed:
                wanted = chance.sample(sorted(owed), chance.randint(1, len(owed)))
                check(env.recv(env_id=wanted), wanted)
            elif move == "late" and (slow := [row for row in some if row in remote][:1]):
                (gate := tmp_path / str(slow[0])).touch()
                env.send(actions_for(slow), slow)
                with pytest.raises(TimeoutError):
                    env.recv(timeout=chance.choice([0, 0.002]))
                gate.unlink()
            elif move == "mask" and (chosen := sorted(ended | set(some[:2]))):
                reset(chosen)
            elif move == "reset":
                reset(range(count))
            elif move == "step" and not ended:
                if owed:
                    result = env.recv()
                    check(result, ids(result))
                if not ended:
                    check(env.step(actions_for(range(count))), range(count))
            elif move == "call":
                assert env.get_attr("steps") == tuple(it.get_attr("steps")[0] for it in alone)
            else:
                continue
            seen.add(move)
    assert seen >= {"send", "recv", "these", "mask", "reset", "call", *["late"] * bool(remote)}


@pytest.mark.parametrize("semaphores", [True, False])
def test_a_row_is_ready_while_its_worker_goes_on_and_other_workers_are_free(
    semaphores, tmp_path, monkeypatch
):
    monkeypatch.setattr(mailbox, "SUPPORTED", semaphores and mailbox.SUPPORTED)
    with forked(gated(tmp_path, 99, 99, 99, 99)) as env:
        env.reset()
        (tmp_path / "1").touch()
        env.send([0, 0, 0, 0])
        assert ids(env.recv(3)) == [0, 2, 3]
        env.send([0, 0, 0])
        for _ in range(5):
            assert ids(env.recv(2)) == [2, 3]
            env.send([0, 0])
        (tmp_path / "1").unlink()
        assert env.recv()[0][:, 2].tolist() == [2, 1, 7, 7]
        assert env.step([0, 0, 0, 0])[0][:, 2].tolist() == [3, 2, 8, 8]


@pytest.mark.parametrize("num_workers", [0, "auto"])
def test_no_row_starves(num_workers, monkeypatch):
    monkeypatch.setattr(startup, "usable_cores", lambda: 2)
    with forked(counters(*[999] * 8), num_workers=num_workers) as env:
        env.reset()
        env.send([0] * 8)
        env.get_attr("row")  # All are ready now.
        returned = []
        for _ in range(8):
            returned += ids(env.recv(1))
            env.send([0])
        assert sorted(returned) == list(range(8))


@anywhere
@pytest.mark.parametrize("alike", [True, False])
def test_some_rows_take_and_give_every_kind_of_leaf(alike, num_workers):
    space = spaces.Dict(a=spaces.Text(4), b=spaces.Tuple([spaces.Box(0, 1, (2,))]))
    singles = [space, space, space if alike else spaces.Discrete(5)]
    with pytest.warns(UserWarning) if not alike else nullcontext():
        env = forked([partial(Echo, single) for single in singles], num_workers=num_workers)
    with env:
        env.reset()
        third, first = singles[2].sample(), space.sample()
        batched = (
            {"a": (third["a"], first["a"]), "b": ([third["b"][0], first["b"][0]],)}
            if alike
            else None
        )
        env.send(batched or (third, first), [2, 0])
        observations = env.recv()[0]
        seen = list(iterate(env.observation_space, observations)) if alike else list(observations)
        assert data_equivalence(seen, [first, third], exact=True)


def test_large_actions_and_results_cross_in_both_directions_at_once():
    blob = np.zeros(2**18)
    env_fns = [lambda: Scripted(action_space=spaces.Box(0, 1, blob.shape), info={"blob": blob})] * 4
    with forked(env_fns, num_workers=1) as env:
        env.reset()
        env.send(np.full((4, *blob.shape), 0.1))
        assert env.recv()[4]["blob"].shape == (4, 2**18)


@anywhere
def test_bad_input_raises_at_once_and_no_row_advances_or_loses_a_result(num_workers):
    with forked(counters(9, 9, 9), num_workers=num_workers) as env:
        with pytest.raises(ResetNeeded):
            env.send([0], [0])
        env.reset()
        with pytest.raises(NoAsyncCallError, match="no row in flight"):
            env.recv()
        env.send([1], [1])
        for call, kind, message in [
            (lambda: env.send([0, 0], [0, 1]), AlreadyPendingCallError, "row 1 in flight"),
            (lambda: env.send([0, 0, 0]), AlreadyPendingCallError, "row 1 in flight"),
            (lambda: env.step([0, 0, 0]), AlreadyPendingCallError, "row 1 in flight"),
            (lambda: env.step_async([0, 0, 0]), AlreadyPendingCallError, "row 1 in flight"),
            (lambda: copy.deepcopy(env), AlreadyPendingCallError, "row 1 in flight"),
            (
                lambda: env.reset(options={"reset_mask": np.array([True, True, False])}),
                AlreadyPendingCallError,
                "row 1 in flight",
            ),
            (lambda: env.send([0, 0], [2, 2]), ValueError, "repeats row 2"),
            (lambda: env.send([0], [3]), ValueError, "rows are 0 to 2"),
            (lambda: env.send([0], [-1]), ValueError, "rows are 0 to 2"),
            (lambda: env.send([0], [0.0]), TypeError, "whole numbers"),
            (lambda: env.send([0], np.array([True, False, False])), TypeError, "mask"),
            (lambda: env.send([0], 0), TypeError, "must list"),
            (lambda: env.send([0], [0, 2]), ValueError, "length 1, but there are 2"),
            (lambda: env.send([0, 0.5], [0, 2]), ValueError, "cannot hold"),
            (lambda: env.recv(2), ValueError, "the 1 in flight"),
            (lambda: env.recv(0), ValueError, "asks for 0"),
            (lambda: env.recv(1.0), TypeError, "whole number"),
            (lambda: env.recv(timeout=-1), ValueError, "timeout"),
            (lambda: env.recv(env_id=[0]), ValueError, "row 0, with no step"),
            (lambda: env.recv(1, env_id=[1]), ValueError, "not both"),
        ]:
            with pytest.raises(kind, match=message):
                call()
        assert entry(env.recv(), 0)[-1] == {"trail": [1], "state": [1, 0, 1]}
        assert env.get_attr("steps") == (0, 1, 0)


@anywhere
def test_a_rows_error_arrives_with_its_id_and_the_other_results_stay(num_workers):
    with forked(faulty("step", engine_rows.raise_unpicklable), num_workers=num_workers) as env:
        env.reset()
        env.send([0] * 4)
        with pytest.raises(RowError, match="row 2 failed in step") as caught:
            env.recv()
        assert caught.value.row == 2
        assert ids(env.recv()) == [0, 1, 3]
        with pytest.raises(ResetNeeded, match="jammed"):
            env.send([0], [0])
        env.reset()
        assert env.step([0] * 4)[0][:, 2].tolist() == [1] * 4


@pytest.mark.parametrize(
    ("fault", "kind"), [(engine_rows.die, WorkerDied), (engine_rows.hang, WorkerTimeout)]
)
def test_a_row_that_dies_or_hangs_is_noticed_while_others_keep_coming(fault, kind):
    with forked(faulty("step", fault), timeout=1.5) as env:
        env.reset()
        env.send([0, 0], [0, 2])
        with pytest.raises(kind, match="row 2"):
            while True:
                env.recv(1)
                env.send([0])
        with pytest.raises(kind):
            env.recv()


def test_an_interrupt_during_recv_loses_nothing(tmp_path):
    with forked(gated(tmp_path, 9, 9)) as env:
        env.reset()
        (tmp_path / "1").touch()
        env.send([0], [1])
        with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr("select.poll", partial(signal.raise_signal, signal.SIGINT))
            env.recv()
        (tmp_path / "1").unlink()
        assert env.recv()[0].tolist() == [[1, 0, 1]]


@anywhere
@pytest.mark.parametrize("stuck", [False, True])
def test_close_reaches_every_row_with_results_unread(stuck, num_workers, tmp_path):
    env = forked(gated(tmp_path, 9, 9, 9, 9), num_workers=num_workers)
    env.set_attr("closed_file", [tmp_path / f"closed-{row}" for row in range(4)])
    env.reset()
    if stuck:
        (tmp_path / "0").touch()
    env.send([0] * 4)
    env.close(terminate=stuck)
    assert len(list(tmp_path.glob("closed-*"))) == 4


@pytest.mark.parametrize("place", [{"num_workers": 0}, {}, {"on_failure": "restart"}], ids=str)
def test_split_calls_equal_whole_ones_and_refuse_any_other_order(place):
    with forked(counters(1, 2), **place) as env, GymVectorEnv(counters(1, 2)) as whole:
        halves = {
            "reset": (partial(env.reset_async, 3), partial(whole.reset, seed=3)),
            "step": (partial(env.step_async, [1, 0]), partial(whole.step, [1, 0])),
            "call": (partial(env.call_async, "render"), whole.render),
        }
        for kind, (begin, expected) in halves.items():
            with pytest.raises(NoAsyncCallError) as caught:
                getattr(env, f"{kind}_wait")()
            assert caught.value.name == kind
            begin()
            others = [partial(env.set_attr, "row", 0), partial(env.send, [0, 0]), env.recv]
            for other in [*(half for half, _ in halves.values()), *others, env.reset, env.render]:
                with pytest.raises(AlreadyPendingCallError) as caught:
                    other()
                assert caught.value.name == kind
            assert data_equivalence(getattr(env, f"{kind}_wait")(), expected(), exact=True)
        env.step_async([0, 0])
        with pytest.warns(UserWarning, match="step_async"):
            env.close()


@pytest.mark.parametrize("on_failure", ["raise", "restart"])
def test_a_wait_that_times_out_can_be_repeated_or_given_up_for_a_reset(on_failure, tmp_path):
    with forked(gated(tmp_path, 9, 9), on_failure=on_failure) as env:
        for begin, wait, check in [
            (env.reset_async, env.reset_wait, lambda it: it[0].tolist() == [[0, 0, 0], [1, 0, 0]]),
            (partial(env.step_async, [0, 0]), env.step_wait, lambda it: it[1].tolist() == [1, 1]),
            (partial(env.call_async, "wait"), env.call_wait, lambda it: it == (0, 1)),
            (partial(env.step_async, [0, 0]), env.step_wait, None),
        ]:
            (tmp_path / "1").touch()
            begin()
            for kind in (multiprocessing.TimeoutError, TimeoutError):
                with pytest.raises(kind):
                    wait(timeout=0.02)
            with pytest.raises(AlreadyPendingCallError):
                env.step([0, 0])
            (tmp_path / "1").unlink()
            assert check is None or check(wait())
        env.reset()
        assert env.step([0, 0])[0].tolist() == [[0, 1, 1], [1, 1, 1]]
