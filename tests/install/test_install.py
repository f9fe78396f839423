"""Installing in new environments outside the checkout.

MERCER_PYTHONS lists further interpreters to try the wheel on, separated as in PATH.
"""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MAIN_JOB = Path(__file__).with_name("main_job.py")
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
NO_TOOLS = ENVIRONMENT | {"PATH": ""}
PYTHONS = [sys.executable, *filter(None, os.environ.get("MERCER_PYTHONS", "").split(os.pathsep))]


def run(*command, env=ENVIRONMENT, cwd=None, succeeds=True):
    done = subprocess.run(command, env=env, cwd=cwd, text=True, capture_output=True, timeout=900)
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done.stdout if succeeds else done.stdout + done.stderr


def new_python(folder, base=sys.executable):
    run(base, "-m", "venv", folder)
    return folder / "bin" / "python"


def install(python, *what, **options):
    return run(python, "-m", "pip", "install", "--no-compile", *what, **options)


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """The sdist, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return {"sdist": next(folder.glob("*.tar.gz")), "wheel": next(folder.glob("*.whl"))}


def test_git_url(tmp_path):
    repository, python = tmp_path / "mercer.git", new_python(tmp_path)
    run("git", "init", "--bare", repository)
    git = "git", "--git-dir", repository, "--work-tree", ROOT
    run(*git, "add", "--all")
    run(*git, "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "All")
    install(python, f"git+{repository.as_uri()}")
    run(python, MAIN_JOB, env=NO_TOOLS, cwd=tmp_path)


@pytest.mark.parametrize("base", PYTHONS)
def test_wheel_needs_no_go_or_compiler(dist, base, tmp_path):
    python = new_python(tmp_path, base)
    install(python, dist["wheel"], env=NO_TOOLS)
    run(python, MAIN_JOB, env=NO_TOOLS, cwd=tmp_path)


def test_sdist_with_the_lowest_dependencies(dist, tmp_path):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    python = new_python(tmp_path)
    install(python, dist["sdist"], *(bound.replace(">=", "==") for bound in declared))
    run(python, MAIN_JOB, env=NO_TOOLS, cwd=tmp_path)


def test_source_build_without_go_says_what_to_install(dist, tmp_path):
    output = install(new_python(tmp_path), "--no-deps", dist["sdist"], env=NO_TOOLS, succeeds=False)
    assert "needs Go 1.26 or newer" in output


def test_wheel_is_abi3_and_manylinux(dist):
    assert "-cp311-abi3-" in dist["wheel"].name
    report = json.loads(run(sys.executable, "-m", "auditwheel", "show", "--json", dist["wheel"]))
    assert report["overall_tag"].startswith("manylinux") and not report["external_libs"]
