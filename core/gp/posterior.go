package gp

import (
	"context"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

// Posterior is a GP given data. Its fields describe it fully, and its methods
// only read them, so it is safe for concurrent use.
//
// Its mean at x is Prior.Mean(x) + Prior.Kernel(x, Points)·Weights, with the
// kernel's white noise left out.
type Posterior struct {
	Prior  GP
	Method Method
	// Points are the training points, or the inducing points.
	Points  *mat.Dense
	Weights []float64
	// Observations are those at Points. They are nil for Inducing.
	Observations []float64
	// Sites go with the Observations, under a likelihood that is not Gaussian.
	Sites Sites
	// Columns names the columns of Points. It is nil unless its maker sets it, as
	// Python does from a data frame.
	Columns []string

	// Jitter is what had to be added to the diagonal of a covariance to factorise it.
	Jitter float64
	// LogMarginalLikelihood is a lower bound for Inducing, and NaN for ConjugateGradients.
	LogMarginalLikelihood float64
	// Search is nil unless the posterior comes from Fit.
	Search *Search

	State State
}

// State is what a solver keeps for itself. docs/format.md lists it for each.
type State struct {
	Solver   string
	Settings map[string]float64
	Arrays   map[string]*mat.Dense
}

// Err reports fields that do not fit together.
func (p *Posterior) Err() (err error) {
	defer fault.Recover(&err)
	p.open()
	return nil
}

// IsLowerBound reports whether LogMarginalLikelihood is only a lower bound.
func (p *Posterior) IsLowerBound() bool {
	method, _ := methodNamed(p.State.Solver)
	return method.LowerBound
}

// opened is a posterior that has been checked, and handed to its solver.
type opened struct {
	solver.Posterior
	// smooth and white are the parts of the prior's kernel.
	smooth, white kernel.Kernel
}

func (p *Posterior) open() opened {
	if p == nil {
		fault.Raisef("expected a posterior, got nil")
	}
	fault.Check(p.Prior.Err())
	if p.Points == nil || p.Points.IsEmpty() {
		fault.Raisef("a posterior must have points, got none")
	}
	n, width := p.Points.Dims()
	method := fault.Must(methodNamed(p.State.Solver))
	if len(p.Weights) != n || !method.UsesInducing && len(p.Observations) != n {
		fault.Raisef("a posterior must have a weight and an observation for each of its %d points, got %d and %d", n, len(p.Weights), len(p.Observations))
	}
	if !method.UsesInducing {
		fault.Check(p.Prior.Noise.checkCount(n))
		p.checkSites()
	}
	if len(p.Columns) != 0 && len(p.Columns) != width {
		fault.Raisef("a posterior must name none or all of its %d columns, got %d names", width, len(p.Columns))
	}
	smooth, white := solver.SplitNoise(p.Prior.Kernel)
	state := solver.State{
		Likelihood: solver.Likelihood{Value: p.LogMarginalLikelihood, Jitter: p.Jitter},
		Points:     p.Points, Weights: p.Weights, Settings: p.State.Settings, Arrays: p.State.Arrays,
	}
	problem := func(ctx context.Context) solver.Problem { return p.problem(ctx).Problem }
	return opened{method.Open(solver.Saved{State: state, Kernel: smooth.Kernel, Problem: problem}), smooth.Kernel, white.Kernel}
}

// LeaveOneOut returns the mean and variance of each observation given all the others,
// noise included, with the parameters as they are. It is an error with inducing
// points, whose posterior does not keep the data.
func (p *Posterior) LeaveOneOut(ctx context.Context) (mean, variance []float64, err error) {
	defer fault.Recover(&err)
	errors, variance := p.open().LeaveOneOut(ctx)
	if p.Prior.Likelihood.family() != nil {
		return p.withoutOwnSite(ctx, errors, variance)
	}
	return floats.SubTo(errors, p.Observations, errors), variance, nil
}

// SolveRows returns A·r for each row r of b, where the posterior covariance is
// k(x, y) − k(x, Points)·A·k(Points, y). Unless there are inducing points, A is the
// inverse of the covariance of the observations.
func (p *Posterior) SolveRows(ctx context.Context, b mat.Matrix) (_ *mat.Dense, err error) {
	defer fault.Recover(&err)
	o, rows := p.open(), mat.DenseCopyOf(fault.Must(pointsOf("b", b)))
	if linalg.Cols(rows) != len(p.Weights) {
		fault.Raisef("b must have a column for each of the %d points, got %d", len(p.Weights), linalg.Cols(rows))
	}
	o.SolveRows(ctx, rows)
	return rows, nil
}
