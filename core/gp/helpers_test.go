package gp_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/gp"
	"github.com/mercer-ml/mercer/core/kernel"
)

// observations returns n points of the given width, and a noisy wave at them.
func observations(n, width int) (*mat.Dense, []float64) {
	random := rand.New(rand.NewPCG(uint64(n), uint64(width)))
	x, y := mat.NewDense(n, width, nil), make([]float64, n)
	x.Apply(func(_, _ int, _ float64) float64 { return 4*random.Float64() - 2 }, x)
	for i := range y {
		y[i] = math.Sin(2*x.At(i, 0)) + math.Cos(floats.Sum(x.RawRowView(i))) + 0.1*random.NormFloat64()
	}
	return x, y
}

// models are for 60 points of two columns.
var models = map[string]gp.GP{
	"dense": {
		Kernel: kernel.Matern52().Stretch(0.8, 1.7).Scale(2).Add(kernel.RQ(0.7)),
		Mean:   kernel.ConstantMean(0.4), Noise: gp.Noise{Variance: 0.05},
	},
	"noise for each point": {
		Kernel: kernel.EQ().Stretch(0.6), Noise: gp.Noise{PerPoint: floats.Span(make([]float64, 60), 0.02, 0.2)},
	},
	"structured": {
		Kernel: kernel.Linear().Scale(0.5).Add(kernel.Constant(2)).Add(kernel.Delta().Scale(0.1)),
		Mean:   kernel.ConstantMean(-1), Noise: gp.Noise{Variance: 0.05},
	},
	"structured, with a negative weight": {
		Kernel: kernel.Linear().Add(kernel.Linear().Select(0).Scale(-0.5)), Noise: gp.Noise{Variance: 0.05},
	},
	"function": {
		Kernel: kernel.EQ().Stretch(0.7).Transform(kernel.Func("squash", func(x []float64) []float64 {
			return []float64{math.Tanh(x[0]), x[1], x[0] * x[1]}
		})).Stretch(2),
		Noise: gp.Noise{Variance: 0.1},
	},
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func covariance(t *testing.T, k kernel.Kernel, x, y mat.Matrix) *mat.Dense {
	return mat.DenseCopyOf(must(k.Pairwise(t.Context(), x, y)))
}

func diagonal(a *mat.Dense) []float64 {
	n, _ := a.Dims()
	entries := make([]float64, n)
	for i := range entries {
		entries[i] = a.At(i, i)
	}
	return entries
}

func requireClose(t *testing.T, want, got mat.Matrix, tolerance float64) {
	t.Helper()
	require.True(t, mat.EqualApprox(want, got, tolerance), "want\n%v\ngot\n%v", mat.Formatted(want), mat.Formatted(got))
}
