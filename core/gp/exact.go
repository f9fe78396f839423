package gp

import (
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/dense"
)

// exact is inference through the Cholesky factor of a dense covariance.
type exact struct {
	data
	// work holds the covariance, then its factor, and then its inverse.
	work *mat.Dense
}

func newExact(ctx context.Context, g GP, d data) (inference, error) {
	if ok, err := isStructured(ctx, g, d.x); ok || err != nil {
		return structured{d}, err
	}
	n := count(d.x)
	err := reserve(float64(n)*float64(n), fmt.Sprintf("exact inference on %d points", n),
		`Condition by conjugate gradients (method="cg"), or fit and condition with inducing points (inducing=500, say)`)
	if err != nil {
		return nil, err
	}
	work, err := allocate(ctx, n, n)
	return exact{d, work}, err
}

// solve returns the factor, K⁻¹·(y − m) and the log marginal likelihood.
func (e exact) solve(ctx context.Context, g GP) (factor dense.Cholesky, weights []float64, value float64, err error) {
	residual, err := e.residual(ctx, g)
	if err != nil {
		return factor, nil, 0, err
	}
	if err := g.Kernel.PairwiseTo(ctx, e.work, e.x, nil); err != nil {
		return factor, nil, 0, err
	}
	addToDiagonal(e.work, g.Noise.at)
	if err := checkFinite("the kernel's variance", diagonalOf(e.work), 1); err != nil {
		return factor, nil, 0, g.notACovariance(fmt.Errorf("the matrix is %w: %w", ErrNotPositive, err))
	}
	if factor, err = dense.Factorize(ctx, e.work); err != nil {
		return factor, nil, 0, g.notACovariance(err)
	}
	if err := factor.WhitenRows(ctx, residual); err != nil {
		return factor, nil, 0, err
	}
	weights = residual.RawRowView(0)
	value = logNormal(float64(len(weights)), floats.Dot(weights, weights), factor.LogDet())
	return factor, weights, value, factor.UnwhitenRows(ctx, residual)
}

// logNormal is the log density of an n-variate normal distribution.
func logNormal(n, squaredDistance, logDet float64) float64 {
	return -(squaredDistance + logDet + n*math.Log(2*math.Pi)) / 2
}

func (g GP) notACovariance(err error) error {
	return fmt.Errorf("the covariance of %v cannot be factorised: %w", g.Kernel, err)
}

func (e exact) condition(ctx context.Context, g GP) (*Posterior, error) {
	factor, weights, value, err := e.solve(ctx, g)
	if err != nil {
		return nil, err
	}
	p := newPosterior(g, Exact, e.data, weights)
	p.Factor, p.Jitter, p.LogMarginalLikelihood = factor.Triangle(), factor.Jitter, value
	return p, nil
}

// gradient uses that the derivative by K is −(K⁻¹ − w·wᵀ)/2, for the weights w.
func (e exact) gradient(ctx context.Context, g GP) (Likelihood, error) {
	factor, weights, value, err := e.solve(ctx, g)
	if err != nil {
		return Likelihood{}, err
	}
	cotangent, err := factor.Invert(ctx)
	if err != nil {
		return Likelihood{}, err
	}
	for i, weight := range weights {
		row := cotangent.RawRowView(i)
		ops.MulAdd(row, weights, []float64{-weight}, row)
	}
	trace := mat.Trace(cotangent)
	share, err := jitterShare(ctx, g, e.x, factor.Jitter)
	if err != nil {
		return Likelihood{}, err
	}
	addToDiagonal(cotangent, func(int) float64 { return share * trace })
	gradient, err := g.pullBack(ctx, e.x, cotangent, mat.Trace(cotangent), weights)
	return Likelihood{value, gradient, factor.Jitter}, err
}

// jitterShare returns the derivative of a jitter by each diagonal entry of the
// covariance, to whose sum it is proportional.
func jitterShare(ctx context.Context, g GP, x *mat.Dense, jitter float64) (float64, error) {
	if jitter == 0 {
		return 0, nil
	}
	variances, err := g.varianceAt(ctx, x)
	total := 0.0
	for i, variance := range variances {
		total += variance + g.Noise.at(i)
	}
	return jitter / total, err
}

// pullBack returns the gradient by Values, given −2 times that by the
// covariance of the data, the trace of this, and the gradient by the data's mean.
func (g GP) pullBack(ctx context.Context, x *mat.Dense, byCovariance mat.Matrix, trace float64, byMean []float64) ([]float64, error) {
	inKernel, err := g.Kernel.Gradient(ctx, x, nil, byCovariance)
	if err != nil {
		return nil, err
	}
	floats.Scale(-0.5, inKernel)
	inMean, err := g.Mean.Gradient(ctx, x, byMean)
	return g.joinGradient(inKernel, inMean, -trace/2), err
}
