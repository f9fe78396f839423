package norm

import (
	"unsafe"

	"gonum.org/v1/gonum/floats"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
)

// Grid has one to three axes, and then zero values. On a grid, the L2 norm of e
// becomes the H¹ norm √∫(e² + ‖∇e‖²).
//
// ∫e² is the trapezoid rule. A derivative is the difference of two adjacent
// points, which is second-order accurate midway between them, so it is
// integrated by the midpoint rule along its own axis and by the trapezoid rule
// along the others. Unlike central differences, this sees a sawtooth.
type Grid [3]Axis

// Axis is a dimension with at least two points, which are evenly spaced.
type Axis struct {
	// Back is how many dimensions of the arrays come after it.
	Back    int
	Spacing float64
	// Periodic makes the first point follow the last.
	Periodic bool
}

func (g *Grid) rank() (n int) {
	for n < len(g) && g[n].Spacing != 0 {
		n++
	}
	return n
}

// quadrature returns the weight of a point's squared value, and for each axis that of its
// squared difference from a neighbour. isEnd[k] is 1 at the ends of an axis that has any.
func (g *Grid) quadrature(isEnd []expr) (ofValue expr, ofDifference []expr) {
	cell := func(except int) expr {
		volume, share := 1.0, isEnd[0].Graph().Const(1)
		for k, end := range isEnd {
			if k == except {
				volume /= g[k].Spacing
			} else {
				volume, share = volume*g[k].Spacing, share.Mul(end.Poly(1, -0.5))
			}
		}
		return share.Times(volume)
	}
	for k := range isEnd {
		ofDifference = append(ofDifference, cell(k))
	}
	return cell(-1), ofDifference
}

// region is a box of points whose neighbours all lie the same number of places away.
type region struct {
	// steps has, for each axis, the places to the next point and to the previous one.
	// A point that lacks a neighbour stands in for it, which makes their difference 0.
	steps [len(Grid{})][2]int
	isEnd [len(Grid{})]float64
}

// eachRegion splits the grid's axes from the given one on into their first point, their
// interior and their last point. It lays out each box that results, and visits it.
func (w *work) eachRegion(axis int, visit func() error) error {
	if axis == w.Grid.rank() {
		w.arrange(w.reduced, &w.arrays)
		return visit()
	}
	whole, back := w.arrays, w.Grid[axis].Back
	n, around, isEnd := extent(whole[ofX], back), 0, 1.0
	if w.Grid[axis].Periodic {
		around, isEnd = n-1, 0
	}
	for _, run := range [...]struct {
		from, count int
		steps       [2]int
		isEnd       float64
	}{{1, n - 2, [2]int{1, -1}, 0}, {0, 1, [2]int{1, around}, isEnd}, {n - 1, 1, [2]int{-around, -1}, isEnd}} {
		if run.count == 0 {
			continue
		}
		for k, a := range whole {
			w.arrays[k] = cut(a, back, run.from, run.count)
		}
		w.region.steps[axis], w.region.isEnd[axis] = run.steps, run.isEnd
		if err := w.eachRegion(axis+1, visit); err != nil {
			return err
		}
	}
	if w.arrays = whole; axis == 0 {
		w.arrange(w.reduced, &w.arrays)
	}
	return nil
}

// addNeighbours appends x and y at the next and the previous point along each axis.
// They are the first two operands, moved in memory.
func (w *work) addNeighbours() {
	for k, axis := range w.Grid[:w.Grid.rank()] {
		for _, step := range w.region.steps[k] {
			for operand := ofX; operand <= ofY; operand++ {
				moved, strides := w.operands[operand], w.arrays[operand].Strides
				moved.Data = unsafe.Add(moved.Data, step*strides[len(strides)-1-axis.Back])
				w.operands = append(w.operands, moved)
			}
		}
	}
}

// sumOverGrid runs a pass that sums on each region, and adds up the regions' sums.
func (w *work) sumOverGrid(sums tile.Array, sum func(into tile.Array) error) error {
	n, regional := w.groups*w.parts(), w.fresh(8)
	totals, parts := unsafe.Slice((*float64)(sums.Data), n), unsafe.Slice((*float64)(regional.Data), n)
	clear(totals)
	return w.eachRegion(0, func() error {
		err := sum(regional)
		floats.Add(totals, parts)
		return err
	})
}
