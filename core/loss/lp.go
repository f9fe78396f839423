// Package loss computes Lp losses, and divergences between distributions, with
// their gradients. It works on slices in either precision, on all cores, and
// allocates nothing as large as its inputs.
package loss

import (
	"context"
	"fmt"
	"unsafe"

	"github.com/mercer-ml/mercer/core/dist"
	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/norm"
)

// Lp is ‖x − y‖ₚ = (Σ |x − y|ᵖ)^(1/p) for each row of x and y. Nothing
// overflows or underflows where the result is representable.
//
// y is as long as x, or is one row that goes with every row of x.
type Lp[T dist.Float] struct {
	// Ord is p. 0 counts the entries that differ, and ±Inf is the greatest or
	// least |x − y|.
	Ord float64
	// Width is the length of a row. With 0, all of x is one.
	Width int
	// Relative divides each norm by ‖y‖ₚ.
	Relative bool
	// Mean averages the rows' norms, which are otherwise summed.
	Mean bool
}

// Value returns the loss.
func (l Lp[T]) Value(ctx context.Context, x, y []T) (float64, error) {
	call, err := l.call(x, y)
	if err != nil {
		return 0, err
	}
	return call.Forward(ctx, tile.Array{})
}

// Each sets dst to the norm of each row.
func (l Lp[T]) Each(ctx context.Context, dst, x, y []T) error {
	call, err := l.call(x, y)
	if err != nil {
		return err
	}
	if rows := call.X.Shape[0]; len(dst) != rows {
		return fmt.Errorf("dst must have length %d, got %d", rows, len(dst))
	}
	_, err = call.Forward(ctx, tile.Column(dst))
	return err
}

// Gradient returns the loss, and sets gradX and gradY to its gradients. Either
// may be nil. Where x = y, the gradient is 0.
func (l Lp[T]) Gradient(ctx context.Context, gradX, gradY, x, y []T) (float64, error) {
	call, err := l.call(x, y)
	if err != nil {
		return 0, err
	}
	if gradX != nil && len(gradX) != len(x) || gradY != nil && len(gradY) != len(y) {
		return 0, fmt.Errorf("gradients must have lengths %d and %d, got %d and %d", len(x), len(y), len(gradX), len(gradY))
	}
	if gradX == nil && gradY == nil {
		return call.Forward(ctx, tile.Array{})
	}
	byX, byY := call.X, call.Y
	byX.Data, byY.Data = unsafe.Pointer(unsafe.SliceData(gradX)), unsafe.Pointer(unsafe.SliceData(gradY))
	return call.Gradients(ctx, byX, byY)
}

func (l Lp[T]) call(x, y []T) (norm.Call, error) {
	rows, width := 1, len(x)
	if l.Width < 0 || l.Width > 0 && len(x)%l.Width != 0 {
		return norm.Call{}, fmt.Errorf("the width must divide the length of x, %d, got %d", len(x), l.Width)
	} else if l.Width > 0 {
		rows, width = len(x)/l.Width, l.Width
	}
	rowsOfY := rows
	if len(y) == width {
		rowsOfY = 1
	} else if len(y) != len(x) {
		return norm.Call{}, fmt.Errorf("y must be as long as x or as a row, %d or %d, got %d", len(x), width, len(y))
	}
	return norm.Call{
		Norm: norm.Norm{Ord: l.Ord, Relative: l.Relative}, Reduced: 1, Mean: l.Mean,
		X: tile.Matrix(x, rows, width, width), Y: tile.Matrix(y, rowsOfY, width, width),
	}, nil
}
