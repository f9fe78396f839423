package linalg

import (
	"context"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/lapack/lapack64"
)

// FactorizeLU is LAPACK's Getrf for a square matrix: it overwrites a with L and U, and
// reports whether no pivot is zero. Step i exchanged rows i and pivots[i].
func FactorizeLU(ctx context.Context, a blas64.General) (pivots []int, ok bool) {
	// gonum factorises each narrow panel, and the vector product does the rest.
	const width = 12
	n := a.Rows
	pivots, ok = make([]int, n), true
	for first := 0; first < n; first += width {
		last := min(first+width, n)
		panel, left, right := view(a, first, n, first, last), view(a, 0, n, 0, first), view(a, 0, n, last, n)
		ok = lapack64.Getrf(panel, pivots[first:last]) && ok
		for i := first; i < last; i++ {
			pivots[i] += first
			swapRows(left, i, pivots[i])
			swapRows(right, i, pivots[i])
		}
		if last < n {
			unit := blas64.Triangular{Uplo: blas.Lower, Diag: blas.Unit, N: width, Stride: a.Stride, Data: panel.Data}
			beside := view(a, first, last, last, n)
			blas64.Trsm(blas.Left, blas.NoTrans, 1, unit, beside)
			multiply(ctx, view(a, last, n, last, n), -1, view(a, last, n, first, last), operand{beside, blas.NoTrans}, 1)
		}
	}
	return pivots, ok
}

func swapRows(a blas64.General, i, j int) {
	if i != j && a.Cols > 0 {
		blas64.Implementation().Dswap(a.Cols, row(a, i), 1, row(a, j), 1)
	}
}
