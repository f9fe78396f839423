package gp

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack/lapack64"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/matrix"
)

// features returns d and Φ with k(x, x) = diag(d) + Φ·Φᵀ, or nils if it has no such form.
func (g GP) features(ctx context.Context, x *mat.Dense) (d []float64, phi *mat.Dense, err error) {
	k, err := g.Kernel.Pairwise(ctx, x, nil)
	if err != nil {
		return nil, nil, err
	}
	n := count(x)
	d, phi = make([]float64, n), mat.NewDense(n, 1, nil)
	if sum, ok := k.(*matrix.Woodbury); ok {
		var diagonal *mat.DiagDense
		diagonal, k = sum.Terms()
		d = diagonal.RawBand().Data
	}
	switch k := k.(type) {
	case *matrix.Zero, *matrix.Constant:
		if k.At(0, 0) < 0 {
			return nil, nil, nil
		}
		floats.AddConst(math.Sqrt(k.At(0, 0)), phi.RawMatrix().Data)
	case *mat.DiagDense:
		d = k.RawBand().Data
	case *matrix.LowRank:
		left, right, weights := k.Factors()
		if left != right || weights != nil && slices.Min(weights) < 0 {
			return nil, nil, nil
		}
		phi = mat.DenseCopyOf(left)
		for j, weight := range weights {
			blas64.Scal(math.Sqrt(weight), phi.ColView(j).(*mat.VecDense).RawVector())
		}
	default:
		return nil, nil, nil
	}
	return d, phi, nil
}

// newRegression predicts as Bayesian linear regression on the kernel's features does, or
// returns nil if it has none. Features far from 0, such as Unix times, have a prior variance
// so far above the posterior's that subtracting from it would leave no digit.
func (p *Posterior) newRegression(ctx context.Context) (*predictor, error) {
	if p.Method != Exact || p.Factor != nil || p.Observations == nil {
		return nil, nil
	}
	d, phi, err := p.Prior.features(ctx, p.Points)
	if phi == nil {
		return nil, err
	}
	residual, err := data{p.Points, p.Observations}.residual(ctx, p.Prior)
	if err != nil {
		return nil, err
	}
	for i := range d {
		d[i] = 1 / math.Sqrt(d[i]+p.Prior.Noise.at(i)+p.Jitter)
	}
	// Rounding in a row with almost no noise would drown the others.
	const mostUneven = 1e4
	if !(slices.Max(d)/slices.Min(d) <= mostUneven) {
		return nil, nil
	}
	root, white := leastSquares(phi, residual.RawRowView(0), d)
	update := func(ctx context.Context, x *mat.Dense, mean []float64) ([]product, error) {
		_, rows, err := p.Prior.features(ctx, x)
		if err != nil {
			return nil, err
		}
		blas64.Trsm(blas.Right, blas.Trans, 1, root, rows.RawMatrix())
		for i := range mean {
			mean[i] += floats.Dot(rows.RawRowView(i), white)
		}
		return []product{{1, rows, rows}}, nil
	}
	kept := func(ctx context.Context, x *mat.Dense) ([]float64, error) {
		d, _, err := p.Prior.features(ctx, x)
		return d, err
	}
	return &predictor{blockRows(len(white)), update, kept}, nil
}

// leastSquares returns L with L·Lᵀ = I + ΦᵀS²Φ, and L⁻¹ΦᵀS²r, for S = diag(scales).
// Householder reflections do that without squaring the condition number of Φ.
func leastSquares(phi *mat.Dense, r, scales []float64) (root blas64.Triangular, white []float64) {
	n, rank := phi.Dims()
	wide := mat.NewDense(rank+1, rank+n, nil)
	for j := range rank {
		wide.Set(j, j, 1)
		floats.Mul(mat.Col(wide.RawRowView(j)[rank:], j, phi), scales)
	}
	floats.MulTo(wide.RawRowView(rank)[rank:], r, scales)
	// The workspace suits LAPACK's blocks of up to 64 rows.
	tau, work := make([]float64, rank+1), make([]float64, 64*(rank+1))
	lapack64.Gelqf(wide.RawMatrix(), tau, work, len(work))
	small := mat.DenseCopyOf(wide.Slice(0, rank+1, 0, rank))
	return blas64.Triangular{Uplo: blas.Lower, Diag: blas.NonUnit, N: rank, Stride: rank, Data: small.RawMatrix().Data}, small.RawRowView(rank)
}
