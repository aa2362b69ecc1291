"""What `nox -s false_alarms` checks: no relation accuses a correct noisy simulator by chance."""

import pytest

from gallery.closed import correct, robots, rovers
from support.in_process import Closed
from vecspec.spec.clause import ON_RECORDINGS, clauses

NOISY = [
    *(one for one in vars(robots).values() if getattr(one, "__module__", "") == robots.__name__),
    *(one for name, one in vars(rovers).items() if name.startswith("Noisy")),
    correct.WindySameStep,
    correct.OneStreamThatActionsDrawFrom,
    correct.TwoStreamsInEachRow,
]
RELATIONS = [
    id for id, item in clauses().items() if any(c.serves is ON_RECORDINGS for c in item.checks)
]


@pytest.mark.parametrize("make", NOISY)
@pytest.mark.parametrize("seed", range(1000, 11000, 1000))
def test_no_relation_accuses_a_correct_noisy_simulator(make, seed):
    subject = Closed(make, {"slow_start": seed % 3 == 0}, seed=seed)
    evidence = [subject.evidence(clause) for clause in RELATIONS]
    assert [(found.clause, found.message) for one in evidence for found in one.findings] == []
    assert sum(one.verdict == "pass" for one in evidence) >= 5
