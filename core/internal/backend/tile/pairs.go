package tile

// join runs an instruction that pairs row points with the panel of column points,
// for each batch that is stacked in the tile. A distance or a dot product fills
// the tile, and a reduction adds it to sums.
func (m *machine[T]) join(v *value, tile, sums []T, points []*value) {
	p, w := &m.pairs, m.weights(v)
	p.X, p.Y, p.Width = nil, nil, 1
	for _, point := range points {
		if p.Width = point.width; point.op == opPack {
			p.Y = m.slots[point.slot][m.tileCol:]
		} else {
			p.X = m.slots[point.slot][m.tileRow*point.width:]
		}
	}
	rows := p.Rows
	if m.members > 1 {
		p.Rows = m.job.memberRows
	}
	if v.home == colSumStage {
		sums = sums[m.tileCol:]
	}
	for left := m.members; ; {
		if v.home == colSumStage && m.job.memberRows > 0 {
			// The previous batch may have overwritten these, as the padding of its panel.
			for c := range p.Width {
				clear(sums[c*p.Stride:][:p.Cols])
			}
		}
		switch v.op {
		case opPairSqDist:
			m.PairSqDist(tile, p, w, nil, p.Width)
		case opPairDot:
			m.PairDot(tile, p)
		case opSqDiff:
			m.SqDiff(sums, tile, p)
		case opRowDot:
			m.RowDot(sums, tile, p)
		case opRowDiff:
			m.RowDiff(sums, tile, p)
		case opColSum:
			m.ColSums(sums[:p.Cols], tile[:p.Rows*p.Cols])
		case opColDot:
			m.ColDot(sums, tile, p)
		case opColDiff:
			m.ColDiff(sums, tile, p)
		}
		if left--; left == 0 {
			p.Rows = rows
			return
		}
		tile, sums = tile[p.Rows*p.Cols:], m.nextMember(v.home, sums)
	}
}

// nextMember moves the points on to the next batch, and returns its sums.
func (m *machine[T]) nextMember(home stage, sums []T) []T {
	p := &m.pairs
	if p.X != nil {
		p.X = p.X[p.Rows*p.Width:]
	}
	if p.Y != nil {
		p.Y = p.Y[p.Cols:]
	}
	switch home {
	case rowSumStage:
		sums = sums[p.Rows*p.Width:]
	case colSumStage:
		sums = sums[p.Cols:]
	}
	return sums
}
