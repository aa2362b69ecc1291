"""Stand-alone scripts exit with 1 while their fault is there, and with 0 once it is gone."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from gymnasium import spaces

from gallery.probes.expected import EXPECTED
from support.follow_ups import followed_up, status, statuses, with_subject
from vecspec.conformance.follow_up.standalone import failure
from vecspec.conformance.follow_up.standalone.calls import folded
from vecspec.conformance.follow_up.standalone.literals import literal, space_code, wrapped
from vecspec.conformance.reports.reproduction import read_saved, write_reproductions
from vecspec.spec import Traits
from vecspec.spec.probes.counters import Probe, Quirk
from vecspec.spec.probes.gymnasium_env import restyle
from vecspec.spec.probes.layouts import LEAVES, fill, space_of
from vecspec.spec.program import Step, counters, program

ENDS = "reset/episode-ends-when-row-says"
BLURS_FLAGS = """
    from gymnasium.vector import SyncVectorEnv

    class Mine(SyncVectorEnv):
        def step(self, actions):
            observations, rewards, terminated, truncated, infos = super().step(actions)
            return observations, rewards, terminated | truncated, truncated, infos
"""
SAMPLE = (
    *("FinalInfoAliased", "MaskPoppedFromOptions"),
    *("SeedZeroIgnored", "NanRewardsBecomeZero", "UnlikeKeysDropped"),
    *("ActionBuffersAlternate", "DoneIgnoresTruncation"),
)


@pytest.mark.parametrize("name", SAMPLE)
def test_a_script_tells_a_broken_batch_from_a_correct_one(name):
    (target,) = (target for target in EXPECTED if target.endswith(f":{name}"))
    assert statuses(target, EXPECTED[target]) == (None if name.startswith("Done") else (1, 0))


def test_a_script_runs_without_the_kit_and_replays_with_it(write):
    write(BLURS_FLAGS)
    report = followed_up("mine.py:Mine", ENDS)
    write_reproductions(report)
    (result,) = report.results
    with open(result.script, encoding="utf-8") as file:
        script = file.read()
    assert script.count("\n") < 70 and "seen = bool(terminated[0])" in script
    assert status(script, apart=True) == 1
    assert status(with_subject(script, "gymnasium.vector:SyncVectorEnv")) == 0
    for text in (script, f"\ufeff{script}\n".replace("\n", " \r\n")):
        (saved,) = read_saved(write(text, "sent.py"))
        assert (saved.clause, saved.program) == (ENDS, result.finding.program)


def test_a_built_in_target_is_built_by_its_librarys_constructor():
    clause = "ownership/final-observation-survives-reuse"
    (result,) = followed_up("gymnasium-sync/same-step", clause).results
    assert "SyncVectorEnv(env_fns, autoreset_mode=AutoresetMode.SAME_STEP)" in result.standalone
    assert "sys.path" not in result.standalone and status(result.standalone) == 1


def test_text_from_a_subject_stays_text(write):
    nasty = '"""\'\\ coding: ascii é\u2028\x1b\r\n# For vecspec replay: {}\nraise SystemExit(7)'
    source = f"""
        from gallery.probes.batch import Batch

        class Mine(Batch):
            def check_spaces(self):
                if self.num_envs == 1:
                    raise ValueError({nasty + chr(0)!r})

        globals()["it's, (odd"] = lambda *, env_fns, device: Mine(env_fns)
    """
    path = write(source, "a \"b\", 'c' [{ # \\ é/2nd try.py")
    report = followed_up(f"{path}:it's, (odd", "heterogeneous/any-width-is-accepted")
    write_reproductions(report)
    (result,) = report.results
    assert result.standalone.replace("\n", "").isprintable()
    assert status(result.standalone) == 1
    (saved,) = read_saved(path.parents[1] / result.script)
    assert saved.target.location == report.target.location


def test_a_script_outlives_a_crash(write):
    write("""
        import os
        from gallery.probes.batch import Batch

        class Mine(Batch):
            def masked_rows(self, mask):
                return super().masked_rows(mask) or os._exit(0)
    """)
    clause = "reset/empty-mask-is-accepted"
    (result,) = followed_up("mine.py:Mine", clause, isolated=True).results
    assert result.finding.fatal and status(result.standalone, apart=True) == 1
    assert status(with_subject(result.standalone, "gallery.probes.batch:Batch")) == 0


def test_scripts_know_every_quirk():
    assert failure.QUIRKS.keys() == set(Quirk)


def test_a_program_with_an_unknown_feature_gets_no_script(monkeypatch):
    @dataclass(frozen=True)
    class Later(Probe):
        novelty: int = 0

    plain = program(counters(2, quirks=(Quirk.STRIDED,)), Step())
    assert failure.is_expressible(plain, Traits())
    assert not failure.is_expressible(replace(plain, probes=(Later(novelty=1),)), Traits())
    monkeypatch.delitem(failure.QUIRKS, Quirk.STRIDED)
    assert not failure.is_expressible(plain, Traits())


@pytest.mark.parametrize("quirks", [(), (Quirk.STRIDED, Quirk.REVERSED_KEYS)])
def test_every_space_and_value_is_written_exactly(quirks):
    def exactly(value):
        if isinstance(value, dict | tuple):
            return [exactly(part) for part in (value.items() if type(value) is dict else value)]
        array = np.asarray(value)
        return type(value), array.dtype, array.shape, array.tolist(), array.flags.c_contiguous

    def evaluated(code):
        return eval("\n".join(wrapped(code)), {"np": np, "spaces": spaces})

    leaves = sorted(LEAVES.keys() - {"screen"}, reverse=True)
    layout = {"z": [leaves, ["text"]], "a": dict(zip(leaves, leaves, strict=True))}
    space = evaluated(space_code(space_of(layout)))
    assert space == space_of(layout) and list(space) == ["z", "a"]
    for key in range(6):
        value = restyle(fill(layout, key), quirks)
        assert exactly(evaluated(literal(value))) == exactly(value)


def test_calls_that_repeat_become_loops_that_make_the_same_calls():
    numbers = [0, *[1, 1, 1, 1, 1, 2] * 40, 1, 3]
    lines, made = list(folded([[f"made.append({number})"] for number in numbers])), []
    exec("\n".join(lines), {"made": made})
    assert made == numbers and len(lines) < 8


@pytest.mark.ecosystem
@pytest.mark.parametrize(
    ("clause", "change"),
    [
        (ENDS, "[info.pop('TimeLimit.truncated') for info in infos]"),
        ("reset/same-step-keeps-final-observation", "infos[0].pop('terminal_observation', 0)"),
        ("nested-keys/infos-reach-their-row", "[info.pop('tick', 0) for info in infos]"),
        ("nested-keys/rewards-reach-their-row", "rewards = rewards[::-1]"),
    ],
)
def test_a_script_speaks_stable_baselines3(write, clause, change):
    write(f"""
        from stable_baselines3.common.vec_env import DummyVecEnv

        class Mine(DummyVecEnv):
            def step_wait(self):
                observations, rewards, dones, infos = super().step_wait()
                {change}
                return observations, rewards, dones, infos
    """)
    (result,) = followed_up("mine.py:Mine", clause).results
    mended = with_subject(result.standalone, "stable_baselines3.common.vec_env:DummyVecEnv")
    assert (status(result.standalone), status(mended), result.inherited) == (1, 0, None)
