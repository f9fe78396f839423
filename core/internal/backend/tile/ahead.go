package tile

import (
	"unsafe"

	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/prefetch"
)

// A long element-wise program would wait for memory in the instructions that
// load and store, and leave it idle in all the others. So each instruction
// asks for a share of what the next tile needs.
const (
	// aheadFrom is the size in bytes from which arrays are unlikely to be cached.
	aheadFrom = 4 << 20
	// cotangentAheadFrom is the same for the one array of pairs that a kernel's gradient reads.
	cotangentAheadFrom = 16 << 20
	// aheadCost is the nanoseconds for each element from which there is enough work to overlap.
	aheadCost = 1.1
)

// stageToFetchFor returns the stage that gains from fetching ahead, or else stages.
func (j *job) stageToFetchFor(domain formula.Axes, itemSize int) stage {
	bytes := float64(j.rows) * float64(j.cols) * float64(j.shape.batches*itemSize)
	switch {
	case domain == formula.Rows && j.cost[rowStage] >= aheadCost && bytes >= aheadFrom:
		return rowStage
	case j.streams && j.cost[pairStage] >= aheadCost && bytes >= aheadFrom:
		return pairStage
	case j.readsPairs && !j.streams && !j.swapped && bytes >= cotangentAheadFrom:
		return pairStage
	}
	return stages
}

// lines is a run of cache lines.
type lines struct {
	address uintptr
	count   int
}

// lookAhead lists the memory that follows the stage's current loads and stores.
func (m *machine[T]) lookAhead(code []*value) {
	m.ahead, m.aheadStep = m.ahead[:0], 0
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
			run := lines{next + uintptr(k*window.rowStride*sizeOf[T]()), ceilDiv(length*sizeOf[T](), prefetch.Line)}
			m.ahead, m.aheadStep = append(m.ahead, run), m.aheadStep+run.count
		}
		computing--
	}
	m.aheadStep = ceilDiv(m.aheadStep, max(1, computing))
}

// fetchSome asks for one instruction's share.
func (m *machine[T]) fetchSome() {
	for share := m.aheadStep; share > 0 && len(m.ahead) > 0; {
		last := &m.ahead[len(m.ahead)-1]
		n := min(share, last.count)
		prefetch.Lines(last.address, n)
		last.address, last.count, share = last.address+uintptr(n)*prefetch.Line, last.count-n, share-n
		if last.count == 0 {
			m.ahead = m.ahead[:len(m.ahead)-1]
		}
	}
}
