package algebra_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/algebra/algebratest"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
)

type example = algebratest.Example

func values(t *testing.T, n *algebra.Node, x, y *mat.Dense) mat.Matrix {
	return evaluate.Of(n).Tree(false).Pairwise(t.Context(), evaluate.PairOf(x, y))
}

func TestSimplificationKeepsValues(t *testing.T) {
	algebratest.Each(500, 4, func(e example, random *rand.Rand) {
		x, y := algebratest.Points(random, 3), algebratest.Points(random, 2)
		require.True(t, mat.EqualApprox(e.Matrix(x, y), values(t, e.Node, x, y), 1e-10), "%v", e.Node)
	})
}

func TestTraitsAreTrue(t *testing.T) {
	claims := 0
	algebratest.Each(500, 3, func(e example, random *rand.Rand) {
		x, y := []float64{random.Float64(), -0.3}, []float64{0.4, random.Float64()}
		for trait, other := range map[algebra.Traits]float64{
			algebra.Symmetric:  e.Value(y, x),
			algebra.Stationary: e.Value([]float64{x[0] + 1, x[1] + 2}, []float64{y[0] + 1, y[1] + 2}),
			algebra.Isotropic:  e.Value([]float64{-x[1], x[0]}, []float64{-y[1], y[0]}),
		} {
			if e.Node.Has(trait) {
				claims++
				require.InDelta(t, e.Value(x, y), other, 1e-10, "%v has trait %d", e.Node, trait)
			}
		}
	})
	assert.Greater(t, claims, 300)
}

func TestEqualityIgnoresOrderAndNothingElse(t *testing.T) {
	add, multiply := algebra.Add, algebra.Multiply
	algebratest.Each(300, 2, func(e example, random *rand.Rand) {
		other := algebratest.Random(random, 2)
		a, b, c := e.Node, other.Node, algebratest.Random(random, 2).Node
		left, right := multiply(a, add(b, c)), add(multiply(c, a), multiply(a, b))
		require.True(t, algebra.Equal(left, right), "%v and %v", left, right)
		require.Equal(t, left.Hash(), right.Hash())
		require.False(t, algebra.Equal(left, add(right, algebratest.Leaf("EQ"))))
		if x, y := []float64{0.3, -1}, []float64{0.5, 0.2}; algebra.Equal(a, b) {
			require.InDelta(t, e.Value(x, y), other.Value(x, y), 1e-10, "%v and %v", a, b)
		}
	})
}

func TestDerivativesMatchDifferences(t *testing.T) {
	algebratest.Each(150, 3, func(e example, random *rand.Rand) {
		x, y := algebratest.Points(random, 1), algebratest.Points(random, 1)
		moved := func(v []float64) float64 {
			return e.Value([]float64{x.At(0, 0) + v[0], x.At(0, 1)}, []float64{y.At(0, 0), y.At(0, 1) + v[1]})
		}
		var hessian mat.SymDense
		fd.Hessian(&hessian, moved, []float64{0, 0}, &fd.Settings{Formula: fd.Central, Step: 1e-4})
		found := values(t, algebra.Derivative.Of(e.Node, algebra.Int(0), algebra.Int(1)), x, y)
		require.True(t, mat.EqualApprox(mat.NewDense(1, 1, []float64{hessian.At(0, 1)}), found, 1e-4), "%v", e.Node)
	})
}

func TestValuesGoBackWhereTheyCameFrom(t *testing.T) {
	flat := func(n *algebra.Node) (values []float64) {
		params, _ := algebra.Params(algebra.Nodes(n))
		for _, p := range params {
			values = append(values, p.Values...)
		}
		return values
	}
	algebratest.Each(200, 4, func(e example, random *rand.Rand) {
		others := flat(e.Node)
		for k := range others {
			others[k] = 1 + random.Float64()
		}
		changed := algebra.WithValues(e.Node, others)
		require.Equal(t, others, flat(changed), "%v", e.Node)
		require.True(t, algebra.Equal(e.Node, algebra.WithValues(changed, flat(e.Node))), "%v", e.Node)
	})
}
