"""These tests run on a GPU if there is one, and otherwise on the emulator."""

import contextlib
import shutil
from unittest import mock

import numpy as np
import pytest
import torch

from mercer._backends import torch_cuda, torch_native
from mercer._backends.torch import Torch

from .emulator import Emulator, guarded


class Gpu:
    """Runs functions of tensors through the CUDA back end."""

    def __init__(self, emulator):
        self.emulator, self.device = emulator, "cpu" if emulator else "cuda"

    @contextlib.contextmanager
    def running(self, may_replay=False):
        with contextlib.ExitStack() as stack:

            def patch(owner, name, value):
                stack.enter_context(mock.patch.object(owner, name, value))

            if not may_replay:
                patch(Torch, "play", lambda *_: pytest.fail("a program was replayed"))
            if self.emulator:
                # With no plain types, Go is not offered the CPU tensors.
                patch(torch_native, "PLAIN_TYPES", ())
                patch(torch_native, "_layout", lambda *_: None)
                patch(torch_cuda, "device_of", lambda _: self.emulator)
                patch(torch_cuda, "empty", self.emulator.empty)
                patch(torch_cuda, "_stream", int)
            yield

    def tensor(self, array, dtype=torch.float64):
        return guarded(np.asarray(array), dtype, self.device)

    def compare(self, function, args, dtype=torch.float64, wanted=slice(None), tolerance=None):
        """Check a value, and its gradients for the wanted arguments, against Go in float64."""
        tensors = [self.tensor(arg, dtype) for arg in args]
        expected = results(function, [tensor.cpu().double() for tensor in tensors], wanted)
        with self.running():
            found = results(function, tensors, wanted)
        tolerance = tolerance or (1e-11 if dtype is torch.float64 else 2e-5)
        # A gradient may be a sum of terms that cancel.
        floors = [0] + [0.01 * max(b.abs().max().item() for b in expected)] * (len(found) - 1)
        for a, b, floor in zip(found, expected, floors, strict=True):
            assert (a.device.type, a.dtype) == (self.device, dtype)
            error = tolerance * max(b.abs().max().item(), floor)
            torch.testing.assert_close(a.cpu().double(), b, rtol=0, atol=error)


def results(function, tensors, wanted):
    tensors = [tensor.detach() for tensor in tensors]
    leaves = [tensor.requires_grad_() for tensor in tensors[wanted]]
    value = function(*tensors)
    if not value.requires_grad:
        return [value]
    weights = torch.tensor(np.random.default_rng(1).uniform(0.5, 1, value.shape)).to(value)
    return [value.detach(), *torch.autograd.grad(value, leaves, weights, materialize_grads=True)]


@pytest.fixture(scope="session")
def gpu(tmp_path_factory):
    if torch.cuda.is_available():
        return Gpu(None)
    if not shutil.which("g++"):
        pytest.skip("the emulator needs g++")
    return Gpu(Emulator(tmp_path_factory.mktemp("emulator")))
