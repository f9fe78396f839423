package tile

// accumulateGreatest takes the maxima of the current tile.
func (m *machine[T]) accumulateGreatest(v *value, g []T) {
	greatest, rows, cols := m.slots[v.slot], m.pairs.Rows, m.pairs.Cols
	m.spare = aligned(m.spare, len(g))
	switch {
	case v.op == opColGreatest && m.tileRow == 0:
		copy(greatest, m.foldGreatest(g, cols))
	case v.op == opColGreatest:
		m.Max(greatest[:cols], greatest[:cols], m.foldGreatest(g, cols))
	case cols < 2*longRow:
		m.Transpose(m.spare, rows, g, cols, rows, cols)
		copy(greatest[m.tileRow:], m.foldGreatest(m.spare, rows))
	default:
		for i := range rows {
			greatest[m.tileRow+i] = m.foldGreatest(g[i*cols:][:cols], 1)[0]
		}
	}
}

// foldGreatest returns the maximum of each of the columns of values. It works
// in spare, which values may be.
func (m *machine[T]) foldGreatest(values []T, cols int) []T {
	for rows := len(values) / cols; rows > 1; {
		half, kept := rows/2*cols, (rows+1)/2*cols
		m.Max(m.spare[:half], values[:half], values[kept:])
		copy(m.spare[half:kept], values[half:kept])
		values, rows = m.spare[:kept], (rows+1)/2
	}
	return values
}

// raise replaces an output by its maximum with a block's maxima. Their order does not matter, so
// they are not kept as partial sums.
func (m *machine[T]) raise(v *value) {
	values, to := m.arg(v, 0), m.window(v)
	m.spare = aligned(m.spare, len(values))
	if to.rowStride == 0 {
		values, to.rows = m.foldGreatest(values, 1), 1
	}
	m.job.raising.Lock()
	defer m.job.raising.Unlock()
	if dense := to.dense(); dense != nil {
		m.Max(dense, dense, values)
		return
	}
	for i, value := range values {
		*to.at(i, 0) = max(*to.at(i, 0), value)
	}
}
