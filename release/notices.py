"""Write NOTICES.txt: the licences of all that the extension links, on any system."""

import os
import subprocess
from collections import defaultdict
from pathlib import Path

import ziglang

ROOT = Path(__file__).resolve().parents[1]
INTRODUCTION = """\
Mercer's compiled extension is built from the software below, under these terms.
Mercer's own licence is in LICENSE. release/notices.py generates this file.
"""


def go(*arguments: str, **variables: str) -> list[str]:
    """Return the lines that the go command prints."""
    environment = os.environ | variables
    output = subprocess.check_output(["go", *arguments], cwd=ROOT, env=environment, text=True)
    return [line for line in output.splitlines() if line]


def linked_modules() -> dict[str, Path]:
    """Return the directory of each module that the extension imports a package from."""
    template = "{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}"
    # gopy is not imported, but the binding is made from its templates.
    lines = go("list", "-f", template, "github.com/go-python/gopy")
    for system in "linux", "darwin", "windows":
        options = "-deps", "-tags=python", "-f", template
        lines += go("list", *options, "./pybind", GOOS=system, CGO_ENABLED="1")
    return {name: Path(folder) for name, folder in sorted(line.split(" ", 1) for line in lines)}


def licence_files(folder: Path) -> list[Path]:
    """Return a component's terms, with those of the code that it took from others."""
    patterns = "LICENSE*", "COPYING", "NOTICE*", "PATENTS", "THIRD_PARTY_LICENSES/*"
    files = [file for pattern in patterns for file in sorted(folder.glob(pattern))]
    if not files:
        raise SystemExit(f"found no licence in {folder}")
    return files


def notices() -> str:
    """Return each distinct text once, under the names of the files that hold it."""
    zig = Path(ziglang.__file__).parent
    components = {
        "Go's runtime and standard library": Path(go("env", "GOROOT")[0]),
        **linked_modules(),
        "Zig's runtime, in wheels that it linked": zig,
        "MinGW-w64's runtime, on Windows": zig / "lib/libc/mingw",
    }
    holders = defaultdict(list)
    for name, folder in components.items():
        for file in licence_files(folder):
            text = file.read_text(encoding="utf-8").strip()
            holders[text].append(f"{name}: {file.relative_to(folder).as_posix()}")
    rule = "=" * 80
    parts = ["\n".join([rule, *names, rule, "", text, ""]) for text, names in holders.items()]
    return "\n".join([INTRODUCTION, *parts])


if __name__ == "__main__":
    (ROOT / "NOTICES.txt").write_text(notices(), encoding="utf-8")
