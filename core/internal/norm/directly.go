package norm

import (
	"context"
	"slices"
	"unsafe"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/norm/direct"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

// outputs are those of Forward or of Backward. The others have no data.
type outputs struct{ each, cotangent, gradX, gradY, gradW tile.Array }

// directly does the call by package direct, if that can.
func (c *Call) directly(ctx context.Context, o *outputs) (total float64, done bool, err error) {
	switch {
	case c.Ord != 1 && c.Ord != 2 || c.Complex || o.gradW.Data != nil:
		return 0, false, nil
	case c.X.ItemSize == 4:
		return directlyIn[float32](ctx, c, o)
	}
	return directlyIn[float64](ctx, c, o)
}

func directlyIn[T simd.Float](ctx context.Context, c *Call, o *outputs) (float64, bool, error) {
	outer, members, inner, ok := c.runs()
	full := slices.Equal(c.X.Shape, c.Y.Shape)
	isRow := func(a *tile.Array) bool {
		shape := a.Shape
		for len(shape) > 0 && shape[0] == 1 && len(a.Shape) <= len(c.X.Shape) {
			shape = shape[1:]
		}
		extra := len(c.X.Shape) - len(shape)
		return inner == 1 && a.Count() == members && extra >= 0 && slices.Equal(c.X.Shape[extra:], shape)
	}
	grid, onLines := c.lines()
	if c.Weighted || c.Grid.rank() > 0 {
		// These take one row at a time.
		const shortest = 32
		ok = ok && onLines && inner == 1 && (members >= shortest || outer <= shortest) &&
			(!c.Weighted || c.W.Count() == 1 || isRow(&c.W) || slices.Equal(c.X.Shape, c.W.Shape))
	}
	if !ok || !full && !isRow(&c.Y) || o.gradY.Data != nil && (!full || c.Relative) ||
		!direct.Suits(outer, members, inner) {
		return 0, false, nil
	}
	elements := func(a *tile.Array) []T {
		if a.Data == nil {
			return nil
		}
		if ok = ok && a.IsContiguous() && a.ItemSize == c.X.ItemSize; !ok {
			return nil
		}
		return unsafe.Slice((*T)(a.Data), a.Count())
	}
	call := direct.Call[T]{
		Outer: outer, Members: members, Inner: inner, Squared: c.Ord == 2, Relative: c.Relative, Eps: c.Eps, Weight: 1,
		X: elements(&c.X), Y: elements(&c.Y), W: elements(&c.W), Grid: grid, Each: elements(&o.each),
		Cotangent: elements(&o.cotangent), GradX: elements(&o.gradX), GradY: elements(&o.gradY),
	}
	if !ok {
		return 0, false, nil
	}
	if call.Least, call.Most = c.trustedRange(c.X.ItemSize == 4); c.Mean {
		call.Weight /= float64(outer * inner)
	}
	total, trusted, err := call.Run(ctx)
	return total, trusted || err != nil, err
}

// lines returns the axes of any grid from the last, if they are the last dimensions and suit package direct.
func (c *Call) lines() (grid []direct.Axis, ok bool) {
	axes := c.Grid[:c.Grid.rank()]
	for back := range axes {
		k := slices.IndexFunc(axes, func(a Axis) bool { return a.Back == back })
		if k < 0 || extent(c.X, 0) > direct.LongestLine {
			return nil, false
		}
		grid = append(grid, direct.Axis{Points: extent(c.X, back), Spacing: axes[k].Spacing, Periodic: axes[k].Periodic})
	}
	return grid, true
}

// runs returns the shape of X as three sizes, if its reduced dimensions are
// neighbours and it has elements.
func (c *Call) runs() (outer, members, inner int, ok bool) {
	outer, members, inner = 1, 1, 1
	for k, size := range c.X.Shape {
		reduced := c.Reduced>>(len(c.X.Shape)-1-k)&1 == 1
		switch {
		case size == 0 || reduced && size > 1 && inner > 1:
			return 0, 0, 0, false
		case reduced:
			members *= size
		case members == 1:
			outer *= size
		default:
			inner *= size
		}
	}
	return outer, members, inner, true
}
