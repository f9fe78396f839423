package norm

import (
	"unsafe"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

// worker is one thread's place in a run, and its memory.
type worker[T, S simd.Float] struct {
	*run[T, S]
	*simd.Ops[T]
	onSums *simd.Ops[S]

	// strip is the one that it is on: its own, or a shared one.
	strip *strip[T, S]
	own   strip[T, S]
	// A strip has width groups in each of its planes, which start at firstPlane.
	width, firstPlane, stripPlanes int
	// The current band has bandGroups of them, from firstGroup on.
	firstGroup, bandGroups int
	// index is where the current tile starts, along each dimension.
	index []int
	size  [tileRank]int

	// Each tile takes buffers in the same order, so one often holds what is wanted already.
	buffers      []buffer[T]
	taken, epoch int
	zeros        []T
	partial      [2][]T
	one          [1]T

	// On a grid, these are a tile's values, the weights of its stencil, and the shares of earlier tiles.
	padded, weights []T
	knownShares     map[ends][]T

	mappers      mappers[T]
	operands     [][]T
	groupMappers mappers[S]

	groupOperands           [][]S
	losses, cotangentOfSums []S
	numbers                 [2]S
}

type buffer[T simd.Float] struct {
	values []T
	// holds is what it is a copy of, if anything.
	holds window[T]
	// epoch is when it was copied: run.calls for an input, and otherwise the worker's epoch, which is negative.
	epoch int
}

// window is a tile of an array. Its columns come first, and its strides count elements.
type window[T simd.Float] struct {
	first        *T
	size, stride [tileRank]int
}

func newWorker[T, S simd.Float](r *run[T, S]) *worker[T, S] {
	return &worker[T, S]{run: r, Ops: simd.For[T](), onSums: simd.For[S](), one: [1]T{1}, knownShares: map[ends][]T{}}
}

// enter moves to a strip.
func (w *worker[T, S]) enter(s *strip[T, S]) {
	for len(w.index) < len(w.dims) {
		w.index = append(w.index, 0)
	}
	w.zeros = simd.Aligned(w.zeros, w.largest)
	w.strip, w.width, w.stripPlanes = s, 1, 1
	if w.seek(s.number, false); !w.dims[cols].reduced {
		w.width = w.size[cols]
	}
	if !w.dims[planes].reduced {
		w.firstPlane, w.stripPlanes = w.index[planes], w.size[planes]
	}
}

// enterBand moves to the band that starts at one of the strip's planes.
func (w *worker[T, S]) enterBand(plane int) {
	count := min(w.bandPlanes, w.stripPlanes-plane)
	if w.firstGroup, w.bandGroups = plane*w.width, count*w.width; !w.dims[planes].reduced {
		w.index[planes], w.size[planes] = w.firstPlane+plane, count
	}
}

// seek moves to a tile along the reduced dimensions, or to a strip along the others.
func (w *worker[T, S]) seek(number int, reduced bool) {
	for k := range w.dims {
		d, step := &w.dims[k], 0
		if d.reduced != reduced {
			continue
		}
		if number < d.steps {
			step, number = number, 0
		} else {
			step, number = number%d.steps, number/d.steps
		}
		if w.index[k] = step * d.step; k < tileRank {
			w.size[k] = min(d.step, d.size-w.index[k])
		}
	}
}

// area is the number of elements in the tile.
func (w *worker[T, S]) area() int { return w.size[cols] * w.size[rows] * w.size[planes] }

// offset is where the tile starts in the real or the imaginary component of an operand.
func (w *worker[T, S]) offset(operand, component int) int {
	offset := component * w.imaginary[operand]
	for k := range w.dims {
		offset += w.index[k] * w.dims[k].strides[operand]
	}
	return offset
}

func (w *worker[T, S]) strides(operand int) [tileRank]int {
	d := w.dims[:tileRank]
	return [...]int{d[cols].strides[operand], d[rows].strides[operand], d[planes].strides[operand]}
}

// inMemory returns the tile of an operand if it is contiguous, and otherwise nil.
func (w *worker[T, S]) inMemory(operand, component int) []T {
	length := 1
	for k := range tileRank {
		if w.size[k] > 1 && w.dims[k].strides[operand] != length {
			return nil
		}
		length *= w.size[k]
	}
	return unsafe.Slice(moved((*T)(w.data[operand]), w.offset(operand, component)), length)
}

// load returns the tile of an operand: its own memory, or else a copy.
func (w *worker[T, S]) load(operand, component int) []T {
	if values := w.inMemory(operand, component); values != nil {
		return values
	}
	if operand < inputs {
		return w.read(w.of(operand, component), w.calls)
	}
	return w.read(w.of(operand, component), w.epoch)
}

// loadRow is load, but for one row alone if that repeats.
func (w *worker[T, S]) loadRow(operand int) []T {
	if !w.repeatsRow(operand) {
		return w.load(operand, 0)
	}
	count := w.size[planes]
	w.size[planes] = 1
	row := w.load(operand, 0)
	w.size[planes] = count
	return row
}

// of returns the tile of an operand.
func (w *worker[T, S]) of(operand, component int) window[T] {
	return window[T]{moved((*T)(w.data[operand]), w.offset(operand, component)), w.size, w.strides(operand)}
}

// ofGroups returns the strip's part of an array with a number for each group.
func (w *worker[T, S]) ofGroups(first *T) window[T] {
	w.enter(w.strip)
	for k := range w.dims {
		first = moved(first, w.index[k]*w.dims[k].strides[ofGroups])
	}
	return window[T]{first, [...]int{w.width, 1, w.stripPlanes}, w.strides(ofGroups)}
}

// byElement repeats the numbers of the band's groups for each of their elements in the tile, unless there is just one.
func (w *worker[T, S]) byElement(byGroup []T) []T {
	if w.bandGroups == 1 || w.bandGroups == w.area() {
		return byGroup[w.firstGroup:][:w.bandGroups]
	}
	v := window[T]{first: &byGroup[w.firstGroup], size: w.size}
	if !w.dims[cols].reduced {
		v.stride[cols] = 1
	}
	if !w.dims[planes].reduced {
		v.stride[planes] = w.width
	}
	return w.read(v, w.epoch)
}

// resetTile frees all buffers.
func (w *worker[T, S]) resetTile() { w.taken = 0 }

// forget stops the reuse of copies, other than of the inputs, since their sources may have changed.
func (w *worker[T, S]) forget() { w.epoch-- }

// take returns the next buffer, with room for n elements and for what a gather spills.
func (w *worker[T, S]) take(n int) *buffer[T] {
	if w.taken++; w.taken > len(w.buffers) {
		w.buffers = append(w.buffers, buffer[T]{})
	}
	b := &w.buffers[w.taken-1]
	b.values = simd.Aligned(b.values, n+simd.PanelAlign)
	return b
}

// scratch returns room for n elements.
func (w *worker[T, S]) scratch(n int) []T {
	b := w.take(n)
	b.holds.first = nil
	return b.values[:n]
}

// read returns a copy of a window.
func (w *worker[T, S]) read(v window[T], epoch int) []T {
	n := v.size[cols] * v.size[rows] * v.size[planes]
	b := w.take(n)
	if b.holds != v || b.epoch != epoch {
		b.holds, b.epoch = v, epoch
		w.transfer(tile.Gather, v, b.values)
	}
	return b.values[:n]
}

// store copies values to the tile of an operand, unless they lie there.
func (w *worker[T, S]) store(operand, component int, values []T) {
	if &values[0] != moved((*T)(w.data[operand]), w.offset(operand, component)) {
		w.transfer(tile.Scatter, w.of(operand, component), values)
	}
}

// transfer gathers or scatters each plane of a window.
func (w *worker[T, S]) transfer(move func(*simd.Ops[T], []T, *T, int, int, int, int), v window[T], values []T) {
	v.flatten()
	for plane := range v.size[planes] {
		first := moved(v.first, plane*v.stride[planes])
		move(w.Ops, values[plane*v.size[rows]*v.size[cols]:], first, v.size[rows], v.size[cols], v.stride[rows], v.stride[cols])
	}
}

// flatten leaves as few dimensions as the strides allow.
func (v *window[T]) flatten() {
	last := cols
	for k := rows; k < tileRank; k++ {
		size, stride := v.size[k], v.stride[k]
		switch v.size[k] = 1; {
		case v.size[last] == 1:
			v.size[last], v.stride[last] = size, stride
		case size == 1 || stride == v.stride[last]*v.size[last]:
			v.size[last] *= size
		default:
			last++
			v.size[last], v.stride[last] = size, stride
		}
	}
}

func moved[T simd.Float](p *T, elements int) *T {
	return (*T)(unsafe.Add(unsafe.Pointer(p), elements*int(unsafe.Sizeof(*p))))
}
