"""LAB's functions that put matrices together and take them apart, against NumPy and SciPy."""

import subprocess
import sys

import lab as B
import matrix
import numpy as np
import pytest
import scipy.linalg

from matrices.examples import DEFINITE, NAMES, assert_close, examples
from mercer.matrix import Constant, Dense, Diagonal, LowRank, Zero

EXAMPLES, BATCHES = examples(), examples(batch=(2,), seed=1)


@pytest.mark.parametrize("name", NAMES)
def test_blocks(name):
    a, x = EXAMPLES[name]
    for b, y in BATCHES.values():
        wide = np.broadcast_to(x, y.shape)
        assert_close(B.block([a, b], [b, x]), np.block([[wide, y], [y, wide]]))
        assert_close(B.block_diag(b, a, x)[1], scipy.linalg.block_diag(y[1], x, x))
        assert B.shape_batch_broadcast(x, a, b) == (2,)
        assert B.shape_broadcast(a, b) == (2, 5, 5)
    repeated = B.broadcast_batch_to(a, 3, 2)
    assert type(repeated) in (type(a), Dense)
    assert_close(repeated, np.broadcast_to(x, (3, 2, 5, 5)))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "at", [[3, 0, -1], (1, 1, 2), [True, False, False, True, True], []], ids=str
)
def test_submatrices(name, at):
    picked = np.arange(5)[list(at)]
    for a, x in (EXAMPLES[name], BATCHES[name]):
        assert_close(B.submatrix(a, at), x[..., picked[:, None], picked])


@pytest.mark.parametrize("name", [*DEFINITE, "constant", "zero", "outer", "gram"])
def test_roots(name):
    for a, x in (EXAMPLES[name], BATCHES[name]):
        root = np.asarray(B.root(a))
        assert_close(root, root.swapaxes(-1, -2))
        assert_close(root @ root, x)


def test_huge_matrices_keep_their_structure():
    n = 200_000
    d, zero = Diagonal(np.arange(1.0, n + 1)), Zero(float, n, n)
    for whole in (B.block([d, zero], [zero, 2 * d]), B.block_diag(d, 2 * d)):
        np.testing.assert_array_equal(whole.diag, np.r_[d.diag, 2 * d.diag])
    assert type(B.block([zero, zero])) is Zero
    half = B.submatrix(d + LowRank(d.diag[:, None]), np.arange(1, n, 2))
    assert_close(half[:2, :2], [[6, 8], [8, 20]])


def test_mistakes_are_named():
    a = Diagonal([1, 2])
    for call, message in [
        (lambda: B.block([a, Constant(1, 3, 2)]), "as many rows, got 2 and 3"),
        (lambda: B.block([a, a], [a]), "as many columns, got 4 and 2"),
        (lambda: B.block([a, Zero(float, 2, 3)], [Zero(float, 2, 2), a]), "as many columns"),
        (lambda: B.submatrix(a, [[0]]), "must be a vector"),
        (lambda: B.root(Dense([[1, 2], [2, 1]])), "not positive definite"),
        (lambda: B.broadcast_batch_to(Diagonal(np.ones((2, 2))), 1), "broadcasts to"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_the_matrix_package_keeps_its_own():
    theirs = matrix.Diagonal(np.ones(2))
    assert type(B.block_diag(theirs, theirs)) is type(B.block([theirs])) is matrix.Diagonal
    assert type(B.block_diag(theirs, Diagonal([1]))) is Diagonal


def test_without_the_matrix_package_and_then_with_it():
    script = """
import sys, lab as B
from mercer import Diagonal, Zero
a, zero = Diagonal([1, 4]), Zero(float, 2, 2)
for _ in range(2):
    parts = B.block([a, zero], [zero, a]), B.block_diag(a, a), B.root(a), B.submatrix(a, [1])
    print("matrix" in sys.modules, *(int(p.diag.sum()) for p in parts), B.shape_batch_broadcast(a))
    import matrix
"""
    found = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert found == "False 10 10 3 4 ()\nTrue 10 10 3 4 ()\n"


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.0.0", reason="has no copy=False")
@pytest.mark.parametrize("name", NAMES)
def test_an_array_without_a_copy_is_the_stored_one_or_refused(name):
    a = EXAMPLES[name][0]
    if isinstance(a, Dense):
        assert np.asarray(a, copy=False) is np.asarray(a, float, copy=False) is a.mat
    with pytest.raises(ValueError, match="copy"):
        np.asarray(a, np.float32 if isinstance(a, Dense) else None, copy=False)
