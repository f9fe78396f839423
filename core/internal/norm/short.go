package norm

import (
	"math"
	"slices"
	"unsafe"

	"github.com/mercer-ml/mercer/core/internal/tile"
	"github.com/mercer-ml/mercer/core/internal/vec"
)

// shortBytes is the size up to which one thread is as fast as several.
const shortBytes = 192 << 10

// isShort reports whether the call is the usual loss of a small batch: one
// Euclidean norm of contiguous arrays, for which laying out the general passes
// would take longer than the arithmetic.
func (c *Call) isShort(others ...tile.Array) bool {
	whole := uint64(1)<<len(c.X.Shape) - 1
	size := c.X.Count() * c.X.ItemSize
	if c.Norm != (Norm{Ord: 2}) || c.Reduced&whole != whole || size == 0 || size > shortBytes || c.Y.Data == nil {
		return false
	}
	differs := func(a tile.Array) bool {
		return a.Data != nil && !(slices.Equal(a.Shape, c.X.Shape) && a.IsContiguous())
	}
	return !differs(c.X) && !differs(c.Y) && !slices.ContainsFunc(others, differs)
}

// short takes such a norm and its gradients, unless its sum cannot be trusted.
func (c *Call) short(cotangent float64, gradX, gradY tile.Array) (norm float64, ok bool) {
	switch {
	case !c.isShort(gradX, gradY):
		return 0, false
	case c.X.ItemSize == 4:
		return shortIn[float32](c, cotangent, gradX, gradY)
	}
	return shortIn[float64](c, cotangent, gradX, gradY)
}

func shortIn[T vec.Float](c *Call, cotangent float64, gradX, gradY tile.Array) (float64, bool) {
	const longestSum = 2048
	ops, n, sum := vec.For[T](), c.X.Count(), 0.0
	elements := func(a tile.Array) []T { return unsafe.Slice((*T)(a.Data), n) }
	x, y := elements(c.X), elements(c.Y)
	for first := 0; first < n; first += longestSum {
		sum += ops.SqGap(x[first:min(n, first+longestSum)], y[first:])
	}
	if least, most := c.trustedRange(c.X.ItemSize == 4); !(least < sum && sum < most) {
		return 0, false
	}
	norm := math.Sqrt(sum)
	for k, a := range [...]tile.Array{gradX, gradY} {
		if a.Data != nil {
			ops.Sub(elements(a), x, y)
			ops.Mul(elements(a), elements(a), []T{T(float64(1-2*k) * cotangent / norm)})
		}
	}
	return norm, true
}
