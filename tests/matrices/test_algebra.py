"""Every operation on every structure agrees with NumPy on the entries."""

import operator
import pickle
import tracemalloc
import warnings
from copy import deepcopy

import lab as B
import mpmath
import numpy as np
import pytest

from matrices.examples import DEFINITE, INVERTIBLE, NAMES, assert_close, examples, t
from mercer.matrix import (
    Constant,
    Dense,
    Diagonal,
    JitterWarning,
    LowerTriangular,
    LowRank,
    Woodbury,
    Zero,
    dense,
    logdet,
    solve,
    whiten,
)

BATCHES = [((), ()), ((3,), ()), ((), (3,)), ((2, 1), (3,))]
OPERATORS = [operator.add, operator.sub, operator.mul, operator.matmul]


@pytest.mark.parametrize("batches", BATCHES, ids=str)
@pytest.mark.parametrize("operation", OPERATORS)
def test_pairs(operation, batches):
    for a, first in examples(5, batches[0]).values():
        for b, second in examples(5, batches[1], seed=1).values():
            result, want = operation(a, b), operation(first, second)
            assert result.shape == want.shape
            assert_close(result, want)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("operation", [*OPERATORS[:3], operator.truediv])
def test_numbers_and_arrays_broadcast(operation, name):
    a, entries = examples()[name]
    for shape in [(), (1, 1), (5, 1), (1, 5), (5, 5), (2, 5, 5), (2, 1, 1)]:
        other = np.random.default_rng(0).uniform(1, 2, shape)
        for given in (other, other.tolist()):
            assert_close(operation(a, given), operation(entries, other))
            if operation is not operator.truediv or entries.all():
                assert_close(operation(given, a), operation(other, entries))


@pytest.mark.parametrize("batch", [(), (2, 3)], ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_unary_operations(name, batch):
    a, entries = examples(5, batch)[name]
    assert_close(a.T, t(entries))
    assert_close(-a, -entries)
    for exponent in (0, 1, 2, 3):
        assert_close(a**exponent, entries**exponent)
    assert_close(B.diag(a), entries.diagonal(0, -2, -1))
    assert_close(B.trace(a), entries.trace(0, -2, -1))
    for axis in (None, *range(-entries.ndim, entries.ndim)):
        assert_close(B.sum(a, axis=axis), entries.sum(axis))
        assert_close(B.mean(a, axis=axis), entries.mean(axis))


@pytest.mark.parametrize("batches", BATCHES, ids=str)
@pytest.mark.parametrize("name", INVERTIBLE)
def test_solve(name, batches):
    a, entries = examples(5, batches[0])[name]
    assert_close(B.inv(a), np.linalg.inv(entries))
    for b, second in examples(5, batches[1], seed=1).values():
        assert_close(B.solve(a, b), np.linalg.inv(entries) @ second)


@pytest.mark.parametrize("n", [1, 5, 70])
@pytest.mark.parametrize("batches", BATCHES[:3], ids=str)
@pytest.mark.parametrize("name", DEFINITE)
def test_positive_definite_operations(name, batches, n):
    a, entries = examples(n, batches[0])[name]
    if n == 70 and name in ("covariance", "factored"):
        a, entries = a + 9 * B.eye(a), entries + 9 * np.eye(n)
    inverse, c = np.linalg.inv(entries), np.random.default_rng(2).normal(size=(n, n))
    assert_close(B.logdet(a), np.linalg.slogdet(entries)[1])
    assert_close(B.cholesky(a), np.linalg.cholesky(entries))
    assert_close(B.pd_inv(a), inverse)
    assert_close(B.cholesky_solve(B.cholesky(a), c), inverse @ c)
    for b, second in examples(n, batches[1], seed=1).values():
        want = t(second) @ inverse @ second
        white = whiten(a, b)
        assert_close(t(white) @ white, want)
        assert_close(B.iqf(a, b), want)
        assert_close(B.iqf_diag(a, b), want.diagonal(0, -2, -1))
        assert_close(B.iqf(a, b, c), t(second) @ inverse @ c)
        assert_close(B.iqf_diag(a, c, b), (c.T @ inverse @ second).diagonal(0, -2, -1))
        assert_close(B.ratio(b, a), (inverse @ second).trace(0, -2, -1))


@pytest.mark.parametrize("name", ["constant", "zero", "outer", "gram"])
def test_roots_of_singular_matrices(name):
    a, entries = examples()[name]
    root = B.cholesky(a)
    assert_close(root @ root.T, entries)


def strided(array):
    return np.repeat(array, 2, -1)[..., ::2]


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, strided, np.flipud])
@pytest.mark.parametrize(("n", "rank"), [(70, 1), (1111, 3), (40_000, 7)])
def test_long_matrices_agree_with_a_batch_of_one(n, rank, layout):
    """Go computes the first in blocks of rows, and NumPy the second."""
    rng = np.random.default_rng(0)
    noise, u, v, y = (layout(rng.uniform(1, 2, s)) for s in [n, (n, rank), (n, rank), (n, 2)])

    def results(noise):
        a = Diagonal(noise) + LowRank(u - 1.5 + 0 * noise[..., None]) + 1
        b = Diagonal(noise) + LowRank(u, v)
        factored = [B.logdet(a), B.iqf(a, y, v), B.iqf_diag(a, y), B.pd_inv(a) @ y, solve(a, y)]
        return [*factored, solve(b, y), (a * b) @ y, y.T @ (a @ b), B.diag(a - b), b.sum(-1)]

    for got, want in zip(results(noise), results(noise[None]), strict=True):
        assert_close(got, dense(want)[0])


def test_structure_is_kept():
    m = {name: pair[0] for name, pair in examples(20).items()}
    for result, kind in [
        (m["diagonal"] @ m["diagonal"], Diagonal),
        (m["diagonal"] * m["dense"], Diagonal),
        (m["gram"] + 1, LowRank),
        (m["gram"] * m["cross"], LowRank),
        (m["dense"] @ m["gram"], LowRank),
        (2 * m["gram"] + 1 + 0.1 * m["diagonal"], Woodbury),
        (np.float64(2) * m["woodbury"] / 3, Woodbury),
        (m["woodbury"] @ m["woodbury"].T, Woodbury),
        (B.inv(m["woodbury"]), Woodbury),
        (m["constant"] @ m["constant"] - 1, Constant),
        (m["zero"] @ m["dense"], Zero),
        (B.cholesky(m["woodbury"]), LowerTriangular),
        (sum([m["diagonal"], m["diagonal"]]), Diagonal),
    ]:
        assert type(result) is kind


def test_rectangular_and_empty_matrices():
    rng = np.random.default_rng(0)
    for rows, cols, rank in [(4, 6, 2), (6, 1, 3), (0, 3, 2), (3, 0, 2), (3, 3, 0)]:
        left, right = rng.normal(size=(rows, rank)), rng.normal(size=(cols, rank))
        a, entries = LowRank(left, right), left @ right.T
        assert_close(a.T @ (a + Constant(2, rows, cols)), entries.T @ (entries + 2))
        assert_close(B.diag(a), entries.diagonal())
        assert_close(a.sum(0), entries.sum(0))
    assert_close(B.logdet(Dense(np.zeros((0, 0)))), 0.0)
    assert_close(solve(Woodbury(Diagonal([2, 4]), LowRank(np.ones((2, 0)))), [1, 1]), [0.5, 0.25])


def test_vectors():
    (a, entries), v = examples()["lopsided"], np.arange(5)
    for got, want in [(a @ v, entries @ v), (v @ a, v @ entries), (v @ a @ v, v @ entries @ v)]:
        assert not hasattr(got, "mat")
        assert_close(got, want)
    assert_close(solve(a, list(v)), np.linalg.solve(entries, v))
    # To LAB a vector is a column.
    assert_close(B.matmul(a, v) - v, (entries @ v - v)[:, None])
    assert_close(B.multiply(a, v), entries * v[:, None])
    assert_close(np.multiply(a, v), entries * v)
    with pytest.raises(ValueError, match="a row or a column"):
        a * v


KEYS = [
    *(1, -1, (1, 2), (2, 2), (..., 3), slice(1, 3), (slice(None, None, -2), slice(3, 1)), ()),
    *([0, 2, 0], (..., [1, 0], [1, 3]), (..., *np.ix_([0, 3], [3, 1, 1])), (None, 1, None), []),
    *((..., [0, 1], 2), (..., np.arange(5) > 2), (..., np.eye(5, dtype=bool)), ([1], ..., [2])),
    *((0, slice(2), [1, 2]), (..., [0, 1], None, [1, 2]), (..., np.uint8([4]), slice(2))),
]


@pytest.mark.parametrize("batch", [(), (3,)], ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_indexing(name, batch):
    a, entries = examples(5, batch)[name]
    for key in [*KEYS, 7, (..., -6), (0, 0, 0, 0), 0.5, (..., [True]), (..., [0, 1], [0, 1, 2])]:
        try:
            want = entries[key]
        except IndexError:
            with pytest.raises(IndexError):
                a[key]
        else:
            assert_close(a[key], want)


@pytest.mark.parametrize("name", NAMES)
def test_pickling_leaves_out_the_factor(name):
    a, entries = examples(5, (2,))[name]
    before = pickle.dumps(a)
    if name in DEFINITE:
        B.logdet(a)
    assert pickle.dumps(a) == before
    assert b"matrix._" not in before
    for copy in (pickle.loads(before), deepcopy(a)):
        assert type(copy) is type(a)
        assert_close(copy, entries)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_precision_follows_the_arrays(dtype):
    x = np.linspace(0, 1, 6, dtype=dtype)
    a = 2 * LowRank(x[:, None]) + 1 + Diagonal(1 + x) + Zero(dtype, 6, 6)
    for result in (a, dense(a), B.logdet(a), solve(a, x), B.cholesky(a), a[0]):
        assert result.dtype == dtype
    assert solve(a, x.astype(float)).dtype == (Dense(np.eye(2, dtype=int)) * 2).dtype == np.float64


def test_a_million_points_take_linear_memory():
    n, rng = 10**6, np.random.default_rng(0)
    x, y = rng.normal(size=(n, 1)), rng.normal(size=n)
    tracemalloc.start()
    a = 2 * LowRank(x) + 1 + 0.1 * Diagonal(np.ones(n))
    solution, logdet = solve(a, y), B.logdet(a)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 8 * n
    u = np.hstack([np.sqrt(2) * x, np.ones((n, 1))])
    assert_close(0.1 * solution + u @ (u.T @ solution), y, 1e-8)
    assert_close(logdet, n * np.log(0.1) + np.linalg.slogdet(np.eye(2) + 10 * u.T @ u)[1], 1e-12)
    assert_close(a[-1, -2:], u[-2:] @ u[-1] + [0, 0.1])
    with pytest.raises(MemoryError, match="every entry"):
        np.asarray(a)


def test_woodbury_is_accurate_with_little_noise_and_offset_points():
    x = 1e4 + np.linspace(0, 1, 12)[:, None]
    y = 3 * x[:, 0] + np.sin(np.arange(12))
    a = LowRank(x) + 1 + Diagonal(np.full(12, 1e-8))
    with mpmath.workdps(60):
        exact = mpmath.matrix(x) * mpmath.matrix(x).T + mpmath.ones(12) + 1e-8 * mpmath.eye(12)
        want, logdet = mpmath.lu_solve(exact, mpmath.matrix(y)), mpmath.log(mpmath.det(exact))
    assert_close(solve(a, y), [float(value) for value in want])
    assert_close(B.logdet(a), float(logdet), 1e-12)


@pytest.mark.parametrize("weights", [[0.0, 1.0], [-0.01, 2.0], [0.0, 0.0], [-5.0, 1.0]])
@pytest.mark.parametrize("least", [1.0, 0.0, -0.5])
def test_woodbury_takes_any_signs(weights, least):
    u, noise = np.random.default_rng(0).normal(size=(3, 6, 2)), np.array([least, 1, 1, 2, 2, 3])
    a = Woodbury(Diagonal(noise), LowRank(u, middle=Diagonal(weights)))
    entries = np.diag(noise) + u * weights @ t(u)
    if least or any(weights):
        assert_close(solve(a, noise), np.linalg.inv(entries) @ noise)
    if np.linalg.eigvalsh(entries).min() > 0:
        assert_close(B.logdet(a), np.linalg.slogdet(entries)[1])
    elif np.linalg.eigvalsh(entries).min() < -1e-9:
        with pytest.raises(ValueError, match="not positive definite"):
            B.logdet(a)


@pytest.mark.parametrize("n", [4, 100])
def test_the_factor_is_kept_until_the_entries_change(n):
    entries = np.eye(n) + 1
    a = Dense(entries)
    B.logdet(a)
    root = B.cholesky(a).mat
    assert B.cholesky(a).mat is root
    root *= 2
    assert_close(B.logdet(a), np.log(n + 1))
    entries += np.eye(n)
    assert_close(B.logdet(a), np.linalg.slogdet(entries)[1])
    entries[1, 2] = entries[2, 1] = 0
    assert_close(B.logdet(a), np.linalg.slogdet(entries)[1])


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, strided, np.flipud])
def test_a_write_to_any_entry_of_a_long_matrix_is_noticed(layout):
    rng = np.random.default_rng(0)
    noise, u = layout(rng.uniform(1, 2, 70_001)), layout(rng.normal(size=(70_001, 2)))
    a = Woodbury(Diagonal(noise), LowRank(u))
    for array, index in [(noise, 1), (u, (35_003, 1)), (u, (-1, -1))]:
        B.logdet(a)
        array[index] = 50
        inner = np.eye(2) + u.T / noise @ u
        assert_close(B.logdet(a), np.log(noise).sum() + np.linalg.slogdet(inner)[1], 1e-12)


@pytest.mark.parametrize("scale", [1e-20, 1.0, 1e12])
def test_jitter_is_the_least_that_works_and_is_reported(scale):
    with warnings.catch_warnings(action="error"):
        assert_close(B.logdet(Dense(scale * np.diag([1, 1e-14]))), np.log(scale**2 * 1e-14))
    with pytest.warns(JitterWarning, match="1e-12 times its mean") as caught:
        found = logdet(Dense(np.full((2, 2), 0.1 * scale)))
    assert found == pytest.approx(np.log((0.1 * scale) ** 2 * 2e-12), abs=1e-3)
    assert caught[0].filename == __file__


def test_jitter_follows_labs_settings(monkeypatch):
    ones = Dense(np.ones((2, 2)))
    monkeypatch.setattr(B, "epsilon", 1e-3)
    assert_close(B.logdet(ones), np.log(2.001e-3))
    short = Dense(np.ones((2, 2)) - 0.05 * np.eye(2))
    with pytest.raises(np.linalg.LinAlgError):
        B.cholesky(short)
    monkeypatch.setattr(B, "cholesky_retry_factor", 100)
    assert_close(B.logdet(short), np.log(2.05 * 0.05))


EYE, TALL = np.eye(3), np.ones((3, 2))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Dense(EYE) + Diagonal([1, 2]), ValueError, r"\(3, 3\) and \(2, 2\)"),
        (lambda: Dense(TALL) @ Dense(TALL), ValueError, "cannot multiply"),
        (lambda: Dense([EYE] * 2) + Dense([EYE] * 3), ValueError, "batches"),
        (lambda: Dense([EYE] * 2) + Zero(float, 3, 3, 3), ValueError, "batches"),
        (lambda: whiten(-EYE, EYE), ValueError, "not positive definite"),
        (lambda: whiten(Diagonal([1, -1, 1]), EYE), ValueError, "not positive definite"),
        (lambda: whiten(Zero(float, 3, 3), EYE), ValueError, "not positive definite"),
        (lambda: whiten(EYE + np.tri(3), EYE), ValueError, "not symmetric"),
        (lambda: whiten(EYE * np.nan, EYE), ValueError, "NaN"),
        (lambda: whiten(TALL, EYE), ValueError, "square"),
        (lambda: whiten(EYE, TALL.T), ValueError, "3 rows"),
        (lambda: solve(LowRank(TALL), EYE), ValueError, "singular"),
        (lambda: solve(np.ones((3, 3)), EYE), ValueError, "singular"),
        (lambda: Diagonal([1, 2]) / 0, ValueError, "divided by zero"),
        (lambda: Dense(EYE) + "a", TypeError, "real numbers"),
        (lambda: Dense(EYE * 1j) @ EYE, TypeError, "real numbers"),
        (lambda: Diagonal(1.0), ValueError, "diag must be a vector"),
        (lambda: LowRank(TALL, EYE), ValueError, "2 and 3 columns"),
        (lambda: LowRank(TALL, middle=EYE), ValueError, r"shape \(2, 2\)"),
        (lambda: Woodbury(EYE, LowRank(TALL)), TypeError, "a Diagonal and a LowRank"),
        (lambda: Woodbury(Diagonal([1]), LowRank(TALL)), ValueError, "one shape"),
        (lambda: Constant(1, -1, 2), ValueError, "rows"),
        (lambda: Zero(float, 3), ValueError, "rows and columns"),
        (lambda: Dense(EYE).sum(2), ValueError, "axis"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("tiny", [1e-12, 1e-16, 1e-24, 1e-30])
@pytest.mark.parametrize("rank", [1, 3])
def test_one_tiny_entry_in_the_diagonal_term_costs_no_digits(dtype, tiny, rank):
    rng = np.random.default_rng(0)
    left, b = rng.normal(size=(100, rank)).astype(dtype), rng.normal(size=100).astype(dtype)
    noise = np.array([tiny, *rng.uniform(0.5, 1, 99)], dtype)
    # The whole matrix is well conditioned, so LAPACK is right in float64.
    entries = np.diag(noise) + left.astype(float) @ left.T
    inverse, tolerance = np.linalg.inv(entries), 1e-10 if dtype == np.float64 else 1e-4
    a = Diagonal(noise) + LowRank(left)
    assert_close(B.logdet(a), np.linalg.slogdet(entries)[1], tolerance)
    assert_close(B.iqf_diag(a, b)[0], b @ inverse @ b, tolerance)
    assert_close(B.pd_inv(a), inverse, tolerance)
    for right in (None, left.copy()):
        assert_close(
            B.solve(Diagonal(noise) + LowRank(left, right), b), inverse @ b[:, None], tolerance
        )
        assert_close(B.inv(Diagonal(noise) + LowRank(left, right)), inverse, tolerance)
