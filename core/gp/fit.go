package gp

import (
	"context"
	"errors"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/fit"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

// Search says how the parameters of a fit were found.
type Search struct {
	// Converged says that they are at a maximum, and not on a saddle or a plateau.
	Converged bool
	// Failure says why the search stopped, if it did not converge.
	Failure string
	// Warning, if it is not empty, says why the model is of little use, and what to try.
	Warning string
	// Iterations and Evaluations count all starts, on all subsets of the data.
	Iterations, Evaluations int
}

// Fit completes g, tunes every parameter that is not fixed, and conditions on the
// data. The fitted GP is the posterior's Prior.
//
// It supplies what g leaves unsaid: an amplitude for each term that has none, a
// length for each column of each stationary part that has no stretch, a constant
// mean if Mean is the zero value, and noise if Noise is and the kernel has none.
// These get weak priors in the units of the data. Fit maximises the log marginal
// likelihood plus the log density of all priors, from the given values and from
// starts that it takes from the data.
//
// A search that does not converge is no error: see the posterior's Search.
func (g GP) Fit(ctx context.Context, x mat.Matrix, y []float64, options *Options) (_ *Posterior, err error) {
	d, o, err := g.prepare(ctx, x, y, options)
	if err != nil {
		return nil, err
	}
	defer fault.Recover(&err)
	g, in, report := g.search(ctx, d, o)
	p := fault.Must(in.condition(ctx, g))
	p.Search = p.searched(ctx, d, o, report)
	return p, nil
}

// search returns the fitted GP, with a solver that is bound to all the data.
func (g GP) search(ctx context.Context, d data, o Options) (GP, inference, fit.Report) {
	f := fit.New(ctx, g.model(d, o), d.x, g.Likelihood.latent(d))
	g = g.completed(f.Model)

	// An exact method is bound at once, to refuse data that memory cannot hold. An
	// approximation adapts itself to the kernel, so it waits for good values.
	var whole *inference
	if o.Method.isExact() {
		whole = new(fault.Must(g.inference(ctx, d, o)))
	}
	isStale := func(values []float64) bool {
		return whole.adaptive() != nil && whole.adaptive().IsStale(ctx, whole.problem(ctx, fault.Must(g.WithValues(values))).Problem)
	}
	bind := func(ctx context.Context, rows []int, values []float64) fit.Likelihood {
		g := fault.Must(g.WithValues(values))
		if rows != nil {
			g, d, o := g.subset(d, o, rows)
			return fault.Must(g.inference(ctx, d, o)).likelihood(ctx, g)
		}
		if whole == nil || whole.adaptive() != nil {
			whole = new(fault.Must(g.inference(ctx, d, o)))
		}
		return whole.likelihood(ctx, g)
	}
	values, report := f.Search(bind, fit.Options{
		Restarts: o.Restarts, Seed: o.Seed, MaxIterations: o.MaxIterations, IsApproximate: whole == nil, IsStale: isStale,
		Progress: func(iterations int, value float64) { o.Progress(Progress{iterations, value}) },
	})
	bind(ctx, nil, values)
	return fault.Must(g.WithValues(values)), *whole, report
}

// searched says how the fit of p to d went.
func (p *Posterior) searched(ctx context.Context, d data, o Options, report fit.Report) *Search {
	return &Search{
		Converged: report.Failure == "", Failure: report.Failure, Warning: p.warning(ctx, d, o, report.Tuned),
		Iterations: report.Iterations, Evaluations: report.Evaluations,
	}
}

// adaptive returns the solver if it is of that kind, and otherwise nil. A fit binds it
// anew each time, so that its posterior is the one that Condition gives.
func (in *inference) adaptive() (adaptive solver.Adaptive) {
	if in != nil {
		adaptive, _ = in.solver.(solver.Adaptive)
	}
	return adaptive
}

// model returns g as package fit takes it.
func (g GP) model(d data, o Options) fit.Model {
	m := fit.Model{Kernel: evaluate.Expression(g.Kernel).Tree(false).Root, IsSample: o.Blocks != nil}
	if g.Mean != (kernel.Mean{}) {
		m.Mean = evaluate.Expression(g.Mean).Tree(true).Root
	}
	if g.Likelihood.Family != "" {
		m.Likelihood = g.Likelihood.toFit(d)
	} else if g.Noise.PerPoint == nil {
		m.Noise = new(g.Noise.param())
		m.Noise.Fixed = g.Noise.Fixed
	}
	return m
}

// completed inverts model.
func (g GP) completed(m fit.Model) GP {
	g.Kernel, g.Mean = kernel.Kernel(evaluate.Of(m.Kernel)), kernel.Mean(evaluate.Of(m.Mean))
	if g.Likelihood = g.Likelihood.completed(m.Likelihood); m.Noise != nil {
		g.Noise.Variance, g.Noise.Fixed, g.Noise.Prior = m.Noise.Values[0], m.Noise.Fixed, m.Noise.Prior
	}
	return g
}

// subset returns a problem on some rows of the data.
func (g GP) subset(d data, o Options, rows []int) (GP, data, Options) {
	pick := func(values []float64) []float64 {
		return linalg.PickRows(mat.NewDense(len(values), 1, values), rows).RawMatrix().Data
	}
	if perPoint := g.Noise.PerPoint; perPoint != nil && o.Blocks != nil {
		// Which of the variances belong to the sample is not known.
		g.Noise.PerPoint = slices.Repeat([]float64{stat.Mean(perPoint, nil)}, len(rows))
	} else if perPoint != nil {
		g.Noise.PerPoint = pick(perPoint)
	}
	if exposure := g.Likelihood.Exposure; len(exposure) > 1 {
		g.Likelihood.Exposure = pick(exposure)
	}
	// On few rows no approximation is cheaper than exact inference.
	mostExact := 1000
	if paysAbove := o.Method.described().PaysAbove; paysAbove != nil {
		mostExact = paysAbove(solver.Options{Neighbors: o.Neighbors})
	}
	if o.Blocks = nil; len(rows) <= mostExact {
		o.Method, o.Inducing, o.NumInducing = Exact, nil, 0
	}
	return g, data{linalg.PickRows(d.x, rows), pick(d.y), d.outputs.subset(rows)}, o
}

// likelihood returns that of the bound data, as a function of the values of g.
func (in inference) likelihood(ctx context.Context, g GP) fit.Likelihood {
	return func(values []float64, wantsGradient bool) (float64, []float64, error) {
		moved, err := g.WithValues(values)
		if err != nil {
			return 0, nil, fit.Infeasible(err)
		}
		compute := in.value
		if wantsGradient {
			compute = in.gradient
		}
		l, err := compute(ctx, moved)
		if errors.Is(err, ErrNotPositive) || errors.Is(err, solver.ErrNotFinite) {
			err = fit.Infeasible(err)
		}
		return l.Value, l.Gradient, err
	}
}
