"""NVRTC compiles the emitted source for Ampere and Hopper. This needs no GPU."""

import re

import pytest
import torch
from torch import nn

import mercer.torch  # noqa: F401
from frameworks.cases import NAMES, arguments, function_of
from mercer import EQ, Matern52, dense, functional, sml
from mercer.distributions import Normal

from .conftest import Gpu

nvidia = pytest.importorskip("mercer._runtime.nvidia")
compiled = set()


class Compiler:
    """A device that compiles kernels and runs nothing."""

    def __init__(self, architectures):
        self.architectures = architectures

    def load(self, source):
        for architecture in self.architectures:
            if (source, architecture) not in compiled:
                # NVRTC's own cache would leave the log empty.
                options = "--ptxas-options=-v", "--no-cache"
                code, log = nvidia.compile_source(source, architecture, *options)
                assert code.startswith(b"\x7fELF")
                assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}, log
                assert "warning" not in log
                compiled.add((source, architecture))

    def launch(self, grids, arguments, stream):
        pass

    def empty(self, model, shape, dtype=None):
        # Later steps may check these for zeros, or factorise them.
        result = torch.zeros(shape, dtype=dtype or model.dtype)
        if len(shape) == 2 and shape[0] == shape[1] > 1:
            result.fill_diagonal_(1)
        return result


def compiling(*architectures):
    return Gpu(Compiler(architectures or (80, 90))).running()


@pytest.mark.parametrize("name", NAMES)
def test_every_kernel_and_mean(name):
    args = [torch.tensor(arg, dtype=torch.float32) for arg in arguments()]
    with compiling():
        function_of(name, "pairs")(*args)


@pytest.mark.parametrize(("width", "dtype"), [(16, torch.float32), (3, torch.float64)], ids=str)
def test_gradients_of_large_calls(width, dtype):
    s, x = (torch.ones(shape, dtype=dtype, requires_grad=True) for shape in [width, (999, width)])
    with compiling():
        (2 * dense(Matern52().stretch(s)(x, x + 1))).sum().backward()
        EQ().stretch(s).matvec(x.detach(), x.detach(), x[:, 0].detach()).sum().backward()


@pytest.mark.parametrize(
    "divergence",
    [
        sml.GaussianKullbackLeiblerDivergence(),
        sml.GeometricJensenShannonDivergence(0.3),
        sml.MCKullbackLeiblerDivergence(Normal, Normal),
        sml.GeneralizedJensenShannonDivergence(Normal, Normal),
    ],
    ids=lambda value: type(value).__name__,
)
def test_divergences(divergence):
    with compiling():
        divergence(sml.FeedForwardNeuralNetwork(nn.Sequential(sml.BayesianLinear(300, 300))))


def test_a_norm():
    with compiling():
        functional.lp_loss(torch.ones(99_999, requires_grad=True), 0.5, 3.5).backward()


def test_the_cache_on_disk_serves_again_unless_it_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    source = 'extern "C" __global__ void mercer() {}'
    code = nvidia.machine_code(source, 80)
    with monkeypatch.context() as patch:
        patch.delattr(nvidia, "compile_source")
        assert nvidia.machine_code(source, 80) == code
    (path,) = (tmp_path / "mercer" / "cuda").iterdir()
    path.write_bytes(path.read_bytes()[:-100])
    assert nvidia.machine_code(source, 80) == code
    assert nvidia.machine_code(source, 90) != code

    monkeypatch.setenv("XDG_CACHE_HOME", str(path))
    assert nvidia.machine_code(source, 80) == code
