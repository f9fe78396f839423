// Package cg conditions by preconditioned conjugate gradients. It never stores the
// covariance, and takes n² time an iteration. It gives no likelihood.
package cg

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

// Method saves the settings "tolerance" and "max_iterations", for the solves that variances need.
var Method = solver.Method{
	Name: "cg", Shown: "cg", Open: open,
	Bind: func(_ context.Context, _ solver.Problem, o solver.Options) solver.Solver { return iterative{o} },
}

var errNoLikelihood = fmt.Errorf("method %q only conditions and predicts: for a likelihood or a fit, use %q or %q", "cg", "exact", "inducing")

type iterative struct{ options solver.Options }

func (iterative) Likelihood(context.Context, solver.Problem) (none solver.Likelihood) {
	return fault.Must(none, errNoLikelihood)
}

func (it iterative) Gradient(ctx context.Context, p solver.Problem, _ solver.Wanted) (solver.Likelihood, solver.Gradient) {
	return it.Likelihood(ctx, p), solver.Gradient{}
}

func (it iterative) Condition(ctx context.Context, p solver.Problem) solver.State {
	weights, _ := newSystem(ctx, p, it.options).solveRows(ctx, linalg.AsRow(p.Residual), nil)
	return solver.State{
		Likelihood: solver.Likelihood{Value: math.NaN()}, Weights: weights.RawRowView(0),
		Settings: map[string]float64{"tolerance": it.options.Tolerance, "max_iterations": float64(it.options.MaxIterations)},
	}
}

type posterior struct {
	state   solver.Saved
	options solver.Options
	// built is nil until a solve is needed.
	built *system
}

func open(s solver.Saved) solver.Posterior {
	tolerance, iterations := s.Settings["tolerance"], s.Settings["max_iterations"]
	if !(tolerance > 0 && tolerance < 1 && iterations >= 1) {
		fault.Raisef("a posterior's tolerance must be between 0 and 1 and its iterations positive, got %v and %v", tolerance, iterations)
	}
	o := solver.Options{Tolerance: tolerance, MaxIterations: int(min(iterations, math.MaxInt32)), Progress: func(int, float64) {}}
	return &posterior{state: s, options: o}
}

func (p *posterior) system(ctx context.Context) *system {
	if p.built == nil {
		p.built = newSystem(ctx, p.state.Problem(ctx), p.options)
	}
	return p.built
}

// Predictor estimates bᵀK⁻¹b by bᵀs + sᵀr, for a solution s with the residual r. The
// error of that is rᵀK⁻¹r, where that of bᵀs alone would be of the first order in r.
func (p *posterior) Predictor(_ context.Context, k kernel.Kernel) solver.Predictor {
	return p.state.Predictor(k, func(ctx context.Context, x, cross *mat.Dense) []solver.Correction {
		prior := solver.Variances(ctx, k, x)
		solution, residual := p.system(ctx).solveRows(ctx, cross, func(row int, explained float64) float64 { return prior[row] - explained })
		return []solver.Correction{{Sign: -1, Left: cross, Right: solution}, {Sign: -1, Left: solution, Right: residual}}
	})
}

func (p *posterior) LeaveOneOut(ctx context.Context) (errors, variances []float64) {
	const mostPoints = 5000
	n := len(p.state.Weights)
	if n > mostPoints {
		fault.Raisef("leave-one-out by conjugate gradients takes a solve for each point, so it allows at most %d, got %d: use method %q", mostPoints, n, "exact")
	}
	precisions := make([]float64, 0, n)
	for first := 0; first < n; first += solvesAtOnce {
		units := mat.NewDense(min(solvesAtOnce, n-first), n, nil)
		linalg.AddToDiagonal(linalg.ColRange(units, first, n), func(int) float64 { return 1 })
		solution, _ := p.system(ctx).solveRows(ctx, units, func(_ int, precision float64) float64 { return precision })
		precisions = slices.Concat(precisions, linalg.Diagonal(linalg.ColRange(solution, first, n)))
	}
	return p.state.LeaveOneOut(precisions)
}

// SolveRows does not know what its results will be subtracted from, so it goes on to rounding error.
func (p *posterior) SolveRows(ctx context.Context, b *mat.Dense) {
	solution, _ := p.system(ctx).solveRows(ctx, b, func(int, float64) float64 { return 0 })
	b.Copy(solution)
}

// Update solves again, with the same options.
func (p *posterior) Update(ctx context.Context, problem solver.Problem) (solver.State, bool) {
	return iterative{p.options}.Condition(ctx, problem), true
}

func (p *posterior) Form(context.Context) solver.Form { return solver.Form{} }
