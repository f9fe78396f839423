"""A device that runs the emitted CUDA source on the host, on CPU tensors between guards."""

import ctypes
import hashlib
import math
import subprocess
from pathlib import Path

import torch

_GUARD = 64
# No kernel computes this number.
_CANARY = -1.2345e33


class Emulator:
    """Stands in for `nvidia.Device`."""

    def __init__(self, directory):
        self.directory, self.kernels, self.launches, self.buffers = directory, {}, 0, []

    def load(self, source):
        if source not in self.kernels:
            path = self.directory / f"{hashlib.sha1(source.encode()).hexdigest()}.so"
            options = ["-std=c++17", "-shared", "-fPIC", "-pipe", "-fno-gnu-unique", "-nostdlib"]
            header = Path(__file__).with_suffix(".h")
            command = ["g++", *options, "-ffp-contract=off", "-include", header, "-xc++", "-"]
            subprocess.run([*command, "-o", path], input=source + "ENTRY", text=True, check=True)
            self.kernels[source] = ctypes.CDLL(path).launch
        return self.kernels[source]

    def launch(self, grids, arguments, stream):
        for k, (kernel, blocks, threads) in enumerate(grids):
            self.launches += 1
            assert kernel(blocks, threads, ctypes.c_void_p(arguments + 16 * k)), "threads diverged"
        buffers, self.buffers = self.buffers, []
        for buffer in buffers:
            untouched = buffer == _CANARY
            assert untouched[:_GUARD].all() and untouched[-_GUARD:].all(), "wrote out of bounds"
            assert not untouched[_GUARD:-_GUARD].any(), "left part of an output unwritten"

    def empty(self, model, shape, dtype=None):
        buffer = torch.full((math.prod(shape) + 2 * _GUARD,), _CANARY, dtype=dtype or model.dtype)
        self.buffers.append(buffer)
        # Autograd must not take the result for a view.
        return torch.from_numpy(buffer.numpy()[_GUARD:-_GUARD].reshape(shape))


def guarded(array, dtype, device):
    """Return a tensor with NaN before and after it, which a read out of bounds would spread."""
    buffer = torch.full((array.size + 2 * _GUARD,), math.nan, dtype=dtype, device=device)
    return buffer[_GUARD:-_GUARD].view(array.shape).copy_(torch.tensor(array)).detach()
