package norm

import (
	"unsafe"

	"github.com/mercer-ml/mercer/core/internal/simd"
)

// partsInGradient is how many parts depend on the inputs whose gradients are wanted.
func (r *run[T, S]) partsInGradient() int {
	if r.wanted[ofY] || r.wanted[ofW] {
		return r.parts()
	}
	return 1
}

// partGradients are those of a part by its one or two components, and then by any weights.
type partGradients[T simd.Float] [3][]T

// writeGradients does so for some of the band's tiles. It returns how many elements
// lie at their peaks, if a primitive counted them.
func (w *worker[T, S]) writeGradients(t *task[S], from, to int) (atPeaks int) {
	components := w.components()
	for number := from; number < to; number++ {
		w.seek(number, true)
		w.resetTile()
		// The gradient of x − y is that by x, so it is computed in its place.
		var first, second partGradients[T]
		for k := range components {
			first[k] = w.roomForGradient(ofX, k)
		}
		if w.wanted[ofW] {
			first[components] = w.roomForGradient(ofW, 0)
		}
		if atPeaks += w.gradientsOfPart(t, 0, &first); w.partsInGradient() == 2 {
			for k := range first {
				if first[k] != nil {
					second[k] = w.scratch(w.area())
				}
			}
			atPeaks += w.gradientsOfPart(t, 1, &second)
		}
		for k := range components {
			if w.wanted[ofY] {
				byY := w.roomForGradient(ofY, k)
				if w.Relative {
					w.Sub(byY, second[k], first[k])
				} else {
					w.Neg(byY, first[k])
				}
				w.deliver(t, ofY, k, byY)
			}
			if w.wanted[ofX] {
				w.deliver(t, ofX, k, first[k])
			}
		}
		if byW := first[components]; byW != nil {
			if w.Relative {
				w.Add(byW, byW, second[components])
			}
			w.deliver(t, ofW, 0, byW)
		}
	}
	return atPeaks
}

func (w *worker[T, S]) gradientsOfPart(t *task[S], part int, dst *partGradients[T]) (atPeaks int) {
	if t.missesPeaks[part] {
		for _, gradient := range dst {
			clear(gradient)
		}
		return 0
	}
	s := w.strip
	if w.fused && !w.Weighted && !s.scaled && !(s.stored && part == 0) {
		return w.gradientsByPrimitives(part, dst[0])
	}
	switch factors := w.byElement(s.factors[part]); {
	case s.stored && part == 0:
		slopes := w.load(ofGradX, 0)
		for first, n := range w.periods {
			w.Mul(dst[0][first:][:n], slopes[first:][:n], factors[:min(n, len(factors))])
		}
	case w.Grid.rank() > 0:
		w.stencil(w.scratch(len(dst[0])), dst[0], part)
		w.Mul(dst[0], dst[0], factors)
	default:
		w.operands = append(append(w.formulaInputs(writeGradients, part), factors), dst[:w.components()]...)
		if w.wanted[ofW] {
			w.operands = append(w.operands, dst[w.components()])
			w.mapTile(writeGradientsByWeights)
		} else {
			w.mapTile(writeGradients)
		}
	}
	return 0
}

// shortRow is the length below which rows are better joined, with a factor for each element.
const shortRow = 32

// gradientsByPrimitives writes a part's gradient, and returns how many elements lie at their peaks.
func (w *worker[T, S]) gradientsByPrimitives(part int, dst []T) (atPeaks int) {
	factors, peaks := w.strip.factors[part], w.strip.factors[part]
	if w.extreme() {
		peaks = w.strip.units[part]
	}
	var a, b []T
	if part == 0 && w.members >= shortRow {
		b = w.loadRow(ofY)
		a = w.load(ofX, 0)
	} else {
		a, b = w.sides(part, 0)
	}
	count, members := 0.0, len(dst)/w.bandGroups
	switch first := w.firstGroup; {
	case w.bandGroups == 1 || w.dims[cols].reduced && w.members >= shortRow:
		count = w.RowSlopes(dst, a, b, factors[first:], peaks[first:], members, w.order)
	case w.width >= shortRow && w.joined == 1:
		for at, area := 0, members*w.width; at < len(dst); at, first = at+area, first+w.width {
			count += w.ColSlopes(dst[at:][:area], a[at:], b[at:], factors[first:], peaks[first:], w.width, w.order)
		}
	default:
		if factors = w.byElement(factors); w.extreme() {
			peaks = w.byElement(peaks)
		} else {
			peaks = factors
		}
		for at, n := range w.periods {
			count += w.ColSlopes(dst[at:][:n], a[at:], b[at:], factors, peaks, n, w.order)
		}
	}
	return int(count)
}

// roomFor returns where to compute the tile of an operand.
func (w *worker[T, S]) roomFor(operand, component int) []T {
	if values := w.inMemory(operand, component); values != nil {
		return values
	}
	return w.scratch(w.area())
}

func (w *worker[T, S]) roomForGradient(input, component int) []T {
	if !w.wanted[input] || w.summed[input] > 0 {
		return w.scratch(w.area())
	}
	return w.roomFor(inputs+input, component)
}

// deliver writes a tile of a gradient, or if the input is broadcast adds it to its sums. It overwrites values.
func (w *worker[T, S]) deliver(t *task[S], input, component int, values []T) {
	operand := inputs + input
	switch {
	case w.summed[input] == 0:
		w.store(operand, component, values)
	case w.inPlace:
		addTo(w.Ops, w.of(operand, component), values, w.scratch(len(values)))
	default:
		first := moved(unsafe.SliceData(t.gradients[input]), w.offset(operand, component))
		addTo(w.Ops, window[float64]{first, w.size, w.strides(operand)}, values, w.scratch(len(values)))
	}
}

// addTo adds a tile to a window, whose strides of 0 make sums. It overwrites values and spare.
func addTo[To, T simd.Float](ops *simd.Ops[T], v window[To], values, spare []T) {
	v.flatten()
	for plane := range v.size[planes] {
		height, width := v.size[rows], v.size[cols]
		matrix := values[plane*height*width:][:height*width]
		if v.stride[rows] == 0 {
			matrix, height = foldRows(ops.Add, matrix, width), 1
		}
		if v.stride[cols] == 0 {
			ops.RowSums(spare[:height], matrix, width)
			matrix, width = spare, 1
		}
		for i := range height {
			to := moved(v.first, plane*v.stride[planes]+i*v.stride[rows])
			for j, value := range matrix[i*width:][:width] {
				*moved(to, j*v.stride[cols]) += To(value)
			}
		}
	}
}
