"""Which package may import which, and what importing one costs."""

import ast
import graphlib
import re
import subprocess
import sys

import pytest

from support.checks import ROOT

ALLOWED = {
    "spec": {"spec"},
    "conformance": {"conformance", "spec"},
    "adapters": {"adapters", "spec", "reference"},
    "reference": {"reference"},
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield node.module


@pytest.mark.parametrize("package", ALLOWED)
def test_a_package_imports_only_the_siblings_that_it_may(package):
    paths = list((ROOT / package).rglob("*.py"))
    assert paths
    for path in paths:
        for name in imports(path):
            top, _, rest = name.partition(".")
            assert top not in ALLOWED, f"{path} imports {name} without the vecspec prefix"
            if top == "vecspec":
                assert rest.partition(".")[0] in ALLOWED[package], f"{path} imports {name}"


def test_only_the_references_own_adapters_import_it():
    for path in (ROOT / "adapters").glob("*.py"):
        if any(name.startswith("vecspec.reference") for name in imports(path)):
            assert path.name.startswith("reference"), path


def test_adapters_see_only_the_protocol_and_not_the_model():
    for path in (ROOT / "adapters").glob("*.py"):
        inner = [name for name in imports(path) if name.startswith("vecspec.spec.")]
        assert not inner, f"{path} imports {inner}"


SPEC = ROOT / "spec"


def module_of(path):
    return ".".join(["vecspec", *path.relative_to(ROOT).with_suffix("").parts])


def test_the_spec_has_no_import_circle():
    """Imports inside functions, and those for types alone, count as well."""
    graph = {}
    for path in SPEC.rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        froms = [node for node in nodes if isinstance(node, ast.ImportFrom)]
        inner = [f"{node.module}.{alias.name}" for node in froms for alias in node.names]
        graph[module_of(path)] = {*imports(path), *inner}
    assert "vecspec.spec.program" in graph["vecspec.spec.model"]
    graphlib.TopologicalSorter(graph).prepare()


def test_the_spec_has_at_most_twelve_loose_files():
    assert len(list(SPEC.glob("*.py"))) <= 12


def test_the_spec_starts_no_process_and_no_thread():
    machinery = {"multiprocessing", "subprocess", "psutil", "signal", "threading", "fcntl"}
    for path in SPEC.rglob("*.py"):
        assert not machinery & set(imports(path)), path
        assert "os.fork" not in path.read_text(encoding="utf-8"), path


def test_the_specs_readme_leads_through_all_of_it_with_a_short_glossary():
    order, glossary = (SPEC / "README.md").read_text(encoding="utf-8").split("## ")[1:]
    named = {SPEC / name for name in re.findall(r"`([\w/]+(?:\.py|/))`", order)}
    assert all(path.exists() for path in named)
    written = [path for path in SPEC.rglob("*.py") if path.name != "__init__.py"]
    assert {p.relative_to(SPEC).parts[0] for p in written} == {
        p.relative_to(SPEC).parts[0] for p in named
    }
    assert 0 < len(re.findall(r"(?m)^\| ", glossary)) - 1 <= 25


def loaded_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return {name.partition(".")[0] for name in done.stdout.split()}


def test_the_clauses_and_all_adapters_load_no_optional_library():
    loaded = loaded_by(
        "import vecspec.conformance.commands\n"
        "from vecspec.conformance.registry import registry\n"
        "from vecspec.spec.clause import clauses\n"
        "assert clauses() and not registry().broken, registry().broken"
    )
    optional = {"torch", "tensordict", "torchrl", "stable_baselines3", "tianshou", "supersuit"}
    assert not loaded & (optional | {"envpool", "ale_py", "vmas", "pytest"})


def test_the_pytest_plugin_loads_nothing_heavy():
    loaded = loaded_by("import vecspec.conformance.plugin")
    assert not loaded & {"numpy", "gymnasium", "hypothesis", "rich", "psutil", "torch"}
