"""Saving and restoring a Gymnasium env, which has no method for that. Workers import this too.

Pickling the env itself would not do: MuJoCo and Atari envs pickle as their constructor's
arguments, and would come back at the start of an episode. So the attributes of each wrapper are
saved, down to the env or to the first layer that has a `state_dict` of its own.
"""

import copy
import io
import pickle
import warnings
from typing import Any

import cloudpickle
import gymnasium


def save(env: Any) -> dict[str, Any]:
    layers = _layers(env)
    saved: dict[str, Any] = {"layers": [type(layer).__name__ for layer in layers]}
    if hasattr(layers[-1], "state_dict"):
        saved["state_dict"] = copy.deepcopy(layers[-1].state_dict())
    attributes = [_attributes(layer) for layer in layers if not hasattr(layer, "state_dict")]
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


def load(env: Any, saved: dict[str, Any]) -> None:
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
    for layer, values in zip(layers, attributes, strict=False):
        kept = {name: value for name, value in vars(layer).items() if _is_not_state(name, value)}
        vars(layer).clear()
        vars(layer).update(values, **kept)
    if "state_dict" in saved:
        layers[-1].load_state_dict(copy.deepcopy(saved["state_dict"]))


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


def _attributes(layer: Any) -> dict[str, Any]:
    found = {name: None if _is_not_state(name, it) else it for name, it in vars(layer).items()}
    if found.get("mujoco_renderer") is not None:
        # It has to point at the restored simulation. Its windows open again when it next renders.
        renderer: Any = copy.copy(found["mujoco_renderer"])
        renderer.viewer, renderer._viewers = None, {}
        found["mujoco_renderer"] = renderer
    return found


def _is_not_state(name: str, value: object) -> bool:
    """What describes an env or draws it does not decide what it does next."""
    return name in ("spec", "_cached_spec") or type(value).__module__.startswith("pygame")
