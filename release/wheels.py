"""Build a wheel for every platform on this Linux machine, into wheelhouse/.

Zig is the C compiler and the linker. Each target's own Python, from conda-forge,
gives the headers. Name targets as arguments to build only those.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path

import ziglang
from build import ProjectBuilder
from pyproject_hooks import quiet_subprocess_runner

HERE = Path(__file__).resolve().parent
WHEELHOUSE = HERE.parent / "wheelhouse"
ZIG = Path(ziglang.__file__).with_name("zig")


@dataclass(frozen=True)
class Target:
    """One platform, by the name that each tool has for it."""

    conda: str
    go: str
    zig: str
    wheel_tag: str

    @property
    def system(self) -> str:
        """Go's name of the operating system."""
        return self.go.split("/")[0]

    @property
    def python(self) -> Path:
        """The prefix of its Python."""
        return HERE.parent / "build" / "pythons" / self.conda

    @property
    def wheel(self) -> Path:
        """Its newest wheel."""
        return max(WHEELHOUSE.glob(f"mercer-*-{self.wheel_tag}.whl"), key=os.path.getmtime)


LINUX = Target("linux-64", "linux/amd64", "x86_64-linux-gnu.2.28", "manylinux_2_28_x86_64")
LINUX_ARM = Target(
    "linux-aarch64", "linux/arm64", "aarch64-linux-gnu.2.28", "manylinux_2_28_aarch64"
)
MACOS = Target("osx-arm64", "darwin/arm64", "aarch64-macos.12.0", "macosx_12_0_arm64")
WINDOWS = Target("win-64", "windows/amd64", "x86_64-windows-gnu", "win_amd64")
TARGETS = {target.conda: target for target in (WINDOWS, LINUX, LINUX_ARM, MACOS)}


def fetch(target: Target, prefix: Path, package: str) -> None:
    """Install a package of conda-forge's for a target, unless it is there."""
    if not any(prefix.glob(f"conda-meta/{package.split('=')[0]}-[0-9]*.json")):
        options = "--yes", "--quiet", "--override-channels", "--channel=conda-forge"
        place = f"--platform={target.conda}", f"--prefix={prefix}"
        subprocess.run(["micromamba", "create", *options, *place, package], check=True)


def build_wheel(target: Target, sdist: str) -> None:
    """Build a target's wheel from the source distribution."""
    headers = target.python / ("include" if target is WINDOWS else "include/python3.11")
    libraries = {
        WINDOWS: f'"-L{target.python / "libs"}"',
        # These stand in for Apple's SDK, of which Zig has only the C library.
        MACOS: f'"-L{HERE / "macos"}" "-F{HERE / "macos"}"',
    }
    variables = {
        "GOOS": target.system,
        "GOARCH": target.go.split("/")[1],
        # Without -O2 on Go's trial links too, Zig would build its runtime twice.
        "CC": f'"{ZIG}" cc -O2 -target {target.zig}',
        "CGO_CPPFLAGS": f'"-I{headers}" -Wno-macro-redefined',
        "CGO_LDFLAGS": libraries.get(target, ""),
    }
    options = "--quiet", "--no-deps", "--no-build-isolation", "--no-cache-dir"
    tag = f"--config-settings=--build-option=--plat-name={target.wheel_tag}"
    command = sys.executable, "-m", "pip", "wheel", *options, tag, f"--wheel-dir={WHEELHOUSE}"
    subprocess.run([*command, sdist], env=os.environ | variables, check=True)
    print("built", target.wheel.name)


if __name__ == "__main__":
    targets = [TARGETS[name] for name in sys.argv[1:] or TARGETS]
    for target in targets:
        fetch(target, target.python, "python=3.11")
    sdist = ProjectBuilder(HERE.parent, runner=quiet_subprocess_runner).build("sdist", WHEELHOUSE)
    # Zig's first link for Windows takes as long as all the rest, and uses one core.
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(build_wheel, targets, repeat(sdist)))
