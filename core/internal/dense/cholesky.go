// Package dense is in-place linear algebra on large dense matrices. The
// arithmetic is cut into calls of BLAS and LAPACK routines that are
// short enough for a context to be polled between them.
package dense

import (
	"context"
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"
)

// ErrNotPositive marks a matrix that no small jitter makes positive definite.
var ErrNotPositive = errors.New("not positive definite")

// Jitters are tried in powers of ten, as fractions of the mean of the diagonal.
const leastJitter, mostJitter = -12, -4

const epsilon = 0x1p-52

// Cholesky is a factorisation L·Lᵀ = a + Jitter·I.
type Cholesky struct {
	// L is read on and below its diagonal only.
	L      *mat.Dense
	Jitter float64
}

// Factorize overwrites the lower triangle of the symmetric matrix a with its
// factor, adding the least jitter that lifts every pivot above rounding error.
func Factorize(ctx context.Context, a *mat.Dense) (Cholesky, error) {
	return FactorizeAtScale(ctx, a, mat.Trace(a)/float64(a.RawMatrix().Rows))
}

// FactorizeAtScale is Factorize with jitters that are fractions of scale.
func FactorizeAtScale(ctx context.Context, a *mat.Dense, scale float64) (Cholesky, error) {
	g := a.RawMatrix()
	diagonal := make([]float64, g.Rows)
	for i := range diagonal {
		diagonal[i] = g.Data[i*g.Stride+i]
	}
	if math.IsNaN(scale) || math.IsInf(scale, 0) {
		return Cholesky{}, fmt.Errorf("the matrix is %w: it has %v on its diagonal", ErrNotPositive, scale)
	}
	for power, jitter := leastJitter, 0.0; ; power++ {
		ok, err := factorize(ctx, g, diagonal)
		if ok || err != nil {
			return Cholesky{a, jitter}, err
		}
		if power > mostJitter || scale <= 0 {
			return Cholesky{}, fmt.Errorf("the matrix is %w, even with %.3g added to its diagonal", ErrNotPositive, jitter)
		}
		jitter = scale * math.Pow10(power)
		restoreLower(g)
		for i, entry := range diagonal {
			g.Data[i*g.Stride+i] = entry + jitter
		}
	}
}

// factorize works left to right by panels of columns, and reports success.
func factorize(ctx context.Context, a blas64.General, diagonal []float64) (bool, error) {
	n, width := a.Rows, factorPanel
	if n <= wholeFactor {
		width = n
	}
	for k := 0; k < n; k += width {
		end := min(k+width, n)
		pivot, done := view(a, k, end, k, end), view(a, k, end, 0, k)
		fastest().addGram(pivot, -1, blas.NoTrans, done)
		if !fastest().factorize(pivot) {
			return false, nil
		}
		for i := k; i < end; i++ {
			if root := a.Data[i*a.Stride+i]; !(root*root > float64(n)*epsilon*diagonal[i]) {
				return false, nil
			}
		}
		err := byRows(ctx, end, n, end*width, func(first, last int) {
			below := view(a, first, last, k, end)
			fastest().multiply(below, -1, view(a, first, last, 0, k), blas.Trans, done, 1)
			fastest().divide(below, blas.Trans, pivot)
		})
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

// LogDet returns the logarithm of the determinant of L·Lᵀ.
func (c Cholesky) LogDet() float64 {
	l, sum := c.L.RawMatrix(), 0.0
	for i := range l.Rows {
		sum += math.Log(l.Data[i*l.Stride+i])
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
func (c Cholesky) WhitenRows(ctx context.Context, b *mat.Dense) error {
	l, g := c.L.RawMatrix(), b.RawMatrix()
	if g.Rows == 1 {
		blas64.Trsv(blas.NoTrans, lower(l), vector(g.Data[:g.Cols]))
		return nil
	}
	for k := 0; k < l.Rows; k += solvePanel {
		end := min(k+solvePanel, l.Rows)
		err := byRows(ctx, 0, g.Rows, end*solvePanel, func(first, last int) {
			panel := view(g, first, last, k, end)
			fastest().multiply(panel, -1, view(g, first, last, 0, k), blas.Trans, view(l, k, end, 0, k), 1)
			fastest().divide(panel, blas.Trans, view(l, k, end, k, end))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// UnwhitenRows replaces each row r of b by L⁻ᵀ·r. After WhitenRows, it
// completes a solve.
func (c Cholesky) UnwhitenRows(ctx context.Context, b *mat.Dense) error {
	l, g := c.L.RawMatrix(), b.RawMatrix()
	if g.Rows == 1 {
		blas64.Trsv(blas.Trans, lower(l), vector(g.Data[:g.Cols]))
		return nil
	}
	for n, end := l.Rows, l.Rows; end > 0; end -= solvePanel {
		k := max(end-solvePanel, 0)
		err := byRows(ctx, 0, g.Rows, (n-k)*solvePanel, func(first, last int) {
			panel := view(g, first, last, k, end)
			if end < n {
				fastest().multiply(panel, -1, view(g, first, last, end, n), blas.NoTrans, view(l, end, n, k, end), 1)
			}
			fastest().divide(panel, blas.NoTrans, view(l, k, end, k, end))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// SolveRows replaces each row r of b by (L·Lᵀ)⁻¹·r.
func (c Cholesky) SolveRows(ctx context.Context, b *mat.Dense) error {
	if err := c.WhitenRows(ctx, b); err != nil {
		return err
	}
	return c.UnwhitenRows(ctx, b)
}

// Invert overwrites all of L with (L·Lᵀ)⁻¹, and returns it.
//
// It grows the inverse S from the bottom right. With C = L₂₁·L₁₁⁻¹, the next
// panel is S₂₁ = −S₂₂·C and S₁₁ = (L₁₁·L₁₁ᵀ)⁻¹ − Cᵀ·S₂₁.
func (c Cholesky) Invert(ctx context.Context) (*mat.Dense, error) {
	a := c.L.RawMatrix()
	n := a.Rows
	width := min(inversePanel, max(n/8, leastPanel))
	for end := n; end > 0; end -= width {
		k := max(end-width, 0)
		// Cᵀ waits in the place that the mirror image of S₂₁ will take.
		pivot, below, beside := view(a, k, end, k, end), view(a, end, n, k, end), view(a, k, end, end, n)
		fastest().divide(below, blas.NoTrans, pivot)
		transpose(beside, below)
		err := byRows(ctx, end, n, (n-end)*width, func(first, last int) {
			fastest().multiply(view(a, first, last, k, end), -1, view(a, first, last, end, n), blas.Trans, beside, 0)
		})
		if err != nil {
			return nil, err
		}
		fastest().invert(pivot)
		if end < n {
			fastest().multiply(pivot, -1, beside, blas.NoTrans, below, 1)
		}
		mirrorLower(pivot)
		transpose(beside, below)
	}
	return c.L, nil
}
