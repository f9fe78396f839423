"""The likelihood and predictions on frameworks' tensors."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from mercer import EQ, Delta, Linear, Matern32, Matern52, OneMean
from mercer.gp import GP, JitterWarning

rng = np.random.default_rng(0)
X, Z = rng.uniform(-2, 2, (30, 2)), rng.uniform(-2, 2, (6, 2))
Y = np.sin(2 * X[:, 0]) + 0.1 * rng.normal(size=30)


def ard(v):
    return v[0] * Matern52().stretch(v[1:3])


# A kernel of three values, the points, and the options.
CASES = {
    "dense": (ard, X, {}),
    "tied": (lambda v: (s := v[0]) * EQ().stretch([s, 2.0]) + v[1] * Linear() * Delta(), X, {}),
    "low-rank": (lambda v: v[0] * Linear().stretch(v[1:3]) + 1, X, {}),
    "trend": (lambda v: ard(v) + v[0] * Linear().stretch(0.01), X, {}),
    "inducing": (lambda v: ard(v) + Linear() + v[1] * Delta(), X, {"inducing": Z}),
    "chosen inducing": (ard, X, {"inducing": 8}),
    "state-space": (lambda v: v[0] * Matern32().stretch(v[1]), X[:, 0], {"method": "state-space"}),
    "vecchia": (ard, X, {"neighbors": 5}),
}


def likelihood(case, v, mean, noise, x, y):
    kernel, _, options = CASES[case]
    return GP(kernel(v), mean, noise).log_marginal_likelihood(x, y, **options)


def inputs(case, per_point=False):
    noise = np.linspace(0.1, 0.3, 30) if per_point else np.array(0.2)
    return [np.array([1.5, 0.7, 1.2]), np.array(0.3), noise, CASES[case][1], Y]


def assert_slopes(function, args, gradients):
    """Compare with central differences of NumPy's calls, along a random direction for each."""
    for k, gradient in enumerate(gradients):
        step = 1e-6 * np.random.default_rng(k).normal(size=args[k].shape)
        up, down = (function(*args[:k], args[k] + s, *args[k + 1 :]) for s in (step, -step))
        assert np.sum(np.asarray(gradient) * step) == pytest.approx((up - down) / 2, 2e-5, 1e-13), k


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.mark.parametrize("per_point", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_pytorch_differentiates_by_everything(case, per_point):
    args = inputs(case, per_point)
    tensors = [torch.tensor(a, requires_grad=True) for a in args]
    value = likelihood(case, *tensors)
    assert value.shape == () and value.item() == pytest.approx(likelihood(case, *args), 1e-13)
    assert_slopes(
        lambda *a: 3 * likelihood(case, *a), args, torch.autograd.grad(3 * value, tensors)
    )


@pytest.mark.parametrize("case", ["dense", "inducing", "state-space", "vecchia"])
def test_jax_calls_go_once_under_jit_and_vmap(case, x64):
    args = inputs(case)
    both = jax.value_and_grad(lambda *a: likelihood(case, *a), range(5))
    batched = jax.jit(jax.vmap(both, (0, None, None, None, None)))
    batch = np.stack([2 * args[0], args[0]])
    values, gradients = batched(batch, *args[1:])
    np.testing.assert_allclose(values, [likelihood(case, v, *args[1:]) for v in batch], 1e-13)
    assert_slopes(lambda *a: likelihood(case, *a), args, [g[1] for g in gradients])
    assert batched.lower(batch, *args[1:]).as_text().count("custom_call @mercer") == 1


@pytest.mark.parametrize("case", ["dense", "tied", "low-rank", "inducing"])
def test_the_frameworks_own_algebra_agrees_and_gives_second_derivatives(case):
    tensors = [torch.tensor(a, requires_grad=True) for a in inputs(case)]
    native = torch.autograd.grad(likelihood(case, *tensors), tensors)
    replayed = torch.func.grad_and_value(lambda *a: likelihood(case, *a), (0, 1, 2, 3, 4))(*tensors)
    torch.testing.assert_close(replayed, (native, likelihood(case, *tensors)))
    assert torch.autograd.gradgradcheck(
        lambda v: likelihood(case, v, *inputs(case)[1:]), tensors[:1], fast_mode=True
    )


def test_inducing_points_have_gradients():
    def bound(z):
        return GP(Matern52(), noise=0.1).log_marginal_likelihood(X, Y, inducing=z)

    z = torch.tensor(Z, requires_grad=True)
    assert_slopes(bound, [Z], torch.autograd.grad(bound(z), z))


def test_a_network_trains_in_the_points_the_kernel_and_the_mean():
    torch.manual_seed(0)
    net, x = torch.nn.Linear(2, 2).double(), torch.tensor(X)
    found = [
        GP(EQ(), noise=0.1).log_marginal_likelihood(net(x), torch.tensor(Y) - net(x)[:, 0]),
        GP(EQ(), lambda x: x[:, :1], 0.1).log_marginal_likelihood(net(x), Y),
        GP(EQ().transform(net), lambda x: net(x)[:, :1], 0.1).log_marginal_likelihood(x, Y),
    ]
    features = net(x)
    covariance = (-0.5 * (features[:, None] - features).square().sum(-1)).exp()
    covariance = covariance + 0.1 * torch.eye(30).double()
    want = torch.distributions.MultivariateNormal(features[:, 0], covariance).log_prob(
        torch.tensor(Y)
    )
    gradient = torch.autograd.grad(want, net.weight)
    for value in found:
        torch.testing.assert_close(
            (value, torch.autograd.grad(value, net.weight)), (want, gradient)
        )


def test_float32_views_and_compilation():
    x = torch.tensor(X.T.copy(), dtype=torch.float32).T.requires_grad_()
    length, y = torch.tensor(0.7, requires_grad=True), torch.tensor(Y).float()

    def loss(length, x):
        return GP(EQ().stretch(length), noise=0.1).log_marginal_likelihood(x, y)

    doubles = [a.detach().double().contiguous().requires_grad_() for a in (length, x)]
    want = [g.float() for g in torch.autograd.grad(loss(*doubles), doubles)]
    for function in loss, torch.compile(loss, backend="eager"):
        value = function(length, x)
        assert value.dtype == torch.float32
        torch.testing.assert_close(
            torch.autograd.grad(value, [length, x]), want, rtol=1e-3, atol=1e-3
        )


def test_jax_without_float64_keeps_the_digits_of_numpy_times():
    t = 1.7e9 + 60 * np.arange(30.0)
    want = GP(Matern32().stretch(200.0), noise=0.25).log_marginal_likelihood(t, Y, gradient=True)

    def value(length):
        return GP(Matern32().stretch(length), noise=0.25).log_marginal_likelihood(t, Y)

    with jax.enable_x64(False):
        found = jax.jit(jax.value_and_grad(value))(200.0)
    np.testing.assert_allclose(found, [want[0], want[1][0]], 1e-5)


def test_nuts_finds_the_posterior_of_a_series(x64):
    import numpyro
    from numpyro.infer import MCMC, NUTS

    t = np.linspace(0, 50, 400)
    y = GP(Matern32().stretch(2.0) + 0.1 * Delta()).sample(t, seed=0)[:, 0]

    def log_likelihood(length):
        return GP(Matern32().stretch(length), noise=0.1).log_marginal_likelihood(t, y)

    def model():
        length = numpyro.sample("length", numpyro.distributions.Uniform(0.5, 5.0))
        numpyro.factor("y", log_likelihood(length))

    mcmc = MCMC(NUTS(model), num_warmup=100, num_samples=400, progress_bar=False)
    mcmc.run(jax.random.key(0))
    grid, draws = np.linspace(0.5, 5, 100), mcmc.get_samples()["length"]
    weights = jax.nn.softmax(jnp.array([*map(log_likelihood, grid)]))
    mean, deviation = weights @ grid, np.sqrt(np.cov(grid, aweights=weights, ddof=0))
    assert abs(draws.mean() - mean) < 0.35 * deviation
    assert draws.std() == pytest.approx(deviation, 0.25)


def test_mistakes_are_errors_even_under_jit(x64):
    def traced(x=X, y=Y, noise=0.1, **options):
        def value(v):
            return GP(EQ().stretch(v), noise=noise).log_marginal_likelihood(x, y, **options)

        return jax.jit(value)

    for function, message in [
        (traced(y=Y[1:]), "y must have one value for each row"),
        (traced(x=X[None]), "x must have shape"),
        (traced(x=np.ones((30, 3))), "stretch must have one entry for each of the 3"),
        (traced(noise=np.ones(4)), "noise must be one value, or one for each of the 30"),
        (traced(method="cg"), "only conditions and predicts"),
        (traced(inducing=np.ones((3, 5))), "inducing must have 2 columns"),
    ]:
        with pytest.raises(ValueError, match=message):
            function(jnp.ones(2))
    assert np.isnan(traced()(jnp.zeros(2)))


def test_eager_calls_report_as_numpy_calls_do():
    one = torch.ones((), dtype=torch.float64)
    with pytest.raises(ValueError, match="noise must be finite and not negative"):
        GP(EQ(), noise=-one).log_marginal_likelihood(X, Y)
    with pytest.raises(np.linalg.LinAlgError):
        GP(-one * EQ()).log_marginal_likelihood(X, Y)
    with pytest.warns(JitterWarning):
        GP(one * EQ()).log_marginal_likelihood([0, 0], [1, 1])


def test_conditioning_takes_the_present_values_but_never_drops_a_gradient():
    length, noise = torch.nn.Parameter(torch.ones(2)), torch.nn.Parameter(torch.tensor(0.5))
    gp = GP(EQ().stretch(length), noise * OneMean(), noise)
    with pytest.raises(TypeError, match="gradient would be lost"):
        gp.condition(X, Y)
    with torch.no_grad():
        length *= 2
        posts = [each.condition(X, Y) for each in (gp, pickle.loads(pickle.dumps(gp)))]
        length *= 2
    for post in posts:
        want = GP(EQ().stretch(2.0), 0.5, 0.5).condition(X, Y).predict(Z)
        np.testing.assert_allclose(post.predict(Z), want, 1e-12)


POSTERIORS = {
    "dense": lambda: GP(Matern52() + Linear() * (1 + Delta()), 0.3, 0.1).condition(X, Y),
    "low-rank": lambda: GP(Linear() + 1, noise=0.1).condition(X, Y),
    "inducing": lambda: GP(Matern52(), noise=0.1).condition(X, Y, inducing=Z),
    "cg": lambda: GP(Matern52(), noise=0.1).condition(X, Y, method="cg", tolerance=1e-12),
    "vecchia": lambda: GP(Matern52(), noise=0.1).condition(X, Y, neighbors=6),
    "functions": lambda: GP(Matern52(), lambda x: x[..., :1] ** 2, 0.1).condition(X, Y),
}


@pytest.mark.parametrize("full_cov", [False, True])
@pytest.mark.parametrize("case", POSTERIORS)
def test_predictions_at_tensors_carry_gradients(case, full_cov):
    post, points = POSTERIORS[case](), Z.reshape(2, 3, 2) + 0.1
    weights = np.random.default_rng(0).normal(size=(2, 3, 3) if full_cov else (2, 3))

    def total(x, weights=weights):
        mean, spread = post.predict(x, full_cov=full_cov, noise=True)
        return (mean**2).sum() + (weights * spread).sum() + post.predict_mean(x[0]).sum()

    x = torch.tensor(points, requires_grad=True)
    value = total(x, torch.tensor(weights))
    assert value.item() == pytest.approx(total(points), 1e-10)
    assert_slopes(total, [points], torch.autograd.grad(value, x))


def test_jax_transforms_predictions(x64):
    post = POSTERIORS["dense"]()

    def variance(point):
        return post.predict(point[None])[1][0]

    found = jax.jit(jax.vmap(jax.grad(variance)))(Z)
    np.testing.assert_allclose(found, post.predict_gradient(Z)[1], 1e-12)
    np.testing.assert_allclose(jax.jacfwd(variance)(Z[0]), found[0], 1e-9)
