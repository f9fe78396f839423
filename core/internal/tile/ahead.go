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
	// aheadCost is the nanoseconds for each element from which there is enough work to overlap.
	aheadCost = 1.1
)

// stageToFetchFor returns the stage that gains from fetching ahead, or else stages.
func (j *job) stageToFetchFor(domain formula.Axes, itemSize int) stage {
	s := rowStage
	if j.streams {
		s = pairStage
	} else if domain != formula.Rows {
		return stages
	}
	if j.cost[s] < aheadCost || float64(j.rows)*float64(j.cols)*float64(j.shape.batches*itemSize) < aheadFrom {
		return stages
	}
	return s
}

// lines is a run of cache lines.
type lines struct {
	address uintptr
	count   int
}

// lookAhead lists the memory that follows the stage's current loads and stores.
func (m *machine[T]) lookAhead(code []*value) {
	m.ahead, m.aheadStep = m.ahead[:0], 0
	for _, v := range code {
		if v.op != opLoad && v.op != opStore {
			continue
		}
		if window := m.window(v); window.dense() != nil {
			n := window.rows * window.cols
			next := uintptr(unsafe.Pointer(window.first)) + uintptr(max(n, window.rows*window.rowStride)*sizeOf[T]())
			m.ahead = append(m.ahead, lines{next, ceilDiv(n*sizeOf[T](), prefetch.Line)})
			m.aheadStep += m.ahead[len(m.ahead)-1].count
		}
	}
	m.aheadStep = ceilDiv(m.aheadStep, max(1, len(code)-2*len(m.ahead)))
}

// fetchSome asks for one instruction's share.
func (m *machine[T]) fetchSome() {
	last := &m.ahead[len(m.ahead)-1]
	prefetch.Lines(last.address, min(m.aheadStep, last.count))
	last.address += uintptr(m.aheadStep) * prefetch.Line
	if last.count -= m.aheadStep; last.count <= 0 {
		m.ahead = m.ahead[:len(m.ahead)-1]
	}
}
