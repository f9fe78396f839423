package solver

import (
	"context"
	"maps"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/linalg"
)

// Factorizer is a [Solver] whose factorisation costs far more than a solve, and which can
// share one between many residuals. Its methods take a problem whose residual is zero.
type Factorizer interface {
	// Factorize returns the factorised covariance C of the observations. It lasts until
	// the solver's next call.
	Factorize(ctx context.Context, p Problem) Factorized
	// QuadraticGradient returns the derivatives of Σ signs[j]·wⱼᵀ·C·wⱼ/2 by the kernel's
	// values, for the rows wⱼ of weights.
	QuadraticGradient(ctx context.Context, p Problem, weights *mat.Dense, signs []float64) []float64
	// ConditionEach is Condition for each row of residuals. The states share their factors.
	ConditionEach(ctx context.Context, p Problem, residuals *mat.Dense) []State
}

// Factorized is a factorised covariance C.
type Factorized struct {
	// AtZero is the likelihood of a residual of zeros.
	AtZero Likelihood
	// SolveRows replaces each row r of b by C⁻¹·r.
	SolveRows func(ctx context.Context, b *mat.Dense)
}

// Covariance is the covariance C of a problem's observations, for use with many residuals.
// The likelihood of each is that of zeros, less rᵀ·C⁻¹·r/2. It has the solver to itself
// for as long as it is in use. A solver that is no [Factorizer] runs once for each residual.
type Covariance struct {
	method  Method
	solver  Solver
	problem Problem
	factor  *Factorized
	// gradient is that at zeros, once it is known.
	gradient *Gradient
}

// NewCovariance returns that of p, for a solver of the given method.
func NewCovariance(method Method, s Solver, p Problem) *Covariance {
	p.Residual = make([]float64, linalg.Rows(p.X))
	return &Covariance{method: method, solver: s, problem: p}
}

// IsShared reports whether solves share one factorisation.
func (c *Covariance) IsShared() bool {
	_, isShared := c.solver.(Factorizer)
	return isShared
}

func (c *Covariance) factorized(ctx context.Context) *Factorized {
	if c.factor == nil {
		c.factor = new(c.solver.(Factorizer).Factorize(ctx, c.problem))
	}
	return c.factor
}

func (c *Covariance) with(residual []float64) Problem {
	p := c.problem
	p.Residual = residual
	return p
}

// Solve returns C⁻¹·r for each row r of residuals.
func (c *Covariance) Solve(ctx context.Context, residuals *mat.Dense) *mat.Dense {
	weights := mat.DenseCopyOf(residuals)
	if c.IsShared() {
		c.factorized(ctx).SolveRows(ctx, weights)
		return weights
	}
	for j := range linalg.Rows(weights) {
		if p := c.with(residuals.RawRowView(j)); c.method.Suits != nil {
			weights.SetRow(j, c.solver.Condition(ctx, p).Weights)
		} else {
			_, g := c.solver.Gradient(ctx, p, Wanted{})
			floats.ScaleTo(weights.RawRowView(j), -1, g.Residual)
		}
	}
	return weights
}

// AtZero returns the likelihood of a residual of zeros.
func (c *Covariance) AtZero(ctx context.Context) Likelihood {
	if c.IsShared() {
		return c.factorized(ctx).AtZero
	}
	return c.solver.Likelihood(ctx, c.problem)
}

// GradientAtZero returns that with its derivatives by the kernel's values and the noise.
// The caller must not change them.
func (c *Covariance) GradientAtZero(ctx context.Context) (Likelihood, Gradient) {
	l, g := c.solver.Gradient(ctx, c.problem, Wanted{Noise: true})
	c.factor, c.gradient = nil, &g
	return l, g
}

// Gradient returns the derivatives, by the kernel's values and the noise, of count times the
// likelihood of zeros, less Σ signs[j]·rⱼᵀ·C⁻¹·rⱼ/2. It takes the rⱼ and the C⁻¹·rⱼ as rows.
func (c *Covariance) Gradient(ctx context.Context, count float64, residuals, weights *mat.Dense, signs []float64) Gradient {
	if c.gradient == nil {
		c.GradientAtZero(ctx)
	}
	total := Gradient{Kernel: make([]float64, NumValues(c.problem.Kernel)), Noise: make([]float64, len(c.problem.Noise))}
	add := func(times float64, g Gradient) {
		if g.Kernel != nil {
			floats.AddScaled(total.Kernel, times, g.Kernel)
		}
		if g.Noise != nil {
			floats.AddScaled(total.Noise, times, g.Noise)
		}
	}
	factorizer, isShared := c.solver.(Factorizer)
	if !isShared {
		add(count-floats.Sum(signs), *c.gradient)
		for j, sign := range signs {
			_, g := c.solver.Gradient(ctx, c.with(residuals.RawRowView(j)), Wanted{Noise: true})
			add(sign, g)
		}
		return total
	}
	add(count, *c.gradient)
	add(1, Gradient{Kernel: factorizer.QuadraticGradient(ctx, c.problem, weights, signs)})
	for j, sign := range signs {
		for i, weight := range weights.RawRowView(j) {
			total.Noise[min(i, len(total.Noise)-1)] += sign * weight * weight / 2
		}
	}
	return total
}

// ConditionEach returns the state of the posterior for each row of residuals.
func (c *Covariance) ConditionEach(ctx context.Context, residuals *mat.Dense) (states []State) {
	c.factor = nil
	if factorizer, isShared := c.solver.(Factorizer); isShared {
		return factorizer.ConditionEach(ctx, c.problem, residuals)
	}
	for j := range linalg.Rows(residuals) {
		states = append(states, c.solver.Condition(ctx, c.with(residuals.RawRowView(j))))
	}
	return states
}

// With returns the state for a residual r, given that for zeros, C⁻¹·r and its own weights.
// It shares their arrays.
func (s State) With(residual, solved, weights []float64) State {
	s.Value -= floats.Dot(residual, solved) / 2
	s.Weights, s.Arrays = weights, maps.Clone(s.Arrays)
	return s
}
