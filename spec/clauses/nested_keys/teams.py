"""nested-keys: groups, batched rows, and the entries that the policy adds."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from vecspec.spec.bench import Bench, TeamRun
from vecspec.spec.clause import MUST, SHOULD, clause, driven
from vecspec.spec.probes.counters import ENDLESS, Ending
from vecspec.spec.probes.teams import Group, Path, Team, solo
from vecspec.spec.teams.compare import first_divergence, spelled
from vecspec.spec.teams.drills import (
    NEEDS,
    PLAIN,
    Teams,
    examined,
    require_model,
    require_none,
    require_sound,
    sound,
    taken,
    use_every_call,
)
from vecspec.spec.verdicts import Basis, NotExercised

_PLAIN_CALLS = (PLAIN, use_every_call)
_LIVE = (solo(),) * 3
MEMORY: tuple[Path, ...] = (("memory",), ("core", "cell"))


def _placed(action: Path, reward: Path, done: Path) -> Teams:
    """Teams with each role under its key. Observations lie where the flags do."""

    def group(key: Path, length: int) -> Group:
        agents = (2 + len(key),) if key else ()
        lengths = (length,) if key == done else ()
        return Group(key, agents, lengths, key == action, key == reward, key == done)

    keys = sorted({action, reward, done})
    return [Team(tuple(group(key, length) for key in keys)) for length in (2, 3)]


_APART = _placed(("crew",), ("pay", "share"), ("life",))


_TOGETHER = [_placed(*keys) for keys in itertools.product([("agents",), ()], repeat=3)]


@clause("nested-keys/roles-may-live-under-any-key", MUST, needs=NEEDS)
class RolesMayLiveUnderAnyKey:
    """Action, reward and done flags may each lie at the root or under any nested key.

    Multi-agent envs share some of the three and keep the others for each agent. Code that looks
    for `"reward"` or `"done"` at the root misses them.

    Example: The reward is under `("agents", "reward")`, and the batch's step returns none.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        # The last has everything at the root.
        for teams in taken(bench, _APART, *_TOGETHER[:-1]):
            roles = (("action", "acts"), ("reward", "earns"), ("done", "lengths"))
            keys = [
                (*g.key, name) for name, has in roles for g in teams[0].groups if getattr(g, has)
            ]
            note = f"With the keys {', '.join(map(spelled, keys))}"
            require_model(bench, teams, use_every_call, _PLAIN_CALLS, note=note)


def _groups(bench: Bench, *witnesses: Teams) -> Iterator[tuple[str, Team, Any, Path, Any]]:
    """Each group in each result of every kind of call, with its key without "next"."""
    from vecspec.spec.probes.tensordict.leaves import groups

    for teams in taken(bench, *witnesses):
        with sound(bench, teams) as run:
            use_every_call(run)
        for name, data in run.returned:
            for path, group in groups(data):
                yield f"{spelled(path)} in {name}", teams[0], data, path[path[0] == "next" :], group


@clause("nested-keys/groups-keep-their-batch-size", MUST, needs=NEEDS)
class GroupsKeepTheirBatchSize:
    """A nested group keeps its own larger batch size through reset, step and rollout.

    It is `[N, *batch, agents]`, and `[N, *batch, time, agents]` in a rollout. Multi-agent modules
    and losses find the agent dimension by it.

    Example: With 3 rows of 2 agents, the group `agents` comes back with the batch size `[3]`, and
    not `[3, 2]`.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        batched = Team((Group(lengths=(3,)), Group(("agents",), (4,), acts=True, earns=True)), (5,))
        for where, team, data, key, group in _groups(bench, _APART, [batched] * 2):
            agents = next((own.agents for own in team.groups if own.key == key), ())
            seen, wanted = list(group.batch_size), [*data.batch_size, *agents]
            bench.require(
                seen == wanted, f"{where} has the batch size {seen} in place of {wanted}."
            )


@clause("nested-keys/no-stray-group-appears", MUST, needs=NEEDS)
class NoStrayGroupAppears:
    """Results hold no group that the rows do not have, empty or not.

    A second `"next"`, or what is left of a group whose action or reward was dropped, makes results
    that cannot be stacked or written to a replay buffer together.

    Example: A step's result holds an empty `("next", "next")`.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        from vecspec.spec.probes.tensordict.leaves import tensors

        for where, team, _, key, group in _groups(bench, PLAIN, _APART, _TOGETHER[1]):
            known = not key or any(own.key[: len(key)] == key for own in team.groups)
            names = {path[-1] for path, _ in tensors(group)}
            # A wrapper may add a group of its own, but not one of the rows' entries or of none.
            added = names - {"observation", "action", "reward", "done", "terminated", "truncated"}
            bench.require(
                known or (added and "next" not in key), f"There is a stray group {where}."
            )


def _batched(size: tuple[int, ...]) -> Teams:
    return [solo(*lengths, batch_size=size) for lengths in ((2, 3, ENDLESS), (4,))]


@clause("nested-keys/batched-rows-keep-their-dimensions", MUST, needs=NEEDS)
class BatchedRowsKeepTheirDimensions:
    """Sub-envs with a batch size of their own keep it, and their elements end and restart apart.

    A batch of GPU simulators has the size `[N, 32]`. If one ended element restarts its whole
    sub-env, 31 episodes are cut short.

    Example: Two sub-envs have 32 elements each. One element ends, and all 32 of its sub-env
    restart.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        def drill(run: TeamRun) -> None:
            use_every_call(run)
            run.reset()
            run.step()
            size = (2, *run.teams[0].batch_size)
            run.reset({(): np.arange(np.prod(size)).reshape(size) % 40 == 1})
            run.step()

        for teams in taken(bench, _batched((32, 1)), _batched((32,))):
            note = f"With rows of batch size {list(teams[0].batch_size)}"
            require_model(bench, teams, drill, _PLAIN_CALLS, note=note)


@clause("nested-keys/accepts-rows-with-an-empty-batch", SHOULD, needs=NEEDS)
class AcceptsRowsWithAnEmptyBatch:
    """Sub-envs whose batch size has a 0 in it, such as `(32, 0)`, are accepted.

    A configuration with no agents of some kind gives one, and `view(-1)` cannot handle it.

    Example: Sub-envs have the batch size `(32, 0)`, and the first reset raises in a reshape.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        require_model(bench, _batched((32, 0)), use_every_call, _PLAIN_CALLS)


def _marked(run: TeamRun, data: Any, prefix: Path) -> list[dict[Path, Any]]:
    """Write values of the policy's into `data`, and return those of each row."""
    import torch

    rows = len(run.teams)
    values = {
        path: np.arange(rows * 2, dtype=np.float32).reshape(rows, 2) + 10 * run.tick + number
        for number, path in enumerate(MEMORY, 1)
    }
    for path, value in values.items():
        data.set((*prefix, *path), torch.tensor(value, device=data.device))
    return [{path: value[row] for path, value in values.items()} for row in range(rows)]


def _require(bench: Bench, expected: list[dict[Path, Any]], data: Any, name: str) -> None:
    from vecspec.spec.probes.tensordict.leaves import by_row

    require_none(bench, first_divergence(expected, by_row(data), name))


@clause(
    "nested-keys/recurrent-state-survives-the-step", MUST, needs=NEEDS, since={2: {"level": SHOULD}}
)
class RecurrentStateSurvivesTheStep:
    """What a policy writes under `"next"` is in the transition, and at the root of the next state.

    A recurrent policy hands its hidden state to itself in this way. If that is dropped, the policy
    has no memory, and still runs. TorchRL documents that such an entry needs a spec.

    Example: A policy writes `("next", "hidden")`, and at the next step finds no `hidden` at the
    root.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        with examined(bench, _LIVE) as run:
            run.reset()
            for _ in range(2):
                written = _marked(run, given := run.acted(), ("next",))
                _require(bench, written, run.step(given).get("next"), '"next"')
            for _ in range(2):
                written = _marked(run, given := run.acted(), ("next",))
                transition, state = run.step_and_maybe_reset(given)
                _require(bench, written, transition.get("next"), '"next"')
                _require(bench, written, state, "the state")


def _zeroed(rows: list[dict[Path, Any]], restarted: int | None) -> list[dict[Path, Any]]:
    return [{p: v * (r != restarted) for p, v in row.items()} for r, row in enumerate(rows)]


@clause("nested-keys/reset-zeroes-recurrent-state", MUST, needs=NEEDS)
class ResetZeroesRecurrentState:
    """A reset zeroes what the policy wrote under `"next"`, for exactly the rows that it restarts.

    Otherwise a new episode starts with the last one's memory, or a live one loses its own.

    Example: Row 1 restarts, and its `hidden` is still that of the old episode.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        from vecspec.spec.probes.tensordict.leaves import by_row

        def step(run: TeamRun, restarted: int | None) -> list[dict[Path, Any]]:
            written = _marked(run, given := run.acted(), ("next",))
            run.step_and_maybe_reset(given)
            return _zeroed(written, restarted)

        with sound(bench, (solo(2), solo(), solo(3, ending=Ending.TRUNCATED))) as run:
            run.reset()
            if first_divergence(step(run, None), by_row(run.state), ""):
                raise NotExercised("the policy's entries do not survive the step")
            for ending_row in (0, 2):
                expected = step(run, ending_row)
                require_sound(run)
                _require(bench, expected, run.state, "the state")
            expected = _zeroed(step(run, 0), 1)
            _require(bench, expected, run.reset({(): [False, True, False]}), "the state")


@clause("nested-keys/extra-root-keys-pass-through", MUST, needs=NEEDS, since={2: {"level": SHOULD}})
class ExtraRootKeysPassThrough:
    """Entries that the env does not know stay at the root of the transition and of the next state.

    Log-probabilities are stored with the action in this way, and a goal or an exploration state
    is carried from step to step. TorchRL documents that only entries with a spec reach its workers.

    Example: A policy writes `log_prob` beside its action, and the transition comes back without it.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        with examined(bench, (solo(), solo(3), solo())) as run:
            run.reset()
            written = _marked(run, given := run.acted(), ())
            _require(bench, written, run.step(given), "the transition")
            written = _marked(run, given := run.acted(), ())
            transition, state = run.step_and_maybe_reset(given)
            _require(bench, written, transition, "the transition")
            _require(bench, written, state, "the state")
            spared = [{} if row == 1 else values for row, values in enumerate(written)]
            _require(bench, spared, run.step_and_maybe_reset()[1], "the state")  # row 1 ends
            _require(bench, spared, run.reset({(): [False, True, False]}), "the state")
