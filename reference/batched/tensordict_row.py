"""One TensorDict env, between its buffers."""

import copy
import enum
import sys
import warnings
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any

import torch
from numpy.typing import NDArray
from tensordict import TensorDictBase
from torch import Tensor

from vecspec.reference.batched import objects, trees
from vecspec.reference.batched.done_groups import DoneGroups, Masks
from vecspec.reference.batched.keys import RESET, as_key, covers, key_tree
from vecspec.reference.batched.masks import restarted
from vecspec.reference.batched.objects import Values
from vecspec.reference.batched.rows import ResetKeywords
from vecspec.reference.batched.schema import conformed
from vecspec.reference.batched.streams import CPU
from vecspec.reference.batched.tensordict_description import Description, is_torchrl
from vecspec.reference.batched.tensordict_results import ResultReader, missing_result
from vecspec.reference.batched.transfer import Link
from vecspec.reference.engine.infos import snapshot

RowReport = tuple[Values | None, Values | None]
"""The object leaves of the outcome and of the state. None repeats the ones that came before."""


class Progress(enum.IntEnum):
    """How far a row's step has come. It outlives the row's process."""

    NOT_BEGUN = 0
    BEGUN = 1
    ENDED = 2
    """The outcome is in the buffers, and it ends an episode."""


@dataclass(frozen=True)
class RowBuffers:
    given: list[NDArray[Any]]
    """For each input, whether the caller has filled it."""
    inputs: list[Tensor]
    outcome: list[Tensor]
    state: list[Tensor]
    before: list[Tensor]
    """The state before the step, if the row is rebuilt when it fails."""
    progress: NDArray[Any]


class TensorDictRow:
    """Gives the env what it would get alone: its own last state, under the caller's entries."""

    def __init__(
        self,
        env: Any,
        description: Description,
        buffers: RowBuffers,
        link: Link,
        valueless: bool,
    ) -> None:
        schema, self._objects, self._device = description
        self._env, self._schema = env, schema
        self._buffers, self._link = buffers, link
        self._groups = DoneGroups(schema)
        self._outcome = ResultReader(schema.outcome, schema, valueless)
        self._state = ResultReader(schema.state, schema, valueless)
        self._in_state = [leaf.path not in schema.reward_paths for leaf in self._outcome.leaves]
        masks = self._groups.leaves
        self._deciding = {
            i: self._outcome.flags[masks[i].place[:-1]]["done"] for i in self._groups.deciding
        }
        self._has_root_flag = ("done",) in schema.done_paths
        used = schema.action_paths | schema.reward_paths | {leaf.path for leaf in masks}
        others = self._objects.schema
        kept = frozenset().union(
            *(it.observation_paths | it.state_paths for it in (schema, others))
        )
        self._spent = key_tree(["next", *(used - kept)])
        self._known = {*used, *kept, *schema.done_paths}
        self._object_paths = others.observation_paths | others.state_paths | others.reward_paths
        self.report: RowReport | None = None
        self._last: TensorDictBase | None = None
        self._restored: TensorDictBase | None = None

    def step(self, autoreset: bool, given_objects: Values) -> None:
        if self._buffers.before:
            self._begin()
        given = trees.merged(trees.without(self._current()), self._inputs(given_objects))
        result = self._env.step(given)
        outcome = result.get("next", None) if trees.is_group(result) else result
        values = self._outcome.read(outcome, "step")
        if self._objects.outcome:
            found = self._objects_in(outcome, "step")
            self.report = found, None
        self._link.collect(self._buffers.outcome, values)
        self._link.collect(self._buffers.state, list(compress(values, self._in_state)))
        self._keep(outcome, trees.without(given, self._spent))

        if not any(bool(values[index].any()) for index in self._deciding.values()):
            return
        self._note(Progress.ENDED)
        if autoreset:
            masks: Masks = [None] * len(self._groups.leaves)
            for mask, index in self._deciding.items():
                masks[mask] = values[index].to(CPU, torch.bool, copy=True)
            self._restart(self._groups.spread(masks), None, {})

    def report_loss(self, autoreset: bool) -> None:
        """In place of a step, truncate the episode of the env that this one replaces."""
        self._begin()
        buffers, link, leaves = self._buffers, self._link, self._outcome.leaves
        # If only the reset after an ending failed, that ending stands, as far as it is in buffers.
        if buffers.progress == Progress.ENDED and not self._objects.outcome:
            values = link.deliver(buffers.outcome)
        else:
            before = iter(link.deliver(buffers.before))
            values = [
                next(before) if kept else torch.zeros(leaf.shape, dtype=leaf.dtype)
                for leaf, kept in zip(leaves, self._in_state, strict=True)
            ]
            for index in chain.from_iterable(map(dict.values, self._outcome.flags.values())):
                values[index].zero_()
        for flags in self._outcome.flags.values():
            done, truncated = values[flags["done"]], values[flags["truncated"]]
            truncated.logical_or_(done.logical_not())
            done.fill_(1)
        link.collect(buffers.outcome, values)
        self._note(Progress.ENDED)
        self._restart(None, None, {})
        if self.report is not None:
            self.report = None, self.report[1] if autoreset else None
        if not autoreset:
            link.collect(buffers.state, list(compress(values, self._in_state)))

    def selects_all(self, masks: Masks | None) -> bool:
        return masks is None or self._groups.selects_all(masks)

    def _begin(self) -> None:
        if self._buffers.progress == Progress.NOT_BEGUN:
            self._link.collect(self._buffers.before, self._buffers.state)
            self._note(Progress.BEGUN)

    def _note(self, progress: Progress) -> None:
        if self._buffers.before:  # Whoever takes over must find the copies finished.
            self._link.release()
        self._buffers.progress[...] = progress

    def reset(
        self,
        masks: Masks | None,
        seed: int | None,
        options: dict[str, Any] | None,
        given_objects: Values,
    ) -> None:
        self.report = None
        if seed is not None:
            self._env.set_seed(seed)
        keywords = {} if options is None else {"options": options}
        keywords = snapshot(dict(options) if isinstance(options, ResetKeywords) else keywords)
        any_given = any(self._buffers.given) or any(it is not None for it in given_objects)
        self._restart(masks, self._inputs(given_objects) if any_given else None, keywords)

    def sample(self, seed: int) -> Values:
        """Put a random action in the buffers, and return its object leaves.

        TorchRL draws from the global generators.
        """
        gpus = [self._device.index] if self._device.type == "cuda" else []
        with torch.random.fork_rng(gpus):
            torch.default_generator.manual_seed(seed)
            for index in gpus:
                torch.cuda.default_generators[index].manual_seed(seed)
            drawn = self._env.rand_action(None if self._last is None else trees.without(self._last))
        layout = self._schema.actions
        pairs = zip(layout.gather(drawn), layout.leaves(), strict=True)
        values = [conformed(value, leaf, "random action") for value, leaf in pairs]
        values = [torch.zeros_like(it, device=CPU) if it.is_meta else it for it in values]
        self._link.collect(list(compress(self._buffers.inputs, self._schema.is_action)), values)
        return [*map(objects.packed, self._objects.schema.actions.gather(drawn))]

    def save(self) -> dict[str, Any]:
        if not hasattr(self._env, "state_dict"):
            raise TypeError(f"{type(self._env).__name__} has no state_dict() method. Add one")
        layers = _layers(self._env)
        own, *below = (copy.deepcopy(layer.state_dict()) for layer in layers)
        saved = {"state_dict": own, "below": below, "holds_episode": _saves_episode(layers[-1])}
        # The rest of the row's last state is in the buffers, which the caller saves.
        outputs = key_tree(leaf.path for leaf in self._outcome.leaves)
        hidden = self._restored if self._last is None else trees.pruned(self._last, outputs)
        return saved if hidden is None else {**saved, "hidden": trees.moved(hidden.clone(), CPU)}

    def restore(self, saved: dict[str, Any]) -> None:
        states = (saved["state_dict"], *saved["below"])
        for layer, state in zip(_layers(self._env), states, strict=True):
            layer.load_state_dict(copy.deepcopy(state))
        self._last, self._restored, self.report = None, saved.get("hidden"), None

    def _restart(
        self, masks: Masks | None, given: TensorDictBase | None, keywords: dict[str, Any]
    ) -> None:
        env, layout = self._env, self._schema.state
        reset = env.reset
        if masks is not None:
            chosen = self._groups.as_tensordict(masks, self._device)
            given = chosen if given is None else trees.merged(given, chosen)
            if is_torchrl(env) and not (self._has_root_flag and RESET in trees.entries(chosen)):
                # Given nested masks, TorchRL's reset() drops what lies outside their groups.
                reset = env._reset
        if masks is None or self.selects_all(masks) or self._device.type == "meta":
            result = reset(given, **keywords)
            values = self._state.read(result, "reset")
            self._keep(result, None)
        else:
            # Rows need not return the entries that their masks spare, nor get them right.
            old = self._link.deliver(self._buffers.state)
            result = reset(given, **keywords)
            fresh = [it.to(self._device) for it in self._state.read(result, "reset", old)]
            before, after = (layout.build(iter(it), self._device) for it in (old, fresh))
            selection = self._groups.as_tensordict(masks, self._device)
            state = restarted(before, after, selection)
            values = layout.gather(state)
            if self._objects.outcome:
                wanted = key_tree(self._objects.schema.observation_paths)
                before, after = (trees.only(it, wanted) for it in (self._current(), result))
                state = trees.merged(state, restarted(before, after, selection))
            self._keep(state, trees.merged(self._current(), trees.without(result, self._spent)))
        if self._objects.outcome:
            outcome = self.report[0] if self.report else None
            self.report = outcome, self._objects_in(self._last, "reset")
        self._link.collect(self._buffers.state, values)

    def _objects_in(self, data: Any, call: str) -> Values:
        own = self._objects
        layout, examples = own.schema.outcome, own.outcome
        if call == "reset":
            layout, examples = own.schema.state, own.state_of(examples)
        found = layout.gather(data)
        for leaf, value in zip(layout.leaves(), found, strict=True):
            if value is None:
                raise missing_result(leaf, data, call)
        return objects.checked(found, layout, examples, "result")

    def _inputs(self, given_objects: Values) -> TensorDictBase:
        marks = [bool(mark) for mark in self._buffers.given]
        copies = iter(self._link.deliver(list(compress(self._buffers.inputs, marks))))
        values = (next(copies) if mark else None for mark in marks)
        inputs = self._schema.inputs.build(values, self._device)
        if given_objects:
            layout = self._objects.schema.inputs
            others = objects.built_alone(layout, given_objects, self._device)
            return trees.without(trees.merged(inputs, others))
        return inputs if all(marks) else trees.without(inputs)

    def _current(self) -> TensorDictBase:
        if self._last is not None:
            return self._last
        values = self._link.deliver(self._buffers.state)
        state = self._schema.state.build(iter(values), self._device)
        if self._restored is None:
            return state
        return trees.merged(trees.moved(self._restored.clone(), self._device), state)

    def _keep(self, result: TensorDictBase, earlier: TensorDictBase | None) -> None:
        for path, _ in trees.leaves(result):
            if path not in self._known and not covers(self._object_paths, path):
                self._known.add(path)
                warnings.warn(
                    f"{type(self._env).__name__} returned {as_key(path)!r}, which it does not "
                    "declare, so the batch leaves it out. Add it to the env's observation spec.",
                    stacklevel=1,
                )
        latest = trees.without(result, self._spent)
        self._last = latest if earlier is None else trees.merged(earlier, latest)


def _layers(env: Any) -> list[Any]:
    """The state dict of TorchRL's `TransformedEnv` leaves out that of the env below it."""
    transformed = is_torchrl(env) and isinstance(env, sys.modules["torchrl.envs"].TransformedEnv)
    return [env, *_layers(env.base_env)] if transformed else [env]


def _saves_episode(env: Any) -> bool:
    """TorchRL's default state dict has parameters and buffers, where few envs keep an episode."""
    if not is_torchrl(env):
        return True
    return not env.batch_locked or type(env).state_dict is not torch.nn.Module.state_dict
