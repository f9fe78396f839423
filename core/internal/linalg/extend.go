package linalg

import (
	"context"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"
)

// Size returns the number of rows of the factor.
func (c Cholesky) Size() int {
	if c.Appended != nil {
		return Cols(c.Appended)
	}
	return Rows(c.L)
}

// Row returns row i of the factor, up to its diagonal.
func (c Cholesky) Row(i int) []float64 {
	if n := Rows(c.L); i >= n {
		return c.Appended.RawRowView(i - n)[:i+1]
	}
	return c.L.RawRowView(i)[:i+1]
}

// Extend returns the factor of the matrix [a, bᵀ; b, corner], with the same jitter, in
// O(n²) time for each row of b. white holds those rows after WhitenRows. c is unchanged.
// The result is not ok if a new pivot is lost in rounding error.
func (c Cholesky) Extend(ctx context.Context, white, corner *mat.Dense) (_ Cholesky, ok bool) {
	n, added := c.Size(), Rows(corner)
	schur, floors := mat.DenseCopyOf(corner), Diagonal(corner)
	for i := range floors {
		floors[i] = max(0, float64(n+added)*epsilon*floors[i])
	}
	AddToDiagonal(schur, func(int) float64 { return c.Jitter })
	if AddGram(ctx, schur, -1, blas.NoTrans, white); !factorize(ctx, schur.RawMatrix(), floors) {
		return c, false
	}
	// A copy of a large factor takes several times as long as all the arithmetic. So it
	// is shared, until the appended rows are a fair part of it.
	const leastShared, mostAppendedShare = 64, 16
	shared := Rows(c.L)
	if shared < leastShared || mostAppendedShare*(n+added-shared) > shared {
		shared = 0
	}
	rows := Allocate(ctx, n+added-shared, n+added)
	for i := shared; i < n+added; i++ {
		row := rows.RawRowView(i - shared)
		if clear(row[i+1:]); i < n {
			copy(row, c.Row(i))
		} else {
			copy(row, white.RawRowView(i-n))
			copy(row[n:i+1], schur.RawRowView(i-n))
		}
	}
	if shared == 0 {
		return Cholesky{L: rows, Jitter: c.Jitter}, true
	}
	return Cholesky{L: c.L, Jitter: c.Jitter, Appended: rows}, true
}

// joined returns the factor in one matrix.
func (c Cholesky) joined() Cholesky {
	if c.Appended == nil {
		return c
	}
	whole := mat.NewDense(c.Size(), c.Size(), nil)
	for i := range c.Size() {
		copy(whole.RawRowView(i), c.Row(i))
	}
	return Cholesky{L: whole, Jitter: c.Jitter}
}

// divide sets b to b·op(l)⁻¹, where l is the whole factor.
func (c Cholesky) divide(ctx context.Context, b blas64.General, op blas.Transpose) {
	if c.Appended == nil {
		divide(ctx, b, op, c.L.RawMatrix())
		return
	}
	rows, n := c.Appended.RawMatrix(), Rows(c.L)
	divideInParts(ctx, b, op, c.L.RawMatrix(), view(rows, 0, rows.Rows, 0, n), view(rows, 0, rows.Rows, n, rows.Cols))
}
