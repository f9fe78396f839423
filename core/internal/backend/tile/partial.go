package tile

import "github.com/mercer-ml/mercer/core/internal/simd"

// partialSums holds one task's share of the sums. Tasks add theirs to the outputs
// in a fixed order, so that results do not depend on which thread finishes first.
type partialSums struct {
	totals  []float64
	entries []entry
	values  []float64
}

// entry holds the sums for a run of points of one output.
type entry struct {
	target
	// offset is where its sums start in values.
	offset int
}

type target struct {
	operand, batch int
	first, col     int
	points, width  int
}

// recentEntries is how far back to look for the same target: one block's worth.
const recentEntries = 4

// sums returns where to add for the given target.
func (l *partialSums) sums(to target) []float64 {
	length := to.points * to.width
	for _, e := range l.entries[max(0, len(l.entries)-recentEntries):] {
		if e.target == to {
			return l.values[e.offset:][:length]
		}
	}
	offset := len(l.values)
	l.entries = append(l.entries, entry{to, offset})
	l.values = append(l.values, make([]float64, length)...)
	return l.values[offset:]
}

// flush adds the sums to the outputs and totals, and empties it.
func (l *partialSums) flush(s *shape, totals []float64) {
	for k, v := range l.totals {
		totals[k] += v
	}
	for _, e := range l.entries {
		if s.operands[e.operand].size == 4 {
			flushEntry[float32](s, e, l.values)
		} else {
			flushEntry[float64](s, e, l.values)
		}
	}
	l.reset()
}

func (l *partialSums) reset() {
	l.totals, l.entries, l.values = l.totals[:0], l.entries[:0], l.values[:0]
}

func flushEntry[T simd.Float](s *shape, e entry, values []float64) {
	to := view[T](s, &s.operands[e.operand], e.batch, e.first, e.col, e.points, e.width)
	to.add(values[e.offset:][:e.points*e.width])
}
