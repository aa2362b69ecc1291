"""nested-keys: every kind of space is accepted, and its leaves arrive intact."""

from __future__ import annotations

from collections.abc import Sequence

from vecspec.spec import needs
from vecspec.spec.bench import Bench
from vecspec.spec.clause import MUST, SHOULD, clause
from vecspec.spec.fitting import claims_layout
from vecspec.spec.layouts import DTYPES, Kind, Layout
from vecspec.spec.probe import Quirk
from vecspec.spec.program import Reset, Step, counters, program, steps
from vecspec.spec.topics import Channel, Feature, Situation, on
from vecspec.spec.witnesses import EVERY_ENDING, on_layouts, wild_actions

DISCRETES = (
    *("discrete", "discrete-start", "discrete-large"),
    *("multi-discrete", "multi-discrete-start", "multi-binary"),
)
SHAPES = ("matrix", "column", "single", "image", "tight", "fine-control", "saturated", "faint")

# The keys are out of alphabetical order, and leaves of one shape lie side by side, so that a
# subject which pairs leaves by position swaps them without an error.
FLAT: Layout = {"z": "control", "a": "control", "m": "image", "count": "int64"}
PAIR: Layout = ["control", "control", "uint8"]
DEEP: Layout = {"b": {"y": "control", "x": "control"}, "a": ["matrix", {"x": "control"}]}
LOOKALIKE: Layout = {"a": {"b": "control", "c": "single"}, "a_b": "control", "b": {"b": "control"}}
# Keys that a subject might split, and positions that sort otherwise as text.
AWKWARD: Layout = {"arm.pos": "single", "arm/vel": "single", "2": "single", "10": "single"}
LONG: Layout = ["single"] * 11
# Containers of one leaf, which a subject might unwrap.
LONELY: tuple[Layout, ...] = ({"only": "control"}, ["control"])


def _try_layouts(bench: Bench, *layouts: Layout, quirks: tuple[Quirk, ...] = ()) -> None:
    """Each layout as the observation and the action at once, and apart if that is refused."""
    for layout in layouts:
        trial = bench.run(on_layouts(layout, layout, quirks=quirks))
        if trial and trial.raised:
            bench.run(on_layouts(observation=layout, quirks=quirks))


def _try_leaves(bench: Bench, names: Sequence[str]) -> None:
    """The leaves side by side in a Dict, and each on its own unless that is too slow."""
    together: Layout = {name: name for name in names if claims_layout(bench.traits, name)}
    trial = bench.run(on_layouts(together, together)) if together else None
    # In a TensorDict, a leaf on its own is under a key all the same.
    few = bench.traits.slow_start or bench.traits.tensordict
    alone = names[:1] if few and trial and trial.finished else names
    _try_layouts(bench, *alone)


@clause(
    "nested-keys/observations-reach-their-row",
    MUST,
    needs=[needs.SAME_OBSERVATIONS],
    answers_for=on(Situation.ANY, Channel.OBSERVATION),
)
def observations_reach_their_row(bench: Bench) -> None:
    """Each row of a returned observation is what that row's sub-env returned at this call.

    An observation from another row or an earlier step has the right shape, and teaches nonsense.
    """
    bench.run(on_layouts())
    # Rows that are gathered as they finish, or read too early, show only if one is slow.
    bench.run(program(counters(5, 2, 5, quirks=(Quirk.STRAGGLES,)), *steps(2), Reset(), Step()))


@clause(
    "nested-keys/observation-leaves-intact",
    MUST,
    needs=[needs.SAME_OBSERVATIONS],
    answers_for=on(Feature.OBSERVATION_SPACE, Channel.OBSERVATION),
)
def observation_leaves_intact(bench: Bench) -> None:
    """Every leaf of an observation reaches its row and key with its shape and value intact.

    Leaves that are swapped, clipped, squeezed or rounded through another dtype raise no error.
    """
    _try_leaves(bench, SHAPES)
    _try_layouts(bench, FLAT, AWKWARD, *LONELY)
    bench.run(program(counters(2, 1, observation="screen"), *steps(3)))
    if not bench.traits.slow_start:
        bench.run(on_layouts(LONG, LONG))


@clause(
    "nested-keys/observation-dtypes-intact",
    MUST,
    needs=[needs.SAME_OBSERVATIONS],
    answers_for=on(Situation.ANY, Channel.OBSERVATION_DTYPE),
)
def observation_dtypes_intact(bench: Bench) -> None:
    """Every leaf of an observation keeps the dtype of its space.

    Models choose their preprocessing by dtype, and a replay buffer sized for bytes overflows.
    """
    _try_layouts(bench, "control", "image", "bool")


@clause(
    "nested-keys/final-observation-leaves-intact",
    MUST,
    needs=[needs.SAME_STEP, needs.FINAL_OBSERVATION, needs.SAME_OBSERVATIONS],
    answers_for=on(Feature.OBSERVATION_SPACE, Channel.FINAL_OBSERVATION),
)
def final_observation_leaves_intact(bench: Bench) -> None:
    """Every leaf of a final observation keeps its key, dtype, shape and value.

    Final observations take a path of their own, which is seldom tried with nested spaces.
    """
    _try_layouts(bench, "int64")
    bench.run(on_layouts(FLAT, endings=EVERY_ENDING))


@clause(
    "nested-keys/actions-reach-their-row",
    MUST,
    needs=[needs.SAME_ACTIONS],
    answers_for=on(Situation.ANY, Channel.ACTION),
)
def actions_reach_their_row(bench: Bench) -> None:
    """Each sub-env receives its own row of this step's actions.

    Otherwise the learner credits a result to an action that was never taken.
    """
    bench.run(on_layouts())


@clause(
    "nested-keys/action-leaves-intact",
    MUST,
    needs=[needs.SAME_ACTIONS],
    answers_for=on(Feature.ACTION_SPACE, Channel.ACTION),
)
def action_leaves_intact(bench: Bench) -> None:
    """Every leaf of an action reaches its row and key with its shape and value intact.

    A swapped, clipped or rounded leaf is still a valid action, so the sub-env accepts it.
    """
    mixed: Layout = ["control", "fine-control"]
    for layout in ("wide-control", "discrete-start", FLAT, mixed, *LONELY):
        bench.run(on_layouts(action=layout))


@clause(
    "nested-keys/actions-are-not-clipped",
    SHOULD,
    needs=[needs.SAME_ACTIONS],
    answers_for=on(Quirk.WILD_ACTIONS, Channel.ACTION),
)
def actions_are_not_clipped(bench: Bench) -> None:
    """An action beyond the bounds of its Box reaches the sub-env as it is, or is refused.

    A Gaussian policy gives such actions, and a sub-env may charge for them. A subject that clips
    on purpose declares the trait `changes_actions`.
    """
    trial = bench.run(wild_actions(), may_refuse=True)
    bench.required = bool(trial and trial.raised and len(trial.run.records) == 1)


@clause(
    "nested-keys/action-dtypes-intact",
    MUST,
    needs=[needs.SAME_ACTIONS],
    answers_for=on(Situation.ANY, Channel.ACTION_DTYPE),
)
def action_dtypes_intact(bench: Bench) -> None:
    """Every Box leaf of an action reaches the sub-env in the dtype of its space.

    In another dtype it lies outside the action space, and the dynamics run at another precision.
    """
    for layout in ("control", "int16"):
        bench.run(on_layouts(action=layout))


@clause("nested-keys/key-order-does-not-matter", MUST, answers_for=on(Quirk.REVERSED_KEYS))
def key_order_does_not_matter(bench: Bench) -> None:
    """Leaves are matched by key, in whatever order a dict holds them.

    A Dict space sorts its keys, and the dicts that sub-envs and policies build do not.
    """
    _try_layouts(bench, {"a": "control", "b": "control"}, DEEP, quirks=(Quirk.REVERSED_KEYS,))


@clause("nested-keys/memory-layout-does-not-matter", MUST, answers_for=on(Quirk.STRIDED))
def memory_layout_does_not_matter(bench: Bench) -> None:
    """Strided and column-major arrays are read by index, as contiguous ones are.

    A transposed image that is copied as raw bytes comes out scrambled.
    """
    _try_layouts(bench, "matrix", FLAT, quirks=(Quirk.STRIDED,))


@clause(
    "nested-keys/array-likes-are-converted",
    SHOULD,
    needs=[needs.SAME_OBSERVATIONS, needs.GYMNASIUM_ROWS],
    answers_for=on(Quirk.ARRAY_LIKES),
)
def array_likes_are_converted(bench: Bench) -> None:
    """An observation leaf that is not an ndarray but converts to one is treated as that array.

    Sub-envs return lists, lazy frame stacks and tensors.
    """
    for layout in ("stamp", "matrix"):
        bench.run(on_layouts(layout, quirks=(Quirk.ARRAY_LIKES,)))


@clause(
    "nested-keys/text-arrives-intact",
    MUST,
    needs=[needs.TEXT, needs.SAME_OBSERVATIONS],
    answers_for=on(Kind.TEXT),
)
def text_arrives_intact(bench: Bench) -> None:
    """Where Text spaces are claimed, each string reaches its row whole.

    Strings do not fit fixed buffers, so they get cut, padded or never updated.
    """
    _try_layouts(bench, "text", {"mission": "text", "view": "control"})


@clause(
    "nested-keys/accepts-every-dtype",
    SHOULD,
    needs=[needs.SAME_OBSERVATIONS],
    answers_for=on(Kind.BOX, Channel.RAISED),
)
def accepts_every_dtype(bench: Bench) -> None:
    """A Box of any dtype and shape is accepted.

    Masks are bool, images uint8 and ids int64, and some sub-envs save memory with float16.
    """
    _try_leaves(bench, DTYPES)


@clause(
    "nested-keys/accepts-discrete-spaces",
    SHOULD,
    needs=[needs.accepts(Kind.DISCRETE)],
    answers_for=on(Kind.DISCRETE, Channel.RAISED),
)
def accepts_discrete_spaces(bench: Bench) -> None:
    """Discrete, MultiDiscrete and MultiBinary spaces are accepted, with any start.

    They are standard spaces, for observations as well as actions.
    """
    _try_leaves(bench, DISCRETES)


@clause(
    "nested-keys/accepts-scalar-leaves",
    SHOULD,
    needs=[needs.accepts(Kind.SCALAR)],
    answers_for=on(Kind.SCALAR, Channel.RAISED),
)
def accepts_scalar_leaves(bench: Bench) -> None:
    """A Box of shape `()` is accepted.

    One row of it is a number and not a view, which breaks code that writes through rows.
    """
    _try_leaves(bench, ["scalar"])


@clause(
    "nested-keys/accepts-empty-leaves",
    SHOULD,
    needs=[needs.accepts(Kind.EMPTY)],
    answers_for=on(Kind.EMPTY, Channel.RAISED),
)
def accepts_empty_leaves(bench: Bench) -> None:
    """A Box with no elements is accepted.

    A configuration with no obstacles or no other agents gives one.
    """
    _try_layouts(bench, "empty", {"none": "empty", "some": "control"})


@clause(
    "nested-keys/accepts-dict-spaces",
    SHOULD,
    needs=[needs.accepts(Kind.DICT)],
    answers_for=on(Kind.DICT, Channel.RAISED),
)
def accepts_dict_spaces(bench: Bench) -> None:
    """A Dict space is accepted, for observations and for actions.

    Goal-conditioned and multi-sensor envs use one.
    """
    _try_layouts(bench, {"position": "control", "goal": "control"})


@clause(
    "nested-keys/accepts-tuple-spaces",
    SHOULD,
    needs=[needs.accepts(Kind.TUPLE)],
    answers_for=on(Kind.TUPLE, Channel.RAISED),
)
def accepts_tuple_spaces(bench: Bench) -> None:
    """A Tuple space is accepted, for observations and for actions.

    A batch of tuples is a tuple of batches, and the two are easily confused.
    """
    _try_layouts(bench, ["control", "control"], PAIR)


@clause(
    "nested-keys/accepts-nested-spaces",
    SHOULD,
    needs=[needs.accepts(Kind.NESTED)],
    answers_for=on(Kind.NESTED, Channel.RAISED),
)
def accepts_nested_spaces(bench: Bench) -> None:
    """Dict and Tuple spaces inside one another are accepted.

    Robots and teams of agents group their sensors in this way.
    """
    _try_layouts(bench, LOOKALIKE, DEEP)
