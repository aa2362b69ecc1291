"""One instance of a TensorDict subject on teams, driven call by call beside the model."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from tensordict import LazyStackedTensorDict, TensorDictBase

from vecspec.conformance.driving.instance import Instance
from vecspec.conformance.driving.rig import Rig
from vecspec.spec import bench as protocols
from vecspec.spec.bench import Rollout
from vecspec.spec.probes import teams as rules
from vecspec.spec.probes.gymnasium_env import Entry, Journal
from vecspec.spec.probes.teams import Leaves, Path, Team
from vecspec.spec.probes.tensordict.leaves import by_row, to_tensordict
from vecspec.spec.probes.tensordict.roles import TeamEnv
from vecspec.spec.probes.tensordict.rows import team_row
from vecspec.spec.subject import SpeaksTensorDict
from vecspec.spec.teams.compare import cell, first_divergence
from vecspec.spec.teams.model import TeamModel, under_next
from vecspec.spec.verdicts import Divergence, NotExercised, Unsupported


class TeamRun(Instance, protocols.TeamRun):
    rig: Rig

    def __init__(self, rig: Rig, teams: Sequence[Team]) -> None:
        super().__init__(rig)
        self.teams, self.lines, self.returned = tuple(teams), [], []
        self.divergence: Divergence | None = None
        self.tick, self._journal = 0, Journal()

    def start(self, as_gymnasium: bool, **keywords: Any) -> None:
        kind: Any = TeamEnv if as_gymnasium else team_row
        makers = [partial(kind, team, r, self._journal.path) for r, team in enumerate(self.teams)]
        self.build(makers, "", **keywords)
        if not isinstance(self.subject, SpeaksTensorDict):
            raise Unsupported("the adapter has no `tensordict_env`")
        self.env = self.subject.tensordict_env
        self._journal.read()

    def discard(self, orderly: bool = False) -> None:
        super().discard(orderly)
        self._journal.discard()

    def entries(self) -> list[Entry]:
        return self._journal.read()

    @contextmanager
    def calling(self, label: str) -> Iterator[None]:
        self.lines.append((label, []))
        with self.rig.calling(label):
            yield

    def attempt(
        self, label: str, call: Callable[[], object], blame: str = ""
    ) -> BaseException | None:
        self.lines.append((label, []))
        return super().attempt(label, call, blame)

    def reset(
        self, masks: Mapping[Path, Any] | None = None, state: TensorDictBase | None = None
    ) -> TensorDictBase:
        given, each = self.masked(masks, state) if masks else (None, None)
        shown = (
            f"{'.'.join(key) or 'root'}: {_shown(mask)}" for key, mask in (masks or {}).items()
        )
        with self.calling(f"reset({', '.join(shown)})"):
            fresh: TensorDictBase = self.env.reset(given)
        self.state = fresh
        if not hasattr(self, "model"):
            self.model = TeamModel(self.teams, _episodes_played(by_row(self.state)))
        self.model.reset(each)
        self._take("the state", self.state, self.model.state())
        return fresh

    def masked(
        self, masks: Mapping[Path, Any], state: TensorDictBase | None = None
    ) -> tuple[TensorDictBase, list[Leaves]]:
        each = [
            {key: np.asarray(mask[row], bool)[..., None] for key, mask in masks.items()}
            for row in range(len(self.teams))
        ]
        named = [{(*key, "_reset"): mask for key, mask in row.items()} for row in each]
        return self._with(self.state.clone() if state is None else state, named), each

    def acted(self, state: TensorDictBase | None = None) -> TensorDictBase:
        self.tick += 1
        actions = [rules.actions_for(team, row, self.tick) for row, team in enumerate(self.teams)]
        return self._with(self.state.clone() if state is None else state.copy(), actions)

    def step(self, given: TensorDictBase | None = None) -> TensorDictBase:
        given = self.acted() if given is None else given
        with self.calling("step"):
            transition: TensorDictBase = self.env.step(given)
        self._take("the transition", transition, under_next(self.model.step(self.tick)))
        if "next" not in transition.keys():  # noqa: SIM118
            raise NotExercised('the step returned nothing under "next"')
        declared = (rules.rewards(team, 0, rules.unstarted(team)) for team in self.teams)
        self.state = transition.get("next").exclude(*{path for row in declared for path in row})
        return transition

    def step_and_maybe_reset(
        self, given: TensorDictBase | None = None
    ) -> tuple[TensorDictBase, TensorDictBase]:
        given = self.acted() if given is None else given
        with self.calling("step_and_maybe_reset"):
            transition, self.state = self.env.step_and_maybe_reset(given)
        self._take("the transition", transition, under_next(self.model.step(self.tick)))
        self.model.reset(self.model.ended())
        self._take("the state", self.state, self.model.state())
        return transition, self.state

    def rollout(self, length: int, *, stop: bool) -> Rollout:
        if not hasattr(self.env, "rollout"):
            raise Unsupported("needs a rollout method")
        if not hasattr(self, "model"):
            self.reset()
        first = self.tick + 1

        def policy(tensordict: TensorDictBase) -> TensorDictBase:  # TorchRL goes by that name
            return self.acted(tensordict)

        with self.calling(f"rollout({length}, break_when_any_done={stop})"):
            data = self.env.rollout(length, policy, break_when_any_done=stop)
        self.returned.append((f"the result of call {len(self.lines)}", data))
        self.model.reset()
        found = Rollout(data, [], [])
        for tick in range(first, first + length):
            self.model.reset(self.model.ended())
            found.starts.append(self.model.state())
            found.outcomes.append(under_next(self.model.step(tick)))
            if stop and any(mask.any() for row in self.model.ended() for mask in row.values()):
                break
        return found

    def steps_of(self, rollout: Rollout) -> list[list[Leaves]]:
        dims, size = 1 + len(self.teams[0].batch_size), rollout.data.batch_size
        if len(size) != dims + 1 or size[0] != len(self.teams):
            raise NotExercised(f"the rollout has the batch size {list(size)}")
        return [by_row(step) for step in rollout.data.unbind(dims)]

    def judge(self, rollout: Rollout) -> None:
        if len(steps := self.steps_of(rollout)) != len(rollout.outcomes):
            counts = f"{len(steps)} steps in place of {len(rollout.outcomes)}"
            self.note(Divergence(f"the rollout has {counts}"))
        for time, (expected, seen) in enumerate(zip(rollout.outcomes, steps, strict=False)):
            self.lines.append((f"  time {time}", [cell(row) for row in seen]))
            self.note(first_divergence(expected, seen, "the rollout"))

    def note(self, divergence: Divergence | None, tick: int | None = None) -> None:
        if self.divergence is None and divergence is not None:
            self.divergence = replace(
                divergence, tick=len(self.lines) - 1 if tick is None else tick
            )

    def _take(self, name: str, data: TensorDictBase, expected: list[Leaves]) -> None:
        self.returned.append((f"{name} of call {len(self.lines)}", data))
        seen = by_row(data)
        label, before = self.lines[-1]
        cells = [cell(row) for row in seen]
        pairs = zip(before or cells, cells, strict=False)
        self.lines[-1] = label, [a if b in a else f"{a} -> {b}" for a, b in pairs]
        self.note(first_divergence(expected, seen, name))

    def _with(self, state: TensorDictBase, rows: list[Leaves]) -> TensorDictBase:
        """`state` with each row's leaves set, on the batch's device."""
        device = getattr(self.env, "device", None)
        forms = {tuple((path, leaf.shape) for path, leaf in row.items()) for row in rows}
        if isinstance(state, LazyStackedTensorDict) or len(forms) > 1:
            members = zip(state.unbind(0), rows, self.teams, strict=True)
            parts = [m.copy().update(to_tensordict(r, t.sizes, device)) for m, r, t in members]
            return LazyStackedTensorDict(*parts)
        stacked = {path: torch.as_tensor(np.stack([r[path] for r in rows])) for path in rows[0]}
        sizes = {path: (len(rows), *size) for path, size in self.teams[0].sizes.items()}
        return state.update(to_tensordict(stacked, sizes, device))


def _shown(mask: Any) -> str:
    return f"{[np.asarray(row, int).tolist() for row in mask]}".replace(" ", "")[:40]


def _episodes_played(rows: list[Leaves]) -> list[int]:
    """A subject may try its rows out before the first reset, so their count starts from there."""
    column = rules.STAMP.index("episode")
    stamps = ((v for path, v in row.items() if path[-1] == "observation") for row in rows)
    firsts = (np.ravel(next(found, ()))[column : column + 1] for found in stamps)
    return [int(first[0]) if first.size and 0 <= first[0] < 100 else 0 for first in firsts]
