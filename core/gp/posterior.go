package gp

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/dense"
	"github.com/mercer-ml/mercer/core/internal/memory"
)

// Posterior is a GP given data. Its fields describe it fully, and its methods
// only read them, so it is safe for concurrent use.
//
// Its mean at x is Prior.Mean(x) + Prior.Kernel(x, Points)·Weights.
type Posterior struct {
	Prior  GP
	Method Method
	// Points are the training points, or the inducing points.
	Points  *mat.Dense
	Weights []float64
	// Observations are those at Points. They are nil for Inducing.
	Observations []float64
	// Columns names the columns of Points. It is nil unless its maker sets it, as
	// Python does from a data frame.
	Columns []string

	// Factor is a lower triangular L. For Exact, L·Lᵀ is the covariance of the
	// observations, and L is nil if that has structure. For Inducing, L·Lᵀ is
	// the covariance at Points.
	Factor *mat.Dense
	// Update, for Inducing, is a lower triangular U. The posterior covariance
	// at Points is L·(U·Uᵀ)⁻¹·Lᵀ.
	Update *mat.Dense
	// Jitter is what had to be added to the diagonal of a covariance to factorise it.
	Jitter float64
	// Tolerance and MaxIterations are those of ConjugateGradients.
	Tolerance     float64
	MaxIterations int

	// LogMarginalLikelihood is a lower bound for Inducing, and NaN for ConjugateGradients.
	LogMarginalLikelihood float64
	// Search is nil unless the posterior comes from Fit.
	Search *Search
}

func newPosterior(g GP, method Method, d data, weights []float64) *Posterior {
	g.Noise.PerPoint = slices.Clone(g.Noise.PerPoint)
	return &Posterior{Prior: g, Method: method, Points: mat.DenseCopyOf(d.x), Observations: slices.Clone(d.y), Weights: weights}
}

// Err reports fields that do not fit together.
func (p *Posterior) Err() error {
	if p == nil {
		return errors.New("expected a posterior, got nil")
	}
	if err := p.Prior.Err(); err != nil {
		return err
	}
	if p.Points == nil || p.Points.IsEmpty() {
		return errors.New("a posterior must have points, got none")
	}
	n, width := p.Points.Dims()
	if len(p.Weights) != n || p.Observations != nil && len(p.Observations) != n {
		return fmt.Errorf("a posterior must have a weight and at most one observation for each of its %d points, got %d and %d",
			n, len(p.Weights), len(p.Observations))
	}
	if len(p.Columns) != 0 && len(p.Columns) != width {
		return fmt.Errorf("a posterior must name none or all of its %d columns, got %d names", width, len(p.Columns))
	}
	for _, factor := range []*mat.Dense{p.Factor, p.Update} {
		if factor == nil {
			continue
		}
		if rows, cols := factor.Dims(); rows != n || cols != n {
			return fmt.Errorf("the factors of a posterior with %d points must be %d × %d, got %d × %d", n, n, n, rows, cols)
		}
		for i := range n {
			if pivot := factor.At(i, i); !(pivot > 0) {
				return fmt.Errorf("the factors of a posterior must have a positive diagonal, got %v in row %d", pivot, i)
			}
		}
	}
	if p.Method == Inducing {
		if p.Factor == nil || p.Update == nil {
			return errors.New("a posterior with inducing points must have a factor and an update")
		}
		return nil
	}
	if p.Method == "" {
		return errors.New("a posterior must have a method, got none")
	}
	if _, err := p.options(); err != nil {
		return err
	}
	return p.Prior.Noise.checkCount(n)
}

func (p *Posterior) options() (Options, error) {
	return (&Options{Method: p.Method, Tolerance: p.Tolerance, MaxIterations: p.MaxIterations}).withDefaults()
}

// predictor carries a prior over to the posterior at some points.
type predictor struct {
	// rows is how many points to take at once.
	rows int
	// update adds to the prior mean at x, and returns what to add to the prior
	// covariance. That lasts until its next call.
	update func(ctx context.Context, x *mat.Dense, mean []float64) ([]product, error)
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
	return p.densePredictor(func(ctx context.Context, cross *mat.Dense) ([]product, error) {
		products := []product{{-1, cross, cross}}
		if err := (dense.Cholesky{L: p.Factor}).WhitenRows(ctx, cross); err != nil || p.Method != Inducing {
			return products, err
		}
		spare.CloneFrom(cross)
		return append(products, product{1, &spare, &spare}), dense.Cholesky{L: p.Update}.WhitenRows(ctx, &spare)
	}), nil
}

func (p *Posterior) newIterativePredictor(ctx context.Context) (*predictor, error) {
	o, err := p.options()
	if err != nil {
		return nil, err
	}
	it, err := newIterative(ctx, p.Prior, p.Points, o)
	return p.densePredictor(func(ctx context.Context, cross *mat.Dense) ([]product, error) {
		solution, err := it.solveRows(ctx, cross)
		return []product{{-1, cross, solution}}, err
	}), err
}

// densePredictor works from k(x, Points), which explain may overwrite. Its first
// call must be its largest.
func (p *Posterior) densePredictor(explain func(ctx context.Context, cross *mat.Dense) ([]product, error)) *predictor {
	var work *mat.Dense
	update := func(ctx context.Context, x *mat.Dense, mean []float64) (_ []product, err error) {
		if work == nil {
			if work, err = allocate(ctx, count(x), count(p.Points)); err != nil {
				return nil, err
			}
		}
		cross := rowsOf(work, 0, count(x))
		if err := p.Prior.Kernel.PairwiseTo(ctx, cross, x, p.Points); err != nil {
			return nil, err
		}
		if err := dense.MulAdd(ctx, asRow(mean), 1, asRow(p.Weights), blas.Trans, cross, 1); err != nil {
			return nil, err
		}
		return explain(ctx, cross)
	}
	return &predictor{blockRows(count(p.Points)), update}
}

// SolveRows returns K⁻¹·r for each row r of b, where K is the covariance of the
// observations. It uses conjugate gradients, whatever the method.
func (p *Posterior) SolveRows(ctx context.Context, b *mat.Dense) (*mat.Dense, error) {
	o, err := p.options()
	if err != nil {
		return nil, err
	}
	it, err := newIterative(ctx, p.Prior, p.Points, o)
	if err != nil {
		return nil, err
	}
	return it.solveRows(ctx, b)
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
	mean, err := p.Prior.meanAt(ctx, points)
	if err != nil {
		return nil, err
	}
	shift, err := p.Prior.Kernel.MatVec(ctx, points, p.Points, mat.NewDense(len(p.Weights), 1, p.Weights))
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
	n, width := float64(count(points)), float64(count(p.Points))
	if p.Method == Exact && p.Factor == nil {
		width = 0
	}
	if err := reserve(n*(n+2*width), fmt.Sprintf("the joint covariance of %.0f points", n), "Use fewer points, or only their variances"); err != nil {
		return nil, nil, err
	}
	predictor, err := p.predictor(ctx)
	if err != nil {
		return nil, nil, err
	}
	if mean, covariance, err = p.Prior.joint(ctx, points); err != nil {
		return nil, nil, err
	}
	products, err := predictor.update(ctx, points, mean)
	if err != nil {
		return nil, nil, err
	}
	for _, term := range products {
		if term.left == term.right {
			err = dense.AddGram(ctx, covariance, term.sign, blas.NoTrans, term.left)
		} else {
			err = dense.MulAdd(ctx, covariance, term.sign, term.left, blas.Trans, term.right, 1)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	dense.MirrorLower(covariance)
	addToDiagonal(covariance, func(i int) float64 { return max(0, -covariance.At(i, i)) })
	return mean, covariance, nil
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
