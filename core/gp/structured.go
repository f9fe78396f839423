package gp

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/matrix"
)

// structured is exact inference in O(n), with a covariance that is a diagonal
// plus a low-rank matrix.
type structured struct{ data }

// isStructured reports whether k(x, x) has a structure that pays, and if memory cannot hold that, an error.
func isStructured(ctx context.Context, g GP, x *mat.Dense) (bool, error) {
	sample, err := g.Kernel.Pairwise(ctx, rowsOf(x, 0, min(count(x), 2)), nil)
	rank := 1
	switch sample := sample.(type) {
	case *mat.DiagDense, *matrix.Constant, *matrix.Zero:
	case *matrix.LowRank:
		rank = sample.Rank()
	case *matrix.Woodbury:
		_, lowRank := sample.Terms()
		rank = lowRank.Rank()
	default:
		return false, err
	}
	if 8*rank > count(x) {
		return false, nil
	}
	// This many copies of the factor are alive at the peak of a gradient, garbage included.
	const copies = 15
	what := fmt.Sprintf("exact inference on %d points with a kernel of rank %d", count(x), rank)
	return true, reserve(copies*float64(count(x))*float64(rank+1), what, "Use fewer points, or inducing points")
}

func factorizeStructured(ctx context.Context, g GP, x *mat.Dense) (*matrix.Factor, error) {
	covariance, err := g.Kernel.Pairwise(ctx, x, nil)
	if err != nil {
		return nil, err
	}
	noise := make([]float64, count(x))
	for i := range noise {
		noise[i] = g.Noise.at(i)
	}
	if covariance, err = matrix.Add(covariance, mat.NewDiagDense(len(noise), noise)); err != nil {
		return nil, err
	}
	factor, err := matrix.FactorizeWithJitter(covariance)
	if errors.Is(err, matrix.ErrIndefinite) || errors.Is(err, matrix.ErrNotFinite) {
		return nil, g.notACovariance(fmt.Errorf("the matrix is %w", ErrNotPositive))
	}
	return factor, err
}

// solve returns the factor, K⁻¹·(y − m) and the log marginal likelihood.
func (s structured) solve(ctx context.Context, g GP) (*matrix.Factor, []float64, float64, error) {
	residual, err := s.residual(ctx, g)
	if err != nil {
		return nil, nil, 0, err
	}
	factor, err := factorizeStructured(ctx, g, s.x)
	if err != nil {
		return nil, nil, 0, err
	}
	r := residual.RawRowView(0)
	solution, err := factor.Solve(mat.NewDense(len(r), 1, r))
	if err != nil {
		return nil, nil, 0, err
	}
	weights := mat.Col(nil, 0, solution)
	return factor, weights, logNormal(float64(len(r)), floats.Dot(r, weights), factor.LogDet()), nil
}

func (s structured) condition(ctx context.Context, g GP) (*Posterior, error) {
	factor, weights, value, err := s.solve(ctx, g)
	if err != nil {
		return nil, err
	}
	p := newPosterior(g, Exact, s.data, weights)
	p.Jitter, p.LogMarginalLikelihood = factor.Jitter(), value
	return p, nil
}

func (s structured) gradient(ctx context.Context, g GP) (Likelihood, error) {
	factor, weights, value, err := s.solve(ctx, g)
	if err != nil {
		return Likelihood{}, err
	}
	n := len(weights)
	cotangent, err := matrix.Sub(factor.Inverse(), matrix.NewLowRank(mat.NewDense(n, 1, weights), nil, nil))
	if err != nil {
		return Likelihood{}, err
	}
	trace, err := matrix.Trace(cotangent)
	if err != nil {
		return Likelihood{}, err
	}
	share, err := jitterShare(ctx, g, s.x, factor.Jitter())
	if err != nil {
		return Likelihood{}, err
	}
	if share > 0 {
		if cotangent, err = matrix.Add(cotangent, mat.NewDiagDense(n, slices.Repeat([]float64{share * trace}, n))); err != nil {
			return Likelihood{}, err
		}
	}
	times := func(b *mat.Dense) (*mat.Dense, error) {
		product, err := factor.Solve(b)
		if err != nil {
			return nil, err
		}
		w, along := mat.NewVecDense(n, weights), new(mat.VecDense)
		along.MulVec(b.T(), w)
		product.RankOne(product, -1, w, along)
		if share > 0 {
			var spread mat.Dense
			spread.Scale(share*trace, b)
			product.Add(product, &spread)
		}
		return product, nil
	}
	gradient, err := g.pullBack(ctx, s.x, evaluate.Operator{Matrix: cotangent, Times: times}, trace*(1+share*float64(n)), weights)
	return Likelihood{value, gradient, factor.Jitter()}, err
}

func (p *Posterior) newStructuredPredictor(ctx context.Context) (*predictor, error) {
	if regression, err := p.newRegression(ctx); regression != nil || err != nil {
		return regression, err
	}
	factor, err := factorizeStructured(ctx, p.Prior, p.Points)
	return p.densePredictor(func(_ context.Context, k *mat.Dense) ([]product, error) {
		white, err := factor.Whiten(k.T())
		if err != nil {
			return nil, err
		}
		rows := mat.DenseCopyOf(white.T())
		return []product{{-1, rows, rows}}, nil
	}), err
}
