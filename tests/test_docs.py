"""Every example in the README and the manual runs."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import figures, results

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", page.read_text())


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, text=True, capture_output=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples(page, tmp_path, monkeypatch):
    """A page's blocks are one program. A comment that opens with an arrow is a line of output."""
    monkeypatch.setenv("MPLBACKEND", "agg")
    program = "\n".join(blocks(page, "python"))
    (tmp_path / "page.py").write_text(program)
    printed = run(sys.executable, "page.py", cwd=tmp_path).splitlines()
    for line in re.findall(r"# → (.*)", program):
        assert line in printed


def test_go_examples(tmp_path):
    """They are built in a module of their own, as a user's program is."""
    module = "github.com/mercer-ml/mercer"
    (tmp_path / "go.mod").write_text(
        f'module examples\ngo 1.26.0\nrequire {module} v0.0.0\nreplace {module} => "{ROOT}"\n'
    )
    shutil.copy(ROOT / "go.sum", tmp_path)
    for page in PAGES:
        for k, block in enumerate(blocks(page, "go")):
            assert block.startswith("package main"), f"{page.name} has a fragment that cannot run"
            (tmp_path / f"{page.stem}{k}").mkdir()
            (tmp_path / f"{page.stem}{k}" / "main.go").write_text(block)
            assert run("go", "run", "-mod=mod", f"./{page.stem}{k}", cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text())
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize("page", figures.PAGES, ids=lambda page: page.name)
def test_measured_figures_are_those_of_the_stored_runs(page):
    text = page.read_text()
    assert figures.refreshed(text, figures.generated_parts()) == text, "run `make figures`"


def test_every_area_of_the_benchmark_has_a_section():
    text = (ROOT / "docs" / "performance.md").read_text()
    assert [area for area in results.areas() if f"<!-- generated: {area} -->" not in text] == []
