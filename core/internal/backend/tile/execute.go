package tile

import (
	"unsafe"

	"github.com/mercer-ml/mercer/core/internal/schedule"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

// execute runs the instructions of one stage.
func (m *machine[T]) execute(s stage) {
	if m.toPrefetch = m.toPrefetch[:0]; s == m.job.prefetchStage {
		m.planPrefetch(m.job.code[s])
	}
	for _, v := range m.job.code[s] {
		m.prefetchBefore(v)
		switch {
		// A grid, or a tile of one row, needs nothing spread.
		case v.op == opSpreadRows && !v.readWhole && (m.isGrid || m.pairs.Rows == 1):
			m.slots[v.slot] = m.arg(v, 0)[m.tileRow:][:m.pairs.Rows]
		case v.op == opSpreadCols && (!v.readWhole && m.isGrid || m.pairs.Rows == 1):
			m.slots[v.slot] = m.arg(v, 0)[m.tileCol:][:m.members*m.pairs.Cols]
		case v.op.elementwise():
			m.bindStored(v)
			if v.output == nil || !m.computeIntoOutput(v) {
				dst := m.buffer(v)
				m.elementwise(v, dst, 0)
				m.slots[v.slot] = dst
			}
		case v.op == opStore:
			m.store(v)
		case v.op == opLoad:
			m.slots[v.slot] = m.load(v)
		case v.runs != v.home:
			m.accumulate(v)
		default:
			m.slots[v.slot] = m.compute(v)
		}
	}
}

// bindStored gives their buffers to the values that v's chain stores on its way.
func (m *machine[T]) bindStored(v *value) {
	if v.chain != nil {
		for _, stored := range v.chain.stored {
			m.slots[stored.slot] = m.buffer(stored)
		}
	}
}

// elementwise computes len(dst) elements of v, from the given one on.
func (m *machine[T]) elementwise(v *value, dst []T, from int) {
	arg := func(k int) []T {
		values := m.slots[v.args[k].slot]
		if len(values) == 1 {
			return values
		}
		return values[from:][:len(dst)]
	}
	switch {
	case v.inGrid && m.isGrid && v.chain.readsPoints:
		m.runGrid(v.chain, dst, m.pairs.Cols)
	case v.chain != nil:
		m.Chain(dst, from, v.chain.code, m.slots)
	case v.op <= opCopy:
		m.unary[v.op](dst, arg(0))
	case v.op <= opMax:
		m.binary[v.op](dst, arg(0), arg(1))
	case v.op <= opDecay:
		m.ternary[v.op](dst, arg(0), arg(1), arg(2))
	case v.op == opRootDecay:
		m.RootDecay(dst, arg(0), m.arg(v, 1))
	default:
		m.IfLess(dst, arg(0), arg(1), arg(2), arg(3))
	}
}

func (m *machine[T]) arg(v *value, k int) []T { return m.slots[v.args[k].slot] }

// weights returns those of a squared distance, if it has any.
func (m *machine[T]) weights(v *value) []T {
	if len(v.args) < 3 {
		return nil
	}
	return m.arg(v, 2)
}

func (m *machine[T]) compute(v *value) []T {
	if v.op == opPack {
		panel := m.panel(v)
		m.Transpose(panel, m.job.stride, m.arg(v, 0), v.width, m.count[colStage], v.width)
		return panel
	}
	dst := m.buffer(v)
	switch v.op {
	case opPairSqDist, opPairDot:
		if !m.weightedSqDist(v, dst) {
			m.join(v, dst, nil, v.args[:2])
		}
		m.pairs.SoonStride = 0
	case opWideSqDist:
		return m.wideSqDist(v)
	case opRowSqDist:
		m.RowSqDist(dst, m.arg(v, 0), m.arg(v, 1), m.weights(v), v.args[0].width)
	case opConst:
		dst[0] = T(m.job.constant(v))
	case opParam:
		convert(dst, m.job.params[v.operand:])
	case opImport:
		convert(dst, m.job.fixed.slots[v.args[0].slot])
	case opUniform, opNormal:
		m.draw(v, dst)
	case opEye:
		clear(dst)
		for i := range m.pairs.Rows {
			j := m.row0 + m.tileRow + i - m.col0
			if m.job.memberRows > 0 {
				j %= m.job.memberRows
			}
			if 0 <= j && j < m.pairs.Cols {
				dst[i*m.pairs.Cols+j] = 1
			}
		}
	case opRepeatRow:
		repeatRow(dst, m.arg(v, 0))
	case opSpreadCols:
		m.RepeatRows(dst, m.arg(v, 0)[m.tileCol:][:m.members*m.pairs.Cols], m.pairs.Cols, m.pairs.Rows/m.members)
	case opSpreadRows:
		m.Repeat(dst, m.arg(v, 0)[m.tileRow:][:m.pairs.Rows], m.pairs.Cols)
	case opUnpack:
		m.Transpose(dst, v.width, m.arg(v, 0), m.job.stride, v.width, m.count[colSumStage])
	case opSumCols:
		m.RowSums(dst, m.arg(v, 0), v.args[0].width)
	case opSumSizes:
		m.RowAbsSums(dst, m.arg(v, 0), v.args[0].width)
	case opTake:
		m.take(dst, m.arg(v, 0), v.args[0].width, v.columns)
	case opConcat:
		m.concat(v, dst)
	}
	return dst
}

func (j *job) constant(v *value) float64 {
	if j.single {
		return v.single
	}
	return v.double
}

func convert[To, From simd.Float](dst []To, src []From) {
	for k := range dst {
		dst[k] = To(src[k])
	}
}

func (m *machine[T]) take(dst, src []T, width int, columns []int) {
	points, done := len(dst)/len(columns), 0
	if width == 1 && len(columns) > 2 {
		// Repeat writes beyond its last row, which is left to the loop.
		done = max(0, points-schedule.CeilDiv(simd.PanelAlign, len(columns)))
		m.Repeat(dst, src[:done], len(columns))
	}
	for k, column := range columns {
		copyStrided(&dst[done*len(columns)+k], len(columns), &src[done*width+column], width, points-done)
	}
}

func (m *machine[T]) concat(v *value, dst []T) {
	whole := block[T]{&dst[0], m.count[v.home], v.width, v.width, 1}
	first := 0
	for _, arg := range v.args {
		part, values := whole.part(0, first, whole.rows, arg.width), m.slots[arg.slot]
		if len(values) == 1 {
			copyStrided(part.first, part.rowStride, &values[0], 0, part.rows)
		} else {
			part.write(m.Ops, values)
		}
		first += arg.width
	}
}

// rowByItself is the length from which a row is summed faster, and with less
// rounding, by a call of its own.
const rowByItself = 256

// accumulate adds the current tile or block to a sum.
func (m *machine[T]) accumulate(v *value) {
	g := m.arg(v, 0)
	if v.home == totalStage {
		m.addToTotals(v, g, m.partial.totals[v.place:][:v.width])
		return
	}
	sums := m.slots[v.slot]
	if v.home == rowSumStage {
		sums = sums[m.tileRow*v.width:][:m.pairs.Rows*v.width]
	}
	// A block's rows lie in one tile each.
	switch cols := m.pairs.Cols; {
	case v.op != opRowSum:
		m.join(v, g, sums, v.args[1:])
	case cols < rowByItself:
		m.RowSums(sums, g, cols)
	default:
		for i := range sums {
			sums[i] = T(m.Sum(g[i*cols:][:cols]))
		}
	}
}

func (m *machine[T]) addToTotals(v *value, g []T, totals []float64) {
	switch {
	case v.op == opTotalProduct:
		totals[0] += m.Dot(g, m.arg(v, 1))
	case v.op == opTotalRatioKL:
		totals[0] += m.totalRatioKL(g)
	case v.op == opSqDiff:
		m.join(v, g, m.zeros(v.width), v.args[1:])
		addTo(totals, m.spare)
	default:
		m.addColumns(totals, g)
	}
}

// addColumns adds up values, which hold points of len(sums) columns.
func (m *machine[T]) addColumns(sums []float64, values []T) {
	if len(sums) == 1 {
		sums[0] += m.Sum(values)
		return
	}
	m.ColSums(m.zeros(len(sums)), values)
	addTo(sums, m.spare)
}

func (m *machine[T]) zeros(n int) []T {
	m.spare = simd.Zeroed(m.spare, n)
	return m.spare
}

func addTo[To, From simd.Float](sums []To, values []From) {
	values = values[:len(sums)]
	if sizeOf[To]() == 8 && sizeOf[From]() == 8 {
		doubles.Add(asDoubles(sums), asDoubles(sums), asDoubles(values))
		return
	}
	for k, v := range values {
		sums[k] += To(v)
	}
}

func asDoubles[T simd.Float](values []T) []float64 { return *(*[]float64)(unsafe.Pointer(&values)) }
