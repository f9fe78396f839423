package matrix_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/matrix"
)

func TestFactorAgreesWithGonum(t *testing.T) {
	const n = 7
	rng := rand.New(rand.NewPCG(7, 8))
	u, gap := random(rng, n, 3), noise(rng, n)
	gap.SetDiag(2, 0)
	var gram mat.SymDense
	gram.SymOuterK(1, random(rng, n, 2*n))
	for name, a := range map[string]mat.Matrix{
		"symmetric": &gram,
		"dense":     mat.DenseCopyOf(&gram),
		"diagonal":  noise(rng, n),
		"woodbury":  matrix.NewWoodbury(noise(rng, n), matrix.NewLowRank(u, nil, []float64{2, 0, -0.01})),
		"copied":    matrix.NewWoodbury(noise(rng, n), matrix.NewLowRank(u, mat.DenseCopyOf(u), nil)),
		"gap":       matrix.NewWoodbury(gap, matrix.NewLowRank(u, nil, nil)),
		"wide":      matrix.NewLowRank(random(rng, n, 2*n), nil, nil),
	} {
		f, err := matrix.Factorize(a)
		require.NoError(t, err, name)
		logDet, _ := mat.LogDet(a)
		assert.InDelta(t, logDet, f.LogDet(), 1e-11, name)
		var inverse mat.Dense
		require.NoError(t, inverse.Inverse(a))
		assertClose(t, &inverse, f.Inverse(), name)
		for _, b := range examples(rng, n) {
			var want, form, square mat.Dense
			require.NoError(t, want.Solve(mat.DenseCopyOf(a), mat.DenseCopyOf(b)))
			got, err := f.Solve(b)
			require.NoError(t, err)
			assertClose(t, &want, got, name)

			white, err := f.Whiten(b)
			require.NoError(t, err)
			form.Mul(b.T(), &want)
			square.Mul(white.T(), white)
			assertClose(t, &form, &square, name)
		}
	}
}

// For noise·I + c·11ᵀ, the ones are an eigenvector and all else has the eigenvalue noise.
func TestWoodburyIsAccurateWhenBadlyScaled(t *testing.T) {
	const n, level, c = 100_000, 1e-10, 1e6
	diag, u, ones := mat.NewDiagDense(n, nil), mat.NewDense(n, 2, nil), mat.NewVecDense(n, nil)
	for i := range n {
		diag.SetDiag(i, level)
		u.SetRow(i, []float64{1, 1})
		ones.SetVec(i, 1)
	}
	f, err := matrix.Factorize(matrix.NewWoodbury(diag, matrix.NewLowRank(u, nil, []float64{c / 4, 3 * c / 4})))
	require.NoError(t, err)
	assert.InEpsilon(t, (n-1)*math.Log(level)+math.Log(level+n*c), f.LogDet(), 1e-13)
	x, err := f.Solve(ones)
	require.NoError(t, err)
	assert.InEpsilon(t, n/(level+n*c), mat.Sum(x), 1e-6)
}

func TestLeastJitter(t *testing.T) {
	for _, a := range []mat.Matrix{mat.NewDense(2, 2, []float64{4, 4, 4, 4}), matrix.NewConstant(4, 5, 5)} {
		_, err := matrix.Factorize(a)
		require.ErrorIs(t, err, matrix.ErrIndefinite)
		f, err := matrix.FactorizeWithJitter(a)
		require.NoError(t, err)
		assert.InEpsilon(t, 4e-12, f.Jitter(), 1e-9)
	}
	f, err := matrix.FactorizeWithJitter(mat.NewDense(2, 2, []float64{2, 1, 1, 2}))
	require.NoError(t, err)
	assert.Zero(t, f.Jitter())
}

func TestFactorizeNamesTheFault(t *testing.T) {
	m := examples(rand.New(rand.NewPCG(9, 10)), 6)
	for _, c := range []struct {
		a    mat.Matrix
		want error
	}{
		{m["dense"], matrix.ErrAsymmetric},
		{m["unequal"], matrix.ErrAsymmetric},
		{m["indefinite"], matrix.ErrIndefinite},
		{m["zero"], matrix.ErrIndefinite},
		{mat.NewDiagDense(2, []float64{1, -1}), matrix.ErrIndefinite},
		{mat.NewDense(2, 2, []float64{1, 2, 2, 1}), matrix.ErrIndefinite},
		{mat.NewDense(2, 2, []float64{1, 0, 0, math.NaN()}), matrix.ErrNotFinite},
	} {
		_, err := matrix.FactorizeWithJitter(c.a)
		assert.ErrorIs(t, err, c.want)
	}
	_, err := matrix.Factorize(mat.NewDense(2, 3, nil))
	assert.ErrorContains(t, err, "square")
}
