package gp

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

func rootOf(k kernel.Kernel) *algebra.Node { return evaluate.Expression(k).Tree(false).Root }

// Mean returns the posterior mean of the latent function, as an ordinary mean.
func (p *Posterior) Mean() kernel.Mean {
	return kernel.Mean(evaluate.Build(func() *algebra.Node {
		smooth := fault.Must(p.Form(context.Background())).Smooth
		update := &evaluate.Section{Kernel: rootOf(smooth), Z: p.Points, Weights: mat.NewDense(len(p.Weights), 1, p.Weights)}
		prior := evaluate.Expression(p.Prior.Mean).Tree(true).Root
		return algebra.New(algebra.PosteriorMean, true, []*algebra.Node{prior}, algebra.Holding(update))
	}))
}

// Kernel returns the posterior covariance of the latent function, as an ordinary kernel.
func (p *Posterior) Kernel() kernel.Kernel {
	return kernel.Kernel(evaluate.Build(func() *algebra.Node {
		form, prior, n := fault.Must(p.Form(context.Background())), rootOf(p.Prior.Kernel), len(p.Weights)
		section := func(apply func(ctx context.Context, rows *mat.Dense)) *evaluate.Section {
			return &evaluate.Section{Kernel: rootOf(form.Smooth), Z: p.Points, Apply: func(ctx context.Context, rows *mat.Dense) mat.Matrix {
				apply(ctx, rows)
				return rows
			}}
		}
		whitened := func(factors []string) *evaluate.Section {
			return section(func(ctx context.Context, rows *mat.Dense) {
				for _, name := range factors {
					linalg.Cholesky{L: p.State.Arrays[name]}.WhitenRows(ctx, rows)
				}
			})
		}
		if len(form.Factors) == 0 {
			solved := section(func(ctx context.Context, rows *mat.Dense) { p.open().SolveRows(ctx, rows) })
			return algebra.Conditioned(prior, true, n, whitened(nil), solved)
		}
		k := algebra.Conditioned(prior, true, n, whitened(form.Factors[:1]), nil)
		if len(form.Factors) == 1 {
			return k
		}
		return algebra.Add(k, algebra.Conditioned(nil, false, n, whitened(form.Factors), nil))
	}))
}

// Form is what [Posterior.Mean] and [Posterior.Kernel] are built from. A language
// binding builds its own from it.
type Form struct {
	solver.Form
	// Smooth is the prior's kernel without its white noise.
	Smooth kernel.Kernel `json:"-"`
	// Noise is what the observations have on top of that, jitter included. It is set
	// if the form is Structured.
	Noise []float64 `json:"-"`
}

// Form returns the posterior's Form. It is an error if a mean and a kernel would lose
// digits that Predict keeps.
func (p *Posterior) Form(ctx context.Context) (_ Form, err error) {
	defer fault.Recover(&err)
	o := p.open()
	form := Form{Form: o.Form(ctx), Smooth: o.smooth}
	if form.Structured {
		problem := p.Prior.problem(ctx, data{p.Points, p.Observations})
		for i := range p.Weights {
			form.Noise = append(form.Noise, problem.Noise.At(i)+p.Jitter)
		}
		p.checkRounding(ctx, o, form.Noise[0])
	}
	return form, nil
}

// checkRounding compares the way through the prior covariance with the solver's own.
func (p *Posterior) checkRounding(ctx context.Context, o opened, noise float64) {
	const samples, tolerance, rounding = 16, 1e-6, 0x1p-52
	x := linalg.RowRange(p.Points, 0, min(len(p.Weights), samples))
	right := o.Predictor(ctx, o.smooth).Mean(ctx, x)
	mean := fault.Must(o.smooth.MatVec(ctx, x, p.Points, mat.NewDense(len(p.Weights), 1, p.Weights))).RawMatrix().Data
	prior := floats.Max(solver.Variances(ctx, o.smooth, p.Points))
	size := max(floats.Norm(p.Observations, math.Inf(1)), math.Sqrt(noise))
	if floats.Distance(mean, right, math.Inf(1)) > tolerance*size || rounding*prior > tolerance*size*size {
		fault.Raisef("this posterior's mean and kernel would be lost to rounding, with a prior variance of %.3g for data of size %.3g: "+
			"centre and scale the inputs, as Linear().shift(c) does, or use predict", prior, size)
	}
}
