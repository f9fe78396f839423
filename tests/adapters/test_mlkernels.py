"""mlkernels' public names, and its small helpers against Mercer's."""

import inspect

import mlkernels as ml
import numpy as np
import pytest
import torch

import mercer
import mercer.torch
from mercer import util


def test_every_public_name_is_there():
    names = {n for n, value in vars(ml).items() if n[0] != "_" and not inspect.ismodule(value)}
    assert names - {"Dispatcher"} <= set(mercer.__all__)
    assert set(ml.util.__all__) <= set(util.__all__)


@pytest.mark.parametrize("shape", [(), (3,), (3, 2), (4, 3, 2)])
@pytest.mark.parametrize("convert", [np.asarray, np.float32, torch.tensor])
def test_helpers_on_arrays(shape, convert):
    x = convert(np.random.default_rng(0).normal(size=shape))
    for name in ("uprank", "perturb"):
        ours, theirs = getattr(mercer, name)(x), getattr(ml, name)(x)
        assert type(ours) is type(theirs)
        np.testing.assert_array_equal(np.asarray(ours), np.asarray(theirs), strict=True)
    assert mercer.uprank(lambda a, b: (a.shape, b))(x, "text") == (ml.uprank(x).shape, "text")


def test_other_helpers():
    for xs in [(), (1,), [None], (1, 2)]:
        assert mercer.expand(xs) == ml.expand(xs)
    assert mercer.periodicise(mercer.EQ(), 2) == mercer.EQ().periodic(2)
    assert mercer.periodicise(mercer.ZeroKernel(), 2) == mercer.ZeroKernel()
    with pytest.raises(ValueError, match="float32 or float64, got int64"):
        mercer.perturb(np.arange(3))
