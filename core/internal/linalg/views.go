package linalg

import (
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"
)

// operand is op(General).
type operand struct {
	blas64.General
	op blas.Transpose
}

func (a operand) transposed() operand {
	if a.op == blas.Trans {
		return operand{a.General, blas.NoTrans}
	}
	return operand{a.General, blas.Trans}
}

// copyTo copies the rows × cols entries from (i, j) on.
func (a operand) copyTo(dst []float64, stride, i, j, rows, cols int) {
	if a.op == blas.Trans {
		ops.Transpose(dst, stride, a.Data[j*a.Stride+i:], a.Stride, cols, rows)
		return
	}
	for r := range rows {
		copy(dst[r*stride:][:cols], a.Data[(i+r)*a.Stride+j:])
	}
}

// view is rows i to k and columns j to l of a. It may be empty.
func view(a blas64.General, i, k, j, l int) blas64.General {
	return blas64.General{Rows: k - i, Cols: l - j, Stride: a.Stride, Data: a.Data[min(i*a.Stride+j, len(a.Data)):]}
}

func row(a blas64.General, i int) []float64 { return a.Data[i*a.Stride:][:a.Cols] }

func transpose(dst, src blas64.General) {
	ops.Transpose(dst.Data, dst.Stride, src.Data, src.Stride, src.Rows, src.Cols)
}

// MirrorLower copies the lower triangle of a to the upper one.
func MirrorLower(a *mat.Dense) { mirror(a.RawMatrix(), true) }

// mirror copies one triangle of a to the other.
func mirror(a blas64.General, upwards bool) {
	const block = 16
	for k := 0; k < a.Rows; k += block {
		end := min(k+block, a.Rows)
		from, to := view(a, k, end, 0, k), view(a, 0, k, k, end)
		down, across := a.Stride, 1
		if !upwards {
			from, to, down, across = to, from, across, down
		}
		transpose(to, from)
		for i := k; i < end; i++ {
			for j := k; j < i; j++ {
				a.Data[j*down+i*across] = a.Data[i*down+j*across]
			}
		}
	}
}
