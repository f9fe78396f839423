package gp

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/dense"
)

// In this file L·Lᵀ = k(z, z). Point i has the noise λᵢ, the residual rᵢ and the
// features vᵢ = L⁻¹·k(z, xᵢ). Then B = I + Σ vᵢvᵢᵀ/λᵢ and u = B⁻¹·Σ vᵢrᵢ/λᵢ.

// Blocks returns the sum, over the blocks (x, y) of some data, of
// g.SumBlock(ctx, x, y, z, totals).
type Blocks func(ctx context.Context, g GP, z *mat.Dense, totals []float64) ([]float64, error)

// inducingJitter is the fraction by which the diagonal of k(z, z) is raised.
// The bound stays a bound, and unlike a least jitter it is smooth.
const inducingJitter = 1e-10

// statistics is a flat list of sums over points.
type statistics []float64

// The first statistics are sums of 1, log λᵢ, rᵢ²/λᵢ and (k(xᵢ, xᵢ) − |vᵢ|²)/λᵢ.
const (
	sumPoints = iota
	sumLogNoise
	sumSquares
	sumUnexplained
	scalarSums
)

func statisticsSize(m int) int { return scalarSums + m + m*m }

// projection is Σ vᵢrᵢ/λᵢ.
func (s statistics) projection(m int) *mat.Dense { return asRow(s[scalarSums:][:m]) }

// gram is Σ vᵢvᵢᵀ/λᵢ.
func (s statistics) gram(m int) *mat.Dense { return mat.NewDense(m, m, s[scalarSums+m:]) }

// inducing is inference through Titsias's lower bound.
type inducing struct {
	z      *mat.Dense
	blocks Blocks
}

func newInducing(d data, o Options) (inference, error) {
	const floatsForEachPoint = 16
	what := fmt.Sprintf("inference on %d points at once", count(d.x))
	if err := reserve(floatsForEachPoint*float64(count(d.x)), what, "Give the data in blocks, as Dask does"); err != nil {
		return nil, err
	}
	z, err := inducingPoints(o.Inducing, d.x)
	if o.Blocks == nil {
		o.Blocks = d.sum
	}
	return inducing{z, o.Blocks}, err
}

func inducingPoints(z mat.Matrix, x *mat.Dense) (*mat.Dense, error) {
	points, err := pointsLike("inducing", z, x)
	if err != nil {
		return nil, err
	}
	return points, reserveInducing(count(points))
}

func reserveInducing(m int) error {
	const matricesAtOnce = 16
	return reserve(matricesAtOnce*float64(m)*float64(m), fmt.Sprintf("inference with %d inducing points", m), "Use fewer")
}

// SumBlock returns what a block of data adds to the sums that inference with the
// inducing points z needs. If totals is nil, these are the sufficient statistics.
// Otherwise totals are the statistics of all the data, and the sums are a gradient.
func (g GP) SumBlock(ctx context.Context, x mat.Matrix, y []float64, z mat.Matrix, totals []float64) ([]float64, error) {
	d, err := g.observe(x, y)
	if err != nil {
		return nil, err
	}
	points, err := inducingPoints(z, d.x)
	if err != nil {
		return nil, err
	}
	return d.sum(ctx, g, points, totals)
}

func (d data) sum(ctx context.Context, g GP, z *mat.Dense, totals []float64) ([]float64, error) {
	if g.Noise.at(0) == 0 || slices.Contains(g.Noise.PerPoint, 0) {
		return nil, errors.New("noise must be positive at every point when there are inducing points, got 0")
	}
	prior, err := factorizeInducing(ctx, g, z)
	if err != nil {
		return nil, err
	}
	if totals == nil {
		return d.statistics(ctx, g, z, prior)
	}
	s, err := summarize(ctx, prior, totals)
	if err != nil {
		return nil, err
	}
	return d.partialGradient(ctx, g, z, s)
}

func factorizeInducing(ctx context.Context, g GP, z *mat.Dense) (dense.Cholesky, error) {
	covariance := mat.NewDense(count(z), count(z), nil)
	if err := g.Kernel.PairwiseTo(ctx, covariance, z, nil); err != nil {
		return dense.Cholesky{}, err
	}
	addToDiagonal(covariance, func(i int) float64 { return inducingJitter * covariance.At(i, i) })
	factor, err := dense.Factorize(ctx, covariance)
	if err != nil {
		return factor, g.notACovariance(err)
	}
	return factor, nil
}

// eachRun calls do for runs of rows that start at first, with their features,
// which it may overwrite.
func (d data) eachRun(ctx context.Context, g GP, z *mat.Dense, prior dense.Cholesky, do func(first int, x, features *mat.Dense) error) error {
	n, step := count(d.x), blockRows(count(z))
	work := mat.NewDense(min(n, step), count(z), nil)
	for first := 0; first < n; first += step {
		x := rowsOf(d.x, first, min(first+step, n))
		features := rowsOf(work, 0, count(x))
		if err := cross(g.Kernel).pairwiseTo(ctx, features, x, z); err != nil {
			return err
		}
		if err := prior.WhitenRows(ctx, features); err != nil {
			return err
		}
		if err := do(first, x, features); err != nil {
			return err
		}
	}
	return nil
}

func (d data) statistics(ctx context.Context, g GP, z *mat.Dense, prior dense.Cholesky) (statistics, error) {
	residual, err := d.residual(ctx, g)
	if err != nil {
		return nil, err
	}
	variances, err := g.varianceAt(ctx, d.x)
	if err != nil {
		return nil, err
	}
	m := count(z)
	sums := make(statistics, statisticsSize(m))
	err = d.eachRun(ctx, g, z, prior, func(first int, x, features *mat.Dense) error {
		var run [scalarSums]float64
		r := residual.RawRowView(0)[first:][:count(x)]
		for i := range r {
			noise, v := g.Noise.at(first+i), features.RawRowView(i)
			run[sumPoints]++
			run[sumLogNoise] += math.Log(noise)
			run[sumSquares] += r[i] * r[i] / noise
			run[sumUnexplained] += (variances[first+i] - ops.Dot(v, v)) / noise
			scale := 1 / math.Sqrt(noise)
			ops.Mul(v, v, []float64{scale})
			r[i] *= scale
		}
		floats.Add(sums[:scalarSums], run[:])
		if err := dense.MulAdd(ctx, sums.projection(m), 1, asRow(r), blas.NoTrans, features, 1); err != nil {
			return err
		}
		return dense.AddGram(ctx, sums.gram(m), 1, blas.Trans, features)
	})
	dense.MirrorLower(sums.gram(m))
	return sums, err
}

// summary is what follows from the statistics of all the data.
type summary struct {
	statistics
	// prior and update are the factors of k(z, z) and of B.
	prior, update dense.Cholesky
	u             []float64
	bound         float64
}

func summarize(ctx context.Context, prior dense.Cholesky, totals statistics) (*summary, error) {
	m := count(prior.L)
	if len(totals) != statisticsSize(m) {
		return nil, fmt.Errorf("%d inducing points have %d statistics, got %d", m, statisticsSize(m), len(totals))
	}
	b := mat.DenseCopyOf(totals.gram(m))
	addToDiagonal(b, func(int) float64 { return 1 })
	update, err := dense.Factorize(ctx, b)
	if err != nil {
		return nil, err
	}
	u := mat.DenseCopyOf(totals.projection(m))
	if err := update.WhitenRows(ctx, u); err != nil {
		return nil, err
	}
	s := &summary{statistics: totals, prior: prior, update: update, u: u.RawRowView(0)}
	squares := totals[sumSquares] - floats.Dot(s.u, s.u)
	s.bound = logNormal(totals[sumPoints], squares, totals[sumLogNoise]+update.LogDet()) - totals[sumUnexplained]/2
	return s, update.UnwhitenRows(ctx, u)
}

// explained returns I − B⁻¹.
func (s *summary) explained(ctx context.Context) (*mat.Dense, error) {
	inverse, err := dense.Cholesky{L: mat.DenseCopyOf(s.update.L)}.Invert(ctx)
	if err != nil {
		return nil, err
	}
	inverse.Scale(-1, inverse)
	addToDiagonal(inverse, func(int) float64 { return 1 })
	return inverse, nil
}

// weights returns L⁻ᵀ·u.
func (s *summary) weights(ctx context.Context) ([]float64, error) {
	weights := slices.Clone(s.u)
	return weights, s.prior.UnwhitenRows(ctx, asRow(weights))
}

// partialGradient has the terms of the gradient that are sums over points. With
// αᵢ = (rᵢ − vᵢ·u)/λᵢ, the derivative by vᵢ is αᵢu + (I − B⁻¹)·vᵢ/λᵢ.
func (d data) partialGradient(ctx context.Context, g GP, z *mat.Dense, s *summary) ([]float64, error) {
	residual, err := d.residual(ctx, g)
	if err != nil {
		return nil, err
	}
	weights, err := s.weights(ctx)
	if err != nil {
		return nil, err
	}
	explained, err := s.explained(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.prior.UnwhitenRows(ctx, explained); err != nil {
		return nil, err
	}
	alpha, byVariance := residual.RawRowView(0), make([]float64, len(d.y))
	for i := range byVariance {
		byVariance[i] = -0.5 / g.Noise.at(i)
	}
	byKernel, err := g.Kernel.ElwiseGradient(ctx, d.x, nil, byVariance)
	if err != nil {
		return nil, err
	}
	work := mat.NewDense(min(len(d.y), blockRows(count(z))), count(z), nil)
	err = d.eachRun(ctx, g, z, s.prior, func(first int, x, features *mat.Dense) error {
		cotangent := rowsOf(work, 0, count(x))
		if err := dense.MulAdd(ctx, cotangent, 1, features, blas.NoTrans, explained, 0); err != nil {
			return err
		}
		for i := range count(x) {
			noise, row := g.Noise.at(first+i), cotangent.RawRowView(i)
			misfit := alpha[first+i] - ops.Dot(features.RawRowView(i), s.u)
			alpha[first+i] = misfit / noise
			ops.MulAdd(row, weights, []float64{misfit}, row)
			ops.Mul(row, row, []float64{1 / noise})
		}
		run, err := cross(g.Kernel).gradient(ctx, x, z, cotangent)
		if err == nil {
			floats.Add(byKernel, run)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	byMean, err := g.Mean.Gradient(ctx, d.x, alpha)
	return g.joinGradient(byKernel, byMean, floats.Dot(alpha, alpha)/2), err
}

func (in inducing) summary(ctx context.Context, g GP) (*summary, error) {
	prior, err := factorizeInducing(ctx, g, in.z)
	if err != nil {
		return nil, err
	}
	totals, err := in.blocks(ctx, g, in.z, nil)
	if err != nil {
		return nil, err
	}
	return summarize(ctx, prior, totals)
}

func (in inducing) condition(ctx context.Context, g GP) (*Posterior, error) {
	s, err := in.summary(ctx, g)
	if err != nil {
		return nil, err
	}
	weights, err := s.weights(ctx)
	p := newPosterior(g, Inducing, data{x: in.z}, weights)
	p.Factor, p.Update, p.Jitter, p.LogMarginalLikelihood = s.prior.Triangle(), s.update.Triangle(), s.prior.Jitter, s.bound
	return p, err
}

// gradient adds the terms that need no more than the statistics. The derivative
// by k(z, z) is −L⁻ᵀ·(u·uᵀ + B − 2I + B⁻¹)·L⁻¹/2.
func (in inducing) gradient(ctx context.Context, g GP) (Likelihood, error) {
	s, err := in.summary(ctx, g)
	if err != nil {
		return Likelihood{}, err
	}
	gradient, err := in.blocks(ctx, g, in.z, s.statistics)
	if err != nil {
		return Likelihood{}, err
	}
	if want := len(g.Values()); len(gradient) != want {
		return Likelihood{}, fmt.Errorf("the sum over blocks must have %d derivatives, got %d", want, len(gradient))
	}
	explained, err := s.explained(ctx)
	if err != nil {
		return Likelihood{}, err
	}
	if g.Noise.PerPoint == nil {
		gradient[len(gradient)-1] += (mat.Trace(explained) + s.statistics[sumUnexplained] - s.statistics[sumPoints]) / (2 * g.Noise.Variance)
	}

	m := count(in.z)
	cotangent, u := new(mat.Dense), mat.NewVecDense(m, s.u)
	cotangent.Sub(s.gram(m), explained)
	cotangent.RankOne(cotangent, 1, u, u)
	for range 2 {
		if err := s.prior.UnwhitenRows(ctx, cotangent); err != nil {
			return Likelihood{}, err
		}
		cotangent = mat.DenseCopyOf(cotangent.T())
	}
	addToDiagonal(cotangent, func(i int) float64 { return inducingJitter * cotangent.At(i, i) })
	byKernel, err := g.Kernel.Gradient(ctx, in.z, nil, cotangent)
	floats.AddScaled(gradient[:len(byKernel)], -0.5, byKernel)
	return Likelihood{s.bound, gradient, s.prior.Jitter}, err
}
