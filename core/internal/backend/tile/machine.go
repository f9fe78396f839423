package tile

import (
	"slices"

	"github.com/mercer-ml/mercer/core/internal/schedule"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

// machine interprets the instructions for one worker. It holds that worker's
// scratch memory, and its position in the call.
type machine[T simd.Float] struct {
	*primitives[T]
	job *job
	// slots holds each value's current result: a buffer, or the caller's memory.
	slots [][]T
	arena []T
	// laidOut is what the arena was last divided for.
	laidOut *executable
	// scratch is each stage's part of the arena. A column takes room elements.
	scratch [stages][]T
	room    [stages]int
	// count is how many points or pairs each stage now covers.
	count [stages]int
	// spare is for use within one instruction.
	spare   []T
	partial *partialSums
	// mirrored is the block of a symmetric program's pair input that lies across
	// the diagonal, transposed.
	mirrored, mirrorBuffer []T

	// current is the last window on an operand.
	current block[T]

	place
	// row0 and col0 are where the block starts, and tileRow where the tile
	// starts within it.
	row0, col0, tileRow int
	pairs               simd.Pairs[T]
	// colPoint0 is the block's first column point. If batches are stacked, the tile
	// has members of them, and its column points start at tileCol within the block.
	colPoint0, members, tileCol int
	// isGrid is whether the tile's shape lets chains run as grids.
	isGrid bool

	// toPrefetch is what is left to fetch for the next tile, prefetchLines lines at a time.
	toPrefetch    []lines
	prefetchLines int

	gram     gram[T]
	weighted [mostWeighted]weighted[T]
	// distances holds the block of each wide distance.
	distances [][]T
}

// bind lays out scratch memory for a job.
func (m *machine[T]) bind(j *job, room [stages]int) {
	if m.job, m.count = j, room; m.laidOut == j.executable && m.room == room {
		return
	}
	m.laidOut, m.room = j.executable, room
	if cap(m.slots) < j.slots {
		m.slots = make([][]T, j.slots)
	}
	m.slots = m.slots[:j.slots]

	total := 0
	for s, columns := range j.columns {
		total += schedule.RoundUp(columns*room[s], simd.PanelAlign)
	}
	m.arena = simd.Aligned(m.arena, total)
	rest := m.arena
	for s, columns := range j.columns {
		m.scratch[s], rest = rest[:columns*room[s]], rest[schedule.RoundUp(columns*room[s], simd.PanelAlign):]
	}
}

func (m *machine[T]) unbind() {
	clear(m.slots)
	m.pairs.Soon, m.pairs.SoonStride = nil, 0
	m.job, m.pairs.X, m.pairs.Y, m.mirrored, m.current.first = nil, nil, nil, nil, nil
}

// machineFor returns a worker that has imported the job's parameters.
func (p *primitives[T]) machineFor(j *job) *machine[T] {
	m, _ := p.idle.Get().(*machine[T])
	if m == nil {
		m = &machine[T]{primitives: p, partial: new(partialSums)}
	}
	m.bind(j, j.room)
	m.place = place{batch: -1}
	for k := range m.weighted {
		m.weighted[k].columns = m.place
	}
	m.partial.reset()
	m.distances = slices.Grow(m.distances[:0], j.wide)[:j.wide]
	m.execute(importStage)
	return m
}

func (m *machine[T]) release() {
	m.unbind()
	m.idle.Put(m)
}

// buffer returns the memory that belongs to v, as long as its result.
func (m *machine[T]) buffer(v *value) []T {
	return m.scratch[v.home][v.place*m.room[v.home]:][:v.width*m.count[v.home]]
}

// panel returns the same memory as a transposed panel.
func (m *machine[T]) panel(v *value) []T {
	return m.scratch[v.home][v.place*m.job.stride:][:v.width*m.job.stride]
}

func (m *machine[T]) clearSums(home stage) {
	for _, v := range m.job.sums[home] {
		if home == colSumStage {
			m.slots[v.slot] = m.panel(v)
		} else {
			m.slots[v.slot] = m.buffer(v)
		}
		clear(m.slots[v.slot])
	}
}

func (m *machine[T]) runTask(task int) {
	j := m.job
	m.partial.totals = append(m.partial.totals[:0], make([]float64, j.summed(totalStage))...)
	first := task * j.blocksPerTask
	for block := first; block < min(first+j.blocksPerTask, j.blocks); block++ {
		m.runBlock(j.locate(block))
	}
}

func (m *machine[T]) runBlock(p place) {
	j := m.job
	// Points are kept while consecutive blocks share them.
	newRows := p.batch != m.batch || p.rowBlock != m.rowBlock
	newCols := p.batch != m.batch || p.colBlock != m.colBlock
	m.place, m.row0, m.col0 = p, p.rowBlock*j.blockRows, p.colBlock*j.blockCols
	rows, cols := min(j.blockRows, j.rows-m.row0), min(j.blockCols, j.cols-m.col0)
	colPoints := cols
	if m.colPoint0, m.members, m.tileCol = m.col0, 1, 0; j.memberRows > 0 {
		m.colPoint0, colPoints, newCols = m.row0/j.memberRows*cols, rows/j.memberRows*cols, newRows
	}
	m.count[rowStage], m.count[rowSumStage] = rows, rows
	m.count[colStage], m.count[colSumStage] = colPoints, colPoints

	if newRows {
		m.execute(rowStage)
	}
	if j.tile == 0 {
		return
	}
	if newCols {
		m.execute(colStage)
	}
	m.clearSums(rowSumStage)
	m.clearSums(colSumStage)
	// What lies right of the diagonal is mirrored: an input before, and an output later.
	trims := j.triangle && p.rowBlock == p.colBlock && j.trimmable
	for m.tileRow = 0; m.tileRow < rows; m.tileRow += j.tileRows {
		m.pairs.Rows, m.pairs.Cols, m.pairs.Stride = min(j.tileRows, rows-m.tileRow), cols, j.stride
		if trims && j.readsPairs {
			m.pairs.Cols = m.tileRow + m.pairs.Rows
		} else if trims {
			m.pairs.Cols = min(cols, schedule.RoundUp(m.tileRow+m.pairs.Rows, simd.PanelAlign))
		}
		m.count[pairStage] = m.pairs.Rows * m.pairs.Cols
		if j.memberRows > 0 {
			m.members, m.tileCol = m.pairs.Rows/j.memberRows, m.tileRow/j.memberRows*cols
		}
		m.isGrid = m.pairs.Rows >= simd.GridRows*m.members && m.pairs.Cols*sizeOf[T]() >= shortestGridRow
		if j.prefetchMatrix != nil {
			m.prefetchInJoin(j.prefetchMatrix)
		}
		m.execute(pairStage)
	}
	m.execute(rowSumStage)
	m.execute(colSumStage)
	if j.mirrors {
		m.mirrorOutputs()
	}
}
