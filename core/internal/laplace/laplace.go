// Package laplace approximates the posterior of a GP under a likelihood that is not Gaussian,
// by a normal distribution about its mode (Rasmussen and Williams 2006, §3.4 and §5.5).
//
// Throughout, K is the prior covariance of f at the data and m its mean. H is the curvature
// of −log p(y | f), and W is H made positive. Both are diagonal. The approximation is
// the Gaussian posterior given pseudo-observations f + W⁻¹·∇log p(y | f) with noise W⁻¹,
// so any solver serves that takes noise for each point.
package laplace

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/likelihood"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
)

// Problem is the observations Y of f ~ N(Mean, K).
type Problem struct {
	// Prior gives K: its noise is white noise within f, and its residual is ignored.
	Prior      solver.Problem
	Mean, Y    []float64
	Likelihood likelihood.Model
}

// Sites are Gaussian pseudo-observations.
type Sites struct{ Values, Variances []float64 }

// Solver is a Gaussian solver, with what it has learnt from earlier problems on the same
// data. It serves one goroutine.
type Solver struct {
	Method   solver.Method
	Gaussian solver.Solver
	// Remembers starts each search for a mode from the sites of the likeliest problem so far.
	Remembers bool

	best      *Sites
	bestValue float64
}

// Likelihood returns the approximate log p(Y).
func (s *Solver) Likelihood(ctx context.Context, p Problem) solver.Likelihood {
	mode := s.findMode(ctx, p, s.best)
	return s.evidence(mode, s.covariance(p, mode.Precision).AtZero(ctx))
}

// evidence is the log posterior at the mode, less log|I + K·W|/2, which it takes from the
// likelihood of zeros under the covariance K + W⁻¹.
func (s *Solver) evidence(mode *point, atZero solver.Likelihood) solver.Likelihood {
	atZero.Value += mode.logPosterior
	for _, precision := range mode.Precision {
		atZero.Value += math.Log(2*math.Pi/precision) / 2
	}
	if solver.IsNotFinite(atZero.Value) {
		fault.Raisef("the log marginal likelihood %w, got %v", solver.ErrNotFinite, atZero.Value)
	}
	if s.Remembers && (s.best == nil || atZero.Value > s.bestValue) {
		s.best, s.bestValue = new(mode.sites()), atZero.Value
	}
	return atZero
}

// Gradient returns the likelihood with its derivatives by the parts of the prior, of which
// the residual stands for minus the mean, and by the values of the likelihood.
//
// The mode moves with all of these. The log posterior is flat there, but log|I + K·W| is
// not: it has some slope s in f, and a push v on the gradient of the log posterior
// changes it by v·(K⁻¹ + H)⁻¹·s.
func (s *Solver) Gradient(ctx context.Context, p Problem) (_ solver.Likelihood, _ solver.Gradient, byLikelihood []float64) {
	mode := s.findMode(ctx, p, s.best)
	c, n := s.covariance(p, mode.Precision), len(p.Y)
	atZero, gradientAtZero := c.GradientAtZero(ctx)

	// This is minus half of the posterior variance.
	byPrecision := make([]float64, n)
	for i, precision := range mode.Precision {
		byPrecision[i] = -(gradientAtZero.Noise[i]/precision + 0.5) / precision
	}
	slope := p.Likelihood.PrecisionSlope(ctx, p.Y, mode.f)
	floats.Mul(slope, byPrecision)
	moved := c.solveCurvature(ctx, mode.Curvature, slope, 1e-16)

	// With a the mode's weights and u those of the move, the kernel gets aᵀ·∂K·a/2 + uᵀ·∂K·a,
	// which is a difference of the quadratic forms in a + u and in u.
	residuals, weights := mat.NewDense(2, n, nil), mat.NewDense(2, n, nil)
	for i, precision := range mode.Precision {
		u, both := moved.weights[i], moved.weights[i]+mode.weights[i]
		weights.Set(0, i, both)
		weights.Set(1, i, u)
		residuals.Set(0, i, moved.f[i]+mode.f[i]-p.Mean[i]+both/precision)
		residuals.Set(1, i, moved.f[i]+u/precision)
	}
	g := c.Gradient(ctx, 1, residuals, weights, []float64{1, -1})
	if len(p.Prior.Noise) == 1 {
		g.Noise = []float64{floats.Sum(g.Noise)}
	}
	g.Residual = floats.ScaleTo(make([]float64, n), -1, weights.RawRowView(0))
	return s.evidence(mode, atZero), g, p.Likelihood.Gradient(ctx, p.Y, mode.f, moved.f, byPrecision)
}

// Condition returns the sites, and the state of the Gaussian posterior given them. It does
// not depend on earlier problems.
func (s *Solver) Condition(ctx context.Context, p Problem) (Sites, solver.State) {
	mode := s.findMode(ctx, p, nil)
	sites, c := mode.sites(), s.covariance(p, mode.Precision)
	evidence := s.evidence(mode, c.AtZero(ctx))
	state := s.Gaussian.Condition(ctx, sites.Given(p.Prior, p.Mean))
	state.Value = evidence.Value
	return sites, state
}

// Given returns the Gaussian problem of observing the sites.
func (s Sites) Given(prior solver.Problem, mean []float64) solver.Problem {
	noise := slices.Clone(s.Variances)
	for i := range noise {
		noise[i] += prior.Noise.At(i)
	}
	prior.Noise, prior.Residual = noise, floats.SubTo(make([]float64, len(mean)), s.Values, mean)
	return prior
}

// covariance is K + W⁻¹, for some precisions W.
type covariance struct {
	*solver.Covariance
	precision []float64
}

func (s *Solver) covariance(p Problem, precision []float64) covariance {
	noise := make([]float64, len(precision))
	for i := range noise {
		if noise[i] = 1/precision[i] + p.Prior.Noise.At(i); !(noise[i] > 0) || solver.IsNotFinite(noise[i]) {
			fault.Raisef("the curvature of the likelihood and its inverse %w, got %v for y = %v in row %d", solver.ErrNotFinite, precision[i], p.Y[i], i)
		}
	}
	p.Prior.Noise = noise
	return covariance{solver.NewCovariance(s.Method, s.Gaussian, p.Prior), precision}
}

// regress returns the posterior mean of f − m, given pseudo-observations of it.
func (c covariance) regress(ctx context.Context, observed []float64) step {
	weights := c.Solve(ctx, linalg.AsRow(observed)).RawRowView(0)
	f := make([]float64, len(weights))
	for i, precision := range c.precision {
		f[i] = observed[i] - weights[i]/precision
	}
	return step{f, weights}
}
