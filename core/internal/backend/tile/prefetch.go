package tile

import (
	"slices"
	"unsafe"

	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/prefetch"
	"github.com/mercer-ml/mercer/core/internal/schedule"
)

// A long element-wise program would wait for memory in the instructions that
// load and store, and leave it idle in all the others. So each instruction
// asks for a share of what the next tile needs.
const (
	// prefetchFrom is the size in bytes from which arrays are unlikely to be cached.
	prefetchFrom = 4 << 20
	// prefetchAllFrom is the size of all of a row program's arrays, below which they share the level-3 cache.
	prefetchAllFrom = 26 << 20
	// prefetchCotangentFrom is prefetchFrom for the one array of pairs that a kernel's gradient reads.
	prefetchCotangentFrom = 16 << 20
	// prefetchInJoinFrom is the size of a matrix of pairs from which joining points prefetches it, and
	// prefetchInJoinWidth the width of points whose join takes long enough.
	prefetchInJoinFrom, prefetchInJoinWidth = 24 << 20, 5
	// prefetchCost is the nanoseconds for each element from which there is enough work to overlap.
	prefetchCost = 1.1
)

func (j *job) bytes(itemSize int) float64 {
	return float64(j.rows) * float64(j.cols) * float64(j.shape.batches*itemSize)
}

// matrixToPrefetch returns a load or store of pairs that is worth fetching while points are joined, or nil.
func (j *job) matrixToPrefetch(itemSize int) *value {
	isLongJoin := func(v *value) bool {
		return (v.op == opPairSqDist || v.op == opPairDot) && v.args[0].width >= prefetchInJoinWidth
	}
	if j.bytes(itemSize) < prefetchInJoinFrom || j.swapped || j.memberRows > 0 || !slices.ContainsFunc(j.code[pairStage], isLongJoin) {
		return nil
	}
	for _, v := range j.code[pairStage] {
		if (v.op == opLoad || v.op == opStore) && j.shape.operands[v.operand].innerStride == 1 {
			return v
		}
	}
	return nil
}

// prefetchInJoin has the tile's first join fetch the tile's own output, or the next tile's input.
func (m *machine[T]) prefetchInJoin(v *value) {
	window := m.window(v)
	if v.op == opLoad && m.row0+m.tileRow+window.rows < m.job.rows {
		window.first = window.at(window.rows, 0)
	}
	m.pairs.Soon, m.pairs.SoonStride = window.row(0), window.rowStride
}

// stageToPrefetch returns the stage that gains from prefetching, or else stages.
func (j *job) stageToPrefetch(domain formula.Axes, itemSize int) stage {
	switch bytes := j.bytes(itemSize); {
	case j.prefetchMatrix != nil:
	case domain == formula.Rows && j.cost[rowStage] >= prefetchCost && bytes >= prefetchFrom &&
		bytes*float64(j.widest*len(j.shape.operands)) >= prefetchAllFrom:
		return rowStage
	case domain == formula.Rows && j.widest == 1 && j.cost[rowStage] >= 3*prefetchCost && bytes >= prefetchFrom/4:
		// So long a program hardly notices, and a network's weights leave the cache between their uses.
		return rowStage
	case j.streams && bytes >= prefetchFrom && slices.ContainsFunc(j.code[pairStage], isElementwise):
		// Without those, one loop reads and sums, and keeps the memory busy by itself.
		return pairStage
	case j.readsPairs && !j.streams && !j.swapped && bytes >= prefetchCotangentFrom:
		return pairStage
	}
	return stages
}

func isElementwise(v *value) bool { return v.op.elementwise() }

// lines is a run of cache lines.
type lines struct {
	address uintptr
	count   int
}

// planPrefetch lists the memory that follows the stage's current loads and stores.
func (m *machine[T]) planPrefetch(code []*value) {
	m.toPrefetch, m.prefetchLines = m.toPrefetch[:0], 0
	computing := len(code)
	for _, v := range code {
		if v.op != opLoad && v.op != opStore {
			continue
		}
		window := m.window(v)
		runs, length := window.rows, window.cols
		if window.dense() != nil {
			runs, length = 1, runs*length
		} else if window.colStride != 1 || length < longRow {
			continue
		}
		next := uintptr(unsafe.Pointer(window.first)) + uintptr(max(length, window.rows*window.rowStride)*sizeOf[T]())
		for k := range runs {
			run := lines{next + uintptr(k*window.rowStride*sizeOf[T]()), schedule.CeilDiv(length*sizeOf[T](), prefetch.Line)}
			m.toPrefetch, m.prefetchLines = append(m.toPrefetch, run), m.prefetchLines+run.count
		}
		computing--
	}
	m.prefetchLines = schedule.CeilDiv(m.prefetchLines, max(1, computing))
}

// prefetchBefore asks for v's share, if there is anything to fetch and v computes.
func (m *machine[T]) prefetchBefore(v *value) {
	if len(m.toPrefetch) > 0 && v.op != opLoad && v.op != opStore {
		m.prefetchShare()
	}
}

func (m *machine[T]) prefetchShare() {
	for share := m.prefetchLines; share > 0 && len(m.toPrefetch) > 0; {
		last := &m.toPrefetch[len(m.toPrefetch)-1]
		n := min(share, last.count)
		prefetch.Lines(last.address, n)
		last.address, last.count, share = last.address+uintptr(n)*prefetch.Line, last.count-n, share-n
		if last.count == 0 {
			m.toPrefetch = m.toPrefetch[:len(m.toPrefetch)-1]
		}
	}
}
