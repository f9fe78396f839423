"""The closed forms where the ratio of the scales is near or beyond the range, against mpmath."""

import mpmath
import pytest
import torch

from mercer import sml
from mercer.distributions import Normal
from mercer.functional import geometric_jensen_shannon_divergence as geometric_js
from mercer.functional import mc_kullback_leibler_divergence as sampled_kl

COPIES = 256


def exact(alpha, mu, sigma, prior):
    """Return geometric JS from N(0, prior²), which is the KL at α = 0 and its reverse at 1."""
    alpha = mpmath.mpf(alpha)
    variance = 1 / (alpha / sigma**2 + (1 - alpha) / prior**2)
    mean = variance * alpha * mu / sigma**2
    own, other = (
        ((s**2 + (m - mean) ** 2) / variance - 1 - mpmath.log(s**2 / variance)) / 2
        for m, s in [(mu, sigma), (0, prior)]
    )
    return (1 - alpha) * own + alpha * other


@mpmath.workdps(1500)
def with_derivatives(function, *tensors):
    args, step = [mpmath.mpf(t.flatten()[0].item()) for t in tensors], mpmath.mpf(10) ** -40
    value = function(*args)
    moved = (function(*args[:k], a * (1 + step), *args[k + 1 :]) for k, a in enumerate(args))
    return value, *((other - value) / (a * step) for other, a in zip(moved, args, strict=True))


def assert_close(found, expected, dtype):
    for one, other in zip(found, expected, strict=True):
        torch.testing.assert_close(
            one.flatten()[0],
            torch.tensor(float(other), dtype=torch.float64).to(dtype),
            rtol=20 * torch.finfo(dtype).eps,
            atol=torch.finfo(dtype).tiny,
        )


# α, and the exponents of the two scales in float32. Those of float64 are 8 times as large.
CASES = [
    *((0, *pair) for pair in [(-35, 5), (-35, 9), (-30, 25), (-39, 0), (10, -7), (30, 12)]),
    *((1, *pair) for pair in [(5, -35), (9, -35), (25, -30), (0, -39), (-7, 10), (12, 30)]),
    *((alpha, *pair) for alpha in (0.3, 0.5) for pair in [(0, 15), (15, 0), (20, 37), (37, 20)]),
]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("alpha", "own", "other"), CASES)
def test_values_and_gradients(alpha, own, other, dtype):
    sigma, prior = (10.0 ** (k if dtype is torch.float32 else 8 * k) for k in (own, other))
    mu = 0.7 * (prior if alpha == 0 else sigma if alpha == 1 else min(sigma, prior))
    args = [torch.full((COPIES,), v, dtype=dtype, requires_grad=True) for v in (mu, sigma, prior)]
    value, *slopes = with_derivatives(lambda *args: exact(alpha, *args), *args)
    # The mean's gradients are in range, though some of the sum's are not.
    expected = [value, *(slope / COPIES for slope in slopes)]

    mean = geometric_js(*args[:2], 0, args[2], alpha, "mean")
    assert_close([mean, *torch.autograd.grad(mean, args)], expected, dtype)
    each = geometric_js(*args[:2], 0, args[2], alpha, "none")
    assert_close([each, *torch.autograd.grad(each.mean(), args)], expected, dtype)
    shared = geometric_js(*args[:2], 0, args[2][0].item(), alpha, "mean")
    assert_close([shared, *torch.autograd.grad(shared, args[:2])], expected[:3], dtype)
    replayed, pull = torch.func.vjp(lambda m, s, p: geometric_js(m, s, 0, p, alpha, "none"), *args)
    assert_close([replayed, *pull(torch.full_like(each, 1 / COPIES))], expected, dtype)


@pytest.mark.parametrize("alpha", [0, 1])
def test_scales_that_are_plain_numbers(alpha):
    sigma, prior = [1e-280, 1e42][:: 1 - 2 * alpha]
    expected = float(exact(alpha, 0, mpmath.mpf(sigma), mpmath.mpf(prior)))
    assert geometric_js(0, sigma, 0, prior, alpha) == pytest.approx(expected, rel=1e-15)


def test_the_kl_has_a_gradient_where_only_its_value_overflows():
    sigma = torch.tensor(1e25, requires_grad=True)
    (value := geometric_js(0, sigma, 0, 1, 0)).backward()
    assert value.isinf() and sigma.grad == sigma


def test_the_sampled_kl_of_a_subnormal_ratio():
    sigma = torch.tensor(1e-35, requires_grad=True)
    (value := sampled_kl(Normal(0, sigma), Normal(0, 1e9), 10_000, seed=0)).backward()
    assert value.item() == pytest.approx(44 * float(mpmath.log(10)) - 0.5, abs=0.03)
    # It is a sum of 10,000 equal terms in single precision.
    assert sigma.grad.item() == pytest.approx(-1e35, rel=1e-5)


@pytest.mark.parametrize(
    ("alpha", "rho", "prior"), [(0, -59, 1e15), (0, -200, 1e30), (0.5, -40, 0.1), (0.3, -40, 0.1)]
)
def test_a_layer_with_a_tiny_scale(alpha, rho, prior):
    layer = sml.BayesianLinear(1, 1, bias=False, prior_sigma=prior, posterior_rho_initial=(rho, 0))
    torch.nn.init.constant_(layer.weight_mu, 0.01)
    expected = with_derivatives(
        lambda mu, rho: exact(alpha, mu, mpmath.log1p(mpmath.exp(rho)), mpmath.mpf(prior)),
        *layer.parameters(),
    )
    value = sml.GeometricJensenShannonDivergence(alpha=alpha)(layer)
    assert_close(
        [value, *torch.autograd.grad(value, [*layer.parameters()])], expected, torch.float32
    )
