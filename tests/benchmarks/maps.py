"""Vecchia's approximation beside GPBoost, on the large sets of two columns in --data."""

from benchmarks.harness import data_sets
from benchmarks.spatial import beside_gpboost

SLOW = True
LEAST_ROWS = 20_000


def rows(seed, quick):
    for name, (x, *rest) in data_sets().items():
        if x.shape[1:] == (2,) and len(x) >= LEAST_ROWS:
            yield beside_gpboost(name, x, *rest)
