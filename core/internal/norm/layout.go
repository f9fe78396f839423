package norm

import (
	"cmp"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// The operands whose strides a dimension holds. Those of the groups count
// groups, and the others bytes.
const (
	ofX = iota
	ofY
	ofW
	ofGradX
	ofGradY
	ofGradW
	ofGroups
	operands

	// inputs is how many come before their gradients.
	inputs = ofGradX
)

// operandSet holds x, y, the weights and their gradients.
type operandSet [ofGroups]tile.Array

type dimension struct {
	size    int
	reduced bool
	strides [operands]int
}

// layout is the broadcast shape with as few dimensions as its strides allow,
// the closest in memory last. The last two are the runner's pairs, and one of
// them is reduced.
type layout struct {
	dims []dimension
	// groups is the number of norms, and members the number of elements in each.
	groups, members int
	// words backs the shapes and strides of views.
	words []int
}

// longRun is the length from which a row fills tiles by itself.
const longRun = 1024

// arrange lays out arrays that broadcast. Bit k of reduced stands for the kth
// dimension from the end. An absent gradient has no dimensions.
func (l *layout) arrange(reduced uint64, arrays *operandSet) {
	l.dims, l.words, l.groups, l.members = l.dims[:0], l.words[:0], 1, 1
	for k := range max(len(arrays[ofX].Shape), len(arrays[ofY].Shape)) {
		d := dimension{size: 1, reduced: reduced>>k&1 == 1}
		for operand := range arrays {
			a := &arrays[operand]
			if at := len(a.Shape) - 1 - k; at >= 0 && a.Shape[at] != 1 {
				d.size, d.strides[operand] = a.Shape[at], a.Strides[at]
			}
		}
		if d.reduced {
			l.members *= d.size
		} else {
			d.strides[ofGroups] = l.groups
			l.groups *= d.size
		}
		if d.size != 1 {
			l.dims = append(l.dims, d)
		}
	}
	// Until the end, the closest dimension comes first.
	lead := ofX
	if spanned(l.dims, ofY) > spanned(l.dims, ofX) {
		lead = ofY
	}
	slices.SortStableFunc(l.dims, func(a, b dimension) int { return cmp.Compare(a.distance(lead), b.distance(lead)) })
	l.merge()
	l.choosePairs()
	slices.Reverse(l.dims)
}

// spanned counts the elements that an operand holds.
func spanned(dims []dimension, operand int) int {
	n := 1
	for _, d := range dims {
		if d.strides[operand] != 0 {
			n *= d.size
		}
	}
	return n
}

// spans reports whether an operand has a place for each element.
func (l *layout) spans(operand int) bool { return spanned(l.dims, operand) == l.groups*l.members }

func (d *dimension) distance(lead int) int {
	stride := cmp.Or(d.strides[lead], d.strides[ofX+ofY-lead])
	return max(stride, -stride)
}

func (l *layout) merge() {
	merged := l.dims[:0]
	for _, d := range l.dims {
		if last := len(merged) - 1; last >= 0 && merged[last].continuesAs(d) {
			merged[last].size *= d.size
		} else {
			merged = append(merged, d)
		}
	}
	l.dims = merged
}

func (d *dimension) continuesAs(next dimension) bool {
	for k, stride := range d.strides {
		if next.strides[k] != stride*d.size {
			return false
		}
	}
	return d.reduced == next.reduced
}

// choosePairs settles the second dimension, which is the rows of the pairs.
func (l *layout) choosePairs() {
	if len(l.dims) == 0 {
		l.dims = append(l.dims, dimension{size: 1, reduced: true})
	}
	rows := dimension{size: 1, reduced: true}
	if cols := l.dims[0]; cols.reduced {
		broadcasts := len(l.dims) > 1 && (l.dims[1].strides[ofX] == 0 || l.dims[1].strides[ofY] == 0)
		if len(l.dims) > 1 && (cols.size < longRun || broadcasts) {
			return
		}
	} else if k := slices.IndexFunc(l.dims, func(d dimension) bool { return d.reduced }); k > 0 {
		rows = l.dims[k]
		l.dims = slices.Delete(l.dims, k, k+1)
	}
	l.dims = slices.Insert(l.dims, 1, rows)
}

// pairs returns the last two dimensions.
func (l *layout) pairs() (rows, cols *dimension) {
	return &l.dims[len(l.dims)-2], &l.dims[len(l.dims)-1]
}

// axes says what x, y, the weights and the groups vary with. An input that is the
// same down the rows or along the columns is a vector, so that its gradient is a sum.
func (l *layout) axes() (x, y, w, groups formula.Axes) {
	rows, cols := l.pairs()
	of := func(input, gradient int) (axes formula.Axes) {
		if rows.size == 1 || rows.strides[input] != 0 || rows.strides[gradient] != 0 {
			axes |= formula.Rows
		}
		if cols.size == 1 || cols.strides[input] != 0 || cols.strides[gradient] != 0 {
			axes |= formula.Cols
		}
		return cmp.Or(axes, formula.Rows)
	}
	x, y, groups = of(ofX, ofGradX), of(ofY, ofGradY), formula.Cols
	if cols.reduced {
		groups = formula.Rows
	}
	return x | formula.Pairs&^y, y, of(ofW, ofGradW), groups
}

// view presents the memory of a as the given operand.
func (l *layout) view(a tile.Array, operand int, axes formula.Axes) tile.Array {
	if axes == formula.Fixed {
		return l.column(a, 1)
	}
	rank := len(l.dims)
	a.Shape, a.Strides = l.take(rank), l.take(rank)
	for k, d := range l.dims {
		if a.Shape[k], a.Strides[k] = d.size, d.strides[operand]; operand == ofGroups {
			a.Strides[k] *= a.ItemSize
		}
		if a.Strides[k] == 0 && operand >= inputs && d.size > 0 {
			a.Shape[k] = 1
		}
	}
	if axes == formula.Cols {
		a.Shape[rank-2], a.Strides[rank-2] = a.Shape[rank-1], a.Strides[rank-1]
	}
	if axes != formula.Pairs {
		a.Shape[rank-1] = 1
	}
	return a
}

// column presents the first n elements of a as points.
func (l *layout) column(a tile.Array, n int) tile.Array {
	a.Shape, a.Strides = append(l.take(2)[:0], n, 1), append(l.take(2)[:0], a.ItemSize, a.ItemSize)
	return a
}

func (l *layout) take(n int) []int {
	used := len(l.words)
	l.words = slices.Grow(l.words, n)[:used+n]
	return l.words[used : used+n : used+n]
}
