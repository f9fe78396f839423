package kernel_test

import (
	"context"
	"math"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/blas/blas32"
	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/kernel"
	"github.com/mercer-ml/mercer/core/matrix"
)

func TestKnownValues(t *testing.T) {
	for _, c := range []struct {
		k    kernel.Kernel
		x, y *mat.Dense
		want float64
	}{
		{kernel.EQ(), point(1e8, 1e8), point(1e8+1, 1e8), math.Exp(-0.5)},
		{kernel.Matern52(), point(1, 1), point(2, 2), 0.3172833639540438},
		{kernel.CEQ(8), point(0), point(5), math.Erfc(10) * math.Exp(-12.5)},
		{kernel.RQ(1e12), point(0), point(1), 0.6065306597127092},
		{kernel.Matern(1), point(0), point(math.Sqrt2), 2 * 0.13986588181652243}, // 2·K₁(2)
		{kernel.Matern32().Diff(0), point(4), point(4), 3},
		{kernel.EQ().DiffX(0), point(1), point(0), -math.Exp(-0.5)},
		{kernel.EQ().Periodic(1), point(1, 0), point(0, 1), 1},
		{kernel.DeltaWithin(0.5), point(0), point(0.4), 1},
	} {
		assert.InEpsilon(t, c.want, dense(t, c.k, c.x, c.y).At(0, 0), 1e-13, "%v", c.k)
	}
}

func TestResultsKeepStructure(t *testing.T) {
	x, noise := randomMatrix(1, 5, 2), kernel.Delta().Scale(2)
	for _, c := range []struct {
		k    kernel.Kernel
		want mat.Matrix
	}{
		{kernel.EQ().Add(noise), &mat.Dense{}},
		{noise, &mat.DiagDense{}},
		{kernel.Linear(), &matrix.LowRank{}},
		{kernel.Linear().Add(noise), &matrix.Woodbury{}},
		{kernel.Constant(2), &matrix.Constant{}},
		{kernel.Kernel{}, &matrix.Zero{}},
	} {
		changing := mat.DenseCopyOf(x)
		got, err := c.k.Pairwise(t.Context(), changing, changing)
		require.NoError(t, err)
		assert.IsType(t, c.want, got)
		changing.Zero()
		requireClose(t, dense(t, c.k, x, nil), got, 0)
	}
}

func TestAnyMatrixIsAnInput(t *testing.T) {
	wide := randomMatrix(1, 6, 5)
	for _, k := range []kernel.Kernel{kernel.EQ(), kernel.TensorProduct(swell), kernel.Custom(gaussian{1})} {
		for _, x := range []mat.Matrix{wide.T(), wide.Slice(1, 4, 2, 4), wide.ColView(3), wide.RowView(1).T(), mat.NewDiagDense(2, []float64{1, 2})} {
			requireClose(t, dense(t, k, mat.DenseCopyOf(x), nil), dense(t, k, x, nil), 0)
		}
	}
}

func TestPairwiseToMayOverwriteItsInput(t *testing.T) {
	k, x := kernel.EQ().Stretch(30), randomMatrix(1, 300, 300)
	want := dense(t, k, x, nil)
	require.NoError(t, k.PairwiseTo(t.Context(), x, x, nil))
	requireClose(t, want, x, 0)
}

func TestSinglePrecision(t *testing.T) {
	x := randomMatrix(1, 7, 2)
	single := blas32.General{Rows: 7, Cols: 2, Stride: 2}
	for k, v := range x.RawMatrix().Data {
		single.Data, x.RawMatrix().Data[k] = append(single.Data, float32(v)), float64(float32(v))
	}
	for _, k := range examples() {
		got, want := blas32.General{Rows: 7, Cols: 7, Stride: 7, Data: make([]float32, 49)}, dense(t, k, x, nil)
		require.NoError(t, k.PairwiseTo32(t.Context(), &got, &single, nil))
		assert.InDeltaSlice(t, want.RawMatrix().Data, got.Data, 1e-5*mat.Max(want), "%v", k)
	}
}

func TestInputGradientsForDenseAndLowRankCotangents(t *testing.T) {
	x, y := randomMatrix(1, 5, 2), randomMatrix(2, 5, 2)
	lowRank := matrix.NewLowRank(randomMatrix(3, 5, 2), randomMatrix(4, 5, 2), []float64{2, -1})
	cotangent := mat.DenseCopyOf(lowRank)
	for _, k := range examples() {
		want := fd.Gradient(nil, func(flat []float64) float64 {
			moved := dense(t, k, mat.NewDense(5, 2, flat[:10]), mat.NewDense(5, 2, flat[10:]))
			return floats.Dot(moved.RawMatrix().Data, cotangent.RawMatrix().Data)
		}, append(mat.DenseCopyOf(x).RawMatrix().Data, y.RawMatrix().Data...), &fd.Settings{Formula: fd.Central})
		byParam, err := k.Gradient(t.Context(), x, y, cotangent)
		require.NoError(t, err)
		for _, given := range []mat.Matrix{cotangent, lowRank} {
			got, err := k.InputGradient(t.Context(), x, y, given)
			require.NoError(t, err)
			assert.InDeltaSlice(t, want, append(got.X.RawMatrix().Data, got.Y.RawMatrix().Data...), 1e-5, "%v", k)
			assert.InDeltaSlice(t, byParam, got.Params, 1e-9, "%v", k)
		}
	}
}

func TestElwiseGradientIsThatOfTheDiagonal(t *testing.T) {
	x, y, cotangent := randomMatrix(1, 3, 2), randomMatrix(2, 3, 2), []float64{1, -2, 3}
	for _, k := range examples() {
		want, err := k.Gradient(t.Context(), x, y, mat.NewDiagDense(3, cotangent))
		require.NoError(t, err)
		got, err := k.ElwiseGradient(t.Context(), x, y, cotangent)
		require.NoError(t, err)
		assert.InDeltaSlice(t, want, got, 1e-9, "%v", k)
	}
}

func TestMeans(t *testing.T) {
	x := mat.NewDense(2, 2, []float64{9, 1, 9, 3})
	m := kernel.FunctionMean(swell).Stretch(2).Select(1).Pow(2).Diff(1).Sub(kernel.ConstantMean(4))
	values, err := m.Eval(t.Context(), x)
	require.NoError(t, err)
	assert.InDeltaSlice(t, []float64{-(2+math.Cos(0.5))*math.Sin(0.5) - 4, -(2+math.Cos(1.5))*math.Sin(1.5) - 4}, values, 1e-9)

	gradient, err := kernel.FunctionMean(swell).Shift(1).Scale(3).Gradient(t.Context(), point(2), []float64{5})
	require.NoError(t, err)
	assert.InDeltaSlice(t, []float64{15 * math.Sin(1), 5 * (2 + math.Cos(1))}, gradient, 1e-9)
}

func TestPosteriors(t *testing.T) {
	k, z, x, y := kernel.EQ(), randomMatrix(1, 4, 2), randomMatrix(2, 3, 2), []float64{1, 2, 3, 4}
	noisy := dense(t, k.Add(kernel.Delta().Scale(0.1)), z, nil)
	var solved, explained, covariance, mean mat.Dense
	require.NoError(t, solved.Solve(noisy, dense(t, k.DiffY(1), z, x)))
	explained.Mul(dense(t, k.DiffX(1), x, z), &solved)
	covariance.Sub(dense(t, k.Diff(1), x, nil), &explained)
	mean.Mul(solved.T(), mat.NewVecDense(4, y))

	requireClose(t, &explained, dense(t, kernel.Subspace(k, k, z, noisy).Diff(1), x, nil), 1e-12)
	requireClose(t, &covariance, dense(t, kernel.Posterior(k, k, k, z, noisy).Diff(1), x, nil), 1e-12)
	slopes, err := kernel.PosteriorMean(kernel.Mean{}, kernel.Mean{}, k, z, noisy, y).Diff(1).Eval(t.Context(), x)
	require.NoError(t, err)
	assert.InDeltaSlice(t, mean.RawMatrix().Data, slopes, 1e-12)

	variances, err := kernel.Posterior(k, k, k, z, dense(t, k, z, nil)).Elwise(t.Context(), z, nil)
	require.NoError(t, err)
	assert.GreaterOrEqual(t, floats.Min(variances), 0.0)
	assert.ErrorIs(t, kernel.Posterior(k, k, k, z, mat.NewDense(4, 4, nil)).Err(), matrix.ErrIndefinite)
}

func TestLongChainOfPosteriorsIsOnePosterior(t *testing.T) {
	const n = 25
	k, z, x := kernel.EQ(), randomMatrix(1, n, 2), randomMatrix(2, 3, 2)
	noisy := func(k kernel.Kernel, z mat.Matrix) *mat.Dense { return dense(t, k.Add(kernel.Delta()), z, nil) }
	whole := kernel.Posterior(k, k, k, z, noisy(k, z))
	for i := range n {
		next := z.Slice(i, i+1, 0, 2)
		k = kernel.Posterior(k, k, k, next, noisy(k, next))
	}
	requireClose(t, dense(t, whole, x, nil), dense(t, k, x, nil), 1e-12)
}

func second[T any](_ T, err error) error { return err }

func TestBadInputsAreErrors(t *testing.T) {
	ctx, k, x := t.Context(), kernel.EQ(), randomMatrix(1, 3, 2)
	ragged := kernel.Func("ragged", func(p []float64) []float64 { return make([]float64, int(p[0])) })
	huge := matrix.NewConstant(1, 1e7, 1)
	for message, err := range map[string]error{
		"x must be a matrix, got nil":         second(k.Pairwise(ctx, nil, nil)),
		"y must have at least one row":        second(k.Pairwise(ctx, x, &mat.Dense{})),
		"same number of columns, got 2 and 1": second(k.Pairwise(ctx, x, point(1))),
		"same number of points":               second(k.Elwise(ctx, x, randomMatrix(1, 2, 2))),
		"dst must be 3 × 3, got 1 × 1":        k.PairwiseTo(ctx, point(0), x, nil),
		"fits its data":                       k.PairwiseTo32(ctx, nil, &blas32.General{Rows: 2, Cols: 1, Stride: 1, Data: []float32{1}}, nil),
		"v must have a row for each of the 3": second(k.MatVec(ctx, x, nil, point(1))),
		"cotangent must be 3 × 3":             second(k.Gradient(ctx, x, nil, x)),
		"column 2 is out of range":            second(k.Select(2).Pairwise(ctx, x, nil)),
		"ragged must return equally many":     second(k.Transform(ragged).Pairwise(ctx, point(1, 2).T(), nil)),
		"bend must return 1 column":           second(kernel.FunctionMean(bend).Eval(ctx, x)),
		"GB of memory":                        second(k.Pairwise(ctx, huge, nil)),
	} {
		assert.ErrorContains(t, err, message)
	}
}

func TestCancelling(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := kernel.EQ().Pairwise(ctx, point(1), nil)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestConcurrentUse(t *testing.T) {
	k, x := kernel.Matern52().Transform(bend).Stretch(2, 5).Scale(3), randomMatrix(1, 40, 2)
	results := make([][]float64, 8)
	var group sync.WaitGroup
	for i := range results {
		group.Go(func() { results[i], _ = k.Gradient(t.Context(), x, nil, matrix.NewConstant(1, 40, 40)) })
	}
	group.Wait()
	for _, result := range results {
		require.Len(t, result, 3)
		assert.Equal(t, results[0], result)
	}
}
