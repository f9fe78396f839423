package gp

import (
	"context"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/likelihood"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/parallel"
	"github.com/mercer-ml/mercer/core/internal/solver"
)

// NewObservations is what is known of new observations. Each field is nil, for what the GP has, or has
// one value for all points, or one for each.
type NewObservations struct {
	// Noise is the variance of Gaussian noise, and Exposure is that of Poisson.
	Noise, Exposure []float64
}

// Predictive is the distribution of a new observation at each of some points.
type Predictive struct {
	// mean and variance are those of f, with the logarithm of any exposure.
	mean, variance []float64
	// likelihood has no family if the noise is Gaussian.
	likelihood likelihood.Model
	noise      solver.Noise
}

// Predictive returns the distribution of new observations at x.
func (p *Posterior) Predictive(ctx context.Context, x mat.Matrix, known NewObservations) (_ Predictive, err error) {
	defer fault.Recover(&err)
	mean, variance, err := p.Predict(ctx, x)
	fault.Check(err)
	return p.Prior.predictive(fault.Must(pointsOf("x", x)), mean, variance, known), nil
}

// Interval returns the central interval that holds f(x) with a probability of level.
func (p *Posterior) Interval(ctx context.Context, x mat.Matrix, level float64) (lower, upper []float64, err error) {
	mean, variance, err := p.Predict(ctx, x)
	if err != nil {
		return nil, nil, err
	}
	return Predictive{mean: mean, variance: variance, noise: solver.Noise{0}}.Interval(ctx, level)
}

// predictive takes the mean and variance of f at x.
func (g GP) predictive(x *mat.Dense, mean, variance []float64, known NewObservations) Predictive {
	n, m := linalg.Rows(x), g.Likelihood
	switch {
	case known.Noise != nil && m.family() != nil:
		fault.Raisef("a variance of noise needs a Gaussian likelihood, got %s", m.Family)
	case known.Noise == nil && g.Noise.PerPoint != nil:
		fault.Raisef("this GP has noise for each training point, so give the variances at x as noise")
	case known.Noise == nil:
		known.Noise = g.noiseAt(x)
	case len(known.Noise) != 1:
		fault.Check(Noise{PerPoint: known.Noise}.checkCount(n))
	}
	if known.Exposure != nil {
		m.Exposure = known.Exposure
	} else if len(m.Exposure) > 1 {
		fault.Raisef("this GP has an exposure for each training point, so give the exposure at x: 1 gives the rate")
	}
	fault.Check(Noise{PerPoint: known.Noise}.check())
	fault.Check(m.check(Noise{}))
	fault.Check(checkExposure(m.Exposure, n))
	return Predictive{addLogExposure(mean, m.Exposure), variance, m.model(), slices.Clone(known.Noise)}
}

// at returns the distribution at point i. If it is Gaussian, that includes the noise.
func (d Predictive) at(i int) likelihood.Predictive {
	return likelihood.Predictive{Model: d.likelihood, Mean: d.mean[i], Deviation: math.Sqrt(d.variance[i] + d.noise.At(i))}
}

// each returns two numbers for each point. Unless the noise is Gaussian, they take quadrature.
func (d Predictive) each(ctx context.Context, compute func(i int, at likelihood.Predictive) (float64, float64)) (first, second []float64) {
	const run = 32
	n, cost := len(d.mean), 10*time.Microsecond
	if d.likelihood.Family == nil {
		cost = 20 * time.Nanosecond
	}
	first, second = make([]float64, n), make([]float64, n)
	tasks := (n + run - 1) / run
	fault.Check(parallel.Run(ctx, parallel.Workers(tasks, time.Duration(n)*cost), tasks, func(_, task int) {
		for i := task * run; i < min((task+1)*run, n); i++ {
			first[i], second[i] = compute(i, d.at(i))
		}
	}))
	return first, second
}

// Moments returns the mean and the variance. For Bernoulli the mean is the probability of 1.
// For StudentT the variance is infinite unless df > 2.
func (d Predictive) Moments(ctx context.Context) (mean, variance []float64, err error) {
	defer fault.Recover(&err)
	mean, variance = d.each(ctx, func(i int, at likelihood.Predictive) (float64, float64) {
		if at.Family == nil {
			return at.Mean, d.variance[i] + d.noise.At(i)
		}
		return at.Moments(ctx)
	})
	return mean, variance, nil
}

// tailOf returns the probability that lies below a central interval.
func tailOf(level float64) float64 {
	if !(level > 0 && level < 1) {
		fault.Raisef("level must be between 0 and 1, got %v", level)
	}
	return (1 - level) / 2
}

// Interval returns the quantiles at (1 ± level)/2. They are values that y can take, so
// counts and classes lie between them, ends included, with a probability of at least level.
func (d Predictive) Interval(ctx context.Context, level float64) (lower, upper []float64, err error) {
	defer fault.Recover(&err)
	tail := tailOf(level)
	score := distuv.UnitNormal.Quantile(tail)
	lower, upper = d.each(ctx, func(_ int, at likelihood.Predictive) (float64, float64) {
		if at.Family == nil {
			return at.Mean + score*at.Deviation, at.Mean - score*at.Deviation
		}
		return at.Quantile(ctx, tail), at.Quantile(ctx, 1-tail)
	})
	return lower, upper, nil
}

// MeanInterval is Interval for E[y | f]: the probability of a class, the expected count, or else f.
func (d Predictive) MeanInterval(ctx context.Context, level float64) (lower, upper []float64, err error) {
	lower, upper, err = Predictive{mean: d.mean, variance: d.variance, noise: solver.Noise{0}}.Interval(ctx, level)
	for i := 0; i < len(lower) && d.likelihood.Family != nil; i++ {
		lower[i], upper[i] = d.likelihood.Mean(lower[i]), d.likelihood.Mean(upper[i])
	}
	return lower, upper, err
}

// LogDensity returns the log density of each y, on its own. For counts and classes it is
// a log probability.
func (d Predictive) LogDensity(ctx context.Context, y []float64) (_ []float64, err error) {
	defer fault.Recover(&err)
	if len(y) != len(d.mean) {
		fault.Raisef("y must have one value for each of the %d points, got %d", len(d.mean), len(y))
	}
	if fault.Check(solver.CheckFinite("y", y, 1)); d.likelihood.Family != nil {
		fault.Check(d.likelihood.Check(y))
	}
	logs, _ := d.each(ctx, func(i int, at likelihood.Predictive) (float64, float64) {
		switch {
		case at.Family != nil:
			return at.LogDensity(ctx, y[i]), 0
		case at.Deviation == 0:
			fault.Raisef("y has no density in row %d, where f is known exactly and there is no noise", i)
		}
		return distuv.Normal{Mu: at.Mean, Sigma: at.Deviation}.LogProb(y[i]), 0
	})
	return logs, nil
}
