package gp

import (
	"context"
	"fmt"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/dense"
	"github.com/mercer-ml/mercer/core/internal/memory"
)

// predictor carries a prior over to the posterior at some points.
type predictor struct {
	// rows is how many points to take at once.
	rows int
	// update adds to the prior mean at x, and returns what to add to the prior
	// covariance. That lasts until its next call.
	update func(ctx context.Context, x *mat.Dense, mean []float64) ([]product, error)
	// kept, if it is set, returns the diagonal that takes the place of the prior covariance.
	kept func(ctx context.Context, x *mat.Dense) ([]float64, error)
}

// product is sign·left·rightᵀ, which is symmetric.
type product struct {
	sign        float64
	left, right *mat.Dense
}

func (p *Posterior) predictor(ctx context.Context) (*predictor, error) {
	switch {
	case p.Method == ConjugateGradients:
		return p.newIterativePredictor(ctx)
	case p.Factor == nil:
		return p.newStructuredPredictor(ctx)
	}
	var spare mat.Dense
	return p.densePredictor(func(ctx context.Context, rows *mat.Dense) ([]product, error) {
		products := []product{{-1, rows, rows}}
		if err := (dense.Cholesky{L: p.Factor}).WhitenRows(ctx, rows); err != nil || p.Method != Inducing {
			return products, err
		}
		spare.CloneFrom(rows)
		return append(products, product{1, &spare, &spare}), dense.Cholesky{L: p.Update}.WhitenRows(ctx, &spare)
	}), nil
}

func (p *Posterior) iterative(ctx context.Context) (*iterative, error) {
	o, err := p.options()
	if err != nil {
		return nil, err
	}
	return newIterative(ctx, p.Prior, p.Points, o)
}

func (p *Posterior) newIterativePredictor(ctx context.Context) (*predictor, error) {
	it, err := p.iterative(ctx)
	return p.densePredictor(func(ctx context.Context, rows *mat.Dense) ([]product, error) {
		solution, err := it.solveRows(ctx, rows)
		return []product{{-1, rows, solution}}, err
	}), err
}

// densePredictor works from k(x, Points), which explain may overwrite. Its first
// call must be its largest.
func (p *Posterior) densePredictor(explain func(ctx context.Context, rows *mat.Dense) ([]product, error)) *predictor {
	var work *mat.Dense
	update := func(ctx context.Context, x *mat.Dense, mean []float64) (_ []product, err error) {
		if work == nil {
			if work, err = allocate(ctx, count(x), count(p.Points)); err != nil {
				return nil, err
			}
		}
		rows := rowsOf(work, 0, count(x))
		if err := cross(p.Prior.Kernel).pairwiseTo(ctx, rows, x, p.Points); err != nil {
			return nil, err
		}
		if err := dense.MulAdd(ctx, asRow(mean), 1, asRow(p.Weights), blas.Trans, rows, 1); err != nil {
			return nil, err
		}
		return explain(ctx, rows)
	}
	return &predictor{rows: blockRows(count(p.Points)), update: update}
}

func (p *Posterior) testPoints(x mat.Matrix) (*mat.Dense, error) {
	if err := p.Err(); err != nil {
		return nil, err
	}
	return pointsLike("x", x, p.Points)
}

// PredictMean returns the mean of the latent function at x.
func (p *Posterior) PredictMean(ctx context.Context, x mat.Matrix) ([]float64, error) {
	points, err := p.testPoints(x)
	if err != nil {
		return nil, err
	}
	if regression, err := p.newRegression(ctx); err != nil {
		return nil, err
	} else if regression != nil {
		mean, _, err := p.marginals(ctx, regression, points)
		return mean, err
	}
	mean, err := p.Prior.meanAt(ctx, points)
	if err != nil {
		return nil, err
	}
	shift, err := cross(p.Prior.Kernel).matVec(ctx, points, p.Points, p.Weights)
	if err != nil {
		return nil, err
	}
	for i := range mean {
		mean[i] += shift.At(i, 0)
	}
	return mean, nil
}

// Predict returns the mean and variance of the latent function at x. It works
// through x in blocks of a few MB.
func (p *Posterior) Predict(ctx context.Context, x mat.Matrix) (mean, variance []float64, err error) {
	points, err := p.testPoints(x)
	if err != nil {
		return nil, nil, err
	}
	predictor, err := p.predictor(ctx)
	if err != nil {
		return nil, nil, err
	}
	return p.marginals(ctx, predictor, points)
}

func (p *Posterior) marginals(ctx context.Context, predictor *predictor, points *mat.Dense) (mean, variance []float64, err error) {
	n := count(points)
	if mean, err = memory.Floats(ctx, n); err != nil {
		return nil, nil, err
	}
	if variance, err = memory.Floats(ctx, n); err != nil {
		return nil, nil, err
	}
	for first := 0; first < n; first += predictor.rows {
		last := min(first+predictor.rows, n)
		if err := p.predictBlock(ctx, predictor, rowsOf(points, first, last), mean[first:last], variance[first:last]); err != nil {
			return nil, nil, err
		}
	}
	return mean, variance, nil
}

func (p *Posterior) predictBlock(ctx context.Context, predictor *predictor, x *mat.Dense, mean, variance []float64) error {
	priorMean, err := p.Prior.meanAt(ctx, x)
	if err != nil {
		return err
	}
	priorVariance, err := p.Prior.varianceAt(ctx, x)
	if err == nil && predictor.kept != nil {
		priorVariance, err = predictor.kept(ctx, x)
	}
	if err != nil {
		return err
	}
	copy(mean, priorMean)
	products, err := predictor.update(ctx, x, mean)
	if err != nil {
		return err
	}
	for i, left := range priorVariance {
		for _, term := range products {
			left += term.sign * ops.Dot(term.left.RawRowView(i), term.right.RawRowView(i))
		}
		variance[i] = max(left, 0)
	}
	return ctx.Err()
}

// PredictJoint returns the mean and the full covariance of the latent function at x.
func (p *Posterior) PredictJoint(ctx context.Context, x mat.Matrix) (mean []float64, covariance *mat.Dense, err error) {
	points, err := p.testPoints(x)
	if err != nil {
		return nil, nil, err
	}
	mean, covariance, _, err = p.joint(ctx, points)
	return mean, covariance, err
}

// joint also returns the variances whose rounding errors the covariance has. Those
// are the prior's if it comes by subtracting from them, however small it is itself.
func (p *Posterior) joint(ctx context.Context, points *mat.Dense) (mean []float64, covariance *mat.Dense, scales []float64, err error) {
	n, width := float64(count(points)), float64(count(p.Points))
	if p.Method == Exact && p.Factor == nil {
		width = 0
	}
	if err := reserve(n*(n+2*width), fmt.Sprintf("the joint covariance of %.0f points", n), "Use fewer points, or only their variances"); err != nil {
		return nil, nil, nil, err
	}
	predictor, err := p.predictor(ctx)
	if err != nil {
		return nil, nil, nil, err
	}
	if mean, covariance, err = p.Prior.joint(ctx, points); err != nil {
		return nil, nil, nil, err
	}
	if scales = diagonalOf(covariance); predictor.kept != nil {
		kept, err := predictor.kept(ctx, points)
		if err != nil {
			return nil, nil, nil, err
		}
		covariance.Zero()
		addToDiagonal(covariance, func(i int) float64 { return kept[i] })
	}
	products, err := predictor.update(ctx, points, mean)
	if err != nil {
		return nil, nil, nil, err
	}
	for _, term := range products {
		if term.left == term.right {
			err = dense.AddGram(ctx, covariance, term.sign, blas.NoTrans, term.left)
		} else {
			err = dense.MulAdd(ctx, covariance, term.sign, term.left, blas.Trans, term.right, 1)
		}
		if err != nil {
			return nil, nil, nil, err
		}
	}
	dense.MirrorLower(covariance)
	addToDiagonal(covariance, func(i int) float64 { return max(0, -covariance.At(i, i)) })
	if predictor.kept != nil {
		scales = diagonalOf(covariance)
	}
	return mean, covariance, scales, nil
}

// joint returns the prior mean and covariance of the latent function.
func (g GP) joint(ctx context.Context, x *mat.Dense) (mean []float64, covariance *mat.Dense, err error) {
	if mean, err = g.meanAt(ctx, x); err != nil {
		return nil, nil, err
	}
	if covariance, err = allocate(ctx, count(x), count(x)); err != nil {
		return nil, nil, err
	}
	return mean, covariance, g.Kernel.PairwiseTo(ctx, covariance, x, nil)
}
