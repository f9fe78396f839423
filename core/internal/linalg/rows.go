package linalg

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/memory"
)

// Allocate returns a matrix with arbitrary entries. A host language may own its
// memory until the call ends, so loops must reuse theirs.
func Allocate(ctx context.Context, rows, cols int) *mat.Dense {
	return mat.NewDense(rows, cols, fault.Must(memory.Floats(ctx, rows*cols)))
}

// Rows returns the number of rows of a.
func Rows(a *mat.Dense) int { return a.RawMatrix().Rows }

// Cols returns the number of columns of a.
func Cols(a *mat.Dense) int { return a.RawMatrix().Cols }

// RowRange returns a view of the rows of a from first up to last.
func RowRange(a *mat.Dense, first, last int) *mat.Dense {
	return a.Slice(first, last, 0, Cols(a)).(*mat.Dense)
}

// ColRange returns a view of the columns of a from first up to last.
func ColRange(a *mat.Dense, first, last int) *mat.Dense {
	return a.Slice(0, Rows(a), first, last).(*mat.Dense)
}

// PickRows returns a copy of the given rows of a.
func PickRows[I int | int32](a *mat.Dense, rows []I) *mat.Dense {
	picked := mat.NewDense(len(rows), Cols(a), nil)
	for i, row := range rows {
		copy(picked.RawRowView(i), a.RawRowView(int(row)))
	}
	return picked
}

// AsRow returns a view of values as a matrix of one row.
func AsRow(values []float64) *mat.Dense { return mat.NewDense(1, len(values), values) }

// Diagonal returns a copy of the diagonal of the square matrix a.
func Diagonal(a *mat.Dense) []float64 {
	diagonal := make([]float64, Rows(a))
	for i := range diagonal {
		diagonal[i] = a.At(i, i)
	}
	return diagonal
}

// AddToDiagonal adds amount(i) to each entry (i, i) of a.
func AddToDiagonal(a *mat.Dense, amount func(i int) float64) {
	for i := range Rows(a) {
		a.RawRowView(i)[i] += amount(i)
	}
}

// Identity returns the n × n identity matrix.
func Identity(n int) *mat.Dense {
	identity := mat.NewDense(n, n, nil)
	AddToDiagonal(identity, func(int) float64 { return 1 })
	return identity
}
