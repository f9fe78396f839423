"""DataFrames and Series as inputs."""

import numpy as np
import pandas as pd
import pytest

from mercer import EQ, Delta, Linear, OneMean, dense
from mercer.functional import lp_loss
from mercer.gp import GP

X = np.array([[1.0, 0], [1, 0], [4, 1], [2, 1]])
K = EQ().stretch([2, 3]) + Linear() + Delta()

CALLS = {
    "matrix": lambda x, v: dense(K(x)),
    "cross": lambda x, v: dense(K(X.copy(), x)),
    "elwise": lambda x, v: K.elwise(x),
    "matvec": lambda x, v: K.matvec(x, x, v),
    "operator": lambda x, v: K.operator(x) @ X,
    "series": lambda x, v: dense(EQ()(v)),
    "mean": lambda x, v: (OneMean() + (lambda x: x[:, 0]))(x),
    "gp": lambda x, v: GP(K).condition(x, v).predict(x),
    "loss": lambda x, v: lp_loss(x, 1.0),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    "dtypes",
    [("f8", "f8"), ("i2", "?"), ("Int64", "boolean"), ("Float64", "f4"), ("int32[pyarrow]", "u1")],
    ids="+".join,
)
def test_tables_give_what_arrays_give(name, dtypes):
    table = pd.DataFrame(X, [7, 3, 3, 0], ["a", "b"]).astype(dict(zip("ab", dtypes, strict=True)))
    before = table.copy()
    found, expected = CALLS[name](table, table["a"]), CALLS[name](X, X[:, 0])
    np.testing.assert_allclose(found, expected, 1e-14, strict=True)
    pd.testing.assert_frame_equal(table, before)


def test_single_precision_stays_and_missing_values_are_nan():
    table = pd.DataFrame({"a": pd.array([0, None, 1], "Float32"), "b": np.zeros(3, "f4")})
    expected = np.array([[1], [np.nan], [np.exp(-0.5)]], "f4")
    np.testing.assert_allclose(dense(EQ()(table, table[:1])), expected, 1e-6, strict=True)


def test_a_series_as_a_parameter():
    assert EQ().stretch(pd.Series([2, 3], ["a", "b"])) == EQ().stretch([2, 3])


@pytest.mark.parametrize(
    "column",
    [
        list("abcd"),
        list("1234"),
        pd.Categorical(list("abab")),
        pd.date_range("2020-01-01", periods=4),
        pd.date_range("2020-01-01", periods=4, tz="UTC"),
        pd.timedelta_range("1D", periods=4),
    ],
    ids=["text", "digits", "categories", "dates", "zoned dates", "durations"],
)
def test_a_column_of_other_things_is_named(column):
    table = pd.DataFrame({"a": X[:, 0], "odd one": column})
    for call in CALLS.values():
        with pytest.raises(TypeError, match=r"column 'odd one' of [xy] must hold real numbers"):
            call(table, table["odd one"])
