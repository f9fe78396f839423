package vecchia

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distmv"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/kdtree"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/internal/solver/dense"
	"github.com/mercer-ml/mercer/core/kernel"
)

func problem(k kernel.Kernel, n int) solver.Problem {
	random := solver.NewRandom(3)
	return solver.Problem{
		Kernel: k, X: solver.Normals(random, n, 2), Residual: solver.Normals(random, 1, n).RawRowView(0),
		Noise: floats.Span(make([]float64, n), 0.05, 0.3),
	}
}

var kernels = []kernel.Kernel{
	kernel.Matern32().Stretch(0.5, 2).Scale(2).Add(kernel.Linear().Scale(0.3)),
	kernel.Matern52().Stretch(0.4).Spherical(50).Scale(2).Add(kernel.EQ().Stretch(3).Spherical(50)).Add(kernel.Constant(0.5)),
	kernel.EQ().Periodic(2).Select(0).Mul(kernel.Matern12().Stretch(3)),
}

// logDensity is that of some rows, by gonum.
func logDensity(t *testing.T, p solver.Problem, rows []int) float64 {
	if len(rows) == 0 {
		return 0
	}
	k, r := mat.NewDense(len(rows), len(rows), nil), make([]float64, len(rows))
	require.NoError(t, p.Kernel.PairwiseTo(t.Context(), k, linalg.PickRows(p.X, rows), nil))
	for i, row := range rows {
		k.Set(i, i, k.At(i, i)+p.Noise.At(row))
		r[i] = p.Residual[row]
	}
	normal, _ := distmv.NewNormal(make([]float64, len(r)), mat.NewSymDense(len(r), k.RawMatrix().Data), nil)
	return normal.LogProb(r)
}

func TestLikelihoodIsTheSumOfConditionals(t *testing.T) {
	for _, k := range kernels {
		p := problem(k, 101)
		g := bind(t.Context(), p, solver.Options{Neighbors: 5}).(*graph)
		want := 0.0
		for i, own := range g.tree.Rows {
			var rows []int
			for _, neighbour := range g.neighbours[i*g.m:][:g.m] {
				if neighbour != kdtree.None {
					rows = append(rows, int(g.tree.Rows[neighbour]))
				}
			}
			want += logDensity(t, p, append(rows, int(own))) - logDensity(t, p, rows)
		}
		assert.InEpsilon(t, want, g.Likelihood(t.Context(), p).Value, 1e-12)
	}
}

func TestGradientAgreesWithDifferences(t *testing.T) {
	for _, k := range kernels {
		p := problem(k, 50)
		s := bind(t.Context(), p, solver.Options{Neighbors: 6}).(*graph)
		inKernel := solver.NumValues(k)
		value := func(values []float64) float64 {
			rest := values[inKernel:]
			moved := solver.Problem{Kernel: k.WithValues(values[:inKernel]), Noise: rest[:50], Residual: rest[50:100], X: mat.NewDense(50, 2, rest[100:])}
			return newGraph(t.Context(), moved, s.space, s.tree, s.m).Likelihood(t.Context(), moved).Value
		}
		var values []float64
		for _, param := range k.Params() {
			values = append(values, param.Values...)
		}
		want := fd.Gradient(nil, value, slices.Concat(values, p.Noise, p.Residual, p.X.RawMatrix().Data), &fd.Settings{Formula: fd.Central, Step: 1e-6})
		_, g := s.Gradient(t.Context(), p, solver.Wanted{Noise: true})
		assert.True(t, floats.EqualApprox(want[:inKernel+100], slices.Concat(g.Kernel, g.Noise, g.Residual), 1e-6), "%v", k)
		_, g = s.Gradient(t.Context(), p, solver.Wanted{Noise: true, X: true})
		assert.True(t, floats.EqualApprox(want, slices.Concat(g.Kernel, g.Noise, g.Residual, g.X.RawMatrix().Data), 1e-6), "%v", k)
	}
}

func TestAllNeighboursGiveTheExactLikelihood(t *testing.T) {
	p := problem(kernels[0], 60)
	space, placed := newSpace(t.Context(), p.Kernel, p.X)
	got, gradient := newGraph(t.Context(), p, space, kdtree.New(t.Context(), placed), 59).Gradient(t.Context(), p, solver.Wanted{Noise: true})
	want, exact := dense.Method.Bind(t.Context(), p, solver.Options{}).Gradient(t.Context(), p, solver.Wanted{Noise: true})
	assert.InEpsilon(t, want.Value, got.Value, 1e-12)
	assert.InDeltaSlice(t, slices.Concat(exact.Kernel, exact.Noise, exact.Residual), slices.Concat(gradient.Kernel, gradient.Noise, gradient.Residual), 1e-9)
}

func TestRepeatedPointsWithoutNoiseGetJitter(t *testing.T) {
	p := problem(kernel.Matern32().Scale(2), 40)
	p.Noise, p.Residual[1] = solver.Noise{0}, p.Residual[0]
	p.X.SetRow(1, p.X.RawRowView(0))
	s := bind(t.Context(), p, solver.Options{Neighbors: 6})
	l, g := s.Gradient(t.Context(), p, solver.Wanted{Noise: true})
	assert.InEpsilon(t, 2*linalg.Jitters[0], l.Jitter, 1e-12)
	// The covariance, jitter included, is proportional to the scale.
	squares := -floats.Dot(g.Residual, p.Residual)
	assert.InEpsilon(t, (squares-40)/4, g.Kernel[0], 1e-3)
}

func TestSpaceFollowsTheKernel(t *testing.T) {
	x := mat.NewDense(3, 2, []float64{0, 0, 1, 0, 0, 1})
	// Each ratio is of the distance along the first column to that along the second.
	for _, c := range []struct {
		k     kernel.Kernel
		ratio float64
	}{
		{kernel.EQ().Stretch(2, 10).Scale(7), 5},
		{kernel.EQ().Stretch(2).Select(0).Mul(kernel.Matern12().Stretch(6).Select(1).Scale(100)), 3},
		{kernel.EQ().Select(0).Scale(9).Add(kernel.EQ().Select(1)).Add(kernel.Constant(5)), 3},
		{kernel.EQ().Stretch(1, 2).Add(kernel.EQ().Stretch(0.5, 2)), math.Sqrt(10)},
		{kernel.EQ().Periodic(1, 4), 0},
		{kernel.EQ().Spherical(1).Shift(0, -60), 0.5},
	} {
		s, placed := newSpace(t.Context(), c.k, x)
		along := func(i int) float64 { return floats.Distance(placed.RawRowView(0), placed.RawRowView(i), 2) }
		assert.InDelta(t, c.ratio, along(1)/along(2), 1e-9, "%v", c.k)
		assert.True(t, mat.EqualApprox(placed, s.place(t.Context(), x), 1e-14))
	}
}

func TestOpenRefusesWhatIsNoPermutation(t *testing.T) {
	for _, ranks := range [][]float64{{0, 0, 1}, {0, 1, 3}, {-1, 0, 1}, {0.5, 1, 2}} {
		err := func() (err error) {
			defer fault.Recover(&err)
			open(solver.Saved{State: solver.State{
				Weights: []float64{0, 0, 0}, Settings: map[string]float64{"neighbors": 1},
				Arrays: map[string]*mat.Dense{"rows": linalg.AsRow([]float64{1, 0, 2}), "ranks": linalg.AsRow(ranks)},
			}})
			return nil
		}()
		assert.ErrorContains(t, err, "ranks must have each number from 0 to 2 once")
	}
}
