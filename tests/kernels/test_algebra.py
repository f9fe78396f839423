"""Simplification, display, equality and the parts of an expression."""

import copy

import numpy as np
import pytest

import mercer as m
from kernels.examples import bend, swell
from mercer import EQ, RQ, Delta, Linear, Matern12, Matern32, TensorProductMean, dense

A, B, C = Matern32(), RQ(2), Linear()
MEAN = TensorProductMean(swell)


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        (A + B, "Matern32() + RQ(2)"),
        (A + A + A, "3 * Matern32()"),
        (1 + A, "1 + Matern32()"),
        (2.5 + A * C, "2.5 * 1 + Matern32() * Linear()"),
        (0 + A - 0, "Matern32()"),
        (A - 2 * B, "Matern32() - 2 * RQ(2)"),
        (A - (B + C), "Matern32() - (RQ(2) + Linear())"),
        (B - B, "0"),
        (0 * B, "0"),
        (1 * B, "RQ(2)"),
        (-A, "-1 * Matern32()"),
        ((2 * A) * (B * 3), "6 * Matern32() * RQ(2)"),
        (A / 4, "0.25 * Matern32()"),
        ((A + C) ** 2, "(Matern32() + Linear()) * (Matern32() + Linear())"),
        (A**0, "1"),
        (A.shift(3), "Matern32()"),
        (C.shift(3).shift(1), "Linear() shift 4"),
        (A.shift(3, 0.5), "Matern32() shift (3, 0.5)"),
        (A.stretch(2).stretch(3, 4), "Matern32() > (6, 8)"),
        ((A + C).stretch(np.array([1.0, 2])), "(Matern32() + Linear()) > [1. 2.]"),
        (2 * A.stretch(3), "2 * (Matern32() > 3)"),
        (A.select([2, 0]), "Matern32() : [2, 0]"),
        (A.select(None, 3), "Matern32() : (None, [3])"),
        (A.transform(bend, None), "Matern32() transform (bend, None)"),
        (A.diff(1), "d(1) Matern32()"),
        (A.diff(2, None), "d(2, None) Matern32()"),
        (A.periodic(), "Matern32() per 1"),
        (reversed(C), "Reversed(Linear())"),
        (reversed(reversed(C)), "Linear()"),
        (swell * A + bend, "swell * Matern32() + bend"),
        (m.param(1.0) * A, "1.0 * Matern32()"),
        (m.ChangePoint(A, C, 3), "ChangePoint(Matern32(), Linear(), 3, 1, 0)"),
        (MEAN + MEAN + 1, "2 * swell + 1"),
        (MEAN.shift(1).stretch(2) * swell, "((swell shift 1) > 2) * swell"),
        (m.OneMean().diff(0), "0"),
    ],
    ids=str,
)
def test_display(expression, text):
    assert str(expression) == repr(expression) == text


def test_formatter_sees_values_but_not_columns():
    k = 1.23456 * RQ(0.98765).stretch(2).select([1]).diff(1)
    assert k.display(lambda v: f"{v:.1f}") == "1.2 * (d(1) ((RQ(1.0) > 2.0) : [1]))"


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (A + B + C, C + (A + B)),
        (A * B * C, B * (C * A)),
        (A + B + A, B + 2 * A),
        (A * (B + C), C * A + A * B),
        ((A + B).stretch(2), (B + A).stretch(2.0)),
        (m.Exp(), Matern12()),
        (A.stretch([1, 2]), A.stretch(np.array([1.0, 2.0]))),
        (A.transform(bend) + swell, swell + A.transform(bend)),
        (MEAN * 2 + 1, 1 + MEAN + MEAN),
    ],
    ids=str,
)
def test_equal_expressions_hash_alike(left, right):
    assert left == right
    assert hash(left) == hash(right)


def test_different_expressions_differ():
    kernels = [
        *(A, B, RQ(3), 2 * A, A + B, A * B, A * A, A.stretch(2), A.stretch(2, 3), A.stretch(3, 2)),
        *(A.select([0, 1]), A.select([1, 0]), A.transform(bend), A.transform(swell), Delta()),
        *(Delta(0.1), A.diff(0), A.diff(0, None), m.OneKernel(), m.OneMean(), m.Matern(1), 1, None),
    ]
    for i, left in enumerate(kernels):
        assert [left == right for right in kernels] == [j == i for j in range(len(kernels))]


def test_stationarity():
    assert all(
        k.stationary
        for k in (A + 1, A * B, 2 * Delta(), A.stretch([1, 2]).select([0, 1]), A.periodic(2))
    )
    assert not any(
        k.stationary
        for k in (A + C, A.stretch(1, 2), A.transform(bend), A.stretch([1, 2]).periodic(1))
    )


def test_terms_factors_and_wrapped_parts():
    k = A + 3 * B * C + 2
    assert (k.num_terms, k.num_factors, A.num_terms) == (3, 1, 1)
    assert [k.term(i) for i in range(3)] == [A, 3 * B * C, 2 * m.OneKernel()]
    assert [k.term(1).factor(i) for i in range(k.term(1).num_factors)] == [3, B, C]
    assert k.factor(0) is k
    assert A.periodic(2)[0] is A and reversed(C)[0] is C and (A + B)[1] is B
    for missing in (lambda: k.term(3), lambda: A.factor(1), lambda: A[0]):
        with pytest.raises(IndexError):
            missing()


def test_results_have_the_classes_and_attributes_of_their_operations():
    for built, kind, attribute, value in [
        (2 * A, m.ScaledKernel, "scale", 2),
        (A.stretch(2, 3), m.StretchedKernel, "stretches", (2, 3)),
        (C.shift(1).shift(2), m.ShiftedKernel, "shifts", (3,)),
        (A.select([1], None), m.SelectedKernel, "dims", ([1], None)),
        (reversed(A.transform(bend, None)), m.InputTransformedKernel, "fs", (None, bend)),
        (A.diff(None, 1), m.DerivativeKernel, "derivs", (None, 1)),
        (A.periodic(0.5), m.PeriodicKernel, "period", 0.5),
        (MEAN.stretch(2), m.StretchedMean, "stretches", (2,)),
        (m.ScaledKernel(A, 1), m.ScaledKernel, "scale", 1),
        (B, RQ, "alpha", 2),
    ]:
        assert type(built) is kind
        assert getattr(built, attribute) == value
    assert type(A + B) is type(m.SumKernel(A, A)) is m.SumKernel
    assert type(A - A) is m.ZeroKernel and type(MEAN * MEAN) is m.ProductMean


def test_numpy_numbers_scale_from_either_side():
    for scale in (np.float64(2), np.int32(2), np.array(2.0), np.array([2.0])):
        assert scale * A == A * scale == 2 * A
        assert scale + A == A + 2


def test_later_changes_to_a_vector_do_not_reach_the_kernel():
    lengths = np.array([1.0, 2.0])
    k = EQ().stretch(lengths)
    lengths[:] = 9
    assert dense(k([[0, 0]], [[1, 2]])).item() == pytest.approx(np.exp(-1))
    with pytest.raises(ValueError, match="read-only"):
        k.stretches[0][0] = 5


def test_params_come_from_the_inside_out_and_can_be_tied():
    length = m.param(3, bounds=(1, None))
    k = 2 * RQ(m.fixed(0.5)).stretch(length) + C.shift([1, -1]).stretch(length)
    assert [(p.name, p.values.tolist(), p.positive, p.fixed, p.bounds[0]) for p in k.params] == [
        ("alpha", [0.5], True, True, -np.inf),
        ("stretch", [3], True, False, 1),
        ("scale", [2], True, False, -np.inf),
        ("shift", [1, -1], False, False, -np.inf),
    ]
    changed = k.with_values([4, 5, 1, 6, 7])
    assert changed == RQ(4).stretch(5) + C.shift([6, 7]).stretch(5)
    assert len(changed.params) == 4
    with pytest.raises(ValueError, match="bounds"):
        k.with_values([4, 0.5, 1, 6, 7])


def test_long_sums():
    k = sum(EQ().stretch(1 + i / 1000) for i in range(10_000))
    assert k.num_terms == 10_000 and k.term(-1) == EQ().stretch(10.999)
    wanted = np.exp(-0.5 / (1 + np.arange(10_000) / 1000) ** 2).sum()
    np.testing.assert_allclose(dense(k([0, 1])), [[10_000, wanted], [wanted, 10_000]], rtol=1e-13)
    assert str(k).count("EQ") == 10_000
    assert copy.deepcopy(k) == k


def nest(times, step):
    k = EQ()
    for _ in range(times):
        k = step(k)
    return k


def test_deep_nesting_works_up_to_its_limit():
    k = nest(499, lambda k: (k + 1).select([0]))
    assert dense(k([0.0])).item() == 500
    with pytest.raises(ValueError, match="nested at most 1000"):
        nest(2000, lambda k: k.select([0]))
    with pytest.raises(ValueError, match="at most 1000000 parts"):
        nest(100, lambda k: k * k)
    with pytest.raises(ValueError, match="at most 12 derivatives"):
        nest(100, lambda k: k.diff(0))


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: EQ().stretch(0), ValueError, "stretch must be finite and not zero, got 0"),
        (lambda: RQ(-1), ValueError, "alpha must be finite and positive, got -1"),
        (lambda: A * np.nan, ValueError, "scale must be finite"),
        (lambda: A * 10**400, ValueError, "scale must be within the range"),
        (lambda: A / 0, ValueError, "divisor"),
        (lambda: A.periodic(-1), ValueError, "period"),
        (lambda: 2 * EQ() * Linear, TypeError, r"write Linear\(\)"),
        (lambda: A + MEAN, TypeError, "cannot combine a kernel with a mean"),
        (lambda: A / B, TypeError, "divisor must hold real numbers, got RQ"),
        (lambda: A * "2", TypeError, "scale must hold real numbers, got str"),
        (lambda: A * 1j, TypeError, "real numbers"),
        (lambda: A * [1, 2], ValueError, "scale must be one number, got 2"),
        (lambda: A**0.5, TypeError, "must be an integer, got float"),
        (lambda: A**-1, ValueError, "power"),
        (lambda: A.stretch(np.ones((2, 2))), ValueError, r"stretch .* shape \(2, 2\)"),
        (lambda: A.stretch([]), ValueError, "empty"),
        (lambda: A.stretch(), TypeError, "one argument"),
        (lambda: MEAN.stretch(1, 2), TypeError, "got 2 on a mean"),
        (lambda: A.select([0.5]), TypeError, "integers"),
        (lambda: A.select([True, False]), TypeError, "integers"),
        (lambda: A.transform(3), TypeError, "function, got int"),
        (lambda: Matern12().diff(0), ValueError, r"Matern12\(\) cannot be differentiated"),
        (lambda: (C + A.stretch(2)).diff(0).diff(0), ValueError, "Matern32"),
        (lambda: (A + Delta()).diff(None, 0), ValueError, "Delta"),
        (lambda: m.DecayingKernel(1, 0), ValueError, "beta"),
        (lambda: m.Matern(0), ValueError, "nu"),
        (lambda: m.Matern(m.param(1)), TypeError, "nu is never fitted"),
        (lambda: m.Polynomial(0), ValueError, "degree must be from 1"),
        (lambda: m.Wendland(4), ValueError, "q must be from 0 to 3"),
        (lambda: m.SpectralMixture([1, 2], [1, 2, 3, 4], [1, 1]), ValueError, "2 rows"),
        (lambda: m.Coregion([1, 2, 3], [1, 2]), ValueError, "each of the 3 outputs"),
        (lambda: m.ChangePoint(A, 1, 0), TypeError, "must be a kernel, got int"),
        (lambda: m.param(5, bounds=(0, 1)), ValueError, "within its bounds"),
    ],
)
def test_bad_arguments_are_named(build, error, message):
    with pytest.raises(error, match=message):
        build()


def test_rough_kernel_may_sit_beside_a_derivative():
    k = (EQ().select([0]) * Matern12().select([1])).diff(0)
    assert dense(k([[0, 0]], [[0, 2]])).item() == pytest.approx(np.exp(-2))
