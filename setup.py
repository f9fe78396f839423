"""Build the Go core as the extension module mercer._core."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import PlatformError


class BuildGo(build_ext):
    """Compile with `go build` in place of a C compiler."""

    def build_extension(self, ext: Extension) -> None:
        """Write the shared library to where setuptools expects it."""
        if shutil.which("go") is None:
            raise PlatformError(
                "Building Mercer from source needs Go 1.26 or newer (https://go.dev/dl/) "
                "and a C compiler on PATH. Install them, or install a Mercer wheel."
            )
        target = Path(self.get_ext_fullpath(ext.name)).resolve()
        include = sysconfig.get_path("include")
        flags = {"CGO_ENABLED": "1", "CGO_CPPFLAGS": f'"-I{include}"'}
        if sys.platform == "win32":
            flags["CGO_LDFLAGS"] = f'"-L{Path(sys.base_prefix, "libs")}" -lpython3'
        options = ["-buildmode=c-shared", "-tags=python", "-trimpath", "-buildvcs=false"]
        subprocess.run(
            ["go", "build", *options, "-o", target, "./pybind"],
            env={**os.environ, **flags},
            check=True,
        )
        target.with_suffix(".h").unlink(missing_ok=True)


setup(
    ext_modules=[Extension("mercer._core", sources=[], py_limited_api=True)],
    cmdclass={"build_ext": BuildGo},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
