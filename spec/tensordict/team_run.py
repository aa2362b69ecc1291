"""One instance of a TensorDict subject on teams, driven call by call beside the model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from tensordict import LazyStackedTensorDict, TensorDictBase

from vecspec.spec.finding import CONSTRUCTION, NotExercised, Unsupported
from vecspec.spec.probe_env import Journal
from vecspec.spec.rig import Rig, abandon
from vecspec.spec.subject import Subject
from vecspec.spec.table import Line
from vecspec.spec.tensordict import team as rules
from vecspec.spec.tensordict.comparing import Fault, cell, first_fault
from vecspec.spec.tensordict.leaves import by_row, to_tensordict
from vecspec.spec.tensordict.parts import TeamEnv
from vecspec.spec.tensordict.protocols import SpeaksTensorDict
from vecspec.spec.tensordict.rows import team_row
from vecspec.spec.tensordict.team import Leaves, Path, Team
from vecspec.spec.tensordict.team_model import TeamModel


@dataclass(frozen=True)
class Rollout:
    data: TensorDictBase
    starts: list[list[Leaves]]
    """For each step that the model takes, the state of each row that it starts from."""
    outcomes: list[list[Leaves]]


class TeamRun:
    """Its calls raise `SubjectRaised` if the subject does, and note where it leaves the model."""

    subject: Subject
    env: Any
    state: TensorDictBase
    model: TeamModel

    def __init__(self, rig: Rig, teams: Sequence[Team]) -> None:
        self.rig, self.teams = rig, tuple(teams)
        self.lines: list[Line] = []
        self.returned: list[tuple[str, TensorDictBase]] = []
        """Each TensorDict that a call has returned, with a name for it."""
        self.fault: Fault | None = None
        self.journal, self.tick = Journal(), 0

    def start(self, as_gymnasium: bool, **keywords: Any) -> None:
        kind: Any = TeamEnv if as_gymnasium else team_row
        makers = [partial(kind, team, r, self.journal.path) for r, team in enumerate(self.teams)]
        given = "".join(f", {name}={value!r}" for name, value in keywords.items())
        with self.rig.calling(f"{CONSTRUCTION} with {len(makers)} rows{given}"):
            self.subject = self.rig.source.build(makers, **keywords)
        if not isinstance(self.subject, SpeaksTensorDict):
            raise Unsupported("the adapter has no `tensordict_env`")
        self.env = self.subject.tensordict_env
        self.journal.read()

    def discard(self) -> None:
        if hasattr(self, "subject"):
            abandon(self.subject)
        self.journal.discard()

    @contextmanager
    def calling(self, label: str) -> Iterator[None]:
        self.lines.append((label, []))
        with self.rig.calling(label):
            yield

    def attempt(self, label: str, method: Any, *arguments: Any) -> BaseException | None:
        """Make a call that the subject may refuse, and return what it raised."""
        self.lines.append((label, []))
        return self.rig.attempt(label, partial(method, *arguments))

    def reset(
        self, masks: Mapping[Path, Any] | None = None, state: TensorDictBase | None = None
    ) -> TensorDictBase:
        """`masks` gives some groups a mask each, with the row first and no trailing dimension."""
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
        """`state`, or a copy of the last one, with these masks in it, and the masks of each row."""
        each = [
            {key: np.asarray(mask[row], bool)[..., None] for key, mask in masks.items()}
            for row in range(len(self.teams))
        ]
        named = [{(*key, "_reset"): mask for key, mask in row.items()} for row in each]
        return self._with(self.state.clone() if state is None else state, named), each

    def acted(self, state: TensorDictBase | None = None) -> TensorDictBase:
        """The state, with the actions of the next step."""
        self.tick += 1
        actions = [rules.actions_for(team, row, self.tick) for row, team in enumerate(self.teams)]
        return self._with(self.state.clone() if state is None else state.copy(), actions)

    def step(self, given: TensorDictBase | None = None) -> TensorDictBase:
        """Step, and promote the results to be the state, as `step_mdp` does."""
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
        """A rollout from a reset, and what the model makes of it. The caller compares the two."""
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
        """The leaves of each row at each step that a rollout holds."""
        dims, size = 1 + len(self.teams[0].batch_size), rollout.data.batch_size
        if len(size) != dims + 1 or size[0] != len(self.teams):
            raise NotExercised(f"the rollout has the batch size {list(size)}")
        return [by_row(step) for step in rollout.data.unbind(dims)]

    def judge(self, rollout: Rollout) -> None:
        """Compare what a rollout has under "next" with the model."""
        if len(steps := self.steps_of(rollout)) != len(rollout.outcomes):
            counts = f"{len(steps)} steps in place of {len(rollout.outcomes)}"
            self.note(Fault(None, f"the rollout has {counts}"))
        for time, (expected, seen) in enumerate(zip(rollout.outcomes, steps, strict=False)):
            self.lines.append((f"  time {time}", [cell(row) for row in seen]))
            self.note(first_fault(expected, seen, "the rollout"))

    def note(self, fault: Fault | None, lines: int | None = None) -> None:
        if self.fault is None and fault is not None:
            self.fault = fault._replace(lines=lines or len(self.lines))

    def _take(self, name: str, data: TensorDictBase, expected: list[Leaves]) -> None:
        self.returned.append((f"{name} of call {len(self.lines)}", data))
        seen = by_row(data)
        label, before = self.lines[-1]
        cells = [cell(row) for row in seen]
        pairs = zip(before or cells, cells, strict=False)
        self.lines[-1] = label, [a if b in a else f"{a} -> {b}" for a, b in pairs]
        self.note(first_fault(expected, seen, name))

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


def under_next(rows: list[Leaves]) -> list[Leaves]:
    return [{("next", *path): leaf for path, leaf in row.items()} for row in rows]


def _shown(mask: Any) -> str:
    return f"{[np.asarray(row, int).tolist() for row in mask]}".replace(" ", "")[:40]


def _episodes_played(rows: list[Leaves]) -> list[int]:
    """A subject may try its rows out before the first reset, so their count starts from there."""
    column = rules.STAMP.index("episode")
    stamps = ((v for path, v in row.items() if path[-1] == "observation") for row in rows)
    firsts = (np.ravel(next(found, ()))[column : column + 1] for found in stamps)
    return [int(first[0]) if first.size and 0 <= first[0] < 100 else 0 for first in firsts]
