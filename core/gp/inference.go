package gp

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/laplace"
	"github.com/mercer-ml/mercer/core/internal/solver"
)

// Likelihood is the log marginal likelihood log p(y | x), or with inducing points
// a lower bound on it.
type Likelihood struct {
	Value float64
	// LowerBound says that Value is such a bound.
	LowerBound bool
	// Gradient has the derivatives by the GP's Values, if they were asked for.
	Gradient []float64
	// Jitter is what had to be added to the diagonal of a covariance to factorise it.
	Jitter float64
}

// Condition returns the posterior given the observations y at x, with the
// parameters as they are.
func (g GP) Condition(ctx context.Context, x mat.Matrix, y []float64, options *Options) (*Posterior, error) {
	in, err := g.bind(ctx, x, y, options)
	if err != nil {
		return nil, err
	}
	return in.condition(ctx, g)
}

// LogMarginalLikelihood returns the Likelihood without its gradient.
func (g GP) LogMarginalLikelihood(ctx context.Context, x mat.Matrix, y []float64, options *Options) (Likelihood, error) {
	in, err := g.bind(ctx, x, y, options)
	if err != nil {
		return Likelihood{}, err
	}
	return in.value(ctx, g)
}

// Gradient returns the Likelihood with its gradient.
func (g GP) Gradient(ctx context.Context, x mat.Matrix, y []float64, options *Options) (Likelihood, error) {
	in, err := g.bind(ctx, x, y, options)
	if err != nil {
		return Likelihood{}, err
	}
	return in.gradient(ctx, g)
}

// inference is a solver that is bound to data. Its methods take any GP that differs
// from the bound one only in its Values. It serves one goroutine.
type inference struct {
	data
	blocks Blocks
	method solver.Method
	solver solver.Solver
	// laplace is set if the likelihood is not Gaussian.
	laplace *laplace.Solver
}

// bind checks the arguments of a call, and binds a solver to them.
func (g GP) bind(ctx context.Context, x mat.Matrix, y []float64, options *Options) (inference, error) {
	d, o, err := g.prepare(ctx, x, y, options)
	if err != nil {
		return inference{}, err
	}
	return g.inference(ctx, d, o)
}

// inference binds a solver to data and options that have been checked.
func (g GP) inference(ctx context.Context, d data, o Options) (in inference, err error) {
	defer fault.Recover(&err)
	in = inference{data: d, blocks: o.Blocks}
	options := solver.Options{
		Tolerance: o.Tolerance, MaxIterations: o.MaxIterations, NumInducing: o.NumInducing, Neighbors: o.Neighbors,
		Progress: func(iterations int, residual float64) { o.Progress(Progress{iterations, residual}) },
	}
	if o.Inducing != nil {
		options.Inducing = fault.Must(pointsLike("inducing", o.Inducing, d.x))
	}
	p := in.problem(ctx, g.toBind(len(d.y)))
	in.method = o.Method.choose(ctx, p.Problem)
	in.solver = in.method.Bind(ctx, p.Problem, options)
	return in.withLaplace(ctx, g), nil
}

func (in inference) problem(ctx context.Context, g GP) problem {
	if in.blocks == nil {
		return g.problem(ctx, in.data)
	}
	// Noise for each point is that of all the data, not of the sample.
	p := GP{Kernel: g.Kernel, Noise: Noise{Variance: g.Noise.Variance}}.problem(ctx, in.data)
	p.gp = g
	p.SumBlocks = func(z *mat.Dense, totals []float64) []float64 { return fault.Must(in.blocks(ctx, g, z, totals)) }
	return p
}

func (in inference) value(ctx context.Context, g GP) (_ Likelihood, err error) {
	defer fault.Recover(&err)
	if in.laplace != nil {
		return in.laplaceValue(ctx, g), nil
	} else if in.outputs != nil {
		return in.ofOutputs(ctx, g, false).Likelihood, nil
	}
	l := in.solver.Likelihood(ctx, in.problem(ctx, g).Problem)
	return Likelihood{Value: l.Value, LowerBound: in.method.LowerBound, Jitter: l.Jitter}, nil
}

func (in inference) gradient(ctx context.Context, g GP) (_ Likelihood, err error) {
	defer fault.Recover(&err)
	if in.laplace != nil {
		return in.laplaceGradient(ctx, g), nil
	} else if in.outputs != nil {
		return in.ofOutputs(ctx, g, true).Likelihood, nil
	}
	p := in.problem(ctx, g)
	l, gradient := in.solver.Gradient(ctx, p.Problem, p.wanted())
	return Likelihood{l.Value, in.method.LowerBound, p.byValues(ctx, gradient), l.Jitter}, nil
}

func (in inference) condition(ctx context.Context, g GP) (_ *Posterior, err error) {
	defer fault.Recover(&err)
	if in.laplace != nil {
		return in.laplaceCondition(ctx, g), nil
	}
	return g.posterior(in.method, in.solver.Condition(ctx, in.problem(ctx, g).Problem), in.data), nil
}

// posterior returns the one that a method has found for some data, which it copies.
func (g GP) posterior(method solver.Method, s solver.State, d data) *Posterior {
	g.Noise.PerPoint = slices.Clone(g.Noise.PerPoint)
	p := &Posterior{
		Prior: g, Method: Method(method.Shown), Points: s.Points, Weights: s.Weights,
		Jitter: s.Jitter, LogMarginalLikelihood: s.Value, State: State{method.Name, s.Settings, s.Arrays},
	}
	if p.Points == nil {
		p.Points, p.Observations = mat.DenseCopyOf(d.x), slices.Clone(d.y)
	}
	return p
}
