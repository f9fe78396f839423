// Package linalg is in-place linear algebra on large dense matrices, on the
// vector primitives. Its results do not depend on the number of threads.
//
// gonum's own BLAS has no vectorised product, and takes many times as long.
//
// A cancelled context raises a fault, so callers defer fault.Recover.
package linalg

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/schedule"
)

// ErrNotPositive marks a matrix that no small jitter makes positive definite.
var ErrNotPositive = errors.New("not positive definite")

// Jitters is the project's one policy for matrices that are singular to rounding.
// A factorisation tries the matrix as it is, and then adds each of these fractions
// of the mean of its diagonal in turn. It reports the first that works.
var Jitters = []float64{1e-12, 1e-11, 1e-10, 1e-9, 1e-8, 1e-7, 1e-6, 1e-5, 1e-4}

const epsilon = 0x1p-52

// Cholesky is a factorisation L·Lᵀ = a + Jitter·I.
type Cholesky struct {
	// L is read on and below its diagonal only.
	L      *mat.Dense
	Jitter float64
	// Appended, if it is not nil, holds further rows of the factor, which [Cholesky.Extend]
	// has put below L. Triangle and Invert are not for such a factor.
	Appended *mat.Dense
}

// Factorize overwrites the lower triangle of the symmetric matrix a with its
// factor, adding the least jitter that lifts every pivot above rounding error.
func Factorize(ctx context.Context, a *mat.Dense) (Cholesky, error) {
	return FactorizeAtScale(ctx, a, mat.Trace(a)/float64(a.RawMatrix().Rows))
}

// FactorizeAtScale is Factorize with jitters that are fractions of scale.
func FactorizeAtScale(ctx context.Context, a *mat.Dense, scale float64) (Cholesky, error) {
	g := a.RawMatrix()
	diagonal, floors := make([]float64, g.Rows), make([]float64, g.Rows)
	for i := range diagonal {
		diagonal[i] = row(g, i)[i]
		floors[i] = max(0, float64(g.Rows)*epsilon*diagonal[i])
	}
	if math.IsNaN(scale) || math.IsInf(scale, 0) {
		return Cholesky{}, fmt.Errorf("the matrix is %w: it has %v on its diagonal", ErrNotPositive, scale)
	}
	for tries, jitter := 0, 0.0; ; tries++ {
		if factorize(ctx, g, floors) {
			return Cholesky{L: a, Jitter: jitter}, nil
		}
		if scale <= 0 {
			return Cholesky{}, fmt.Errorf("the matrix is %w: the mean of its diagonal is %.3g", ErrNotPositive, scale)
		}
		if tries == len(Jitters) {
			return Cholesky{}, fmt.Errorf("the matrix is %w, even with %.3g added to its diagonal", ErrNotPositive, jitter)
		}
		jitter = scale * Jitters[tries]
		mirror(g, false)
		for i, entry := range diagonal {
			g.Data[i*g.Stride+i] = entry + jitter
		}
	}
}

// FactorizeAsIs overwrites the lower triangle of a with its factor, and reports whether
// every pivot is positive and finite. As in LAPACK, the caller judges the small ones.
func FactorizeAsIs(ctx context.Context, a *mat.Dense) bool {
	// No pivot is above the NaN that an infinite entry gives.
	floors := Diagonal(a)
	ops.Sub(floors, floors, floors)
	return factorize(ctx, a.RawMatrix(), floors)
}

// factorize reports whether every squared pivot came out above its floor.
func factorize(ctx context.Context, a blas64.General, floors []float64) bool {
	n := a.Rows
	if n > longestStrip {
		half := min(longestStrip, stripWidth*schedule.CeilDiv(n, 2*stripWidth))
		pivot, below, rest := view(a, 0, half, 0, half), view(a, half, n, 0, half), view(a, half, n, half, n)
		if !factorize(ctx, pivot, floors) {
			return false
		}
		divide(ctx, below, blas.Trans, pivot)
		addGram(ctx, rest, -1, operand{below, blas.NoTrans})
		return factorize(ctx, rest, floors[half:])
	}
	// A strip of rows solves with the rows above it, and follows the threads that make those.
	var made progress
	var failed atomic.Bool
	inStrips(ForSize(ctx, n*n), n, n*n*n/6, func(s *scratch, first, last int) {
		defer made.finish(first, last)
		if failed.Load() {
			return
		}
		strip := s.load(view(a, first, last, 0, last))
		strip.forward(view(a, 0, first, 0, first), &made)
		strip.store(view(a, first, last, 0, first))
		if !strip.factorizeCorner(view(a, 0, last, 0, last), first, floors) {
			failed.Store(true)
		}
	})
	return !failed.Load()
}

// LogDet returns the logarithm of the determinant of L·Lᵀ.
func (c Cholesky) LogDet() float64 {
	sum := 0.0
	for i := range c.Size() {
		sum += math.Log(c.Row(i)[i])
	}
	return 2 * sum
}

// Triangle clears what is above the diagonal of L, and returns L.
func (c Cholesky) Triangle() *mat.Dense {
	for i := range c.L.RawMatrix().Rows {
		clear(c.L.RawRowView(i)[i+1:])
	}
	return c.L
}

// WhitenRows replaces each row r of b by L⁻¹·r.
func (c Cholesky) WhitenRows(ctx context.Context, b *mat.Dense) {
	c.divide(ctx, b.RawMatrix(), blas.Trans)
}

// UnwhitenRows replaces each row r of b by L⁻ᵀ·r. After WhitenRows, it
// completes a solve.
func (c Cholesky) UnwhitenRows(ctx context.Context, b *mat.Dense) {
	c.divide(ctx, b.RawMatrix(), blas.NoTrans)
}

// SolveRows replaces each row r of b by (L·Lᵀ)⁻¹·r.
func (c Cholesky) SolveRows(ctx context.Context, b *mat.Dense) {
	c.WhitenRows(ctx, b)
	c.UnwhitenRows(ctx, b)
}

// Invert overwrites all of L with (L·Lᵀ)⁻¹, and returns it.
func (c Cholesky) Invert(ctx context.Context) *mat.Dense {
	invert(ctx, c.L.RawMatrix())
	return c.L
}

// invert grows the inverse S from the bottom right. With C = L₂₁·L₁₁⁻¹, the next
// panel is S₂₁ = −S₂₂·C and S₁₁ = (L₁₁·L₁₁ᵀ)⁻¹ − Cᵀ·S₂₁.
func invert(ctx context.Context, a blas64.General) {
	n := a.Rows
	if n <= longestStrip {
		invertInStrips(ctx, a)
		return
	}
	const k = panelCols
	pivot, below, beside, rest := view(a, 0, k, 0, k), view(a, k, n, 0, k), view(a, 0, k, k, n), view(a, k, n, k, n)
	mirrorBelow := func() {
		inStrips(ctx, n-k, productsPerRead*k*n, func(_ *scratch, first, last int) {
			transpose(view(beside, 0, k, first, last), view(below, first, last, 0, k))
		})
	}
	invert(ctx, rest)
	// Cᵀ waits in the place that the mirror image of S₂₁ will take.
	divide(ctx, below, blas.NoTrans, pivot)
	mirrorBelow()
	multiply(ctx, below, -1, rest, operand{beside, blas.Trans}, 0)
	invert(ctx, pivot)
	(&product{pivot, operand{beside, blas.NoTrans}, operand{below, blas.NoTrans}, n - k, minusOne, 1, true}).run(ctx)
	mirror(pivot, true)
	mirrorBelow()
}

// invertInStrips solves for the columns of the identity. From its diagonal down, a column of
// the inverse depends only on the part of L that is below and to the right.
func invertInStrips(ctx context.Context, a blas64.General) {
	mirror(a, true)
	var written progress
	n := a.Rows
	inStrips(ForSize(ctx, n*n), n, n*n*n/3, func(s *scratch, first, last int) {
		defer written.finish(first, last)
		rest, width, strip := view(a, first, n, first, n), last-first, s.strip(last-first)
		clear(strip.unknowns[:rest.Rows*stripWidth])
		for j := range width {
			strip.unknowns[j*stripWidth+j] = 1
		}
		strip.forward(rest, nil)
		strip.backward(rest)
		// The strips before this one read what it overwrites.
		written.await(first)
		strip.store(view(rest, 0, width, 0, rest.Rows))
		for i := range rest.Rows {
			copy(row(rest, i)[:min(i, width)], strip.unknowns[i*stripWidth:])
		}
		mirror(view(rest, 0, width, 0, width), true)
	})
}

// InverseDiagonal returns the diagonal of (L·Lᵀ)⁻¹, in n³/3 operations and O(n)
// memory. Entry i is the squared length of column i of L⁻¹, which starts at row i.
func (c Cholesky) InverseDiagonal(ctx context.Context) []float64 {
	c = c.joined()
	n := Rows(c.L)
	diagonal, work := make([]float64, n), make([]float64, min(n, panelCols)*n)
	for first := 0; first < n; first += panelCols {
		rows, cols := min(panelCols, n-first), n-first
		units := mat.NewDense(rows, cols, work[:rows*cols])
		units.Zero()
		AddToDiagonal(units, func(int) float64 { return 1 })
		divide(ctx, units.RawMatrix(), blas.Trans, view(c.L.RawMatrix(), first, n, first, n))
		for i := range rows {
			diagonal[first+i] = ops.Dot(units.RawRowView(i), units.RawRowView(i))
		}
	}
	return diagonal
}
