package norm

import (
	"math"
	"slices"
	"unsafe"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

// strip is a run of groups, and what is known of them. Each list has a slice for each part.
type strip[T, S simd.Float] struct {
	number, groups int
	// scaled tells that the sums are in units of the peaks.
	scaled bool
	// stored tells that the gradient by x holds the slopes of x − y.
	stored bool

	// The sums of an extreme norm are its peaks. bySum has the cotangents of the
	// sums, times p and divided by their units.
	sums, peaks, ties, bySum [2][]S
	// These are peaks and bySum, in the precision of the elements.
	units, factors [2][]T
	// narrow backs those, if the precisions differ.
	narrow [2][2][]T
}

// measure takes a strip through all its passes, and returns its share of the total.
// With no task, the work of each pass is shared out.
func (w *worker[T, S]) measure(number int, t *task[S]) float64 {
	s := &w.own
	s.number, s.scaled = number, false
	s.stored = w.storesSlopes()
	w.enter(s)
	s.groups = w.width * w.stripPlanes
	trusted := false
	switch {
	case w.extreme():
		w.pass(findPeaks, t, &s.sums)
		w.narrowed(&s.units, &s.narrow[0], &s.sums)
		trusted = true
	// High powers seldom stay in range.
	case math.Abs(w.Ord) <= mostProducts:
		w.pass(addTerms, t, &s.sums)
		trusted = w.inRange()
	}
	if !trusted && w.Ord != 0 {
		s.stored = false
		w.pass(findPeaks, t, &s.peaks)
		w.narrowed(&s.units, &s.narrow[0], &s.peaks)
		// The stencil divides by the units as they are, so it needs what unitOf gives.
		for part := 0; part < w.parts() && w.Grid.rank() > 0; part++ {
			for k, peak := range s.units[part] {
				if !(0 < peak && float64(peak) < math.Inf(1)) {
					s.units[part][k] = 1
				}
			}
		}
		s.scaled = true
		w.pass(addTerms, t, &s.sums)
	}
	total := w.finish()
	if w.hasGradient() {
		w.backward(t)
	}
	return total
}

// inRange reports whether the strip's unscaled sums are accurate.
func (w *worker[T, S]) inRange() bool {
	for _, sums := range w.own.sums[:w.parts()] {
		if !(w.onSums.SumAbove(sums, w.leastSum[:]) < w.mostSum) {
			return false
		}
	}
	return true
}

// storesSlopes reports whether the first pass leaves the slopes in the gradient by x. That
// saves taking powers twice, or reading again what has left the cache.
func (r *run[T, S]) storesSlopes() bool {
	hasRoom := r.wanted[ofX] && r.summed[ofX] == 0 && !r.wanted[ofW] && !r.Complex
	leavesCache := r.groups*r.members/r.strips*int(unsafe.Sizeof(T(0))) > 4<<20
	return hasRoom && r.Ord >= 1 && !r.extreme() && (!r.fused || r.Weighted || leavesCache)
}

// backward writes the strip's gradients. Elements that tie for an extreme share its gradient.
func (w *worker[T, S]) backward(t *task[S]) {
	s := &w.own
	// Ties are rare, so they are counted while the gradient is written, if that can be written again.
	if !w.extreme() || w.fused && !w.Weighted && w.summed == [inputs]int{} {
		w.narrowed(&s.factors, &s.narrow[1], &s.bySum)
		atPeaks := w.pass(writeGradients, t, nil)
		if !w.extreme() || atPeaks == w.partsInGradient()*s.groups {
			return
		}
	}
	w.pass(countTies, t, &s.ties)
	for part := range w.parts() {
		w.onSums.Div(s.bySum[part], s.bySum[part], s.ties[part])
	}
	w.narrowed(&s.factors, &s.narrow[1], &s.bySum)
	w.pass(writeGradients, t, nil)
}

// pass does a job on all tiles of the worker's own strip. It leaves a reduction in
// results, and otherwise returns how many elements it found at their peaks.
func (w *worker[T, S]) pass(j job, t *task[S], results *[2][]S) (atPeaks int) {
	if results != nil {
		w.startSums(j, results)
	}
	if t != nil {
		return w.overTiles(j, t, results, 0, w.tiles)
	}
	w.job = j
	for k := range w.tasks {
		if w.tasks[k].atPeaks = 0; results != nil {
			w.startSums(j, &w.tasks[k].sums)
		}
	}
	w.spread(w.tiles, max(1, w.own.groups*w.members/w.tiles))
	for k := range w.tasks {
		atPeaks += w.tasks[k].atPeaks
		for part := 0; results != nil && part < w.parts(); part++ {
			joiner(w.onSums, j)(results[part], results[part], w.tasks[k].sums[part])
		}
	}
	for k := 0; k < len(w.tasks) && j == findPeaks && w.extreme(); k++ {
		for part := range w.parts() {
			w.tasks[k].missesPeaks[part] = slices.EqualFunc(w.tasks[k].sums[part], results[part], func(own, peak S) bool { return own < peak })
		}
	}
	w.enter(&w.own)
	return atPeaks
}

// work does a task's run of strips, or of the shared strip's tiles.
func (w *worker[T, S]) work(t *task[S], from, to int) {
	if w.shared != nil {
		w.enter(w.shared)
		t.atPeaks += w.overTiles(w.job, t, &t.sums, from, to)
		return
	}
	total := t.total
	for number := from; number < to; number++ {
		total += w.measure(number, t)
	}
	t.total = total
}

func (w *worker[T, S]) overTiles(j job, t *task[S], sums *[2][]S, from, to int) (atPeaks int) {
	w.forget()
	for band := 0; band < w.stripPlanes; band += w.bandPlanes {
		if w.enterBand(band); j == writeGradients {
			atPeaks += w.writeGradients(t, from, to)
		} else {
			w.reduce(j, sums, from, to)
		}
	}
	return atPeaks
}

// finish turns the sums into losses, and finds their cotangents. It returns the strip's
// share of the total.
func (w *worker[T, S]) finish() (total float64) {
	s, j, n := &w.own, finishValues, w.own.groups
	w.resetTile()
	w.forget()
	list := append(w.groupOperands[:0], s.sums[:w.parts()]...)
	if s.scaled {
		list = append(list, s.peaks[:w.parts()]...)
	}
	w.losses = simd.Aligned(w.losses, n)
	if w.hasGradient() {
		j, w.cotangentOfSums = finishGradients, simd.Aligned(w.cotangentOfSums, n)
		w.numbers[0], w.numbers[1] = S(w.cotangent), S(w.weight)
		cotangents := w.numbers[:1]
		if w.cotangents != nil {
			cotangents = converted(w.cotangentOfSums, w.read(w.ofGroups(w.cotangents), w.epoch))
		}
		list = append(list, cotangents, w.numbers[1:])
		for part := range w.parts() {
			s.bySum[part] = simd.Aligned(s.bySum[part], n)
			list = append(list, s.bySum[part])
		}
	}
	w.groupOperands = append(list, w.losses)
	mapperOf(&w.groupMappers, w.run, j, s.scaled).Map(n, w.groupOperands)
	if w.each != nil {
		w.transfer(tile.Scatter, w.ofGroups(w.each), converted(w.scratch(n), w.losses))
	}
	if total = w.onSums.Sum(w.losses) * w.weight; math.IsInf(total, 1) {
		// A mean may be finite where the sum is not.
		total = 0
		for _, loss := range w.losses {
			total += float64(loss) * w.weight
		}
	}
	return total
}

// narrowed sets dst to values in the precision of the elements.
func (w *worker[T, S]) narrowed(dst, buffers *[2][]T, values *[2][]S) {
	for part := range w.parts() {
		buffers[part] = simd.Aligned(buffers[part], len(values[part]))
		dst[part] = converted(buffers[part], values[part])
	}
}
