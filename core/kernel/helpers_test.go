package kernel_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/kernel"
)

func randomMatrix(seed uint64, rows, cols int) *mat.Dense {
	random, a := rand.New(rand.NewPCG(seed, 0)), mat.NewDense(rows, cols, nil)
	a.Apply(func(int, int, float64) float64 { return random.NormFloat64() }, a)
	return a
}

func point(coordinates ...float64) *mat.Dense { return mat.NewDense(1, len(coordinates), coordinates) }

func dense(t *testing.T, k kernel.Kernel, x, y mat.Matrix) *mat.Dense {
	t.Helper()
	result, err := k.Pairwise(t.Context(), x, y)
	require.NoError(t, err)
	return mat.DenseCopyOf(result)
}

func requireClose(t *testing.T, want, got mat.Matrix, tolerance float64) {
	t.Helper()
	require.True(t, mat.EqualApprox(want, got, tolerance), "want\n%v\ngot\n%v", mat.Formatted(want), mat.Formatted(got))
}

// gaussian is a user's own EQ with a length scale.
type gaussian struct{ length float64 }

func (gaussian) String() string   { return "gaussian" }
func (gaussian) Stationary() bool { return true }
func (g gaussian) Eval(x, y []float64) float64 {
	return math.Exp(-math.Pow(floats.Distance(x, y, 2)/g.length, 2) / 2)
}

var (
	bend  = kernel.Func("bend", func(x []float64) []float64 { return []float64{math.Sin(x[0]), x[0] * x[1], x[1]} })
	sign  = kernel.Func("sign", func(x []float64) []float64 { return []float64{0.5 + math.Copysign(0.5, x[0])} })
	swell = kernel.Func("swell", func(x []float64) []float64 { return []float64{2 + math.Cos(x[0])} })
)

// examples are covariances on two columns.
func examples() []kernel.Kernel {
	eq, linear := kernel.EQ(), kernel.Linear()
	return []kernel.Kernel{
		eq, kernel.CEQ(1.5), kernel.RQ(0.7), kernel.Matern12(), kernel.Matern32(), kernel.Matern52(),
		linear, kernel.Delta(), kernel.Log(), kernel.Decaying(1.5, 0.5, 2), kernel.Constant(3), {},
		kernel.Matern12().Stretch(0.7), kernel.Log().Stretch(9, 20), kernel.Matern52().Stretch(0.5, 2).Variance(1),
		eq.Periodic(1.3).Stretch(2).Mul(kernel.RQ(2).Select(1)).Add(kernel.Delta().Scale(0.1)),
		linear.Shift(1, -2).Stretch(3).Scale(2).Add(kernel.Constant(0.5)).Add(kernel.Delta().Scale(0.3)),
		linear.Stretch(1.5).Add(kernel.Constant(2)).Pow(3),
		kernel.Matern52().Stretch(1.5, 0.7).Diff(1), kernel.Matern32().Stretch(2).Diff(0), kernel.RQ(3).Diff(0).Diff(1),
		eq.Stretch(1, 2, 3).Transform(bend).Stretch(1.5), kernel.TensorProduct(swell).Shift(0.3).Mul(eq),
		kernel.Matern(0.3), kernel.Matern(1).Stretch(2), kernel.Matern(2.2).Stretch(0.5, 2).Diff(0), kernel.Matern(40).Stretch(2),
		kernel.Polynomial(3, 0.5), kernel.Cosine(1.5, 4), kernel.Wiener().Stretch(2), kernel.Gibbs(swell).Stretch(2),
		kernel.SHO(2, 3), kernel.SHO(1.5, 0.5).Stretch(1, 2), kernel.SHO(1, 0.2).Diff(0),
		kernel.SpectralMixture([]float64{1, 2}, randomMatrix(2, 2, 2), point(0.2, 0.1).T()).Stretch(2),
		kernel.Wendland(0).Stretch(3), kernel.Wendland(2).Stretch(3, 2), kernel.Wendland(3).Stretch(4).Diff(1),
		kernel.ChangePoint(eq.Stretch(2), linear, 0.2, 3, -1),
		kernel.Coregion(randomMatrix(3, 2, 3), 0.5, 0.1).Transform(sign).Mul(eq),
		kernel.TensorProduct(bend).Stretch(2), kernel.Custom(gaussian{2}).Stretch(0.5, 1.5).Scale(2).Add(linear),
	}
}
