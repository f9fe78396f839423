package laplace

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/likelihood"
	"github.com/mercer-ml/mercer/core/internal/solver"
)

// step is a change of f, with that of its weights: f = K·weights. Keeping both
// spares every product with K and with its inverse.
type step struct{ f, weights []float64 }

// point is a value of f = m + K·weights.
type point struct {
	step
	likelihood.Terms
	// logPosterior is log p(y | f) − (f − m)ᵀ·K⁻¹·(f − m)/2.
	logPosterior float64
}

// moved returns the point that lies some length along a step from another.
func (p Problem) moved(ctx context.Context, from step, length float64, along step) *point {
	n := len(p.Y)
	to := &point{step: step{
		floats.AddScaledTo(make([]float64, n), from.f, length, along.f),
		floats.AddScaledTo(make([]float64, n), from.weights, length, along.weights),
	}}
	to.Terms = p.Likelihood.Terms(ctx, p.Y, to.f)
	for i, logDensity := range to.LogDensity {
		to.logPosterior += logDensity - to.weights[i]*(to.f[i]-p.Mean[i])/2
	}
	return to
}

func (at *point) sites() Sites {
	s := Sites{make([]float64, len(at.f)), make([]float64, len(at.f))}
	for i, precision := range at.Precision {
		s.Values[i], s.Variances[i] = at.f[i]+at.Slope[i]/precision, 1/precision
	}
	return s
}

// start returns the better of the prior mean, and the posterior mean given some sites. Without
// any, a concave likelihood gives those at its bends. It also returns their covariance.
func (s *Solver) start(ctx context.Context, p Problem, sites *Sites) (*point, covariance) {
	n := len(p.Y)
	origin := step{p.Mean, make([]float64, n)}
	atMean := p.moved(ctx, origin, 0, origin)
	if sites == nil && p.Likelihood.Bound != nil {
		return atMean, covariance{}
	}
	if sites == nil {
		bends := &point{step: step{f: make([]float64, n)}}
		for i, y := range p.Y {
			bends.f[i], _ = p.Likelihood.Bend(y, p.Likelihood.Values)
		}
		bends.Terms = p.Likelihood.Terms(ctx, p.Y, bends.f)
		sites = new(bends.sites())
	}
	precision := make([]float64, n)
	for i, variance := range sites.Variances {
		precision[i] = 1 / variance
	}
	c := s.covariance(p, precision)
	guess := p.moved(ctx, origin, 1, c.regress(ctx, floats.SubTo(make([]float64, n), sites.Values, p.Mean)))
	if guess.logPosterior > atMean.logPosterior || solver.IsNotFinite(atMean.logPosterior) {
		return guess, c
	}
	return atMean, c
}

// findMode climbs the log posterior by Newton's method, and never descends.
//
// If the likelihood is not concave, Newton's step may lead anywhere. So for as long as it gains
// much, the search first maximises the parabolas that bound the likelihood from below.
func (s *Solver) findMode(ctx context.Context, p Problem, sites *Sites) *point {
	const mostSteps, mostBounded, smallGain, noGain = 500, 50, 0.05, 1e-9
	at, c := s.start(ctx, p, sites)
	if solver.IsNotFinite(at.logPosterior) {
		fault.Raisef("the log likelihood of y at the prior mean %w, got %v: y is too far from it", solver.ErrNotFinite, at.logPosterior)
	}
	isBounded, lastGain := p.Likelihood.Bound != nil, math.Inf(1)
	for k := range mostSteps {
		precision, curvature := at.Precision, at.Curvature
		if isBounded {
			precision, curvature = at.Bound, at.Bound
		}
		if !c.serves(precision) {
			c = s.covariance(p, precision)
		}
		slope := floats.SubTo(make([]float64, len(p.Y)), at.Slope, at.weights)
		newton := c.solveCurvature(ctx, curvature, slope, 0)
		gain := floats.Dot(slope, newton.f)
		next := p.climb(ctx, at, newton, gain)
		if next == nil {
			return at
		}
		// Between separable classes f has far to go while it gains next to nothing, so the step must
		// be short too, unless rounding has stopped the gains from falling.
		if at = next; !isBounded && gain < noGain && (gain > lastGain/2 || floats.Norm(newton.f, math.Inf(1)) < 1e-5 || p.Likelihood.Bound != nil) {
			return at
		}
		isBounded, lastGain = isBounded && gain > smallGain && k < mostBounded, gain
	}
	fault.Raisef("the search for the posterior's mode %w, and went on for %d steps", solver.ErrNotFinite, mostSteps)
	return nil
}

// climb returns a higher point along a step that has the slope gain, or nil if rounding hides all.
func (p Problem) climb(ctx context.Context, from *point, along step, gain float64) *point {
	const mostHalvings, sufficient = 60, 1e-4
	rounding := 1e-12 * (float64(len(p.Y)) + math.Abs(from.logPosterior))
	for k, length := 0, 1.0; k < mostHalvings && gain > 0; k, length = k+1, length/2 {
		to := p.moved(ctx, from.step, length, along)
		if to.logPosterior >= from.logPosterior+sufficient*length*gain-rounding {
			return to
		}
		if length*gain < rounding {
			break
		}
	}
	return nil
}

// serves reports whether c is near enough to the covariance for other precisions that
// iterating with it is cheaper than factorising again.
func (c covariance) serves(precision []float64) bool {
	const mostRatio = 1.3
	return c.Covariance != nil && c.IsShared() &&
		slices.EqualFunc(c.precision, precision, func(a, b float64) bool { return max(a, b) <= mostRatio*min(a, b) })
}

// solveCurvature returns (K⁻¹ + H)⁻¹·b, by conjugate gradients with K⁻¹ + W as the preconditioner.
// If H is W, that is one solve. It stops at a direction in which the matrix is not positive,
// so its result always leads uphill.
//
// tolerance bounds the squared relative residual. At 0 it shrinks with b, as Newton's method needs.
func (c covariance) solveCurvature(ctx context.Context, curvature, b []float64, tolerance float64) step {
	const mostSteps = 100
	n := len(b)
	solution, residual, scaled := step{make([]float64, n), make([]float64, n)}, slices.Clone(b), make([]float64, n)
	var direction step
	var enough, lastSize float64
	for k := range mostSteps {
		// Without the prior the residual has a greater size, which takes no solve to find.
		if floats.Dot(residual, floats.DivTo(scaled, residual, c.precision)) <= enough {
			break
		}
		next := c.regress(ctx, scaled)
		size := floats.Dot(residual, next.f)
		if k == 0 {
			if enough = tolerance * size; tolerance == 0 {
				enough = size * min(max(size, 1e-8), 1e-2)
			}
		} else {
			floats.AddScaled(next.f, size/lastSize, direction.f)
			floats.AddScaled(next.weights, size/lastSize, direction.weights)
		}
		if direction, lastSize = next, size; !(size > enough) {
			break
		}
		product := floats.MulTo(scaled, curvature, direction.f)
		floats.Add(product, direction.weights)
		bend := floats.Dot(direction.f, product)
		if !(bend > 0) {
			// Along this direction the gain only grows, so it is worth a step of its own.
			floats.Add(solution.f, direction.f)
			floats.Add(solution.weights, direction.weights)
			break
		}
		floats.AddScaled(solution.f, size/bend, direction.f)
		floats.AddScaled(solution.weights, size/bend, direction.weights)
		floats.AddScaled(residual, -size/bend, product)
	}
	return solution
}
