package solver_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

// randomKernel builds from a pool, so that parts and their parameters are shared.
func randomKernel(random *rand.Rand) kernel.Kernel {
	pool := []kernel.Kernel{kernel.EQ().Variance(2), kernel.Linear(), kernel.Constant(3), kernel.Delta().Scale(0.1)}
	for range 6 {
		a, b, c := pool[random.IntN(len(pool))], pool[len(pool)-1], 0.5+random.Float64()
		pool = append(pool, []kernel.Kernel{
			a.Add(b), b.Add(a), a.Mul(b), b.Scale(c), b.Stretch(c), b.Shift(c), b.Periodic(c), b.Select(0),
			kernel.ChangePoint(a, b, 0, c, 0),
		}[random.IntN(9)])
	}
	return pool[len(pool)-1]
}

// At distinct points, the parts of a kernel and their gradients add up to its own.
func TestPartsAddUp(t *testing.T) {
	const n = 5
	for seed := range uint64(60) {
		ctx, random := t.Context(), solver.NewRandom(seed)
		k, x, cotangent := randomKernel(random), solver.Normals(random, n, 1), solver.Normals(random, n, n)
		want, got := mat.DenseCopyOf(fault.Must(k.Pairwise(ctx, x, nil))), mat.NewDense(n, n, nil)
		gradient, diagonal := make([]float64, solver.NumValues(k)), make([]float64, n)

		smooth, white := solver.SplitNoise(k)
		for i, variance := range solver.Variances(ctx, white.Kernel, x) {
			got.Set(i, i, variance)
			diagonal[i] = cotangent.At(i, i)
		}
		white.AddGradient(gradient, fault.Must(white.ElwiseGradient(ctx, x, nil, diagonal)))

		terms, rest := solver.SplitLowRank(ctx, smooth.Kernel, x)
		bySmooth := make([]float64, solver.NumValues(smooth.Kernel))
		for _, part := range append(terms, rest) {
			part.AddGradient(bySmooth, fault.Must(part.Gradient(ctx, x, nil, cotangent)))
		}
		smooth.AddGradient(gradient, bySmooth)
		got.Add(got, fault.Must(rest.Pairwise(ctx, x, nil)))
		if len(terms) > 0 {
			features, gram := solver.BasisOf(terms).Features(ctx, x), new(mat.Dense)
			gram.Mul(features, features.T())
			got.Add(got, gram)
		}
		require.True(t, mat.EqualApprox(want, got, 1e-12), "%v", k)
		assert.True(t, floats.EqualApprox(fault.Must(k.Gradient(ctx, x, nil, cotangent)), gradient, 1e-10), "%v", k)
	}
}
