"""Pickles from every release open in this one. Add a file for a release, and change none."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from mercer import Mean, dense

SAMPLES = sorted(Path(__file__).with_name("testdata").glob("*.pickle"))


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_stored_objects_give_the_values_stored_beside_them(path):
    x, expressions, matrices = pickle.loads(path.read_bytes())
    for expression, text, values in expressions:
        assert str(expression) == text
        found = expression(x) if isinstance(expression, Mean) else dense(expression(x))
        np.testing.assert_allclose(found, values, atol=1e-9, err_msg=text)
    for matrix, values in matrices:
        np.testing.assert_allclose(dense(matrix), values, atol=1e-12)
