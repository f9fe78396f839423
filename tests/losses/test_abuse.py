"""Careless input to every loss: the result is that of clean data, or a clear error."""

import fractions
import functools
import math
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from mercer import distributions, sml
from mercer.distributions import Laplace, Normal
from mercer.functional import gaussian_kullback_leibler_divergence as gaussian_kl
from mercer.functional import generalized_jensen_shannon_divergence as generalized_js
from mercer.functional import geometric_jensen_shannon_divergence as geometric_js
from mercer.functional import lp_loss
from mercer.functional import mc_kullback_leibler_divergence as sampled_kl

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)

# Functions of two arrays that broadcast, of which the second is positive.
CALLS = {
    "L2": lp_loss,
    "L3.3": functools.partial(lp_loss, ord=3.3, dim=-1, reduction="none", relative=True),
    "KL": lambda a, b: gaussian_kl(a, b, 0, 2, "none"),
    "geometric JS": lambda a, b: geometric_js(0, 2, a, b),
    "sampled KL": lambda a, b: sampled_kl(Laplace(a, b), Normal(), 3, "none", seed=0),
    "generalized JS": lambda a, b: generalized_js(Normal(), Normal(a, b), 3, seed=0),
    "log_pdf": lambda a, b: distributions.Cauchy(0, b).log_pdf(a),
    "rvs": lambda a, b: distributions.Logistic(a, b).rvs(2, 0),
}


def misaligned(a):
    moved = np.ndarray(a.shape, a.dtype, bytearray(a.nbytes + 1), 1)
    moved[...] = a
    return moved


def negated_lazily(a):
    """Return a tensor whose memory holds −a."""
    return torch.complex(torch.tensor(a), torch.tensor(-a)).conj().imag


DISGUISES = [
    *(functools.partial(np.asarray, dtype=kind) for kind in ("i1", "u8", ">f8", ">i2", "g", "O")),
    functools.partial(np.array, order="F"),
    lambda a: a.tolist() if a.size else a,
    lambda a: np.flip(np.flip(a).copy()),
    lambda a: np.stack([a, a + np.nan], -1)[..., 0],
    lambda a: np.broadcast_to(a, a.shape),
    lambda a: pd.DataFrame(a).convert_dtypes() if a.ndim == 2 and a.size else a,
    np.ma.array,
    misaligned,
    torch.tensor,
    lambda a: torch.tensor(a).long(),
    lambda a: torch.tensor(np.stack([a, a + np.nan], -1), requires_grad=True)[..., 0],
    negated_lazily,
]


def plain(value):
    return value.numpy(force=True) if torch.is_tensor(value) else np.asarray(value, float)


@pytest.mark.parametrize("name", CALLS)
@quick
@given(
    arrays.mutually_broadcastable_shapes(num_shapes=2, max_dims=4, min_side=0, max_side=4),
    st.tuples(*[st.sampled_from(DISGUISES)] * 2),
)
def test_disguised_data_gives_the_result_of_clean_data(name, shapes, disguises):
    rng = np.random.default_rng(0)
    clean = [np.asarray(rng.integers(1, 9, shape), float) for shape in shapes.input_shapes]
    odd = [disguise(a.copy()) for disguise, a in zip(disguises, clean, strict=True)]
    found, expected = CALLS[name](*odd), CALLS[name](*clean)
    if name == "rvs" and torch.is_tensor(found):
        assert found.shape == expected.shape and found.isfinite().all()
    else:
        np.testing.assert_allclose(plain(found), expected, 1e-13, strict=True)
    for after, before in zip(odd, clean, strict=True):
        np.testing.assert_array_equal(plain(after), before)


@quick
@given(
    arrays.arrays("f4", (2, 3, 4), elements=st.sampled_from([0, 1, -2, np.inf, -np.inf, np.nan])),
    st.sampled_from([2, 1, 0, 3, 2.5, 0.5, 40, -1, math.inf, -math.inf]),
    st.sampled_from([None, 0, 1]),
)
def test_norms_of_infinities_and_nan_are_numpys(both, ord, dim):
    with np.errstate(all="ignore"):
        gap = both[0].astype(float) - both[1]
        expected = np.linalg.norm(gap.ravel() if dim is None else gap, ord, dim)
    np.testing.assert_allclose(lp_loss(*both, ord, dim, "none"), expected, 1e-5)


@pytest.mark.parametrize("name", ["KL", "geometric JS", "sampled KL", "generalized JS", "log_pdf"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("place", [0, 1])
def test_nan_reaches_the_result(name, dtype, place):
    args = np.ones((2, 70), dtype)
    args[place, 33] = np.nan
    assert np.isnan(CALLS[name](*args)).sum() == 1


JUNK = [None, "text", b"1", {}, {1}, object(), len, [1, [2]], ["1"], [None], 10**400]
JUNK += [
    np.datetime64(1, "D"),
    np.array(["1"]),
    np.zeros(2, "f8,f8"),
    np.ma.masked_equal([1, 2], 2),
]
JUNK += [torch.eye(2).to_sparse(), pd.DataFrame({"city": ["Oslo"]})]


@pytest.mark.parametrize("name", CALLS)
def test_what_is_no_array_is_named(name):
    names = r"\b(x|y|loc|scale|(posterior|prior)_(mu|sigma))\b"
    for junk in JUNK:
        for other in (np.ones(1), torch.ones(1)):
            for args in [(junk, other), (other, junk)]:
                with pytest.raises((TypeError, ValueError), match=names + ".* must"):
                    CALLS[name](*args)


ONES, NORMALS = np.ones((2, 2)), (Normal, Normal)
# Each takes one option, by its name.
OPTIONS = [
    *((functools.partial(lp_loss, ONES, 2), n) for n in ("ord", "dim", "reduction", "relative")),
    (functools.partial(lp_loss, ONES, 2), "eps"),
    *((sml.LpLoss, name) for name in ("ord", "dim", "reduction", "relative")),
    (functools.partial(gaussian_kl, 0, 1, 0, 1), "reduction"),
    (functools.partial(geometric_js, 0, 1, 0, 1), "alpha"),
    *(
        (functools.partial(generalized_js, Normal(), Normal()), name)
        for name in ("n_samples", "alpha", "reduction", "seed")
    ),
    *(
        (functools.partial(sml.GeneralizedJensenShannonDivergence, *NORMALS), name)
        for name in ("n_samples", "alpha", "reduction")
    ),
    (functools.partial(sml.MCKullbackLeiblerDivergence, Normal), "prior_distribution"),
    (sml.GaussianKullbackLeiblerDivergence(), "network"),
    *((Normal().rvs, name) for name in ("nsamples", "random_state")),
    (distributions.ScaleMixture, "weight"),
    *(
        (functools.partial(sml.BayesianLinear, in_features=2, out_features=2), name)
        for name in ("in_features", "sampling", "posterior_rho_initial", "dtype")
    ),
]


@pytest.mark.parametrize(("call", "name"), OPTIONS)
def test_a_wrong_option_is_named(call, name):
    for junk in ["text", b"1", {}, object(), [[1]], 1j, math.nan, ONES, -(10**400)]:
        if call is sml.LpLoss and name == "dim" and type(junk) is int:
            # Only a shape says which dimensions there are.
            continue
        with pytest.raises((TypeError, ValueError), match=f"{name} must"):
            call(**{name: junk})


def test_options_of_any_numeric_type():
    x = np.arange(6.0).reshape(2, 3)
    for ord in (np.float32(3), np.int8(3), torch.tensor(3), fractions.Fraction(3)):
        assert lp_loss(x, 0, ord, np.int64(1), relative=np.False_) == lp_loss(x, 0, 3, [1])
    # These equal options that are right, and have just been used.
    lp_loss(x, 0, 1, 1), lp_loss(x, 0, 1, (1,))
    for options in [(True, 1), (1, 1.0), (1, (1.0,))]:
        with pytest.raises(TypeError, match="must be a"):
            lp_loss(x, 0, *options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lp_loss(ONES, np.ones(3)), r"x has shape \(2, 2\) and y has shape \(3,\)"),
        (lambda: lp_loss(ONES, 0, dim=(0, -2)), "dim must name each dimension once"),
        (lambda: lp_loss([], [], "inf"), "needs at least one element"),
        (lambda: gaussian_kl(ONES, [1, 2, 3], 0, 1), r"posterior_sigma has shape \(3,\)"),
        (lambda: gaussian_kl(0, 1, 0, 0), "prior_sigma must be .*positive, got 0"),
        (lambda: geometric_js(0, [1, -2], 0, [1, -2], 0.5, "none"), "posterior_sigma .* got -2"),
        (lambda: sampled_kl(Normal, Normal()), "must be an instance, got the class Normal"),
        (lambda: sampled_kl(1.0, Normal()), "the posterior must have the methods"),
        (lambda: sampled_kl([Normal()], [Normal()] * 2), "equally long, got 1 and 2"),
        (lambda: sampled_kl(Normal(0, torch.zeros(1)), Normal()), "posterior's scale must be"),
        (lambda: Normal(0, [1, 0]), "scale must be finite and positive, got 0"),
        (lambda: sml.GeometricJensenShannonDivergence(1.5), "alpha must be from 0 to 1, got 1.5"),
        (lambda: sml.MCKullbackLeiblerDivergence(*NORMALS, 0), "n_samples must be at least 1"),
        (lambda: sml.MCKullbackLeiblerDivergence(Normal(), Normal), "got an instance of Normal"),
        (lambda: sml.BayesianLinear(1, 1, prior_sigma="text"), "prior_sigma must be a real"),
        (lambda: sml.BayesianConv1d(1, 1, 1, prior_sigma=0), "prior_sigma must be .*positive"),
    ],
)
def test_messages(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("kind", ["f8", "i4"])
def test_impossible_sizes_are_refused_at_once(name, kind):
    huge, start = np.broadcast_to(np.ones((), kind), (2**25, 2**25)), time.process_time()
    with pytest.raises((ValueError, MemoryError), match=r"at most 2\*\*48 terms|allocate"):
        CALLS[name](huge, huge)
    assert time.process_time() - start < 5


def test_many_dimensions():
    x = np.arange(2.0**12).reshape((2, 1) * 12 + (1,) * 6).T
    expected = np.sqrt((x**2).sum(tuple(range(7, 30, 4))))
    np.testing.assert_allclose(lp_loss(x, 0, 2, tuple(range(7, 30, 4)), "none"), expected)
    np.testing.assert_allclose(gaussian_kl(x, 1, 0, 1, "none"), x**2 / 2)


def test_layers_that_were_tampered_with():
    divergence = sml.GaussianKullbackLeiblerDivergence()
    for name, value, message in [
        ("prior_sigma", -1.0, "prior_sigma must be .*positive, got -1"),
        ("prior_mu", "text", "prior.* must hold real numbers"),
        ("bias_rho", None, "must have the tensors bias_mu and bias_rho"),
        (
            "bias_rho",
            torch.nn.Parameter(torch.ones(5)),
            r"bias_mu and bias_rho .*\(3,\) and \(5,\)",
        ),
    ]:
        layer = sml.BayesianLinear(2, 3)
        setattr(layer, name, value)
        with pytest.raises((TypeError, ValueError), match=message):
            divergence(layer)


def test_an_input_that_changes_before_the_backward_pass_gives_no_wrong_gradient():
    x, y = torch.tensor([3.0, 4.0], requires_grad=True), torch.zeros(2)
    total, each = lp_loss(x, y), lp_loss(x, y, reduction="none")
    y += 1
    torch.testing.assert_close(torch.autograd.grad(total, x)[0], torch.tensor([0.6, 0.8]))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        each.backward()


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak in Linux's units")
def test_memory_does_not_grow_with_broadcasts_or_samples():
    script = """
import resource
import numpy as np
from mercer.distributions import Normal
from mercer.functional import *

def peak(n):
    x = np.linspace(1, 2, n)
    lp_loss(x[:, None, None] * np.ones(2), x[:, None], 3, 2)
    gaussian_kullback_leibler_divergence(x[:, None], x, 0, 1)
    generalized_jensen_shannon_divergence(Normal(x[:2]), Normal(), n * n // 4)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

print(-peak(300) + peak(5000))
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 10_000
