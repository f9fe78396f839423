package structure

import (
	"math"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/lapack/lapack64"
)

// run is the most terms that are added one after another.
const run = 1024

// linearAlgebra is the part of the Gonum backend that BLAS and LAPACK do.
func linearAlgebra(op Op, a, b *grid) (*grid, bool) {
	switch op {
	case opMatMul:
		return matMul(a, b), true
	case opCholesky:
		return cholesky(a, b)
	case opSolveLower, opSolveUpper:
		return solveTriangular(a, b, op == opSolveLower), true
	case opSolve:
		lu, pivots, ok := decompose(a)
		x := b.clone()
		if ok {
			lapack64.Getrs(blas.NoTrans, lu.General, x.General, pivots)
		}
		return x, ok
	case opLogDet:
		lu, _, _ := decompose(a)
		out := newGrid(1, 1)
		for i := range lu.Rows {
			out.Data[0] += logarithm(math.Abs(lu.at(i, i)))
		}
		return out, true
	}
	panic("structure: gonum has no operation " + op)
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

// vector returns the only column of g.
func (g *grid) vector() blas64.Vector {
	rows, _ := g.dims()
	down, _ := g.steps()
	return blas64.Vector{N: rows, Inc: max(down, 1), Data: g.Data}
}

func matMul(a, b *grid) *grid {
	rows, _ := a.dims()
	inner, cols := b.dims()
	out := newGrid(rows, cols)
	if len(out.Data) == 0 || inner == 0 {
		return out
	}
	if inner <= 4*run {
		multiplyInto(out, a, b)
		return out
	}
	partial := newGrid(rows, cols)
	for from := 0; from < inner; from += run {
		to := min(from+run, inner)
		multiplyInto(partial, a.t().rowRange(from, to).t(), b.rowRange(from, to))
		blas64.Implementation().Daxpy(len(out.Data), 1, partial.Data, 1, out.Data, 1)
	}
	return out
}

func multiplyInto(out, a, b *grid) {
	if out.Cols == 1 {
		blas64.Gemv(a.flag(), 1, a.General, b.vector(), 0, out.vector())
	} else {
		blas64.Gemm(a.flag(), b.flag(), 1, a.General, b.General, 0, out.General)
	}
}

// cholesky reads the upper triangle of a as it is stored, on which gonum is faster.
func cholesky(a, shift *grid) (*grid, bool) {
	n := a.Rows
	upper := newGrid(n, n)
	for i := range n {
		copy(upper.row(i)[i:], a.row(i)[i:])
	}
	shifted(upper, shift)
	_, ok := lapack64.Potrf(blas64.Symmetric{N: n, Stride: upper.Stride, Uplo: blas.Upper, Data: upper.Data})
	// Not every LAPACK notices NaN or infinity, but both reach the diagonal.
	for i := range n {
		ok = ok && upper.at(i, i) <= math.MaxFloat64
	}
	return upper.t(), ok
}

func solveTriangular(a, b *grid, lower bool) *grid {
	triangle := blas64.Triangular{N: a.Rows, Stride: a.Stride, Data: a.Data, Uplo: blas.Upper, Diag: blas.NonUnit}
	if lower != a.transposed {
		triangle.Uplo = blas.Lower
	}
	x := b.clone()
	if x.Cols == 1 {
		blas64.Trsv(a.flag(), triangle, x.vector())
	} else {
		blas64.Trsm(blas.Left, a.flag(), 1, triangle, x.General)
	}
	return x
}

func decompose(a *grid) (lu *grid, pivots []int, ok bool) {
	lu, pivots = a.clone(), make([]int, a.Rows)
	return lu, pivots, lapack64.Getrf(lu.General, pivots)
}
