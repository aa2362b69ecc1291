"""The model, against traces worked out on paper."""

from vecspec.spec import Autoreset, Flags, Traits
from vecspec.spec.model import trace
from vecspec.spec.probes.counters import Ending
from vecspec.spec.program import Program, Reset, Step, counters, program, steps


def places(mode, witness, row=0):
    """The episode and step of each observation of one row."""
    results = trace(Traits(autoreset=mode), witness)
    return [tuple(call[row].observation[1:3].astype(int)) for call in results]


def test_next_step_spends_a_step_on_the_restart():
    witness = program(counters(2), *steps(4))
    assert places(Autoreset.NEXT_STEP, witness) == [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1)]
    results = [row for (row,) in trace(Traits(autoreset=Autoreset.NEXT_STEP), witness)]
    assert [row.terminated for row in results] == [None, False, True, False, False]
    assert [row.reward == 0 for row in results[1:]] == [False, False, True, False]


def test_same_step_restarts_at_once_and_keeps_the_final_data():
    witness = program(counters(2), *steps(3))
    assert places(Autoreset.SAME_STEP, witness) == [(0, 0), (0, 1), (1, 0), (1, 1)]
    _, before, ending, after = (r for (r,) in trace(Traits(autoreset=Autoreset.SAME_STEP), witness))
    assert ending.final_observation[1:3].tolist() == [0, 2]
    assert (ending.final_info["tick"], ending.info["start"]) == (2, 1)
    assert before.final_observation is after.final_observation is None


def test_disabled_autoreset_restarts_nothing():
    witness = program(counters(1), *steps(2))
    assert places(Autoreset.DISABLED, witness) == [(0, 0), (0, 1), (0, 2)]


def test_a_mask_cancels_the_autoreset_inside_it_and_keeps_the_one_outside():
    witness = program(counters(2, 2), *steps(2), Reset(rows=(0,)), Step())
    assert places(Autoreset.NEXT_STEP, witness, row=0)[-2:] == [(1, 0), (1, 1)]
    assert places(Autoreset.NEXT_STEP, witness, row=1)[-2:] == [(0, 2), (1, 0)]


def test_a_seeded_reset_forgets_the_past_and_an_unseeded_one_does_not():
    calls = (Reset(3), Step(), Reset(), Reset(3), Reset(4))
    seen = [row.observation.tolist() for (row,) in trace(Traits(), Program(counters(9), calls))]
    assert seen[0] == seen[3]
    assert len({seen[0][3], seen[2][3], seen[4][3]}) == 3


def test_each_dialect_of_flags_reports_a_double_ending_in_its_own_way():
    def flags(dialect):
        witness = program(counters(1, endings=(Ending.BOTH,)), Step())
        *_, (row,) = trace(Traits(autoreset=Autoreset.DISABLED, flags=dialect), witness)
        return row.terminated, row.truncated, row.done

    assert flags(Flags.TWO) == (True, True, True)
    assert flags(Flags.ONE) == (True, False, True)
    assert flags(Flags.TRUNCATION_WINS) == (False, True, True)
