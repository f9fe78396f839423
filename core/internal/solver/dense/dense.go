// Package dense is exact inference through the Cholesky factor of the covariance
// of the observations. It takes n³ time and 8n² bytes.
package dense

import (
	"context"
	"fmt"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/simd"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

// Method suits every problem. Its state is the lower triangular "factor".
var Method = solver.Method{
	Name: "dense", Shown: "exact", Bind: bind, Open: open,
	Suits: func(context.Context, solver.Problem) bool { return true },
	Prior: func(_ context.Context, k kernel.Kernel, _ *mat.Dense) solver.Predictor {
		return solver.Blockwise{Kernel: k}
	},
}

var ops = simd.For[float64]()

type cholesky struct {
	// work holds the covariance, then its factor, and then its inverse.
	work *mat.Dense
}

func bind(_ context.Context, p solver.Problem, _ solver.Options) solver.Solver {
	n := linalg.Rows(p.X)
	solver.Reserve(float64(n)*float64(n), fmt.Sprintf("exact inference on %d points", n),
		`Condition by conjugate gradients (method="cg"), or fit and condition with inducing points (inducing=500, say)`)
	return &cholesky{}
}

// solve returns the factor of the covariance K, the weights K⁻¹·Residual and the likelihood.
func (c *cholesky) solve(ctx context.Context, p solver.Problem) (linalg.Cholesky, []float64, solver.Likelihood) {
	n := linalg.Rows(p.X)
	if c.work == nil {
		c.work = linalg.Allocate(ctx, n, n)
	}
	fault.Check(p.Kernel.PairwiseTo(ctx, c.work, p.X, nil))
	linalg.AddToDiagonal(c.work, p.Noise.At)
	if err := solver.CheckFinite("the kernel's variance", linalg.Diagonal(c.work), 1); err != nil {
		solver.CheckCovariance(p.Kernel, fmt.Errorf("the matrix is %w: %w", linalg.ErrNotPositive, err))
	}
	factor, err := linalg.Factorize(ctx, c.work)
	solver.CheckCovariance(p.Kernel, err)
	row := mat.DenseCopyOf(linalg.AsRow(p.Residual))
	weights := row.RawRowView(0)
	factor.WhitenRows(ctx, row)
	value := solver.LogNormal(float64(n), floats.Dot(weights, weights), factor.LogDet())
	factor.UnwhitenRows(ctx, row)
	return factor, weights, solver.Likelihood{Value: value, Jitter: factor.Jitter}
}

func (c *cholesky) Likelihood(ctx context.Context, p solver.Problem) solver.Likelihood {
	_, _, likelihood := c.solve(ctx, p)
	return likelihood
}

func (c *cholesky) Gradient(ctx context.Context, p solver.Problem, _ solver.Wanted) (solver.Likelihood, solver.Gradient) {
	factor, weights, likelihood := c.solve(ctx, p)
	cotangent := factor.Invert(ctx)
	for i, weight := range weights {
		row := cotangent.RawRowView(i)
		ops.MulAdd(row, weights, []float64{-weight}, row)
	}
	throughJitter := p.JitterSlope(ctx, factor.Jitter) * mat.Trace(cotangent)
	linalg.AddToDiagonal(cotangent, func(int) float64 { return throughJitter })
	return likelihood, p.ExactGradient(ctx, weights, cotangent, linalg.Diagonal(cotangent))
}

func (c *cholesky) Condition(ctx context.Context, p solver.Problem) solver.State {
	factor, weights, likelihood := c.solve(ctx, p)
	c.work = nil
	return solver.State{Likelihood: likelihood, Weights: weights, Arrays: map[string]*mat.Dense{"factor": factor.Triangle()}}
}
