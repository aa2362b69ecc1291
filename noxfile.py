"""The project's tasks. Arguments after `--` go to pytest or to the script that a session runs."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

import nox

nox.options.sessions = ["lint", "typecheck", "tests", "conformance"]
nox.options.default_venv_backend = "venv"
nox.options.reuse_existing_virtualenvs = True

ROOT = Path(__file__).parent
PACKAGES = ("spec", "conformance", "adapters", "reference")
LIBRARIES = "torchrl,sb3,tianshou,supersuit,envpool,ale,vmas,rsl-rl"


def install(session: nox.Session, *requirements: str, pins: str = "constraints.txt") -> None:
    # Compiling all of torch takes longer than installing it, and most of it is never imported.
    # What is imported must then be cached, or every worker would compile NumPy anew.
    session.env["PYTHONDONTWRITEBYTECODE"] = None
    session.install("--quiet", "--no-compile", "-c", str(ROOT / pins), *requirements)


def run_suite(session: nox.Session, name: str, *arguments: str, device: str = "cpu") -> None:
    reports = [f"--vecspec-{kind}=reports/{name}.{kind}" for kind in ("json", "html")]
    reports.append(f"--junit-xml=reports/{name}.xml")
    options = ["-q", "-n", "auto", "--vecspec-table", *reports, *arguments, *session.posargs]
    session.run("pytest", *options, env={"VECSPEC_DEVICE": device})


def has_gpu() -> bool:
    tool = shutil.which("nvidia-smi")
    return tool is not None and b"GPU" in subprocess.run([tool, "-L"], capture_output=True).stdout


@nox.session
@nox.parametrize("device", ["cpu", "cuda"])
def conformance(session: nox.Session, device: str) -> None:
    """Check the reference, Gymnasium and TorchRL, and print the clause-by-subject table."""
    # A cuda leg that was asked for by name runs regardless, and fails without a GPU.
    asked = sys.argv[1 : len(sys.argv) - len(session.posargs)]
    if device == "cuda" and not has_gpu() and not any("cuda" in word for word in asked):
        session.skip("there is no GPU here")
    install(session, "-e", ".[torchrl,pytest]")
    run_suite(session, f"conformance-{device}", "tests/suites/test_core.py", device=device)


@nox.session
def ecosystem(session: nox.Session) -> None:
    """Check every other library that has an adapter, test those adapters, and follow the docs."""
    needed = ("mujoco", "imageio", "minigrid", "matplotlib", "setuptools>=70")
    install(session, "-e", f".[{LIBRARIES},pytest]", *needed)
    paths = ("tests/suites/test_ecosystem.py", *(f"tests/{name}" for name in PACKAGES))
    run_suite(session, "ecosystem", "-m", "ecosystem", *paths)


@nox.session
def jax(session: nox.Session) -> None:
    """Check the JAX subjects, whose libraries need other releases than the rest."""
    extras = "gymnasium-jax,gymnax,brax,jumanji,pgx,pytest"
    install(session, "-e", f".[{extras}]", pins="constraints/jax.txt")
    run_suite(session, "jax", "tests/suites/test_jax.py")


@nox.session
def mjlab(session: nox.Session) -> None:
    """Check mjlab's cart-pole on the CPU."""
    install(session, "-e", ".[mjlab,pytest]", pins="constraints/mjlab.txt")
    run_suite(session, "mjlab", "tests/suites/test_mjlab.py", "-n", "0")  # it compiles once


@nox.session
def pufferlib(session: nox.Session) -> None:
    """Check PufferLib, and the Gymnasium 0.29 that it pins."""
    install(session, "-e", ".[pufferlib,pytest]", pins="constraints/pufferlib.txt")
    run_suite(session, "pufferlib", "tests/suites/test_pufferlib.py")


@nox.session
def agilerl(session: nox.Session) -> None:
    """Check AgileRL's batch of PettingZoo games."""
    # It requires JAX, cloud storage and other pins, of which its vector env imports only these.
    install(session, "-e", ".[torch,pettingzoo,pytest]", "accelerate", "lazy-loader", "pyyaml")
    install(session, "--no-deps", "agilerl")
    run_suite(session, "agilerl", "tests/suites/test_agilerl.py")


@nox.session
def tests(session: nox.Session) -> None:
    """Run the project's own tests."""
    install(session, "-e", ".[torchrl,ray,jax,pytest]", "setuptools>=70", "matplotlib")
    session.run("pytest", "-q", "-n", "auto", "--dist", "worksteal", *session.posargs)


@nox.session
def gallery(session: nox.Session) -> None:
    """Catch every broken subject under each backend and budget, and compare with the ledger."""
    install(session, "-e", f".[{LIBRARIES},pytest]", "mujoco", "imageio")
    session.run("pytest", "-q", "-n", "auto", "tests/suites/test_gallery.py", *session.posargs)


@nox.session
def false_alarms(session: nox.Session) -> None:
    """Run every relation on correct noisy simulators, under many seeds."""
    install(session, "-e", ".[pytest]")
    session.run("pytest", "-q", "-n", "auto", "tests/suites/test_false_alarms.py", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Run ruff on all code."""
    install(session, "ruff")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")


@nox.session
def typecheck(session: nox.Session) -> None:
    """Run mypy --strict on the source."""
    install(session, ".[torch,pytest]", "mypy")
    # mypy does not follow setuptools' mapping of the four folders to one namespace package.
    folder = Path(session.create_tmp()).absolute()
    (folder / "vecspec").mkdir(exist_ok=True)
    for name in PACKAGES:
        (folder / "vecspec" / name).unlink(missing_ok=True)
        (folder / "vecspec" / name).symlink_to(ROOT / name)
    session.run("pip", "uninstall", "--quiet", "--yes", "vecspec")
    session.run("mypy", "--strict", "-p", "vecspec", env={"MYPYPATH": str(folder)})


@nox.session(reuse_venv=False)
@nox.parametrize("source", ["wheel", "git"])
def packaging(session: nox.Session, source: str) -> None:
    """Install the last commit without torch (from git: or a compiler), and run a check."""
    folder = Path(session.create_tmp()).absolute()
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        session.run("pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", str(folder), requirement)
        requirement = str(next(folder.glob("vecspec-*.whl")))
    else:
        session.env["CC"] = "no-such-compiler"
    install(session, requirement)
    session.chdir(folder)
    loop = "compiled" if source == "wheel" and shutil.which("cc") else "python"
    session.run("python", "-c", f"import vecspec.reference as r; assert r.row_loop() == {loop!r}")
    session.run("python", "-c", "import importlib.util as u; assert not u.find_spec('torch')")
    known = f"--known-failures={ROOT / 'ecosystem' / 'gymnasium' / 'known-failures.txt'}"
    target = "gymnasium-sync/same-step"
    session.run("vecspec", "check", target, known, "--strict", "--html=report.html", silent=True)


@nox.session
def benchmarks(session: nox.Session) -> None:
    """Measure the reference beside its peers."""
    install(session, "-e", ".[torchrl,sb3,envpool,ale]", "mujoco", "imageio", "matplotlib")
    # PufferLib pins a NumPy and a Gymnasium that are too old for the others, and runs on theirs.
    install(session, "gym", "pettingzoo")
    install(session, "--no-deps", "pufferlib", pins="constraints/pufferlib.txt")
    session.run("python", "benchmarks/run.py", *session.posargs)
    if not session.posargs:
        session.run("python", "benchmarks/check_time.py")
        session.run("python", "benchmarks/ppo.py")


@nox.session
def mutation(session: nox.Session) -> None:
    """Measure the share of small mechanical faults that the kit finds."""
    install(session, "-e", ".")
    paths = os.pathsep.join(["benchmarks", "tests"])
    session.run("python", "-m", "mutation", *session.posargs, env={"PYTHONPATH": paths})


@nox.session
def docs(session: nox.Session) -> None:
    """Write the generated pages, from reports/. `-- specification` writes only that one."""
    install(session, "-e", "." if session.posargs == ["specification"] else f".[{LIBRARIES}]")
    session.run("python", "docs/generate.py", *session.posargs)
