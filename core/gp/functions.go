package gp

import (
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/dense"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/lower"
	"github.com/mercer-ml/mercer/core/kernel"
)

// Mean returns the posterior mean of the latent function, as an ordinary mean.
func (p *Posterior) Mean() kernel.Mean {
	return kernel.Mean(evaluate.Build(func() *algebra.Node {
		p.checkFunctions()
		prior := evaluate.Expression(p.Prior.Mean).Tree(true).Root
		return algebra.New(algebra.PosteriorMean, true, []*algebra.Node{prior}, algebra.Holding(&update{p}))
	}))
}

// Kernel returns the posterior covariance of the latent function, as an ordinary kernel.
func (p *Posterior) Kernel() kernel.Kernel {
	return kernel.Kernel(evaluate.Build(func() *algebra.Node {
		p.checkFunctions()
		prior, n := cross(p.Prior.Kernel).tree().Root, count(p.Points)
		if p.Factor == nil {
			return algebra.Conditioned(prior, true, n, &section{p: p}, &section{p: p, solves: true})
		}
		k := algebra.Conditioned(prior, true, n, &section{p: p, factors: []*mat.Dense{p.Factor}}, nil)
		if p.Method != Inducing {
			return k
		}
		return algebra.Add(k, algebra.Conditioned(nil, false, n, &section{p: p, factors: []*mat.Dense{p.Factor, p.Update}}, nil))
	}))
}

// checkFunctions raises a fault if Mean and Kernel would lose digits that Predict
// keeps. They go through the prior covariance, which Predict avoids for a kernel
// of low rank.
func (p *Posterior) checkFunctions() {
	fault.Check(p.Err())
	ctx := context.Background()
	regression := fault.Must(p.newRegression(ctx))
	if regression == nil {
		return
	}
	const samples, tolerance, rounding = 16, 1e-6, 0x1p-52
	x := rowsOf(p.Points, 0, min(count(p.Points), samples))
	right, _, err := p.marginals(ctx, regression, x)
	fault.Check(err)
	mean := fault.Must(p.Prior.meanAt(ctx, x))
	floats.Add(mean, fault.Must(cross(p.Prior.Kernel).matVec(ctx, x, p.Points, p.Weights)).RawMatrix().Data)
	prior := floats.Max(fault.Must(p.Prior.varianceAt(ctx, p.Points)))
	size := max(floats.Norm(p.Observations, math.Inf(1)), math.Sqrt(p.Prior.Noise.at(0)+p.Jitter))
	if floats.Distance(mean, right, math.Inf(1)) > tolerance*size || rounding*prior > tolerance*size*size {
		fault.Raisef("this posterior's mean and kernel would be lost to rounding, with a prior variance of %.3g for data of size %.3g: "+
			"centre and scale the inputs, as Linear().shift(c) does, or use predict", prior, size)
	}
}

// SolveRows returns K⁻¹·r for each row r of b, where K is the covariance of the
// observations. A posterior with inducing points has no such matrix.
func (p *Posterior) SolveRows(ctx context.Context, b mat.Matrix) (*mat.Dense, error) {
	if err := p.Err(); err != nil {
		return nil, err
	}
	rows, err := pointsOf("b", b)
	if err != nil {
		return nil, err
	}
	if _, n := rows.Dims(); n != count(p.Points) {
		return nil, fmt.Errorf("b must have a column for each of the %d points, got %d", count(p.Points), n)
	}
	switch {
	case p.Method == Inducing:
		return nil, fmt.Errorf("a solve needs method %q or %q, got %q", Exact, ConjugateGradients, p.Method)
	case p.Method == ConjugateGradients:
		it, err := p.iterative(ctx)
		if err != nil {
			return nil, err
		}
		return it.solveRows(ctx, rows)
	case p.Factor != nil:
		rows = mat.DenseCopyOf(rows)
		return rows, dense.Cholesky{L: p.Factor}.SolveRows(ctx, rows)
	}
	factor, err := factorizeStructured(ctx, p.Prior, p.Points)
	if err != nil {
		return nil, err
	}
	columns, err := factor.Solve(rows.T())
	if err != nil {
		return nil, err
	}
	return mat.DenseCopyOf(columns.T()), nil
}

// derived returns the derivative of k(·, Points) that a call asks for.
func (p *Posterior) derived(call *lower.Call) cross {
	k := p.Prior.Kernel
	for _, by := range call.Partials {
		k = k.DiffX(by.Column)
	}
	return cross(k)
}

// update is x ↦ k(x, Points)·Weights.
type update struct{ p *Posterior }

func (u *update) Key() any       { return u }
func (u *update) String() string { return "a posterior mean" }

func (u *update) Call(ctx context.Context, call *lower.Call, at []*mat.Dense) (mat.Matrix, error) {
	return u.p.derived(call).matVec(ctx, at[0], u.p.Points, u.p.Weights)
}

// section is x ↦ k(Points, x), solved with the covariance or whitened by factors.
type section struct {
	p       *Posterior
	solves  bool
	factors []*mat.Dense
}

func (s *section) Key() any       { return s }
func (s *section) String() string { return "a posterior kernel" }

func (s *section) Call(ctx context.Context, call *lower.Call, at []*mat.Dense) (mat.Matrix, error) {
	n, width := count(at[0]), count(s.p.Points)
	if err := reserve(float64(n)*float64(width), fmt.Sprintf("a posterior kernel at %d points", n), "Use fewer"); err != nil {
		return nil, err
	}
	rows := mat.NewDense(n, width, nil)
	if err := s.p.derived(call).pairwiseTo(ctx, rows, at[0], s.p.Points); err != nil {
		return nil, err
	}
	if s.solves {
		return s.p.SolveRows(ctx, rows)
	}
	for _, factor := range s.factors {
		if err := (dense.Cholesky{L: factor}).WhitenRows(ctx, rows); err != nil {
			return nil, err
		}
	}
	return rows, nil
}
