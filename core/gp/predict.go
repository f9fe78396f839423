package gp

import (
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

// Component is the posterior of a function that is a term of the latent one, or
// all of it. It is safe for concurrent use.
type Component struct {
	of *Posterior
	// term is nil for the whole function.
	term *int
}

// Component returns the posterior of term i of the kernel's sum. Terms count from 0
// in the order that they were written, or if i is negative from the end. The prior
// mean belongs to none of them, so their means and it add up to the posterior's.
func (p *Posterior) Component(i int) Component { return Component{p, &i} }

// Whole returns the posterior of the latent function, with the methods of a Component.
func (p *Posterior) Whole() Component { return Component{of: p} }

// PredictMean returns the mean of the latent function at x.
func (p *Posterior) PredictMean(ctx context.Context, x mat.Matrix) ([]float64, error) {
	return p.Whole().PredictMean(ctx, x)
}

// Predict returns the mean and variance of the latent function at x. It works
// through x in blocks of a few MB.
func (p *Posterior) Predict(ctx context.Context, x mat.Matrix) (mean, variance []float64, err error) {
	return p.Whole().Predict(ctx, x)
}

// PredictJoint returns the mean and the full covariance of the latent function at x.
func (p *Posterior) PredictJoint(ctx context.Context, x mat.Matrix) (mean []float64, covariance *mat.Dense, err error) {
	return p.Whole().PredictJoint(ctx, x)
}

// Sample returns joint draws of the latent function at x, one in each column.
func (p *Posterior) Sample(ctx context.Context, x mat.Matrix, draws int, seed uint64) (*mat.Dense, error) {
	return p.Whole().Sample(ctx, x, draws, seed)
}

// PredictMean is that of [Posterior], for the component.
func (c Component) PredictMean(ctx context.Context, x mat.Matrix) (_ []float64, err error) {
	defer fault.Recover(&err)
	f := c.at(ctx, x)
	return f.addMean(ctx, f.smooth.Mean(ctx, f.x)), nil
}

// Predict is that of [Posterior], for the component.
func (c Component) Predict(ctx context.Context, x mat.Matrix) (mean, variance []float64, err error) {
	defer fault.Recover(&err)
	f := c.at(ctx, x)
	mean, variance = f.smooth.Marginals(ctx, f.x)
	f.eachWhite(ctx, func(i int, white float64) { variance[i] = max(variance[i]+white, 0) })
	return f.addMean(ctx, mean), variance, nil
}

// PredictJoint is that of [Posterior], for the component.
func (c Component) PredictJoint(ctx context.Context, x mat.Matrix) (mean []float64, covariance *mat.Dense, err error) {
	defer fault.Recover(&err)
	f := c.at(ctx, x)
	mean, covariance = f.smooth.Joint(ctx, f.x)
	f.eachWhite(ctx, func(i int, white float64) { covariance.Set(i, i, max(covariance.At(i, i)+white, 0)) })
	return f.addMean(ctx, mean), covariance, nil
}

// Sample is that of [Posterior], for the component.
func (c Component) Sample(ctx context.Context, x mat.Matrix, draws int, seed uint64) (_ *mat.Dense, err error) {
	defer fault.Recover(&err)
	return c.at(ctx, x).sample(ctx, draws, seed), nil
}

// Sample returns joint draws of the latent function at x from the prior, one in
// each column.
func (g GP) Sample(ctx context.Context, x mat.Matrix, draws int, seed uint64) (_ *mat.Dense, err error) {
	defer fault.Recover(&err)
	fault.Check(g.Err())
	smooth, white := solver.SplitNoise(g.Kernel)
	f := latent{x: fault.Must(pointsOf("x", x)), mean: g.Mean, white: white.Kernel}
	for _, method := range methods {
		if f.smooth == nil && method.Prior != nil {
			f.smooth = method.Prior(ctx, smooth.Kernel, f.x)
		}
	}
	return f.sample(ctx, draws, seed), nil
}

// latent is a random function at the points x. It is the sum of a mean, a smooth
// part that a solver predicts, and white noise whose variance a kernel gives.
type latent struct {
	x      *mat.Dense
	mean   kernel.Mean
	smooth solver.Predictor
	white  kernel.Kernel
}

func (c Component) at(ctx context.Context, x mat.Matrix) latent {
	o := c.of.open()
	points := fault.Must(pointsLike("x", x, c.of.Points))
	mean, smooth, white := c.parts(o)
	return latent{points, mean, o.Predictor(ctx, smooth), white}
}

// parts returns the component's prior.
func (c Component) parts(o opened) (mean kernel.Mean, smooth, white kernel.Kernel) {
	if c.term == nil {
		return c.of.Prior.Mean, o.smooth, o.white
	}
	terms := solver.Terms(c.of.Prior.Kernel)
	if *c.term < -len(terms) || *c.term >= len(terms) {
		fault.Raisef("component must be from 0 to %d, for the terms of %v, got %d", len(terms)-1, c.of.Prior.Kernel, *c.term)
	}
	ownSmooth, ownWhite := solver.SplitNoise(terms[(*c.term+len(terms))%len(terms)])
	return kernel.Mean{}, ownSmooth.Kernel, ownWhite.Kernel
}

// eachBlock goes through the points a few MB at a time.
func (f latent) eachBlock(do func(first int, x *mat.Dense)) {
	const step = 1 << 16
	for first, n := 0, linalg.Rows(f.x); first < n; first += step {
		do(first, linalg.RowRange(f.x, first, min(first+step, n)))
	}
}

func (f latent) addMean(ctx context.Context, values []float64) []float64 {
	if f.mean != (kernel.Mean{}) {
		f.eachBlock(func(first int, x *mat.Dense) {
			floats.Add(values[first:][:linalg.Rows(x)], GP{Mean: f.mean}.meanAt(ctx, x))
		})
	}
	return values
}

// eachWhite passes on the variance of the white noise at each point, if there is any.
func (f latent) eachWhite(ctx context.Context, use func(i int, variance float64)) {
	if f.white != (kernel.Kernel{}) {
		f.eachBlock(func(first int, x *mat.Dense) {
			for i, variance := range solver.Variances(ctx, f.white, x) {
				use(first+i, variance)
			}
		})
	}
}

func (f latent) sample(ctx context.Context, draws int, seed uint64) *mat.Dense {
	n := linalg.Rows(f.x)
	if draws < 1 {
		fault.Raisef("the number of samples must be positive, got %d", draws)
	}
	solver.Reserve(2*float64(n)*float64(draws), fmt.Sprintf("drawing %d joint samples at %d points", draws, n), "Use fewer")
	random := solver.NewRandom(seed)
	samples := f.smooth.Sample(ctx, f.x, draws, random)
	for i, mean := range f.addMean(ctx, make([]float64, n)) {
		floats.AddConst(mean, samples.RawRowView(i))
	}
	f.eachWhite(ctx, func(i int, variance float64) {
		floats.AddScaled(samples.RawRowView(i), math.Sqrt(max(variance, 0)), solver.Normals(random, 1, draws).RawRowView(0))
	})
	return samples
}
