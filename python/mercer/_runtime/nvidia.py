"""Compiling CUDA C++ with NVRTC and launching it, through NVIDIA's own bindings."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cuda.bindings import driver, nvrtc

# The source says where a product and a sum are fused, so that all copies of a formula round alike.
_OPTIONS = ("--std=c++17", "--fmad=false")
_CHECKSUM_BYTES = 16


def _checked(status: Any, *results: Any) -> Any:
    """Unpack what a binding returns: a status, and perhaps a result."""
    if status:
        raise RuntimeError(f"CUDA failed with {status.name}")
    return results[0] if len(results) == 1 else results


def compile_source(source: str, architecture: int, *options: str) -> tuple[bytes, str]:
    """Return the machine code for an architecture such as 90, and the compiler's log."""
    flags = [flag.encode() for flag in (f"-arch=sm_{architecture}", *_OPTIONS, *options)]
    program = _checked(*nvrtc.nvrtcCreateProgram(source.encode(), b"mercer.cu", 0, [], []))
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        log = bytearray(_checked(*nvrtc.nvrtcGetProgramLogSize(program)))
        _checked(*nvrtc.nvrtcGetProgramLog(program, log))
        if status:
            raise RuntimeError(f"NVRTC failed with {status.name}: {log.decode()}")
        code = bytearray(_checked(*nvrtc.nvrtcGetCUBINSize(program)))
        _checked(*nvrtc.nvrtcGetCUBIN(program, code))
        return bytes(code), log.decode()
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _checksum(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=_CHECKSUM_BYTES).digest()


def machine_code(source: str, architecture: int) -> bytes:
    """Return compiled code, from the cache on disk if it is there."""
    name = _checksum(repr((source, architecture, _OPTIONS, nvrtc.nvrtcVersion()[1:])).encode())
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    path = Path(home, "mercer", "cuda", name.hex())
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        # The driver takes code without its length, and may crash on a damaged file.
        if stored[:_CHECKSUM_BYTES] == _checksum(code := stored[_CHECKSUM_BYTES:]):
            return code
    code = compile_source(source, architecture)[0]
    with contextlib.suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(_checksum(code) + code)
        os.replace(file.name, path)
    return code


def architectures(release: str) -> list[int]:
    """Return those that NVRTC compiles for, if its code runs under a CUDA release such as 12.8."""
    if _checked(*nvrtc.nvrtcVersion())[0] != int(release.partition(".")[0]):
        return []
    return _checked(*nvrtc.nvrtcGetSupportedArchs())


class Device:
    """One GPU, in the primary context that PyTorch uses too."""

    def __init__(self, index: int, architecture: int) -> None:
        self.architecture = architecture
        _checked(*driver.cuInit(0))
        device = _checked(*driver.cuDeviceGet(index))
        self._context = _checked(*driver.cuDevicePrimaryCtxRetain(device))
        # A launch that is queued or captured needs its code, so none is ever unloaded.
        self._kernels: dict[str, object] = {}

    def load(self, source: str) -> object:
        """Return the kernel of a source."""
        if source not in self._kernels:
            code = machine_code(source, self.architecture)
            _checked(*driver.cuCtxPushCurrent(self._context))
            try:
                module = _checked(*driver.cuModuleLoadData(code))
                self._kernels[source] = _checked(*driver.cuModuleGetFunction(module, b"mercer"))
            finally:
                driver.cuCtxPopCurrent()
        return self._kernels[source]

    def launch(self, grids: Sequence[tuple[object, int, int]], arguments: int, stream: int) -> None:
        """Queue kernels, each given with its numbers of blocks and threads.

        `arguments` is the address of two pointers for each, to its two arguments.
        """
        # The thread may have another device's context, or none, as autograd's threads do.
        _checked(*driver.cuCtxPushCurrent(self._context))
        try:
            for k, (kernel, blocks, threads) in enumerate(grids):
                launch = blocks, 1, 1, threads, 1, 1, 0, stream, arguments + 16 * k, 0
                _checked(*driver.cuLaunchKernel(kernel, *launch))
        finally:
            driver.cuCtxPopCurrent()
