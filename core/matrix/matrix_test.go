package matrix_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/matrix"
)

func random(rng *rand.Rand, rows, cols int) *mat.Dense {
	a := mat.NewDense(rows, cols, nil)
	a.Apply(func(_, _ int, _ float64) float64 { return rng.NormFloat64() }, a)
	return a
}

func noise(rng *rand.Rand, n int) *mat.DiagDense {
	d := mat.NewDiagDense(n, nil)
	for i := range n {
		d.SetDiag(i, 1+rng.Float64())
	}
	return d
}

func examples(rng *rand.Rand, n int) map[string]mat.Matrix {
	triangle := func(kind mat.TriKind) mat.Matrix {
		a := random(rng, n, n)
		a.Add(a, matrix.NewConstant(4, n, n))
		return mat.NewTriDense(n, kind, a.RawMatrix().Data)
	}
	skewed := matrix.NewLowRank(random(rng, n, 2), random(rng, n, 2), nil)
	return map[string]mat.Matrix{
		"dense":      random(rng, n, n),
		"view":       random(rng, n+2, n+3).Slice(1, n+1, 2, n+2).T(),
		"symmetric":  mat.NewSymDense(n, random(rng, n, n).RawMatrix().Data),
		"lower":      triangle(mat.Lower),
		"upper":      triangle(mat.Upper),
		"diagonal":   noise(rng, n),
		"constant":   matrix.NewConstant(1.5, n, n),
		"zero":       matrix.NewZero(n, n),
		"low-rank":   matrix.NewLowRank(random(rng, n, 2), nil, []float64{2, -1}),
		"skewed":     skewed,
		"woodbury":   matrix.NewWoodbury(noise(rng, n), matrix.NewLowRank(random(rng, n, 3), nil, []float64{2, 0, -0.01})),
		"indefinite": matrix.NewWoodbury(noise(rng, n), matrix.NewLowRank(random(rng, n, 2), nil, []float64{2, -3})),
		"unequal":    matrix.NewWoodbury(noise(rng, n), skewed),
	}
}

func assertClose(t *testing.T, want, got mat.Matrix, label string) {
	t.Helper()
	assert.True(t, mat.EqualApprox(want, got, 1e-9), "%s:\nwant %v\ngot  %v", label, mat.Formatted(want), mat.Formatted(got))
}

func TestEveryPairAgreesWithGonum(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	operations := map[string]struct {
		ours   func(a, b mat.Matrix) (mat.Matrix, error)
		gonums func(out *mat.Dense, a, b mat.Matrix)
	}{
		"add": {matrix.Add, (*mat.Dense).Add}, "sub": {matrix.Sub, (*mat.Dense).Sub},
		"elem": {matrix.MulElem, (*mat.Dense).MulElem}, "mul": {matrix.Mul, (*mat.Dense).Mul},
	}
	for _, n := range []int{3, 10} {
		left, right := examples(rng, n), examples(rng, n)
		for first, a := range left {
			for second, b := range right {
				for name, operation := range operations {
					var want mat.Dense
					operation.gonums(&want, mat.DenseCopyOf(a), mat.DenseCopyOf(b))
					got, err := operation.ours(a, b)
					require.NoError(t, err)
					assertClose(t, &want, got, fmt.Sprint(name, " ", first, " ", second))
				}
				got, err := matrix.Solve(a, b)
				if first == "zero" || first == "constant" || first == "low-rank" || first == "skewed" {
					assert.ErrorContains(t, err, "singular")
					continue
				}
				var want mat.Dense
				require.NoError(t, err)
				require.NoError(t, want.Solve(mat.DenseCopyOf(a), mat.DenseCopyOf(b)))
				assertClose(t, &want, got, fmt.Sprint("solve ", first, " ", second))
			}
		}
	}
}

func TestReductionsAgreeWithGonum(t *testing.T) {
	for name, a := range examples(rand.New(rand.NewPCG(3, 4)), 6) {
		want := mat.DenseCopyOf(a)
		expanded, err := matrix.Expand(a)
		require.NoError(t, err)
		assertClose(t, want, expanded, name)
		assertClose(t, want.T(), a.T(), name)
		diag, _ := matrix.Diag(a)
		assertClose(t, want.DiagView(), mat.NewDiagDense(6, diag), name)
		trace, _ := matrix.Trace(a)
		assert.InDelta(t, want.Trace(), trace, 1e-12, name)
		sum, _ := matrix.Sum(a)
		assert.InDelta(t, mat.Sum(want), sum, 1e-12, name)
		scaled, _ := matrix.Scale(-2, a)
		want.Scale(-2, want)
		assertClose(t, want, scaled, name)
	}
}

func TestStructureIsKept(t *testing.T) {
	m := examples(rand.New(rand.NewPCG(5, 6)), 10)
	for _, c := range []struct {
		operation func(a, b mat.Matrix) (mat.Matrix, error)
		a, b, is  string
	}{
		{matrix.Add, "diagonal", "constant", "woodbury"},
		{matrix.Sub, "low-rank", "constant", "low-rank"},
		{matrix.MulElem, "dense", "diagonal", "diagonal"},
		{matrix.MulElem, "woodbury", "low-rank", "woodbury"},
		{matrix.Mul, "dense", "low-rank", "low-rank"},
		{matrix.Mul, "lower", "diagonal", "lower"},
		{matrix.Mul, "zero", "dense", "zero"},
		{matrix.Solve, "woodbury", "diagonal", "woodbury"},
	} {
		got, err := c.operation(m[c.a], m[c.b])
		require.NoError(t, err)
		assert.IsType(t, m[c.is], got, "%s, %s", c.a, c.b)
	}
}

func TestBadOperandsAreErrors(t *testing.T) {
	two, three := mat.NewDense(2, 2, nil), mat.NewDense(3, 3, nil)
	for message, a := range map[string]mat.Matrix{
		"do not broadcast": three,
		"nil or an empty":  matrix.NewLowRank(nil, nil, nil),
		"middle factor":    matrix.NewLowRank(two, nil, []float64{1}),
		"as many columns":  matrix.NewLowRank(two, three, nil),
		"diagonal term":    matrix.NewWoodbury(mat.NewDiagDense(3, nil), matrix.NewLowRank(two, nil, nil)),
	} {
		_, err := matrix.Add(two, a)
		assert.ErrorContains(t, err, message)
	}
	_, err := matrix.Expand(matrix.NewZero(1<<20, 1<<20))
	assert.ErrorContains(t, err, "memory")
}
