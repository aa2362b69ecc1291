"""Saving and restoring a Gymnasium env, which has no method for that. Workers import this too.

Pickling the env itself would not do: MuJoCo and Atari envs pickle as their constructor's
arguments, and would come back at the start of an episode. So the attributes of each wrapper are
saved, down to the env or to the first layer that has a `state_dict` of its own.
"""

import copy
import io
import pickle
import warnings
from collections.abc import Callable
from typing import Any

import cloudpickle
import gymnasium

from vecspec.reference.batched.attributes import Built, Graft, is_argument, spelled

_NOTES = "_vecspec_built"
_DESCRIPTIONS = (
    _NOTES,
    "spec",
    "_cached_spec",
    "_saved_kwargs",
    "_ezpickle_args",
    "_ezpickle_kwargs",
)

# A layer, its saved attributes, and for each what it was built as and whether it still held that
# very object. The first release saved no such notes.
_Part = tuple[Any, dict[str, Any], dict[str, tuple[str | None, bool]] | None]


def note_built(env: Any) -> None:
    """Note what the constructor left in each layer. The notes stay on it, and go when it does."""
    for layer in _by_attributes(_layers(env)):
        if hasattr(layer, "__dict__"):
            vars(layer)[_NOTES] = {
                name: Built(value, spelled(value))
                for name, value in vars(layer).items()
                if not _is_not_state(name, value)
            }


def built_with_notes(env_fn: Callable[[], Any]) -> Any:
    """A constructor for a row that may be rebuilt later."""
    env = env_fn()
    if isinstance(env, gymnasium.Env):
        note_built(env)
    return env


def save(env: Any) -> dict[str, Any]:
    layers = _layers(env)
    saved: dict[str, Any] = {"layers": [type(layer).__name__ for layer in layers]}
    if hasattr(layers[-1], "state_dict"):
        saved["state_dict"] = copy.deepcopy(layers[-1].state_dict())
    attributes = [_attributes(layer) for layer in _by_attributes(layers)]
    saved["built"] = [
        {
            name: (built.text, vars(layer).get(name) is built.value)
            for name, built in _notes(layer).items()
        }
        for layer in _by_attributes(layers)
    ]
    depths = {id(layer): depth for depth, layer in enumerate(layers)}
    emulator: Any = getattr(layers[-1], "ale", None)

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, item: Any) -> int | bytes | None:
            if item is emulator and hasattr(item, "cloneState"):
                return _emulator_state(item)
            return depths.get(id(item))

    stream = io.BytesIO()
    try:
        Pickler(stream).dump(attributes)
    except Exception as error:
        raise TypeError(
            f"the state of {type(layers[-1]).__name__} cannot be pickled ({error}). Give the env, "
            "or a wrapper around it, state_dict() and load_state_dict() methods"
        ) from error
    return {**saved, "attributes": stream.getvalue()}


def load(env: Any, saved: dict[str, Any]) -> list[str]:
    """Restore the state, and return a line on each setting that the saved env had otherwise."""
    layers = _layers(env)
    if (seen := [type(layer).__name__ for layer in layers]) != saved["layers"]:
        raise ValueError(f"the state was saved from {saved['layers']}, but this row is {seen}")

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference: Any) -> Any:
            if isinstance(reference, int):
                return layers[reference]
            layers[-1].ale.restoreState(pickle.loads(reference))
            return layers[-1].ale

    attributes = Unpickler(io.BytesIO(saved["attributes"])).load()
    notes = saved.get("built") or [None] * len(attributes)
    parts = list(zip(_by_attributes(layers), attributes, notes, strict=True))
    differences = _settle(parts)
    _keep_own(parts, Graft(attributes, layers))
    for layer, values, built in parts:
        kept = {
            name: value
            for name, value in vars(layer).items()
            if _is_not_state(name, value)
            or (name in _notes(layer) and name not in values and name not in (built or ()))
        }
        vars(layer).clear()
        vars(layer).update(values, **kept)
    if "state_dict" in saved:
        layers[-1].load_state_dict(copy.deepcopy(saved["state_dict"]))
    return differences


def _settle(parts: list[_Part]) -> list[str]:
    """Decide on each attribute that the two envs were built with differently.

    If they were given different arguments, those and what followed from them stay the row's own.
    Otherwise the constructor may have drawn the value, and the episode needs it back.
    """
    found = []
    for layer, values, built in parts:
        for name, own in _notes(layer).items():
            if own.text is None or name not in values:
                continue
            now, argument = spelled(values[name]), is_argument(layer, name)
            then = built[name][0] if built and name in built else now if argument else None
            if then not in (None, own.text) and (argument or now == then):
                found.append((layer, values, name, argument, bool(built) and now == then))
    other_arguments = any(argument and untouched for *_, argument, untouched in found)
    lines = []
    for layer, values, name, _, untouched in found:
        own, label = _notes(layer)[name], f"{type(layer).__name__}.{name}"
        theirs = f"{spelled(values[name])!s:.60}"
        if other_arguments and untouched:
            values[name] = own.value
            lines.append(f"{label} stays {own.text:.60}, where the saved row had {theirs}")
        else:
            lines.append(f"{label} was built as {own.text:.60}, and is now the saved {theirs}")
    return lines


def _keep_own(parts: list[_Part], graft: Graft) -> None:
    """Keep the functions and objects that both envs have held since they were built."""
    for layer, values, built in parts:
        for name, own in _notes(layer).items():
            still_held = built is not None and name in built and built[name][1]
            if name in values and (still_held or built is None):
                graft.keep_code(values[name], own.value)
            if name in values and still_held:
                graft.keep_object(values[name], own.value)
    for layer, values, _ in parts:
        for name, value in values.items():
            graft.keep_equal_function(value, vars(layer).get(name))
    graft.finish()


def _emulator_state(emulator: Any) -> bytes:
    if emulator.getFloat("repeat_action_probability"):
        warnings.warn(
            "ALE's snapshot leaves out the action that sticks, so a restored episode may differ "
            "from the original. For an exact copy, pass repeat_action_probability=0.",
            stacklevel=1,
        )
    return pickle.dumps(emulator.cloneState(include_rng=True))


def _layers(env: Any) -> list[Any]:
    if isinstance(env, gymnasium.Wrapper) and not hasattr(env, "state_dict"):
        return [env, *_layers(env.env)]
    return [env]


def _by_attributes(layers: list[Any]) -> list[Any]:
    return [layer for layer in layers if not hasattr(layer, "state_dict")]


def _notes(layer: Any) -> dict[str, Built]:
    notes: dict[str, Built] = vars(layer).get(_NOTES, {})
    return notes


def _attributes(layer: Any) -> dict[str, Any]:
    found = {name: None if _is_not_state(name, it) else it for name, it in vars(layer).items()}
    found.pop(_NOTES, None)
    if found.get("mujoco_renderer") is not None:
        # It has to point at the restored simulation. Its windows open again when it next renders.
        renderer: Any = copy.copy(found["mujoco_renderer"])
        renderer.viewer, renderer._viewers = None, {}
        found["mujoco_renderer"] = renderer
    return found


def _is_not_state(name: str, value: object) -> bool:
    """What describes an env or draws it does not decide what it does next."""
    return name in _DESCRIPTIONS or type(value).__module__.startswith("pygame")
