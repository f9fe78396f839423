package norm

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/schedule"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

// The operands whose strides a dimension holds.
const (
	ofX = iota
	ofY
	ofW
	ofGradX
	ofGradY
	ofGradW
	// ofGroups is any array with one number for each group.
	ofGroups
	operands

	// inputs is how many come before their gradients.
	inputs = ofGradX
)

// A layout's first dimensions are those of a tile. Its rows are always reduced.
const (
	cols = iota
	rows
	planes
	tileRank
)

type dimension struct {
	size    int
	reduced bool
	// axis is 1 more than its place in the grid, or else 0.
	axis int
	// strides count elements.
	strides [operands]int
	// step is how many places make a tile if it is reduced, and otherwise a strip.
	step, steps int
}

// layout is the broadcast shape with as few dimensions as its strides allow, and how it is cut.
type layout struct {
	dims []dimension
	data [ofGroups]unsafe.Pointer
	// imaginary is how far each operand's imaginary components follow its real ones.
	imaginary [ofGroups]int
	// groups is the number of norms, and members the number of elements in each.
	groups, members int
	// strips is their number, and tiles that of the tiles which a group lies in.
	strips, tiles int
	// largest is the most elements in a tile.
	largest int
	// bandPlanes is how many of a strip's planes make a band, which is one tile thick.
	bandPlanes int
	// joined is how many short rows are summed side by side, so that they fill vectors.
	joined int
	// tilesInSum is how many tiles are summed in the precision of the elements.
	tilesInSum int
}

// arrange lays out the arrays of a call, with the dimensions that are closest in memory first.
func (l *layout) arrange(c *Call) {
	l.dims = l.dims[:0]
	for back, groups := 0, 1; back < c.rank(); back++ {
		l.dims = append(l.dims, dimension{size: c.size(back), reduced: c.Reduced>>back&1 == 1})
		if d := &l.dims[back]; !d.reduced {
			d.strides[ofGroups], groups = groups, groups*d.size
		}
	}
	for k := range c.Grid.rank() {
		l.dims[c.Grid[k].Back].axis = k + 1
	}
	for operand, a := range [...]*tile.Array{&c.X, &c.Y, &c.W, &c.Gradients[ofX], &c.Gradients[ofY], &c.Gradients[ofW]} {
		if l.data[operand] = a.Data; a.Data == nil {
			continue
		}
		last := len(a.Shape) - 1
		if c.Complex && operand%inputs != ofW {
			l.imaginary[operand], last = a.Strides[last]/a.ItemSize, last-1
		}
		for k, size := range a.Shape[:last+1] {
			if size != 1 {
				l.dims[last-k].strides[operand] = a.Strides[k] / a.ItemSize
			}
		}
	}
	if len(l.dims) > 1 {
		l.merge()
	}
	l.chooseTile()
}

// merge sorts the dimensions by the strides of the larger input, and joins those that can be walked as one.
func (l *layout) merge() {
	lead := ofX
	if l.spanned(ofY) > l.spanned(ofX) {
		lead = ofY
	}
	distance := func(d *dimension) int {
		stride := cmp.Or(d.strides[lead], d.strides[ofX+ofY-lead])
		return max(stride, -stride)
	}
	slices.SortStableFunc(l.dims, func(a, b dimension) int { return cmp.Compare(distance(&a), distance(&b)) })
	merged := l.dims[:0]
	for k := range l.dims {
		if d, last := &l.dims[k], len(merged)-1; last >= 0 && merged[last].continuesAs(d) {
			merged[last].size *= d.size
		} else if d.size != 1 {
			merged = append(merged, *d)
		}
	}
	l.dims = merged
}

func (d *dimension) continuesAs(next *dimension) bool {
	for k, stride := range &d.strides {
		if next.strides[k] != stride*d.size {
			return false
		}
	}
	return d.reduced == next.reduced && d.axis == 0 && next.axis == 0
}

// spanned counts the elements that an operand holds.
func (l *layout) spanned(operand int) int {
	n := 1
	for k := range l.dims {
		if l.dims[k].strides[operand] != 0 {
			n *= l.dims[k].size
		}
	}
	return n
}

// longRow is the length from which a row is worth reading by itself.
const longRow = 256

// chooseTile puts the dimensions of a tile first, adding any that are missing.
func (l *layout) chooseTile() {
	if len(l.dims) == 0 {
		l.promote(cols, true)
	}
	if first := &l.dims[cols]; first.reduced && first.size >= longRow && len(l.dims) > rows && !l.dims[rows].reduced {
		l.dims = slices.Insert(l.dims, rows, dimension{size: 1, reduced: true})
	}
	l.promote(rows, true)
	// Small groups must share their tiles, and large ones are best read in order.
	l.promote(planes, len(l.dims) > planes && l.dims[planes].reduced && l.members >= 4*longRow)
}

// promote moves the next dimension that is reduced, or is not, to the given place.
func (l *layout) promote(place int, reduced bool) {
	for k := place; k < len(l.dims); k++ {
		if d := l.dims[k]; d.reduced == reduced {
			copy(l.dims[place+1:k+1], l.dims[place:k])
			l.dims[place] = d
			return
		}
	}
	l.dims = slices.Insert(l.dims, place, dimension{size: 1, reduced: reduced})
}

const (
	// cached is how many elements stay near between their sums and their gradient.
	cached = 32 << 10
	// deepestSum is the most numbers that are added one after another, which bounds their rounding.
	deepestSum = 128
	// joinedWidth is how wide short rows become when they are joined.
	joinedWidth = 1024
	// mostInBand is the most groups that share a tile, and about the most in a strip, unless they are columns.
	mostInBand = 2048
)

// tall reports whether the groups are columns, too long to be summed side by side with other planes.
func (l *layout) tall() bool { return !l.dims[cols].reduced && l.members > deepestSum/2 }

// ofRows reports whether each group is one row, which fills a vector at least.
func (l *layout) ofRows() bool {
	return l.dims[cols].reduced && l.dims[cols].size == l.members && l.members >= simd.PanelAlign
}

// repeatsRow reports whether those rows of an operand are all one in each tile.
func (l *layout) repeatsRow(operand int) bool {
	return l.ofRows() && l.dims[planes].strides[operand] == 0
}

// cut sizes the strips, and tiles of at most block elements.
func (l *layout) cut(block int) {
	c, r, p := &l.dims[cols], &l.dims[rows], &l.dims[planes]
	// A call of middling size needs enough pieces to share out evenly.
	piece := max(l.groups*l.members/16, leastTask)
	block = min(block, piece)
	if c.step = block; !c.reduced && l.members < deepestSum {
		// Tasks cannot share so few rows, so they need more strips. The sums of those stay in the level-1 cache.
		c.step = min(block, max(4*longRow, c.size/16), 2*mostInBand)
	}
	if c.step = min(c.size, schedule.RoundUp(schedule.CeilDiv(c.size, schedule.CeilDiv(c.size, c.step)), 64)); c.step < c.size {
		block = c.step
	}
	if l.joined = 1; l.tall() {
		if l.joined = max(1, min(l.members/8, joinedWidth/c.step)); l.joined > simd.PanelAlign {
			// Whole vectors keep the loads aligned.
			l.joined -= l.joined % simd.PanelAlign
		}
	}
	if r.step = min(r.size, max(1, block/c.step)); r.step < r.size {
		r.step -= r.step % l.joined
	}
	l.bandPlanes = min(p.size, max(1, block/(c.step*r.step)))
	depth, width := r.step, c.step
	if c.reduced {
		width = 1
	}
	if p.reduced {
		p.step, depth = l.bandPlanes, depth*l.bandPlanes
	} else {
		if l.bandPlanes = min(l.bandPlanes, max(1, mostInBand/width)); l.tall() {
			l.bandPlanes = 1
		}
		groups := min(min(piece, cached)/l.members, mostInBand)
		p.step = min(p.size, schedule.RoundUp(max(1, groups/width), l.bandPlanes))
	}
	if l.tilesInSum = 1; !c.reduced {
		l.tilesInSum = max(1, deepestSum/schedule.CeilDiv(depth, l.joined))
	}
	l.strips, l.tiles, l.largest = 1, 1, c.step*r.step*l.bandPlanes
	for k := range l.dims {
		d := &l.dims[k]
		if k >= tileRank {
			d.step = 1
		}
		if d.steps = schedule.CeilDiv(d.size, d.step); d.reduced {
			l.tiles *= d.steps
		} else {
			l.strips *= d.steps
		}
	}
}
