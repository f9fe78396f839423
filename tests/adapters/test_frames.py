"""Data frames, series and xarrays as inputs."""

import pickle
from decimal import Decimal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import mercer
from mercer import EQ, Delta, Linear, OneMean, PosteriorKernel, PosteriorMean, ZeroMean, dense
from mercer.functional import gaussian_kullback_leibler_divergence, lp_loss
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
    [
        ("f8", "f8"),
        ("i2", "?"),
        ("i8", "i8"),
        ("Int64", "boolean"),
        ("Int64", "Int64"),
        ("Float64", "f4"),
        ("int32[pyarrow]", "u1"),
        ("Sparse[float]", "Sparse[bool]"),
        ("object", "f2"),
    ],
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


LIBRARIES = {
    "pandas": lambda table: table,
    "polars": pl.from_pandas,
    "polars lazy": lambda table: pl.from_pandas(table).lazy(),
    "arrow": lambda table: pa.Table.from_pandas(table, preserve_index=False),
    "arrow batch": lambda table: pa.RecordBatch.from_pandas(table, preserve_index=False),
    "xarray": xr.DataArray,
}
FRAMES = [name for name in LIBRARIES if name != "xarray"]
TABLE = pd.DataFrame({"a": [1, 1.5, 4, 2], "b": X[:, 1]})


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_library_gives_what_arrays_give(library):
    table = LIBRARIES[library](TABLE)
    series = table.collect() if library == "polars lazy" else table
    series = series[:, 0] if library == "xarray" else series["a"]
    for call in CALLS.values():
        expected = call(TABLE.to_numpy(), TABLE["a"].to_numpy())
        np.testing.assert_allclose(call(table, series), expected, 1e-14, strict=True)


@pytest.mark.parametrize("library", FRAMES)
def test_missing_values_and_decimals(library):
    columns = {"a": pd.array([1, None, 3], "Int64"), "b": pd.array([True, False, None], "boolean")}
    table = pd.DataFrame(
        columns | {"c": pd.array([Decimal("0.5")] * 3, pd.ArrowDtype(pa.decimal128(3, 1)))}
    )
    found = dense(mercer.Dense(LIBRARIES[library](table)))
    np.testing.assert_array_equal(found, [[1, 1, 0.5], [np.nan, 0, 0.5], [3, np.nan, 0.5]])


@pytest.mark.parametrize("library", FRAMES)
@pytest.mark.parametrize(
    "column",
    [
        list("abcd"),
        pd.Categorical(list("abab")),
        pd.date_range("2020-01-01", periods=4).date,
        pd.date_range("2020-01-01", periods=4, tz="Asia/Tokyo"),
        pd.timedelta_range("1D", periods=4),
    ],
    ids=["text", "categories", "days", "zoned dates", "durations"],
)
def test_every_library_names_a_column_of_other_things(library, column):
    for table in (TABLE.assign(when=column), pd.DataFrame({"when": column})):
        with pytest.raises(TypeError, match="column 'when' of x must hold real numbers"):
            EQ()(LIBRARIES[library](table))


def test_dates_are_never_read_as_integers():
    dates = pd.date_range("2020-01-01", periods=4)
    for column in (pl.Series(dates), pa.chunked_array([dates]), pa.array(dates), dates):
        with pytest.raises(TypeError, match="must hold real numbers"):
            EQ()(column)
    with pytest.raises(TypeError, match="must hold real numbers"):
        EQ()(xr.DataArray(dates))


def test_columns_may_share_a_name():
    table = pd.DataFrame(X, columns=["a", "a"])
    np.testing.assert_array_equal(dense(EQ()(table, table.copy())), dense(EQ()(X)))


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("options", [{}, {"inducing": 3}, {"method": "cg"}], ids=str)
def test_a_posterior_holds_inputs_to_its_columns(library, options, tmp_path):
    table, swapped = LIBRARIES[library](TABLE), LIBRARIES[library](TABLE[["b", "a"]])
    trained = GP(EQ(), noise=0.1).condition(table, X[:, 0], **options)
    mercer.save(trained, tmp_path / "model")
    post = mercer.load(tmp_path / "model")
    assert post.columns == ["a", "b"]
    calls = [
        post.predict_mean,
        post.mean,
        pickle.loads(pickle.dumps(2 * post.mean + 1)),
        post.kernel.elwise,
        lambda x: dense((post.kernel + EQ())(X, x)),
    ]
    for call in calls:
        np.testing.assert_allclose(call(table), call(TABLE.to_numpy()), 1e-13)
        with pytest.raises(ValueError, match=r"columns \['a', 'b'\] in that order, got \['b', 'a'"):
            call(swapped)
    for moved in (post.mean.select([1, 0]), post.mean.transform(lambda x: x[:, ::-1])):
        np.testing.assert_allclose(moved(swapped), post.mean(table), 1e-13)


def test_posteriors_built_from_parts_know_their_columns():
    k, k_z = EQ(), (EQ() + Delta())(TABLE)
    for part in (
        PosteriorKernel(k, k, k, TABLE, k_z),
        PosteriorMean(ZeroMean(), ZeroMean(), k, TABLE, k_z, TABLE["a"]),
    ):
        with pytest.raises(ValueError, match="in that order"):
            part(TABLE[["b", "a"]])


PAIRED = {
    "matrix": K,
    "elwise": K.elwise,
    "matvec": lambda a, b: K.matvec(a, b, X),
    "operator": lambda a, b: K.operator(a, b) @ X,
    "loss": lp_loss,
    "divergence": lambda a, b: gaussian_kullback_leibler_divergence(a, 1.0, b, 1.0),
}


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("name", PAIRED)
def test_columns_in_another_order_are_named(library, name):
    convert, call = LIBRARIES[library], PAIRED[name]
    with pytest.raises(ValueError, match=r"same order, got \['a', 'b'\] and \['b', 'a'\]"):
        call(convert(TABLE), convert(TABLE[["b", "a"]]))
    renamed = call(convert(TABLE), convert(TABLE.rename(columns={"b": "c"})))
    np.testing.assert_array_equal(renamed, call(TABLE.to_numpy(), TABLE.to_numpy(copy=True)))


def test_lazy_frames_are_checked_too():
    with pytest.raises(ValueError, match="same order"):
        K(dd.from_pandas(TABLE, 2), TABLE[["b", "a"]])


@pytest.mark.parametrize("convert", [lambda table: table, xr.DataArray], ids=["pandas", "xarray"])
def test_rows_in_another_order_are_named(convert):
    gp, x, y = GP(EQ(), noise=0.1), convert(TABLE), convert(TABLE["a"][::-1])
    for call in (
        lambda: gp.condition(x, y),
        lambda: gp.fit(x, y),
        lambda: gp.log_marginal_likelihood(x, y),
        lambda: gp.condition(X, X[:, 0]).predict(x, noise=y),
        lambda: K.matvec(X, x, y),
        lambda: K.elwise(x, x[::-1]),
        lambda: lp_loss(y[::-1], y),
    ):
        with pytest.raises(ValueError, match=r"got \[0, 1, 2, 3\] and \[3, 2, 1, 0\]"):
            call()


def test_rows_with_other_labels_go_by_position():
    lagged = lp_loss(TABLE["a"][1:], TABLE["a"][:-1], 1)
    assert lagged == np.abs(np.diff(TABLE["a"])).sum()


def test_a_series_in_a_loss_goes_with_the_columns():
    assert lp_loss(TABLE, TABLE.mean()) == lp_loss(TABLE.to_numpy(), TABLE.mean().to_numpy())
    with pytest.raises(ValueError, match=r"got \['a', 'b'\] and \['b', 'a'\]"):
        lp_loss(TABLE, TABLE.mean()[::-1])


@pytest.mark.parametrize("dtype", [pl.Int16, pl.Int128])
def test_integers_with_missing_values_give_double_precision(dtype):
    column = pl.Series([0, None, 1], dtype=dtype)
    expected = np.array([[1], [np.nan], [np.exp(-0.5)]])
    for x in (column, column.to_frame()):
        np.testing.assert_allclose(dense(EQ()(x, x[:1])), expected, 1e-15, strict=True)


def test_a_loss_of_xarrays():
    field = xr.DataArray(np.arange(4.0).reshape(2, 2), dims=("lat", "lon"))
    assert type(loss := lp_loss(field, 2 * field, 1)) is np.float64
    assert loss == 6
    assert isinstance(lazy := lp_loss(field.chunk(1), 2 * field, 1), da.Array)
    assert lazy.compute() == 6
    with pytest.raises(ValueError, match=r"dimensions in the same order, got \['lat', 'lon'\]"):
        lp_loss(field, field.T)


def test_nanoseconds_beside_floats_are_not_rounded():
    frame = pd.DataFrame({"time": 1_700_000_000_000_000_000 + np.array([0, 100]), "depth": 0.5})
    with pytest.raises(ValueError, match="integers that float64 can"):
        EQ()(frame)
    np.testing.assert_allclose(dense(EQ().stretch(100)(frame[["time"]]))[0, 1], np.exp(-0.5))
