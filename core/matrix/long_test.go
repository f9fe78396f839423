package matrix_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core"
	"github.com/mercer-ml/mercer/core/matrix"
)

// Long matrices are computed in blocks of rows. Their entries come from At here.
func TestLongMatricesAgreeWithTheirEntries(t *testing.T) {
	const n = 4200
	rng := rand.New(rand.NewPCG(1, 2))
	u, v, y := random(rng, n, 5), random(rng, n, 5), random(rng, n, 2)
	offset := mat.DenseCopyOf(u)
	offset.Apply(func(_, _ int, x float64) float64 { return x + 30 }, u)
	for name, term := range map[string]*matrix.LowRank{
		"one round":  matrix.NewLowRank(u, nil, []float64{1, 2, 0, 4, 5}),
		"two rounds": matrix.NewLowRank(offset, nil, nil),
		"unmarked":   matrix.NewLowRank(u, mat.DenseCopyOf(u), nil),
		"lopsided":   matrix.NewLowRank(u, v, nil),
	} {
		a := matrix.NewWoodbury(noise(rng, n), term)
		x, err := matrix.Solve(a, y)
		require.NoError(t, err, name)
		square, err := matrix.MulElem(a, a)
		require.NoError(t, err, name)
		for _, i := range []int{0, 1000, n - 1} {
			row := mat.NewVecDense(n, mat.Row(nil, i, a))
			assert.InDelta(t, y.At(i, 1), mat.Dot(row, mat.NewVecDense(n, mat.Col(nil, 1, x))), 1e-7, name)
			assert.InEpsilon(t, a.At(i, 1000)*a.At(i, 1000), square.At(i, 1000), 1e-9, name)
		}
		if f, err := matrix.Factorize(a); name == "lopsided" {
			require.ErrorIs(t, err, matrix.ErrAsymmetric)
		} else if assert.NoError(t, err, name) {
			again, err := f.Solve(y)
			require.NoError(t, err, name)
			assert.True(t, mat.EqualApprox(x, again, 1e-7), name)
		}
	}
}

func TestLongMatricesReportTheFirstFault(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	diag := noise(rng, 5000)
	diag.SetDiag(4999, -1)
	_, err := matrix.Factorize(matrix.NewWoodbury(diag, matrix.NewLowRank(random(rng, 5000, 2), nil, nil)))
	require.ErrorIs(t, err, matrix.ErrIndefinite)
	assert.ErrorContains(t, err, "diagonal term")
}

func TestLongSolvesIgnoreTheNumberOfThreads(t *testing.T) {
	defer core.SetNumThreads(core.NumThreads())
	a, y := longSystem(100_000, 3)
	var solutions []mat.Matrix
	for _, threads := range []int{1, 3} {
		require.NoError(t, core.SetNumThreads(threads))
		x, err := matrix.Solve(a, y)
		require.NoError(t, err)
		solutions = append(solutions, x)
	}
	assert.True(t, mat.Equal(solutions[0], solutions[1]))
}

func TestAKnownCholeskyFactorIsUsed(t *testing.T) {
	var known mat.Cholesky
	require.True(t, known.Factorize(mat.NewSymDense(2, []float64{4, 2, 2, 10})))
	f, err := matrix.Factorize(&known)
	require.NoError(t, err)
	assert.InEpsilon(t, known.LogDet(), f.LogDet(), 1e-15)
	white, err := f.Whiten(mat.NewVecDense(2, []float64{2, 7}))
	require.NoError(t, err)
	assert.Equal(t, []float64{1, 2}, mat.Col(nil, 0, white))
}

func longSystem(n, rank int) (a, y mat.Matrix) {
	rng := rand.New(rand.NewPCG(1, 2))
	return matrix.NewWoodbury(noise(rng, n), matrix.NewLowRank(random(rng, n, rank), nil, nil)), random(rng, n, 1)
}

func BenchmarkSolveWoodbury(b *testing.B) {
	for _, size := range [][2]int{{100, 3}, {10_000, 10}, {1_000_000, 2}, {20_000, 200}} {
		a, y := longSystem(size[0], size[1])
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			for b.Loop() {
				_, err := matrix.Solve(a, y)
				require.NoError(b, err)
			}
		})
	}
}
