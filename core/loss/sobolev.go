package loss

import (
	"context"
	"fmt"
	"unsafe"

	"github.com/mercer-ml/mercer/core/dist"
	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/norm"
)

// Sobolev is the H¹ norm √∫(e² + ‖∇e‖²) of e = x − y, for each field in x and y, by
// a quadrature of second order. Fields lie one after another, each in row-major order.
type Sobolev[T dist.Float] struct {
	// Grid has one to three axes.
	Grid []Axis
	// Relative divides each norm by that of y, plus Eps.
	Relative bool
	Eps      float64
	// Mean averages the fields' norms, which are otherwise summed.
	Mean bool
}

// Axis is a line of at least two evenly spaced points.
type Axis struct {
	Points  int
	Spacing float64
	// Periodic makes the first point follow the last. Otherwise those are the domain's ends.
	Periodic bool
}

// Value returns the loss.
func (s Sobolev[T]) Value(ctx context.Context, x, y []T) (float64, error) {
	return s.Gradient(ctx, nil, nil, x, y)
}

// Each sets dst to the norm of each field.
func (s Sobolev[T]) Each(ctx context.Context, dst, x, y []T) error {
	return each(ctx, s.call, dst, [][]T{x, y})
}

// Gradient returns the loss, and sets gradX and gradY to its gradients. Either may be nil.
func (s Sobolev[T]) Gradient(ctx context.Context, gradX, gradY, x, y []T) (float64, error) {
	return gradient(ctx, s.call, gradX, gradY, [][]T{x, y})
}

func (s Sobolev[T]) call(inputs [][]T) (norm.Call, error) {
	x, y, rank := inputs[0], inputs[1], len(s.Grid)
	call := norm.Call{Norm: norm.Norm{Ord: 2, Relative: s.Relative, Eps: s.Eps}, Reduced: 1<<rank - 1, Mean: s.Mean}
	if rank < 1 || rank > len(call.Grid) {
		return call, fmt.Errorf("the grid must have 1 to 3 axes, got %d", rank)
	}
	shape := []int{len(x)}
	for k, axis := range s.Grid {
		if err := formula.Positive.Check("spacing", []float64{axis.Spacing}); err != nil {
			return call, err
		}
		if axis.Points < 2 || shape[0]%axis.Points != 0 || len(y) != len(x) {
			return call, fmt.Errorf("x and y must hold equally many fields on the grid %v, "+
				"with at least 2 points on each axis, got the lengths %d and %d", s.Grid, len(x), len(y))
		}
		shape[0] /= axis.Points
		shape = append(shape, axis.Points)
		call.Grid[k] = norm.Axis{Back: rank - 1 - k, Spacing: axis.Spacing, Periodic: axis.Periodic}
	}
	call.X = tile.Contiguous(unsafe.Pointer(unsafe.SliceData(x)), int(unsafe.Sizeof(T(0))), shape)
	call.Y = call.X
	call.Y.Data = unsafe.Pointer(unsafe.SliceData(y))
	return call, nil
}
