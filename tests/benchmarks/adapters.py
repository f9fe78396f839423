"""Jobs in Stheno, scikit-learn and Dask, with Mercer and in the stock way."""

from functools import lru_cache, partial

import dask.array as da
import lab as B
import matrix
import numpy as np
import stheno
import torch
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, RationalQuadratic, WhiteKernel
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

import mercer.torch
from benchmarks.harness import Row
from mercer.interop import accelerate_mlkernels
from mercer.sklearn import GPRegressor, MercerKernel, from_sklearn

# Switching takes milliseconds, so it happens only when the contender changes.
switch = lru_cache(maxsize=1)(accelerate_mlkernels)


def data(rng, n, d):
    x = rng.normal(size=(n, d))
    return x, np.sin(x).sum(1) + 0.2 * rng.normal(size=n)


def stheno_row(name, job, floor=None):
    def run(accelerated):
        switch(accelerated)
        return job()

    peers = {"Stheno": lambda: partial(run, False)}
    return Row(f"Stheno: {name}", partial(run, True), peers, floor)


class Remembered(stheno.Kernel):
    """A kernel that costs nothing after its first call, which leaves Stheno's own work."""

    def __init__(self, k):
        self.k, self.results = k, {}

    def _result(self, method, *inputs):
        if (key := (method, *map(len, inputs))) not in self.results:
            self.results[key] = B.dense(getattr(self.k, method)(*inputs)).requires_grad_()
        return self.results[key]

    def pairwise(self, *inputs):
        return matrix.Dense(self._result("pairwise", *inputs))

    def elwise(self, *inputs):
        return self._result("elwise", *inputs)


def seasonal(variance, lengths):
    trend = variance * stheno.Matern52().stretch(lengths)
    return trend + stheno.EQ().periodic(2.0) * stheno.RQ(0.5).stretch(3.0)


def stheno_rows(rng):
    def posterior_mean(x, y, new):
        f = stheno.GP(seasonal(1.5, np.ones(3)))
        return B.dense((f | (f(x, 0.1), y)).mean(new))

    def with_gradients(objective, x, y):
        values = [torch.ones(shape, dtype=x.dtype, requires_grad=True) for shape in [(), (3,)]]
        value = objective(stheno.GP(seasonal(*values)), x, y)
        return value, *torch.autograd.grad(value, values)

    def without_the_kernel(k, objective, x, y):
        return torch.autograd.grad(objective(stheno.GP(k), x, y), list(k.results.values()))

    def exact(f, x, y):
        return f(x, 0.1).logpdf(y)

    def sparse(f, x, y):
        return stheno.PseudoObs(f(x[:100]), f(x, 0.1), y).elbo(f.measure)

    k = seasonal(1.5, np.ones(3))
    for n in 32, 1000:
        x, _ = data(rng, n, 3)
        yield stheno_row(f"kernel matrix, n = {n:,}", lambda x=x: B.dense(k(x)))
    job = partial(posterior_mean, *data(rng, 300, 3), data(rng, 10_000, 3)[0])
    yield stheno_row("posterior mean at 10,000 points, n = 300", job)
    for name, objective, n in [
        ("log-likelihood", exact, 50),
        ("log-likelihood", exact, 1000),
        ("bound on 100 inducing points", sparse, 10_000),
    ]:
        args = objective, *map(torch.tensor, data(rng, n, 3))
        floor = partial(without_the_kernel, Remembered(seasonal(1.0, torch.ones(3))), *args)
        yield stheno_row(f"{name} and backward, n = {n:,}", partial(with_gradients, *args), floor)
    switch(False)


def sklearn_row(name, job, ours, theirs, **options):
    peers = {"scikit-learn": lambda: partial(job, theirs)}
    return Row(f"scikit-learn: {name}", partial(job, ours), peers, **options)


def sklearn_rows(rng):
    theirs = 2.0 * Matern(np.arange(1.0, 5), nu=2.5) + RationalQuadratic(2, 1.5) + WhiteKernel(0.1)
    ours = MercerKernel(from_sklearn(theirs))

    def with_gradient(x, kernel):
        # The two order their parameters differently, so only the last, the noise, is compared.
        values, gradient = kernel(x, eval_gradient=True)
        return values, gradient[..., -1]

    for n in 32, 1000:
        job = partial(with_gradient, data(rng, n, 4)[0])
        yield sklearn_row(f"kernel with eval_gradient, n = {n:,}", job, ours, theirs)

    x, y = data(rng, 300, 4)
    theirs = 2.0 * Matern(np.arange(1.0, 5), nu=2.5) + WhiteKernel(0.1)
    stock, k = GaussianProcessRegressor(theirs), from_sklearn(theirs)
    for model in GaussianProcessRegressor(MercerKernel(k)), GPRegressor(k, noise=0):
        name = f"{type(model).__name__}.fit, n = 300"
        yield sklearn_row(name, lambda m: m.fit(x, y).predict(x[:9]), model, stock, tolerance=1e-3)

    points, _ = data(rng, 5000, 4)

    def predict(model):
        return model.predict(points, return_std=True)

    stock = GaussianProcessRegressor(theirs, optimizer=None).fit(x, y)
    model = GPRegressor(k, noise=0, optimize=False).fit(x, y)
    yield sklearn_row("GPRegressor.predict with std at 5,000 points", predict, model, stock)

    (x, y), (new, _), k = data(rng, 1000, 8), data(rng, 4000, 8), mercer.EQ()
    yield sklearn_row(
        "SVC fit and decision at 4,000 points, n = 1,000",
        lambda model: model.fit(x, y > 0).decision_function(new),
        SVC(kernel=k),
        SVC(gamma=0.5),
        tolerance=1e-2,
    )
    stock, given = KernelRidge(kernel="rbf", gamma=0.5), KernelRidge(kernel="precomputed")
    square, cross = k(x), k(new, x)
    yield Row(
        "scikit-learn: KernelRidge fit and predict at 4,000 points, n = 1,000",
        lambda: given.fit(k(x), y).predict(k(new, x)),
        {"scikit-learn": lambda: lambda: stock.fit(x, y).predict(new)},
        floor=lambda: given.fit(square, y).predict(cross),
    )


def dask_rows(rng):
    def by_cdist(x, y):
        return np.exp(-0.5 * cdist(x, y, "sqeuclidean"))

    def stock(of_blocks, job):
        lazy = da.blockwise(of_blocks, "ij", x, "ia", x, "jb", concatenate=True, dtype=float)
        return job(lazy).compute

    def peers(job):
        ways = {"scikit-learn": partial(rbf_kernel, gamma=0.5), "SciPy": by_cdist}
        return {f"blocks of {name}": partial(stock, way, job) for name, way in ways.items()}

    x, v = (da.from_array(array, 2000) for array in data(rng, 8000, 3))
    k = mercer.EQ()
    yield Row("Dask: row sums of k(x), n = 8,000", k(x).sum(1).compute, peers(lambda a: a.sum(1)))
    yield Row("Dask: K @ v, n = 8,000", k.matvec(x, x, v).compute, peers(lambda a: a @ v))
    x, y = (da.from_array(rng.normal(size=(4_000_000, 3)), 500_000) for _ in "xy")
    by_dask = da.exp(-0.5 * ((x - y) ** 2).sum(1)).sum()
    job = k.elwise(x, y).sum().compute
    yield Row("Dask: sum of elwise, n = 4,000,000", job, {"dask.array": lambda: by_dask.compute})


def rows(seed, quick):
    rng = np.random.default_rng(seed)
    for area in stheno_rows, sklearn_rows, dask_rows:
        yield from area(rng)
