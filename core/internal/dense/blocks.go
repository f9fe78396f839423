package dense

import (
	"context"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"
)

// Sizes of blocks, in rows or columns.
var (
	wholeFactor  = 2048
	factorPanel  = 256
	solvePanel   = 256
	inversePanel = 192
	leastPanel   = 64
)

// productsPerCall bounds the multiplications between polls of a context.
const productsPerCall = 1 << 32

// byRows calls do on runs of the rows from first to last, each of which takes
// the given number of multiplications.
func byRows(ctx context.Context, first, last, products int, do func(first, last int)) error {
	for step := max(1, productsPerCall/max(1, products)); first < last; first += step {
		if err := ctx.Err(); err != nil {
			return err
		}
		do(first, min(first+step, last))
	}
	return nil
}

// MulAdd sets c to alpha·a·op(b) + beta·c.
func MulAdd(ctx context.Context, c *mat.Dense, alpha float64, a *mat.Dense, op blas.Transpose, b *mat.Dense, beta float64) error {
	left, out := a.RawMatrix(), c.RawMatrix()
	if out.Rows == 1 {
		blas64.Gemv(flip(op), alpha, b.RawMatrix(), vector(a.RawRowView(0)), beta, vector(c.RawRowView(0)))
		return nil
	}
	return byRows(ctx, 0, out.Rows, left.Cols*out.Cols, func(first, last int) {
		fastest().multiply(view(out, first, last, 0, out.Cols), alpha, view(left, first, last, 0, left.Cols), op, b.RawMatrix(), beta)
	})
}

// AddGram adds alpha·op(a)·op(a)ᵀ to the lower triangle of c.
func AddGram(ctx context.Context, c *mat.Dense, alpha float64, op blas.Transpose, a *mat.Dense) error {
	g, out := a.RawMatrix(), c.RawMatrix()
	if op == blas.Trans {
		return byRows(ctx, 0, g.Rows, out.Rows*out.Rows/2, func(first, last int) {
			fastest().addGram(out, alpha, op, view(g, first, last, 0, g.Cols))
		})
	}
	return byRows(ctx, 0, g.Cols, out.Rows*out.Rows/2, func(first, last int) {
		fastest().addGram(out, alpha, op, view(g, 0, g.Rows, first, last))
	})
}

// MirrorLower copies the lower triangle of a to the upper one.
func MirrorLower(a *mat.Dense) { mirrorLower(a.RawMatrix()) }

func mirrorLower(a blas64.General) { mirror(a, 1, a.Stride) }

// restoreLower copies the upper triangle of a to the lower one.
func restoreLower(a blas64.General) { mirror(a, a.Stride, 1) }

// mirror sets the entry at i·step + j·stride to that at j·step + i·stride, for j < i.
func mirror(a blas64.General, step, stride int) {
	const tile = 32
	for left := 0; left < a.Rows; left += tile {
		for i := left; i < a.Rows; i++ {
			for j := left; j < min(left+tile, i); j++ {
				a.Data[i*step+j*stride] = a.Data[j*step+i*stride]
			}
		}
	}
}

func transpose(dst, src blas64.General) {
	ops.Transpose(dst.Data, dst.Stride, src.Data, src.Stride, src.Rows, src.Cols)
}

// view is rows i to k and columns j to l of a. It may be empty.
func view(a blas64.General, i, k, j, l int) blas64.General {
	return blas64.General{Rows: k - i, Cols: l - j, Stride: a.Stride, Data: a.Data[min(i*a.Stride+j, len(a.Data)):]}
}

func lower(a blas64.General) blas64.Triangular {
	return blas64.Triangular{Uplo: blas.Lower, Diag: blas.NonUnit, N: a.Rows, Stride: a.Stride, Data: a.Data}
}

func symmetric(a blas64.General) blas64.Symmetric {
	return blas64.Symmetric{Uplo: blas.Lower, N: a.Rows, Stride: a.Stride, Data: a.Data}
}

func vector(data []float64) blas64.Vector { return blas64.Vector{N: len(data), Inc: 1, Data: data} }

func flip(op blas.Transpose) blas.Transpose {
	if op == blas.Trans {
		return blas.NoTrans
	}
	return blas.Trans
}
