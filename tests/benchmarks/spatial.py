"""Vecchia's approximation: a whole job on a simulated field, beside GPBoost."""

from functools import partial

import numpy as np

from benchmarks.harness import Job, regression_scores
from mercer import Matern12
from mercer.gp import GP

NEIGHBORS = 20


def rows(seed, quick):
    rng = np.random.default_rng(seed)
    yield beside_gpboost("simulated", *simulate(rng, 2000 if quick else 10_000))


def beside_gpboost(name, x, y, x_test, y_test):
    return Job(
        f"Vecchia fit and prediction, {name}, n = {len(x):,}",
        mercer=partial(with_mercer, x, y, x_test),
        peers={"GPBoost": partial(gpboost, x, y, x_test)},
        score=partial(regression_scores, y_test),
        target=15,
    )


def simulate(rng, n):
    """Return n noisy points of a rough field, and a tenth as many more, half in large holes.

    The field is on a grid of four times as many cells. Its spectrum is that of Matern12.
    """
    side, length = 2 * int(np.sqrt(n)), 40
    across, down = np.fft.rfftfreq(side), np.fft.fftfreq(side)[:, None]
    amplitudes = (1 + (2 * np.pi * length) ** 2 * (across**2 + down**2)) ** -0.75
    field = np.fft.irfft2(amplitudes * np.fft.rfft2(rng.normal(size=(side, side))))
    cells = rng.permutation(side * side)
    x = np.column_stack(np.divmod(cells, side)).astype(float)
    y = 15 + 4 * field.ravel()[cells] / field.std() + rng.normal(size=len(cells))
    in_hole = np.hypot(*(x % 80 - 40).T) < 20
    outside, inside = np.flatnonzero(~in_hole), np.flatnonzero(in_hole)
    train, test = outside[:n], np.r_[outside[n : n + n // 20], inside[: n // 20]]
    return x[train], y[train], x[test], y[test]


def with_mercer(x, y, x_test):
    post = GP(Matern12()).fit(x, y, method="vecchia", neighbors=NEIGHBORS, progress=False)
    return post.predict(x_test, noise=True)


def gpboost(x, y, x_test):
    """The same kernel and a constant mean, with one length for both columns."""
    from gpboost import GPModel

    def call():
        model = GPModel(
            gp_coords=x, cov_function="exponential", gp_approx="vecchia", num_neighbors=NEIGHBORS
        )
        model.fit(y=y, X=np.ones((len(x), 1)))
        ones = np.ones((len(x_test), 1))
        predicted = model.predict(gp_coords_pred=x_test, X_pred=ones, predict_var=True)
        return predicted["mu"], predicted["var"]

    return call
