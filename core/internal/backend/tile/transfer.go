package tile

import (
	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

// reach returns the points, or rows of pairs, that the current stage covers in
// an operand, and the columns within them.
func (m *machine[T]) reach(v *value) (first, col, points, cols int) {
	switch v.home {
	case rowStage, rowSumStage:
		return m.row0, 0, m.count[rowStage], v.width
	case colStage, colSumStage:
		return m.colPoint0, 0, m.count[colStage], v.width
	case pairStage:
		if v.swapped {
			return m.col0, m.row0 + m.tileRow, m.pairs.Cols, m.pairs.Rows
		}
		return m.row0 + m.tileRow, m.col0, m.pairs.Rows, m.pairs.Cols
	}
	return 0, 0, 1, v.width
}

// window returns the part of its operand that a load or store now covers.
// The next call overwrites it.
func (m *machine[T]) window(v *value) *block[T] {
	first, col, points, cols := m.reach(v)
	o, b := &m.job.shape.operands[v.operand], &m.current
	b.first, b.rows, b.cols, b.rowStride, b.colStride = (*T)(m.job.shape.origin(o, m.batch)), points, cols, o.outerStride, o.innerStride
	if b.first = b.at(first, col); v.swapped && v.home == pairStage {
		b.rows, b.cols, b.rowStride, b.colStride = b.cols, b.rows, b.colStride, b.rowStride
	}
	return b
}

func (m *machine[T]) load(v *value) []T {
	window, buffer := m.window(v), m.buffer(v)
	onDiagonal := m.rowBlock == m.colBlock
	if v.home != pairStage || !m.job.triangle || onDiagonal && !m.job.trimmable {
		return window.read(m.Ops, buffer)
	}
	// Transposing the whole block at once uses all of each cache line.
	rows, cols := m.count[rowStage], m.count[colStage]
	if m.tileRow == 0 {
		above := view[T](&m.job.shape, &m.job.shape.operands[v.operand], m.batch, m.col0, m.row0, cols, rows)
		above = above.transposed()
		m.mirrorBuffer = simd.Aligned(m.mirrorBuffer, rows*cols)
		m.mirrored = above.read(m.Ops, m.mirrorBuffer)
	}
	// A tile on the diagonal ends in a square, which holds its own mirror image.
	paired := cols
	if onDiagonal {
		paired = m.tileRow
	}
	if window.colStride != 1 {
		*window = *window.rowMajor(window.read(m.Ops, buffer))
	}
	for i := range window.rows {
		from, to := window.row(i), buffer[i*window.cols:][:window.cols]
		m.Add(to[:paired], from[:paired], m.mirrored[(m.tileRow+i)*cols:][:paired])
		copy(to[paired:], from[paired:])
	}
	return buffer
}

// longRow is the length from which a call for each row beats a copy.
const longRow = 64

// computeIntoOutput computes v straight into its output, if the layout allows.
func (m *machine[T]) computeIntoOutput(v *value) bool {
	if m.job.shape.operands[v.output.operand].shared {
		return false
	}
	to := m.window(v.output)
	switch dense := to.dense(); {
	case dense != nil:
		m.elementwise(v, dense, 0)
	case v.inGrid && m.isGrid && to.colStride == 1 && to.rowStride > 0:
		m.runGrid(v.chain, to.span(), to.rowStride)
	case to.colStride == 1 && to.cols >= longRow && !(v.inGrid && m.isGrid):
		for i := range to.rows {
			m.elementwise(v, to.row(i), i*to.cols)
		}
	default:
		return false
	}
	m.slots[v.slot] = nil
	return true
}

func (m *machine[T]) store(v *value) {
	values, o := m.arg(v, 0), &m.job.shape.operands[v.operand]
	switch {
	case values == nil: // Computed in place.
	case !o.shared:
		to := m.window(v)
		to.write(m.Ops, values)
	case o.axes == formula.Pairs:
		first, col, points, cols := m.reach(v)
		sums := m.partial.sums(target{v.operand, m.batch, first, col, points, cols})
		if v.swapped {
			m.Transpose(m.zeros(len(values)), cols, values, points, cols, points)
			values = m.spare
		}
		addTo(sums, values)
	case o.outer == 1:
		m.addColumns(m.partial.sums(target{v.operand, m.batch, 0, 0, 1, v.width}), values)
	default:
		first, _, points, _ := m.reach(v)
		addTo(m.partial.sums(target{v.operand, m.batch, first, 0, points, v.width}), values)
	}
}

// mirrorOutputs copies the current block of pairs across the diagonal.
func (m *machine[T]) mirrorOutputs() {
	s, rows, cols := &m.job.shape, m.count[rowStage], m.pairs.Cols
	for _, v := range m.job.pairStores {
		o := &s.operands[v.operand]
		below := view[T](s, o, m.batch, m.row0, m.col0, rows, cols)
		if m.job.triangle && m.rowBlock != m.colBlock {
			below.mirrorTo(m.Ops, view[T](s, o, m.batch, m.col0, m.row0, cols, rows))
			continue
		}
		for k := range rows / cols {
			member := below.part(k*cols, 0, cols, cols)
			member.symmetrise(m.Ops)
		}
	}
}
