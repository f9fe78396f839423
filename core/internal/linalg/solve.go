package linalg

import (
	"context"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/parallel"
	"github.com/mercer-ml/mercer/core/internal/schedule"
)

// ForSize returns the context for work on a matrix of so many entries. One that fits the
// level-2 cache takes longer to pass between cores than a second core saves.
func ForSize(ctx context.Context, entries int) context.Context {
	if entries < 1<<16 {
		fault.Check(ctx.Err())
		return parallel.Alone(ctx)
	}
	return ctx
}

// inStrips calls do on each strip of so many rows, in their order and on all cores.
func inStrips(ctx context.Context, rows, products int, do func(s *scratch, first, last int)) {
	strips := schedule.CeilDiv(rows, stripWidth)
	share(ctx, workersFor(strips, products), strips, func(s *scratch, k int) {
		do(s, k*stripWidth, min((k+1)*stripWidth, rows))
	})
}

// solveInStrips replaces the rows of b by what solve makes of them.
func solveInStrips(ctx context.Context, b blas64.General, solve func(*strip)) {
	inStrips(ctx, b.Rows, b.Rows*b.Cols*b.Cols, func(s *scratch, first, last int) {
		sides := view(b, first, last, 0, b.Cols)
		strip := s.load(sides)
		solve(strip)
		strip.store(sides)
	})
}

// divide sets b to b·op(l)⁻¹, for a lower triangular l.
func divide(ctx context.Context, b blas64.General, op blas.Transpose, l blas64.General) {
	n := l.Rows
	switch {
	case b.Rows == 0:
	case b.Rows <= fewRows && n <= panelDepth:
		for i := range b.Rows {
			divideRow(row(b, i), op, l)
		}
	case b.Rows > fewRows && op == blas.Trans && n <= longestStrip:
		solveInStrips(ctx, b, func(s *strip) { s.forward(l, nil) })
	case n <= panelDepth:
		held := scratches.Get().(*scratch)
		defer scratches.Put(held)
		upper := blas64.General{Rows: n, Cols: n, Stride: n, Data: held.panel[:]}
		transpose(upper, l)
		solveInStrips(ctx, b, func(s *strip) { s.backward(upper) })
	default:
		half := sliverCols * schedule.CeilDiv(n, 2*sliverCols)
		divideInParts(ctx, b, op, view(l, 0, half, 0, half), view(l, half, n, 0, half), view(l, half, n, half, n))
	}
}

// divideInParts is divide for the triangle [top, 0; below, bottom].
func divideInParts(ctx context.Context, b blas64.General, op blas.Transpose, top, below, bottom blas64.General) {
	first, second := view(b, 0, b.Rows, 0, top.Rows), view(b, 0, b.Rows, top.Rows, b.Cols)
	if op == blas.NoTrans {
		first, second, top, bottom = second, first, bottom, top
	}
	divide(ctx, first, op, top)
	multiply(ctx, second, -1, first, operand{below, op}, 1)
	divide(ctx, second, op, bottom)
}

func divideRow(b []float64, op blas.Transpose, l blas64.General) {
	if op == blas.Trans {
		for i := range b {
			b[i] = (b[i] - ops.Dot(b[:i], row(l, i)[:i])) / row(l, i)[i]
		}
		return
	}
	factor := make([]float64, 1)
	for i := len(b) - 1; i >= 0; i-- {
		b[i] /= row(l, i)[i]
		factor[0] = -b[i]
		ops.MulAdd(b[:i], row(l, i)[:i], factor, b[:i])
	}
}
