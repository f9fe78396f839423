package linalg

import (
	"context"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"

	"github.com/mercer-ml/mercer/core/internal/simd"
)

// A triangular solve takes stripRows right-hand sides at once. It halves
// triangles that are larger than wholeSolve.
const stripRows, wholeSolve = 2 * sliverCols, panelDepth

// divide sets b to b·op(l)⁻¹, for a lower triangular l.
func divide(ctx context.Context, b blas64.General, op blas.Transpose, l blas64.General) {
	n := l.Rows
	switch {
	case b.Rows == 0:
	case b.Rows <= fewRows && n <= wholeSolve:
		for i := range b.Rows {
			divideRow(row(b, i), op, l)
		}
	case n <= wholeSolve:
		equations, backwards := l, op == blas.NoTrans
		if backwards {
			held := scratches.Get().(*scratch)
			defer scratches.Put(held)
			equations.Data, equations.Stride = held.panel[:], n
			transpose(equations, l)
		}
		strips := ceil(b.Rows, stripRows)
		share(ctx, workersFor(strips, b.Rows*n*n), strips, func(s *scratch, strip int) {
			s.substitute(view(b, strip*stripRows, min((strip+1)*stripRows, b.Rows), 0, n), equations, backwards)
		})
	default:
		half := sliverCols * ceil(n, 2*sliverCols)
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

var minusOne = []float64{-1}

// substitute solves for a strip of rows, with each unknown as a vector across
// them. The equations are a lower triangle or, backwards, an upper one.
func (s *scratch) substitute(b, equations blas64.General, backwards bool) {
	n := equations.Rows
	ops.Transpose(s.panel[:], stripRows, b.Data, b.Stride, b.Rows, n)
	pairs := &simd.Pairs[float64]{Cols: b.Rows, Stride: stripRows}
	// Both functions count from the end where the solve begins.
	start := func(first, last int) int {
		if backwards {
			return n - last
		}
		return first
	}
	eliminate := func(first, last, firstKnown int) {
		if i, k := start(first, last), start(firstKnown, first); firstKnown < first {
			pairs.X, pairs.Y = equations.Data[i*equations.Stride+k:], s.panel[k*stripRows:]
			pairs.Rows, pairs.Width = last-first, first-firstKnown
			ops.PairDotAdd(s.panel[i*stripRows:], pairs, minusOne, stripRows, equations.Stride)
		}
	}
	for first := 0; first < n; first += bandRows {
		last := min(first+bandRows, n)
		eliminate(first, last, 0)
		for k := first; k < last; k++ {
			eliminate(k, k+1, first)
			i := start(k, k+1)
			unknown := s.panel[i*stripRows:][:b.Rows]
			s.edge[0] = 1 / row(equations, i)[i]
			ops.Mul(unknown, unknown, s.edge[:1])
		}
	}
	ops.Transpose(b.Data, b.Stride, s.panel[:], stripRows, n, b.Rows)
}
