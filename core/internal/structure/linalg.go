package structure

import (
	"context"
	"math"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/linalg"
)

// matrix returns g as it is stored.
func (g *grid) matrix() *mat.Dense {
	out := new(mat.Dense)
	out.SetRawMatrix(g.General)
	return out
}

func (g *grid) flag() blas.Transpose {
	if g.transposed {
		return blas.Trans
	}
	return blas.NoTrans
}

// rowRange returns rows from to to.
func (g *grid) rowRange(from, to int) *grid {
	part := *g
	if g.transposed {
		part.Cols, part.Data = to-from, g.Data[from:]
	} else {
		part.Rows, part.Data = to-from, g.Data[from*g.Stride:]
	}
	return &part
}

// matMul sets out to a·b.
func matMul(ctx context.Context, out, a, b *grid) *grid {
	switch inner, cols := b.dims(); {
	case inner == 1:
		zip(ctx, out, a, b, vector.Mul)
	case cols == 1:
		// As a row, the product reads a just once, whichever way that is stored.
		linalg.MulAdd(ctx, linalg.AsRow(out.Data), 1, b.t().byRows().matrix(), a.t().flag(), a.matrix(), 0)
	default:
		linalg.MulAdd(ctx, out.matrix(), 1, a.byRows().matrix(), b.flag(), b.matrix(), 0)
	}
	return out
}

// cholesky writes the factor to lower. It reads the upper triangle of a as it is stored.
func cholesky(ctx context.Context, lower, a, shift *grid) (*grid, bool) {
	lower.assignLower(ctx, &grid{a.General, true})
	return lower, linalg.FactorizeAsIs(ctx, shifted(lower, shift).matrix())
}

// invertSquared sets inverse to (lower·lowerᵀ)⁻¹.
func invertSquared(ctx context.Context, inverse, lower *grid) *grid {
	inverse.assignLower(ctx, lower)
	linalg.Cholesky{L: inverse.matrix()}.Invert(ctx)
	return inverse
}

func solveTriangular(ctx context.Context, a, b *grid, lower bool) *grid {
	// Package linalg takes the right-hand sides as rows.
	x := newGrid(b.t().dims())
	inBands(ctx, x, func(first, last int) { x.rowRange(first, last).assign(b.t().rowRange(first, last)) })
	if lower {
		linalg.Cholesky{L: a.byRows().matrix()}.WhitenRows(ctx, x.matrix())
	} else {
		linalg.Cholesky{L: a.t().byRows().matrix()}.UnwhitenRows(ctx, x.matrix())
	}
	return x.t()
}

func solve(ctx context.Context, a, b *grid) (*grid, bool) {
	lu := a.clone()
	pivots, ok := linalg.FactorizeLU(ctx, lu.General)
	if !ok {
		return nil, false
	}
	x, upper := b.clone(), lu.t().clone().t()
	for i, pivot := range pivots {
		blas64.Implementation().Dswap(x.Cols, x.row(i), 1, x.row(pivot), 1)
		lu.row(i)[i] = 1
	}
	return solveTriangular(ctx, upper, solveTriangular(ctx, lu, x, true), false), true
}

func logDet(ctx context.Context, a *grid) *grid {
	lu, out := a.clone(), newGrid(1, 1)
	linalg.FactorizeLU(ctx, lu.General)
	for i := range lu.Rows {
		out.Data[0] += math.Log(math.Abs(lu.at(i, i)))
	}
	return out
}
