package vecchia

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/kdtree"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/internal/solver/dense"
	"github.com/mercer-ml/mercer/core/kernel"
)

type posterior struct {
	updater
	state       solver.Saved
	rows, ranks []int32
}

func open(s solver.Saved) solver.Posterior {
	m, most := s.Settings["neighbors"], float64(MaxNeighbors)
	isComplete := m >= float64(len(s.Weights)-1)
	if !(m >= 1 && (m <= most || isComplete)) || m != math.Trunc(m) {
		fault.Raisef("a posterior's neighbors must be a whole number from 1 to %v, or all its other points, got %v", most, m)
	}
	if isComplete {
		return struct {
			solver.Posterior
			updater
		}{dense.Method.Open(s), updater{int(min(m, most+1))}}
	}
	return posterior{updater{int(m)}, s, permutation(s.State, "rows"), permutation(s.State, "ranks")}
}

// updater has the number of neighbours. More than MaxNeighbors stands for all.
type updater struct{ m int }

// Update implements [solver.Updater]. New points change the order, so it conditions again.
func (u updater) Update(ctx context.Context, p solver.Problem) (solver.State, bool) {
	if u.m > MaxNeighbors {
		u.m = max(u.m, len(p.Residual)-1)
	}
	return bind(ctx, p, solver.Options{Neighbors: u.m}).Condition(ctx, p), true
}

func (p posterior) Predictor(ctx context.Context, k kernel.Kernel) solver.Predictor {
	return p.predictor(ctx, k)
}

func (p posterior) predictor(ctx context.Context, k kernel.Kernel) *predictor {
	problem := p.state.Problem(ctx)
	space, placed := newSpace(ctx, problem.Kernel, problem.X)
	change := sharedChange(problem.Kernel)
	data := solver.Problem{
		Kernel: without(change, problem.Kernel), X: linalg.PickRows(changed(ctx, change, problem.X), p.rows),
		Noise: pick(problem.Noise, p.rows), Residual: pick(problem.Residual, p.rows),
	}
	f := &predictor{
		data: data, term: without(change, k), isWhole: k.Equal(problem.Kernel), change: change, m: p.m,
		space: space, tree: kdtree.Restore(placed, p.rows, p.ranks), scales: scalesFor(len(p.rows), p.m),
	}
	floats.AddConst(p.state.Jitter, f.data.Noise)
	return f
}

// LeaveOneOut predicts each observation as a new point would be, from the others.
func (p posterior) LeaveOneOut(ctx context.Context) (errors, variances []float64) {
	f, n := p.predictor(ctx, p.state.Kernel), len(p.rows)
	errors, variances = make([]float64, n), make([]float64, n)
	f.condition(ctx, targets{x: f.data.X, tree: f.tree, areData: true}, func(i int, c conditional) {
		errors[p.rows[i]], variances[p.rows[i]] = f.data.Residual[i]-c.mean, c.variance+f.data.Noise.At(i)
	})
	return errors, variances
}

// SolveRows multiplies by the approximation's precision, as the derivative by the residual does.
func (p posterior) SolveRows(ctx context.Context, b *mat.Dense) {
	problem := p.state.Problem(ctx)
	space, placed := newSpace(ctx, problem.Kernel, problem.X)
	g := newGraph(ctx, problem, space, kdtree.Restore(placed, p.rows, p.ranks), p.m)
	for i := range linalg.Rows(b) {
		problem.Residual = b.RawRowView(i)
		_, gradient := g.solve(ctx, problem, byResidual)
		ops.Neg(problem.Residual, gradient.Residual)
	}
}

// Form is Direct, since k(x, Points)·Weights would magnify the errors of the approximation.
func (p posterior) Form(context.Context) solver.Form { return solver.Form{Direct: true} }
