// Package kdtree orders points from coarse to fine, and finds their nearest
// neighbours among the first points of that order.
//
// Results do not depend on the number of threads. Functions raise a fault if they
// are cancelled.
package kdtree

import (
	"context"
	"math"
	"math/bits"
	"time"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/parallel"
)

// leafSize is the most points in a leaf.
const leafSize = 16

// Tree is a balanced k-d tree without pointers. Node 1 is the root, and the children
// of node k are 2k and 2k + 1. Each node holds a run of positions, so points with
// close positions tend to be close in space.
type Tree struct {
	// Rows has the row of the point at each position, and Ranks its place in the order.
	Rows, Ranks []int32

	width int
	// leaves is the number of leaves, and also the first of them.
	leaves int
	// points has the coordinates by position.
	points []float64
	// boxes has the least and the greatest of each coordinate in each node.
	boxes []interval
	// firstRanks has the least rank in each node.
	firstRanks []int32
}

type interval struct{ low, high float64 }

// New returns the tree of the rows of x, in max-min order. It takes O(n log n) time
// in a few dimensions.
func New(ctx context.Context, x *mat.Dense) *Tree {
	t := NewUnordered(ctx, x)
	t.setRanks(t.maxMinRanks(ctx))
	return t
}

// NewUnordered returns a tree without Ranks. It only puts close points at close positions.
func NewUnordered(ctx context.Context, x *mat.Dense) *Tree { return withRows(x, partition(ctx, x)) }

// Restore returns the tree with the Rows and Ranks of an earlier one, in O(n) time.
// Any two permutations give right answers.
func Restore(x *mat.Dense, rows, ranks []int32) *Tree {
	t := withRows(x, rows)
	t.setRanks(ranks)
	return t
}

// Point returns the coordinates at a position.
func (t *Tree) Point(position int) []float64 { return t.points[position*t.width:][:t.width] }

func leavesFor(n int) int { return 1 << bits.Len(uint((n-1)/leafSize)) }

// span returns the run of positions in a node of a tree of n points.
func span(node, n int) (first, last int) {
	depth := bits.Len(uint(node)) - 1
	k := node - 1<<depth
	return k * n >> depth, (k + 1) * n >> depth
}

func (t *Tree) box(node int) []interval { return t.boxes[node*t.width:][:t.width] }

func withRows(x *mat.Dense, rows []int32) *Tree {
	n, width := x.Dims()
	t := &Tree{Rows: rows, width: width, leaves: leavesFor(n), points: make([]float64, n*width)}
	for position, row := range rows {
		copy(t.Point(position), x.RawRowView(int(row)))
	}
	t.boxes = make([]interval, 2*t.leaves*width)
	for node := 2*t.leaves - 1; node > 0; node-- {
		first, last := span(node, n)
		for c := range width {
			side := interval{math.Inf(1), math.Inf(-1)}
			if node < t.leaves {
				left, right := t.box(2 * node)[c], t.box(2*node + 1)[c]
				side = interval{min(left.low, right.low), max(left.high, right.high)}
			}
			for position := first; node >= t.leaves && position < last; position++ {
				side = side.with(t.points[position*width+c])
			}
			t.box(node)[c] = side
		}
	}
	return t
}

func (i interval) with(value float64) interval {
	return interval{min(i.low, value), max(i.high, value)}
}

func (t *Tree) setRanks(ranks []int32) {
	t.Ranks, t.firstRanks = ranks, make([]int32, 2*t.leaves)
	for node := 2*t.leaves - 1; node > 0; node-- {
		if node < t.leaves {
			t.firstRanks[node] = min(t.firstRanks[2*node], t.firstRanks[2*node+1])
			continue
		}
		first, last := span(node, len(ranks))
		t.firstRanks[node] = math.MaxInt32
		for _, rank := range ranks[first:last] {
			t.firstRanks[node] = min(t.firstRanks[node], rank)
		}
	}
}

// entry is a row, with the coordinate that it is being sorted by.
type entry struct {
	key float64
	row int32
}

// partition returns the rows by position. It splits each node at the median of its widest coordinate.
func partition(ctx context.Context, x *mat.Dense) []int32 {
	n, raw := x.RawMatrix().Rows, x.RawMatrix()
	entries := make([]entry, n)
	for i := range entries {
		entries[i].row = int32(i)
	}
	for nodes := 1; nodes < leavesFor(n); nodes *= 2 {
		fault.Check(parallel.RunApart(ctx, parallel.Workers(nodes, time.Duration(15*n)), nodes, func(_, k int) {
			first, last := span(nodes+k, n)
			_, middle := span(2*(nodes+k), n)
			run := entries[first:last]
			column := widestColumn(x, run)
			for i := range run {
				run[i].key = raw.Data[int(run[i].row)*raw.Stride+column]
			}
			selectNth(run, middle-first)
		}))
	}
	rows := make([]int32, n)
	for i, e := range entries {
		rows[i] = e.row
	}
	return rows
}

// widestColumn judges by a sample of the rows.
func widestColumn(x *mat.Dense, run []entry) (column int) {
	const samples = 32
	raw, widest := x.RawMatrix(), -1.0
	for c := range raw.Cols {
		side := interval{math.Inf(1), math.Inf(-1)}
		for i := 0; i < len(run); i += 1 + len(run)/samples {
			side = side.with(raw.Data[int(run[i].row)*raw.Stride+c])
		}
		if side.high-side.low > widest {
			column, widest = c, side.high-side.low
		}
	}
	return column
}

// selectNth moves the nth least key to place n, and the lesser ones before it (Hoare's
// quickselect). Pivots are pseudo-random, so sorted data and grids take linear time too.
func selectNth(run []entry, n int) {
	state := uint64(len(run))
	for low, high := 0, len(run)-1; low < high; {
		draw := func() float64 {
			state = state*6364136223846793005 + 1442695040888963407
			return run[low+int(state>>32*uint64(high-low+1)>>32)].key
		}
		a, b, c := draw(), draw(), draw()
		pivot, i, j := max(min(a, b), min(max(a, b), c)), low, high
		for i <= j {
			for run[i].key < pivot {
				i++
			}
			for run[j].key > pivot {
				j--
			}
			if i <= j {
				run[i], run[j] = run[j], run[i]
				i, j = i+1, j-1
			}
		}
		if j < n {
			low = i
		}
		if n < i {
			high = j
		}
	}
}

func squaredDistance(a, b []float64) (sum float64) {
	b = b[:len(a)]
	for c, value := range a {
		sum += (value - b[c]) * (value - b[c])
	}
	return sum
}

// squaredDistanceToBox is the squared distance from a point to the box of a node.
func (t *Tree) squaredDistanceToBox(point []float64, node int) (sum float64) {
	box := t.boxes[node*len(point):][:len(point)]
	for c, value := range point {
		// At most one of these is positive, and v + |v| picks it without a branch.
		below, above := box[c].low-value, value-box[c].high
		twice := (below + math.Abs(below)) + (above + math.Abs(above))
		sum += twice * twice
	}
	return sum / 4
}
