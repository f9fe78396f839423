import numpy as np
import pytest


@pytest.fixture
def data():
    """Training points, observations and test points."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, size=(60, 2))
    y = np.sin(2 * x[:, 0]) + 0.5 * x[:, 1] + 0.1 * rng.normal(size=60)
    return x, y, rng.uniform(-2.5, 2.5, size=(9, 2))
