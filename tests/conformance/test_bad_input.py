import json

import pytest

from support.checks import ROOT
from vecspec.conformance import registry
from vecspec.conformance.targets import import_paths
from vecspec.spec import Configuration


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["gymnasium-snyc"], "Did you mean gymnasium-sync?"),
        (["absent.py:make"], "there is no file"),
        (["absent.py"], "write absent.py:NAME"),
        ([":make"], "is not of the form"),
        (["no_such_package.envs:make"], "there is no module named no_such_package"),
        (["reference", "--trait", "autorest=disabled"], "Did you mean autoreset?"),
        (["reference", "--trait", "autoreset=never"], "next-step, same-step, disabled"),
        (["reference", "--trait", "refuses=tupel"], "cannot be 'tupel': use some of"),
        (["reference", "--trait", "closed"], "write closed=VALUE"),
        (["reference", "-k", "banana"], "-k 'banana' matches no clause"),
        (["reference", "--require", "banana"], "--require 'banana' matches no clause"),
        (["reference", "--edition", "99"], "there is no edition 99"),
        (["reference", "--timeout", "0"], "positive number of seconds"),
        (["reference", "--timeout", "nan"], "positive number of seconds"),
        (["reference", "--num-envs", "1000000000000"], "past the limit of 65536"),
        (["reference", "--known-failures", "/dev/zero"], "larger than the limit of 1 MB"),
        (["~nobody-at-all/a.py:make"], "there is no file"),
        (["reference", "--num-envs", "0"], "num-envs must be 1 or more"),
        (["reference", "--known-failures", "absent.txt"], "cannot read the known-failures file"),
        (["reference", "--json", "."], "it is a folder"),
        (["reference", "--markdown", "/dev/null/r.md"], "/dev/null is not a folder"),
        (["reference", "--junit", "x" * 300], "name too long"),
        (["reference", "--html", "/proc/r.html"], "cannot write the report /proc/r.html"),
        (["reference", "--json", "r", "--html", "./r"], "another option names the same file"),
        (["reference", "--json", "r", "--write-known-failures", "r"], "names the same file"),
        (["reference", "--write-known-failures", "."], "it is a folder"),
        (["reference", "--write-known-failures", "/dev/null"], "not a regular file"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_bad_argument_exits_2_and_names_the_cause(vecspec, arguments, cause):
    status, output = vecspec("check", *arguments)
    assert (status, output.count("vecspec: ")) == (2, 1)
    assert cause in output and "Traceback" not in output and "checking" not in output


@pytest.mark.parametrize(
    ("source", "causes"),
    [
        ("def maker(env_fns): ...", ["no attribute 'make'", "Did you mean maker?"]),
        ("def make(env_fns)", ["SyntaxError", 'mine.py", line 1']),
        ("import no_such_package", ["ModuleNotFoundError", 'mine.py", line 1']),
        ("raise SystemExit(0)", ["importing", "SystemExit"]),
        ("import os\nos._exit(3)", ["importing it ended the process with exit code 3"]),
        ("make = 3", ["make is of type int, not a function"]),
        ("def make(): ...", ["make() has the wrong signature", "def make(env_fns)"]),
        ("def make(env_fns, size): ...", ["size needs a default"]),
        ("def make(env_fns): return [1]", ["returned an object of type list"]),
        ("def make(num_envs): ...", ["returned an object of type NoneType"]),
        ("def make(env_fns):\n    1 / 0", ["ZeroDivisionError", 'mine.py", line 2, in make']),
        ("def make(num_envs):\n    1 / 0", ["ZeroDivisionError", 'mine.py", line 2, in make']),
        ("import os\ndef make(env_fns): os.abort()", ["crashed the process with SIGABRT"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_target_exits_2_and_shows_only_the_users_code(vecspec, write, source, causes):
    write(source)
    status, output = vecspec("check", "mine.py:make")
    assert (status, output.count("vecspec: ")) == (2, 1)
    assert all(cause in output for cause in causes), output
    assert "the kit or the adapter broke" not in output
    assert "conformance/loading.py" not in output or "SIGABRT" in output


def test_a_library_that_is_not_installed_is_named_with_its_extra(vecspec, monkeypatch):
    absent = Configuration("absent", print, requires=("no_such_library",), extra="that-extra")
    monkeypatch.setitem(registry.registry().configurations, "absent", absent)
    monkeypatch.setitem(registry.registry().packages, "absent", "vecspec")
    status, output = vecspec("check", "absent")
    assert status == 2 and "vecspec[that-extra]" in output
    assert "not installed (extra: that-extra)" in vecspec("list")[1]


def test_cuda_without_a_gpu_exits_2_with_one_line(vecspec, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    status, output = vecspec("check", "reference", "--device", "cuda")
    assert status == 2
    assert len(output.splitlines()) == 1 and "--device cuda needs a usable GPU" in output


def damaged(calls=None, **changes):
    saved = json.loads((ROOT / "tests" / "formats" / "1" / "saved.json").read_text()) | changes
    if calls is not None:
        saved["program"]["calls"] = calls
    return json.dumps(saved)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not a saved program"),
        ("{}", "no 'format'"),
        ('{"format": 7}', "reads format 1, not 7"),
        ("[" * 10**5, "limit of 40 levels"),
        (damaged(traits=json.loads("[" * 50 + "]" * 50)), "limit of 40 levels"),
        (damaged([]), "needs a call"),
        (damaged([{"call": "step", "times": -1}]), "from 1 up"),
        (damaged([{"call": "step", "times": 10**12}]), "limit of 20000 calls"),
        (damaged([{"call": "reset", "seed": "7"}]), "no whole number"),
        (damaged([{"call": "reset", "options": 3}]), "options must be an object"),
        (damaged(program={}), "it has no 'calls'"),
        (damaged(timeout=10**400), "too large"),
        (damaged(settings={"seed": "x"}), "seed must be a whole number"),
        (damaged(import_paths="/a"), "import_paths a list"),
        ('{"format": 1, "subjects": [{"results": [{"verdict": "fail"}]}]}', "no reproduction"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_replay_refuses_what_is_not_a_saved_program(vecspec, write, text, cause):
    status, output = vecspec("replay", write(text, "saved.json"))
    assert status == 2 and cause in output and "saved.json" in output


def test_explain_suggests_a_clause(vecspec):
    status, output = vecspec("explain", "seeding/zero-is-seed")
    assert status == 2 and "Did you mean seeding/zero-is-a-seed?" in output


def test_a_folder_whose_name_starts_like_pythons_is_the_users_own(monkeypatch, tmp_path):
    own, inside, library = (tmp_path / name for name in ("env-project", "env/src", "env/lib/x"))
    for folder in (own, inside, library):
        folder.mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.prefix", str(tmp_path / "env"))
    monkeypatch.setattr("sys.path", [str(path) for path in (tmp_path, own, inside, library)])
    assert import_paths() == (str(own), str(inside), str(tmp_path))
