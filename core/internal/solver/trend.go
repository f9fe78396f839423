package solver

import (
	"context"
	"fmt"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/matrix"
)

// Whitener solves with a matrix L, of which L·Lᵀ is a covariance.
type Whitener interface {
	// WhitenRows replaces each row r of b by L⁻¹·r, and UnwhitenRows by L⁻ᵀ·r.
	WhitenRows(ctx context.Context, b *mat.Dense)
	UnwhitenRows(ctx context.Context, b *mat.Dense)
}

// Trend is the terms of a kernel that have finite rank, where they are so much larger
// than the rest that a sum would round it away. Linear on Unix times is such a term.
//
// Then K = L·Lᵀ + Φ·Φᵀ, with only the rest and the noise in L, and the coefficients of
// the features Φ follow from a regression on G = L⁻¹·Φ (Rasmussen and Williams 2006, §2.7).
type Trend struct {
	terms []Part
	Rest  Part
	// Noise is the problem's, raised a little where only the trend has any variance.
	Noise Noise
	Regression
	// Basis is Root⁻¹·[I, Gᵀ].
	Basis *mat.Dense
}

// FindTrend returns the problem's trend and Φ, or nils.
func FindTrend(ctx context.Context, p Problem) (*Trend, *mat.Dense) {
	terms, rest := SplitLowRank(ctx, p.Kernel, p.X)
	if len(terms) == 0 {
		return nil, nil
	}
	features, others := BasisOf(terms).Features(ctx, p.X), Variances(ctx, rest.Kernel, p.X)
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
	if size := floats.Dot(entries, entries); !(size > mostRatio*floats.Sum(others) && floats.Min(others) > 0) || IsNotFinite(size) {
		return nil, nil
	}
	Reserve(4*float64(rank)*float64(n+rank), fmt.Sprintf("a trend of rank %d", rank), "Centre and scale the inputs")
	return &Trend{terms: terms, Rest: rest, Noise: noise}, features
}

// Regress takes L, Φ and L⁻¹·r, from which it subtracts the fitted trend. It returns rᵀ·K⁻¹·r.
func (t *Trend) Regress(ctx context.Context, factor Whitener, features *mat.Dense, white []float64) float64 {
	n, rank := features.Dims()
	rows := mat.NewDense(rank+1, n, nil)
	rows.Copy(features.T())
	factor.WhitenRows(ctx, linalg.RowRange(rows, 0, rank))
	rows.SetRow(rank, white)
	var residual []float64
	t.Regression, t.Basis, residual = RegressWithBasis(rows)
	copy(white, residual[rank:])
	return floats.Dot(residual, residual)
}

// AtData returns Root⁻¹·Gᵀ.
func (t *Trend) AtData() *mat.Dense {
	return linalg.ColRange(t.Basis, len(t.White), linalg.Cols(t.Basis))
}

// Removed returns V, where K⁻¹ = (L·Lᵀ)⁻¹ − Vᵀ·V.
func (t *Trend) Removed(ctx context.Context, factor Whitener) *mat.Dense {
	v := mat.DenseCopyOf(t.AtData())
	factor.UnwhitenRows(ctx, v)
	return v
}

// RemoveFrom turns the diagonal of (L·Lᵀ)⁻¹ into that of K⁻¹.
func (t *Trend) RemoveFrom(ctx context.Context, factor Whitener, diagonal []float64) {
	removed := t.Removed(ctx, factor)
	for j := range linalg.Rows(removed) {
		for i, entry := range removed.RawRowView(j) {
			diagonal[i] -= entry * entry
		}
	}
}

// SolveRows replaces each row r of b by K⁻¹·r, by projecting [0, L⁻¹·r] off the basis.
func (t *Trend) SolveRows(ctx context.Context, factor Whitener, b *mat.Dense) {
	rank, width := t.Basis.Dims()
	padded, along := mat.NewDense(linalg.Rows(b), width, nil), mat.NewDense(linalg.Rows(b), rank, nil)
	factor.WhitenRows(ctx, b)
	linalg.ColRange(padded, rank, width).Copy(b)
	// What is left of a feature is mostly rounding error, until it is projected again.
	for range 2 {
		linalg.MulAdd(ctx, along, 1, padded, blas.Trans, t.Basis, 0)
		linalg.MulAdd(ctx, padded, -1, along, blas.NoTrans, t.Basis, 1)
	}
	b.Copy(linalg.ColRange(padded, rank, width))
	factor.UnwhitenRows(ctx, b)
}

// Gradient returns the derivatives by the kernel's values and by X that go through the trend.
// They take only products of K⁻¹ − w·wᵀ with features, for the weights w.
func (t *Trend) Gradient(ctx context.Context, p Problem, wanted Wanted, factor Whitener, weights []float64) Gradient {
	w := mat.NewVecDense(len(weights), weights)
	cotangent := evaluate.Operator{Matrix: matrix.NewZero(len(weights), len(weights)), Times: func(b *mat.Dense) (*mat.Dense, error) {
		rows, along := mat.DenseCopyOf(b.T()), new(mat.VecDense)
		along.MulVec(rows, w)
		t.SolveRows(ctx, factor, rows)
		rows.RankOne(rows, -1, along, w)
		return mat.DenseCopyOf(rows.T()), nil
	}}
	g := Gradient{Kernel: make([]float64, NumValues(p.Kernel))}
	for _, term := range t.terms {
		ofTerm := wanted.Pairwise(ctx, term.Kernel, p.X, nil, cotangent)
		term.AddGradient(g.Kernel, ofTerm.Params)
		g.X = AddScaled(g.X, -0.5, ofTerm.X)
	}
	floats.Scale(-0.5, g.Kernel)
	return g
}
