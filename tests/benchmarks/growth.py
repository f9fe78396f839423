"""How whole jobs grow: to ten million times in a series, and two million points on a map."""

from functools import partial

import numpy as np

from benchmarks import series, spatial
from benchmarks.harness import Job, regression_scores

SLOW = True


def rows(seed, quick):
    for n in 100_000, 10_000_000:
        yield series.default_fit(n, seed, {})
    rng = np.random.default_rng(seed)
    for n in 125_000, 500_000, 2_000_000:
        x, y, x_test, y_test = spatial.simulate(rng, n)
        yield Job(
            f"Vecchia growth: fit on n = {n:,}, and prediction at {len(x_test):,}",
            mercer=partial(spatial.with_mercer, x, y, x_test),
            peers={},
            score=partial(regression_scores, y_test),
        )
