package dense

import (
	"context"
	"fmt"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

// trend is the terms of a kernel that have finite rank, where they are so much larger
// than the rest that a sum would round it away. Linear on Unix times is such a term.
//
// Then K = L·Lᵀ + Φ·Φᵀ, with only the rest and the noise in L, and the coefficients of
// the features Φ follow from a regression on G = L⁻¹·Φ (Rasmussen and Williams 2006, §2.7).
type trend struct {
	terms []solver.Part
	rest  solver.Part
	// noise is the problem's, raised a little where only the trend has any variance.
	noise solver.Noise
	solver.Regression
	// basis is Root⁻¹·[I, Gᵀ].
	basis *mat.Dense
}

// findTrend returns the problem's trend and Φ, or nils.
func findTrend(ctx context.Context, p solver.Problem) (*trend, *mat.Dense) {
	terms, rest := solver.SplitLowRank(ctx, p.Kernel, p.X)
	if len(terms) == 0 {
		return nil, nil
	}
	features, others := solver.BasisOf(terms).Features(ctx, p.X), solver.Variances(ctx, rest.Kernel, p.X)
	noise := p.Noise
	if floats.Min(others) == 0 {
		noise = noise.Floored()
	}
	for i := range others {
		others[i] += noise.At(i)
	}
	// A sum would lose as many digits as this ratio has. A regression on many features is
	// slow, so it waits for a greater loss.
	n, rank := features.Dims()
	entries, mostRatio := features.RawMatrix().Data, 1e3
	if rank > max(16, n/8) {
		mostRatio = 1e8
	}
	// If the rest gives some point no variance, only the whole can be factorised.
	if size := floats.Dot(entries, entries); !(size > mostRatio*floats.Sum(others) && floats.Min(others) > 0) || solver.IsNotFinite(size) {
		return nil, nil
	}
	solver.Reserve(4*float64(rank)*float64(n+rank), fmt.Sprintf("a trend of rank %d", rank), "Centre and scale the inputs")
	return &trend{terms: terms, rest: rest, noise: noise}, features
}

// prior keeps all terms of finite rank out of the covariance that sampling factorises.
func prior(ctx context.Context, k kernel.Kernel, x *mat.Dense) solver.Predictor {
	terms, rest := solver.SplitLowRank(ctx, k, x)
	if len(terms) == 0 {
		return solver.Blockwise{Kernel: k}
	}
	basis := solver.BasisOf(terms)
	rank := linalg.Cols(basis.Features(ctx, linalg.RowRange(x, 0, 1)))
	return solver.Blockwise{Kernel: rest.Kernel, Width: rank, Correct: func(ctx context.Context, x *mat.Dense, _ []float64) []solver.Correction {
		features := basis.Features(ctx, x)
		return []solver.Correction{{Sign: 1, Left: features, Right: features}}
	}}
}

// regress takes L, Φ and L⁻¹·r, from which it subtracts the fitted trend. It returns rᵀ·K⁻¹·r.
func (t *trend) regress(ctx context.Context, factor linalg.Cholesky, features *mat.Dense, white []float64) float64 {
	n, rank := features.Dims()
	rows := mat.NewDense(rank+1, n, nil)
	rows.Copy(features.T())
	factor.WhitenRows(ctx, linalg.RowRange(rows, 0, rank))
	rows.SetRow(rank, white)
	var residual []float64
	t.Regression, t.basis, residual = solver.RegressWithBasis(rows)
	copy(white, residual[rank:])
	return floats.Dot(residual, residual)
}

// atData returns Root⁻¹·Gᵀ.
func (t *trend) atData() *mat.Dense {
	return linalg.ColRange(t.basis, len(t.White), linalg.Cols(t.basis))
}

// removed returns V, where K⁻¹ = (L·Lᵀ)⁻¹ − Vᵀ·V.
func (t *trend) removed(ctx context.Context, factor linalg.Cholesky) *mat.Dense {
	v := mat.DenseCopyOf(t.atData())
	factor.UnwhitenRows(ctx, v)
	return v
}

// solveRows replaces each row r of b by K⁻¹·r, by projecting [0, L⁻¹·r] off the basis.
func (t *trend) solveRows(ctx context.Context, factor linalg.Cholesky, b *mat.Dense) {
	rank, width := t.basis.Dims()
	padded, along := mat.NewDense(linalg.Rows(b), width, nil), mat.NewDense(linalg.Rows(b), rank, nil)
	factor.WhitenRows(ctx, b)
	linalg.ColRange(padded, rank, width).Copy(b)
	// What is left of a feature is mostly rounding error, until it is projected again.
	for range 2 {
		linalg.MulAdd(ctx, along, 1, padded, blas.Trans, t.basis, 0)
		linalg.MulAdd(ctx, padded, -1, along, blas.NoTrans, t.basis, 1)
	}
	b.Copy(linalg.ColRange(padded, rank, width))
	factor.UnwhitenRows(ctx, b)
}

// gradient returns the derivatives by the kernel's values that go through the trend.
// They take only products of K⁻¹ − w·wᵀ with features.
func (t *trend) gradient(ctx context.Context, p solver.Problem, s solution) []float64 {
	w := mat.NewVecDense(len(s.weights), s.weights)
	cotangent := evaluate.Operator{Matrix: s.factor.L, Times: func(b *mat.Dense) (*mat.Dense, error) {
		rows, along := mat.DenseCopyOf(b.T()), new(mat.VecDense)
		along.MulVec(rows, w)
		t.solveRows(ctx, s.factor, rows)
		rows.RankOne(rows, -1, along, w)
		return mat.DenseCopyOf(rows.T()), nil
	}}
	byKernel := make([]float64, solver.NumValues(p.Kernel))
	for _, term := range t.terms {
		term.AddGradient(byKernel, fault.Must(term.Gradient(ctx, p.X, nil, cotangent)))
	}
	floats.Scale(-0.5, byKernel)
	return byKernel
}
