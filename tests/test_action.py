"""The GitHub Action's step, in the surroundings that a runner gives it."""

import re
import runpy
from pathlib import Path

import pytest

from support.checks import ROOT

ACTION = (ROOT / "action.yml").read_text(encoding="utf-8")
DEFAULTS = dict(re.findall(r'(?m)^  ([\w-]+):\n    description: .*\n    default: "(.*)"', ACTION))


@pytest.fixture
def step(tmp_path, monkeypatch, capfd):
    """Returns the status, the job's page and the log."""
    monkeypatch.chdir(tmp_path)
    for name, path in (
        ("RUNNER_TEMP", ""),
        ("GITHUB_STEP_SUMMARY", "page"),
        ("GITHUB_OUTPUT", "o"),
    ):
        monkeypatch.setenv(name, str(tmp_path / path))

    def run(inputs):
        given = DEFAULTS | {"install": "false"} | inputs
        for variable, name in re.findall(r"(INPUT_\w+): \$\{\{ inputs\.([\w-]+) }}", ACTION):
            monkeypatch.setenv(variable, given[name])
        status = runpy.run_path(str(ROOT / ".github" / "action.py"))["main"]()
        outputs = dict(line.split("=", 1) for line in Path("o").read_text().splitlines())
        page = Path("page").read_text()
        assert outputs["status"] == str(status) and Path(outputs["summary"]).read_text() == page
        return status, page, capfd.readouterr().out

    return run


def test_it_publishes_the_summary_of_a_failing_check_and_expands_no_input(step):
    name = "my $(touch made) `env`; #1"
    Path(f"{name}.py").write_text("from gymnasium.vector import SyncVectorEnv as make")
    Path(f"{name}.txt").write_text("edition 2\nlifecycle/step-before-reset-is-refused # later")
    inputs = {"targets": f"'{name}.py:make'\n", "known-failures": f"{name}.txt", "strict": "True"}
    status, page, log = step(inputs | {"arguments": "-k use-after-close\n-k step-before"})
    assert status == 1 and "A step after close was accepted." in page and "`later`" in page
    assert re.fullmatch(r"::stop-commands::(\w+)\n.*FAIL.*\n::\1::\n", log, re.DOTALL)
    assert not Path("made").exists() and not re.search(r"run:.*\$\{\{", ACTION, re.DOTALL)


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"targets": " "}, "targets is empty"),
        ({"targets": "'a.py:make"}, "a quote that is not closed"),
        ({"targets": "a.py:make", "strict": "yes"}, "strict must be true or false"),
        ({"targets": "a.py:make", "arguments": "--markdown=x"}, "leave out --markdown"),
    ],
)
def test_a_bad_input_fails_the_step_and_says_so_on_the_page(step, inputs, cause):
    status, page, log = step(inputs)
    assert status == 2 and "could not run" in page and cause in log
