import importlib
import json
import tempfile
from pathlib import Path

import pytest

from vecspec.conformance.driving.fitting import fit
from vecspec.conformance.search.generate import generate
from vecspec.spec import Autoreset, Traits
from vecspec.spec.bench import Profile
from vecspec.spec.program import Overwrite, Program, Reset, Step, counters, program, steps


@pytest.fixture(scope="module")
def generated():
    return generate(0, 32, 9)


def test_generation_repeats_for_a_seed_and_varies_between_seeds():
    assert generate(1, 6, 4) == generate(1, 6, 4) != generate(2, 6, 4)


def test_generation_ignores_the_source_files_that_are_imported(generated, monkeypatch):
    with tempfile.TemporaryDirectory() as folder:  # Hypothesis passes over what looks like a test
        Path(folder, "neighbour.py").write_text(f"NUMBERS = {list(range(-200, 200))}")
        monkeypatch.syspath_prepend(folder)
        importlib.import_module("neighbour")
        assert generate(0, 32, 9) == generated


def test_generation_varies_widths_spaces_and_resets(generated):
    resets = [call for one in generated for call in one.calls if isinstance(call, Reset)]
    assert len({one.width for one in generated}) >= 4
    assert len({str(one.probes[0].observation) for one in generated}) >= 3
    assert {(call.rows is None, call.seed is None) for call in resets} == {
        (full, unseeded) for full in (True, False) for unseeded in (True, False)
    }


def test_programs_survive_json(generated):
    for one in (*generated, program(counters(2), Step(), Overwrite(), Overwrite())):
        assert Program.from_json(json.loads(json.dumps(one.as_json()))) == one


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data["calls"].append({"call": "jump"}), "unknown call 'jump'"),
        (lambda data: data["calls"].append({"call": "reset", "rows": [4]}), "do not fit"),
        (lambda data: data["probes"][0].update(action="cube"), "unknown leaf 'cube'"),
        (lambda data: data["probes"][0].update(lengths=[]), "lengths from 1 up"),
        (lambda data: data.pop("calls"), "'calls'"),
    ],
)
def test_a_damaged_program_is_refused_with_the_cause(change, cause):
    data = program(counters(2), Step()).as_json()
    change(data)
    with pytest.raises(ValueError, match=cause):
        Program.from_json(data)


def fitted(witness, **traits):
    return fit(witness, Profile(traits=Traits(**traits)))


def test_without_autoreset_ended_rows_are_reset_before_the_next_step():
    witness = program(counters(1, 9), *steps(2))
    masked = fitted(witness, autoreset=Autoreset.DISABLED, partial_reset=True)
    assert masked.calls[1:] == (Step(), Reset(rows=(0,)), Step())
    assert fitted(witness, autoreset=Autoreset.DISABLED).calls[1:] == (Step(), Reset(), Step())


def test_what_a_subject_does_not_claim_is_left_out():
    witness = program(counters(3, 3), Reset(rows=(0,)), Reset((4, 5), options={"a": 1}))
    assert fitted(witness, options=False).calls[1:] == (Reset(4),)
    assert fitted(program(counters(3, observation={"a": ["stamp"]})), refuses=("nested",)) is None


@pytest.mark.parametrize("mode", Autoreset)
def test_fitting_twice_changes_nothing(generated, mode):
    for one in generated:
        once = fitted(one, autoreset=mode, partial_reset=True, width_multiple=2)
        assert once.width % 2 == 0
        assert fitted(once, autoreset=mode, partial_reset=True, width_multiple=2) == once
