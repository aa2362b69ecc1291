"""nested-keys: every kind of space is accepted, and its leaves arrive intact."""

from __future__ import annotations

from collections.abc import Sequence

from vecspec.spec.bench import Bench
from vecspec.spec.blame import Channel, Feature, Situation, on
from vecspec.spec.clause import MUST, SHOULD, Witness, clause, closed, driven
from vecspec.spec.clauses import needs
from vecspec.spec.clauses.witnesses import EVERY_ENDING, on_layouts, wild_actions
from vecspec.spec.closed import runs
from vecspec.spec.closed.exact import neighbours
from vecspec.spec.closed.lab import Lab
from vecspec.spec.closed.single_env import by_appearance
from vecspec.spec.probes.counters import Quirk
from vecspec.spec.probes.layouts import DTYPES, Kind, Layout
from vecspec.spec.program import Program, Reset, Step, counters, program, steps
from vecspec.spec.verdicts import Basis, Divergence, Unsupported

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
MIXED: Layout = ["control", "fine-control"]
LONG: Layout = ["single"] * 11
# Containers of one leaf, which a subject might unwrap.
LONELY: tuple[Layout, ...] = ({"only": "control"}, ["control"])


@clause("nested-keys/observations-reach-their-row", MUST, needs=[needs.SAME_OBSERVATIONS])
class ObservationsReachTheirRow:
    """Each row of a returned observation is what that row's sub-env returned at this call.

    An observation from another row or an earlier step has the right shape, and teaches nonsense.

    Example: Workers' answers are stacked as they arrive, so row 0 shows what row 2 saw.
    """

    answers_for = on(Situation.ANY, Channel.OBSERVATION)
    witnesses = (
        on_layouts(),
        # Rows that are gathered as they finish, or read too early, show only if one is slow.
        program(counters(5, 2, 5, quirks=(Quirk.STRAGGLES,)), *steps(2), Reset(), Step()),
    )

    @closed(Basis.APPEARANCE, needs.CLOSED, edition=2)
    def workers_write_their_observations(lab: Lab) -> Divergence | None:
        """A worker that writes to a copy of the shared buffer leaves nothing but zeros there."""
        if not lab.outline.workers:
            raise Unsupported("needs probes, or workers of its own")
        run = runs.main(lab)
        if any(seen.point.any() for frame in run.frames for seen in frame.rows):
            return None
        message = f"every observation of {len(run.frames)} calls is all zeros, in every row"
        return by_appearance(lab, lambda lab: run.divergence(0, None, message))


def _as_both(*layouts: Layout, quirks: tuple[Quirk, ...] = ()) -> tuple[Program, ...]:
    """Each layout as the observation and the action at once."""
    return tuple(on_layouts(layout, layout, quirks=quirks) for layout in layouts)


def _try_leaves(bench: Bench, names: Sequence[str]) -> None:
    """The leaves side by side in a Dict, and each on its own."""
    together: Layout = {name: name for name in names if bench.traits.takes(name)}
    finished = bool(together) and bench.judge(on_layouts(together, together))
    # In a TensorDict, a leaf on its own is under a key all the same.
    for witness in _as_both(*(names[:1] if finished and bench.traits.tensordict else names)):
        bench.judge(witness)


@clause("nested-keys/observation-leaves-intact", MUST, needs=[needs.SAME_OBSERVATIONS])
class ObservationLeavesIntact:
    """Every leaf of an observation reaches its row and key with its shape and value intact.

    Leaves that are swapped, clipped, squeezed or rounded through another dtype raise no error.

    Example: An int64 id of 16777217 passes through a float32 buffer, and arrives as 16777216.
    """

    answers_for = on(Feature.OBSERVATION_SPACE, Channel.OBSERVATION)
    witnesses = (
        *_as_both(FLAT, AWKWARD, *LONELY, LONG),
        program(counters(2, 1, observation="screen"), *steps(3)),
    )

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        _try_leaves(bench, SHAPES)


@clause("nested-keys/observation-dtypes-intact", MUST, needs=[needs.SAME_OBSERVATIONS])
class ObservationDtypesIntact:
    """Every leaf of an observation keeps the dtype of its space.

    Models choose their preprocessing by dtype, and a replay buffer sized for bytes overflows.

    Example: The space of an image is uint8, and the batch returns it as float32.
    """

    answers_for = on(Situation.ANY, Channel.OBSERVATION_DTYPE)
    witnesses = _as_both("control", "image", "bool")


@clause(
    "nested-keys/final-observation-leaves-intact",
    MUST,
    needs=[needs.SAME_STEP, needs.FINAL_OBSERVATION, needs.SAME_OBSERVATIONS],
)
class FinalObservationLeavesIntact:
    """Every leaf of a final observation keeps its key, dtype, shape and value.

    Final observations take a path of their own, which is seldom tried with nested spaces.

    Example: A Dict observation keeps its float64 leaf at every step, and has it as float32 in
    `final_obs`.
    """

    answers_for = on(Feature.OBSERVATION_SPACE, Channel.FINAL_OBSERVATION)
    witnesses = (*_as_both("int64"), on_layouts(FLAT, endings=EVERY_ENDING))


@clause("nested-keys/actions-reach-their-row", MUST, needs=[needs.SAME_ACTIONS])
class ActionsReachTheirRow:
    """Each sub-env receives its own row of this step's actions.

    Otherwise the learner credits a result to an action that was never taken.

    Example: The caller passes the actions `[0, 1, 2]`, and the sub-envs get 0, 1 and 1.
    """

    answers_for = on(Situation.ANY, Channel.ACTION)
    witnesses = (on_layouts(),)

    @closed(Basis.EXACT)
    def every_row_heeds_its_actions(lab: Lab) -> Divergence | None:
        return neighbours.misplaced_actions(lab) or neighbours.deaf_row(lab)


@clause("nested-keys/action-leaves-intact", MUST, needs=[needs.SAME_ACTIONS])
class ActionLeavesIntact:
    """Every leaf of an action reaches its row and key with its shape and value intact.

    A swapped, clipped or rounded leaf is still a valid action, so the sub-env accepts it.

    Example: For `Discrete(3, start=-1)` the caller passes -1, and the sub-env gets 0.
    """

    answers_for = on(Feature.ACTION_SPACE, Channel.ACTION)
    witnesses = tuple(
        on_layouts(action=layout)
        for layout in ("wide-control", "discrete-start", FLAT, MIXED, *LONELY)
    )


@clause("nested-keys/actions-are-not-clipped", SHOULD, needs=[needs.SAME_ACTIONS])
class ActionsAreNotClipped:
    """An action beyond the bounds of its Box reaches the sub-env as it is, or is refused.

    A Gaussian policy gives such actions, and a sub-env may charge for them. A subject that clips
    on purpose declares the trait `changes_actions`.

    Example: For a Box from -1 to 1 the caller passes 1.7, and the sub-env gets 1.
    """

    answers_for = on(Quirk.WILD_ACTIONS, Channel.ACTION)
    witnesses = (Witness(wild_actions(), refusal_passes=True),)


@clause("nested-keys/action-dtypes-intact", MUST, needs=[needs.SAME_ACTIONS])
class ActionDtypesIntact:
    """Every Box leaf of an action reaches the sub-env in the dtype of its space.

    In another dtype it lies outside the action space, and the dynamics run at another precision.

    Example: A float32 action goes through `tolist()`, and reaches the sub-env as float64.
    """

    answers_for = on(Situation.ANY, Channel.ACTION_DTYPE)
    witnesses = tuple(on_layouts(action=layout) for layout in ("control", "int16"))


@clause("nested-keys/key-order-does-not-matter", MUST)
class KeyOrderDoesNotMatter:
    """Leaves are matched by key, in whatever order a dict holds them.

    A Dict space sorts its keys, and the dicts that sub-envs and policies build do not.

    Example: A sub-env returns `speed` before `position`. Its values are paired with the space's
    sorted keys, and change places.
    """

    answers_for = on(Quirk.REVERSED_KEYS)
    witnesses = _as_both({"a": "control", "b": "control"}, DEEP, quirks=(Quirk.REVERSED_KEYS,))


@clause("nested-keys/memory-layout-does-not-matter", MUST)
class MemoryLayoutDoesNotMatter:
    """Strided and column-major arrays are read by index, as contiguous ones are.

    A transposed image that is copied as raw bytes comes out scrambled.

    Example: A sub-env returns `image.T`, and the batch holds its bytes in the order of `image`.
    """

    answers_for = on(Quirk.STRIDED)
    witnesses = _as_both("matrix", FLAT, quirks=(Quirk.STRIDED,))


@clause(
    "nested-keys/array-likes-are-converted",
    SHOULD,
    needs=[needs.SAME_OBSERVATIONS, needs.GYMNASIUM_ROWS],
)
class ArrayLikesAreConverted:
    """An observation leaf that is not an ndarray but converts to one is treated as that array.

    Sub-envs return lists, lazy frame stacks and tensors.

    Example: A sub-env returns the list `[0.1, 0.2]` for a float32 Box. The batch raises, or returns
    float64.
    """

    answers_for = on(Quirk.ARRAY_LIKES)
    witnesses = tuple(
        on_layouts(layout, quirks=(Quirk.ARRAY_LIKES,)) for layout in ("stamp", "matrix")
    )


@clause("nested-keys/text-arrives-intact", MUST, needs=[needs.TEXT, needs.SAME_OBSERVATIONS])
class TextArrivesIntact:
    """Where Text spaces are claimed, each string reaches its row whole.

    Strings do not fit fixed buffers, so they get cut, padded or never updated.

    Example: A sub-env's mission changes to "open the door", and the batch goes on returning its
    first one.
    """

    answers_for = on(Kind.TEXT)
    witnesses = _as_both("text", {"mission": "text", "view": "control"})


@clause("nested-keys/accepts-every-dtype", SHOULD, needs=[needs.SAME_OBSERVATIONS])
class AcceptsEveryDtype:
    """A Box of any dtype and shape is accepted.

    Masks are bool, images uint8 and ids int64, and some sub-envs save memory with float16.

    Example: With a float16 Box, the constructor raises because its shared memory has no such type.
    """

    answers_for = on(Kind.BOX, Channel.RAISED)

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        _try_leaves(bench, DTYPES)


@clause("nested-keys/accepts-discrete-spaces", SHOULD, needs=[needs.accepts(Kind.DISCRETE)])
class AcceptsDiscreteSpaces:
    """Discrete, MultiDiscrete and MultiBinary spaces are accepted, with any start.

    They are standard spaces, for observations as well as actions.

    Example: With `MultiDiscrete([3, 4], start=[1, 1])`, the constructor raises.
    """

    answers_for = on(Kind.DISCRETE, Channel.RAISED)

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        _try_leaves(bench, DISCRETES)


@clause("nested-keys/accepts-scalar-leaves", SHOULD, needs=[needs.accepts(Kind.SCALAR)])
class AcceptsScalarLeaves:
    """A Box of shape `()` is accepted.

    One row of it is a number and not a view, which breaks code that writes through rows.

    Example: With a Box of shape `()`, writing a row into the batch raises an `IndexError`.
    """

    answers_for = on(Kind.SCALAR, Channel.RAISED)

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        _try_leaves(bench, ["scalar"])


@clause("nested-keys/accepts-empty-leaves", SHOULD, needs=[needs.accepts(Kind.EMPTY)])
class AcceptsEmptyLeaves:
    """A Box with no elements is accepted.

    A configuration with no obstacles or no other agents gives one.

    Example: An observation has a leaf of shape `(0, 3)`, and the constructor raises over a buffer
    of 0 bytes.
    """

    answers_for = on(Kind.EMPTY, Channel.RAISED)
    witnesses = _as_both("empty", {"none": "empty", "some": "control"})


@clause("nested-keys/accepts-dict-spaces", SHOULD, needs=[needs.accepts(Kind.DICT)])
class AcceptsDictSpaces:
    """A Dict space is accepted, for observations and for actions.

    Goal-conditioned and multi-sensor envs use one.

    Example: With the keys `observation` and `goal`, the constructor raises because the space has no
    shape.
    """

    answers_for = on(Kind.DICT, Channel.RAISED)
    witnesses = _as_both({"position": "control", "goal": "control"})


@clause("nested-keys/accepts-tuple-spaces", SHOULD, needs=[needs.accepts(Kind.TUPLE)])
class AcceptsTupleSpaces:
    """A Tuple space is accepted, for observations and for actions.

    A batch of tuples is a tuple of batches, and the two are easily confused.

    Example: Three rows each take a pair of actions. The batch is a pair of arrays, and is refused
    for having two rows.
    """

    answers_for = on(Kind.TUPLE, Channel.RAISED)
    witnesses = _as_both(["control", "control"], PAIR)


@clause("nested-keys/accepts-nested-spaces", SHOULD, needs=[needs.accepts(Kind.NESTED)])
class AcceptsNestedSpaces:
    """Dict and Tuple spaces inside one another are accepted.

    Robots and teams of agents group their sensors in this way.

    Example: A Dict holds a Tuple of two cameras, and the batch raises because it unpacks only one
    level.
    """

    answers_for = on(Kind.NESTED, Channel.RAISED)
    witnesses = _as_both(LOOKALIKE, DEEP)
