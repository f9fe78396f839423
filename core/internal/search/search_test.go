package search_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/search"
)

// problem returns f within ±bound, and a count of its evaluations.
func problem(f func([]float64) float64, n int, bound float64) (*search.Problem, *int) {
	calls := 0
	p := &search.Problem{
		Lower: slices.Repeat([]float64{-bound}, n), Upper: slices.Repeat([]float64{bound}, n),
		LongestStep: slices.Repeat([]float64{3}, n), Rounding: 1e-12,
		Objective: func(x, gradient []float64) (float64, error) {
			if calls++; gradient != nil {
				fd.Gradient(gradient, f, x, &fd.Settings{Formula: fd.Central})
			}
			return f(x), nil
		},
	}
	p.Each = func(count int, do func(*search.Problem, int)) {
		for k := range count {
			do(p, k)
		}
	}
	return p, &calls
}

func minimize(t *testing.T, p *search.Problem, x []float64, hessian *mat.SymDense) *search.Point {
	at, err := p.Evaluate(x)
	require.NoError(t, err)
	failure, err := p.Minimize(at, search.Settings{Tolerance: 1e-10, MaxIterations: 500, Hessian: hessian, AfterStep: func(float64) {}})
	require.NoError(t, err)
	require.Empty(t, failure)
	return at
}

func TestRandomQuadraticsEndWhereTheirBoundsHold(t *testing.T) {
	const n = 6
	random := rand.New(rand.NewPCG(1, 2))
	for range 30 {
		a, b := mat.NewDense(n, n, nil), mat.NewVecDense(n, nil)
		a.Apply(func(i, _ int, _ float64) float64 { return random.NormFloat64() * float64(1+i) }, a)
		for i := range n {
			b.SetVec(i, 5*random.NormFloat64())
		}
		p, _ := problem(func(x []float64) float64 {
			var r mat.VecDense
			r.MulVec(a, mat.NewVecDense(n, x))
			r.SubVec(&r, b)
			return mat.Dot(&r, &r)
		}, n, 1)
		hessian, err := p.Hessian(make([]float64, n))
		require.NoError(t, err)
		var exact mat.SymDense
		exact.SymOuterK(2, a.T())
		assert.True(t, mat.EqualApprox(&exact, hessian, 1e-4))

		for _, estimate := range []*mat.SymDense{nil, hessian} {
			at := minimize(t, p, make([]float64, n), estimate)
			for i, slope := range at.Gradient {
				if math.Abs(at.X[i]) == 1 {
					assert.Less(t, slope*at.X[i], 1e-3)
				} else {
					assert.InDelta(t, 0, slope, 2e-3)
				}
			}
		}
	}
}

func TestAHessianSavesEvaluations(t *testing.T) {
	p, calls := problem(func(x []float64) float64 { return 1e4*math.Pow(x[0]+x[1]-1, 2) + math.Pow(x[0]-x[2], 2) + 50*x[2]*x[2] }, 3, 9)
	hessian, err := p.Hessian([]float64{1, 1, 1})
	require.NoError(t, err)
	*calls = 0
	assert.InDeltaSlice(t, []float64{0, 1, 0}, minimize(t, p, []float64{1, 1, 1}, hessian).X, 1e-4)
	assert.LessOrEqual(t, *calls, 4)
}

func TestEscapeLeavesSaddlesAndPlateausButNoMinimum(t *testing.T) {
	for name, c := range map[string]struct {
		f     func(x []float64) float64
		least float64
	}{
		"saddle":       {func(x []float64) float64 { return math.Pow(x[0]*x[1]-2, 2) }, 0},
		"sharp saddle": {func(x []float64) float64 { return math.Pow(400*x[0]*x[0]-1, 2) + x[1]*x[1] }, 0},
		"plateau":      {func(x []float64) float64 { u := math.Exp(x[0] - 43); return u*u - 2*u + x[1]*x[1] }, -1},
		"minimum":      {func(x []float64) float64 { return 1 + math.Pow(x[0], 4) }, 1},
	} {
		p, _ := problem(c.f, 2, 100)
		at := minimize(t, p, []float64{0, 0}, nil)
		hessian, err := p.Hessian(at.X)
		require.NoError(t, err)
		lower, err := p.Escape(at, hessian)
		require.NoError(t, err)
		if assert.Equal(t, name == "minimum", lower == nil, name); lower != nil {
			assert.InDelta(t, c.least, minimize(t, p, lower, nil).F, 1e-6, name)
		}
	}
}
