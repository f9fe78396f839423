package gp

import (
	"context"
	"fmt"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/dense"
)

// Sample returns joint draws of the latent function at x from the prior, one in
// each column.
func (g GP) Sample(ctx context.Context, x mat.Matrix, draws int, seed uint64) (*mat.Dense, error) {
	if err := g.Err(); err != nil {
		return nil, err
	}
	points, err := pointsOf("x", x)
	if err != nil {
		return nil, err
	}
	if err := reserveDraws(count(points), draws); err != nil {
		return nil, err
	}
	mean, covariance, err := g.joint(ctx, points)
	if err != nil {
		return nil, err
	}
	return g.draw(ctx, mean, covariance, diagonalOf(covariance), draws, seed)
}

// Sample returns joint draws of the latent function at x, one in each column.
func (p *Posterior) Sample(ctx context.Context, x mat.Matrix, draws int, seed uint64) (*mat.Dense, error) {
	points, err := p.testPoints(x)
	if err != nil {
		return nil, err
	}
	if err := reserveDraws(count(points), draws); err != nil {
		return nil, err
	}
	mean, covariance, scales, err := p.joint(ctx, points)
	if err != nil {
		return nil, err
	}
	return p.Prior.draw(ctx, mean, covariance, scales, draws, seed)
}

func reserveDraws(points, draws int) error {
	if draws < 1 {
		return fmt.Errorf("the number of samples must be positive, got %d", draws)
	}
	n := float64(points)
	return reserve(n*(n+2*float64(draws)), fmt.Sprintf("drawing %d joint samples at %d points", draws, points), "Use fewer")
}

// draw samples a normal distribution that is g's, or a posterior of it. Its jitter is a
// fraction of the variances, whose rounding errors the covariance has.
func (g GP) draw(ctx context.Context, mean []float64, covariance *mat.Dense, variances []float64, draws int, seed uint64) (*mat.Dense, error) {
	if err := checkFinite("the kernel's variance", variances, 1); err != nil {
		return nil, err
	}
	n := len(mean)
	samples, err := allocate(ctx, n, draws)
	if err != nil {
		return nil, err
	}
	for i, value := range mean {
		row := samples.RawRowView(i)
		clear(row)
		floats.AddConst(value, row)
	}
	if floats.Norm(variances, 1) == 0 {
		return samples, nil
	}
	factor, err := dense.FactorizeAtScale(ctx, covariance, floats.Sum(variances)/float64(n))
	if err != nil {
		return nil, g.notACovariance(err)
	}
	random, normals := newRandom(seed), make([]float64, draws*n)
	for i := range normals {
		normals[i] = random.NormFloat64()
	}
	return samples, dense.MulAdd(ctx, samples, 1, factor.Triangle(), blas.Trans, mat.NewDense(draws, n, normals), 1)
}
