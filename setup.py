"""Build the Go core as the extension module mercer._core.

To build for another system, set GOOS and the other variables as release/wheels.py does.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import PlatformError

FOR_WINDOWS = sys.platform == "win32" or os.environ.get("GOOS") == "windows"
# Free-threaded Python cannot load an extension that was built for the stable ABI.
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")


def cgo_variables() -> dict[str, str]:
    """Return the C flags for this Python, after the user's own, whose directories then win."""
    compiler, linker = [f'"-I{sysconfig.get_path("include")}"'], []
    compiler.append("-DPy_LIMITED_API=0x030B0000" if STABLE_ABI else "-DPy_GIL_DISABLED=1")
    if FOR_WINDOWS:
        library = "python3" if STABLE_ABI else f"python3{sys.version_info.minor}t"
        linker += [f'"-L{Path(sys.base_prefix, "libs")}"', f"-l{library}"]
    flags = {"CGO_CPPFLAGS": compiler, "CGO_LDFLAGS": linker}
    return {name: " ".join([os.environ.get(name, ""), *ours]) for name, ours in flags.items()}


class BuildGo(build_ext):
    """Compile with `go build` in place of a C compiler."""

    def get_ext_filename(self, fullname: str) -> str:
        """Name the library as the target system does, which need not be this one."""
        if FOR_WINDOWS and STABLE_ABI:
            return os.path.join(*fullname.split(".")) + ".pyd"
        return super().get_ext_filename(fullname)

    def build_extension(self, ext: Extension) -> None:
        """Write the shared library to where setuptools expects it."""
        if shutil.which("go") is None:
            raise PlatformError(
                "Building Mercer from source needs Go 1.26 or newer (https://go.dev/dl/) "
                "and a C compiler on PATH. Install them, or install a Mercer wheel."
            )
        target = Path(self.get_ext_fullpath(ext.name)).resolve()
        # -w leaves out the debugger's tables. Go's tracebacks and profiles do not use them.
        options = [
            "-buildmode=c-shared",
            "-tags=python",
            "-trimpath",
            "-buildvcs=false",
            "-ldflags=-w",
        ]
        subprocess.run(
            ["go", "build", *options, "-o", target, "./pybind"],
            env={**os.environ, **cgo_variables(), "CGO_ENABLED": "1"},
            check=True,
        )
        target.with_suffix(".h").unlink(missing_ok=True)


setup(
    ext_modules=[Extension("mercer._core", sources=[], py_limited_api=STABLE_ABI)],
    cmdclass={"build_ext": BuildGo},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if STABLE_ABI else {},
)
