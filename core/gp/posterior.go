package gp

import (
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"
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
