package tile

import (
	"math"

	"github.com/mercer-ml/mercer/core/internal/simd"
)

const (
	// A weighted distance takes standardised points from this width, and between at least so many points.
	// In fewer dimensions, too many pairs are close.
	weightedWidth, weightedPoints = 8, 48
	// mostWeighted bounds the distances of one program that do, since each keeps a panel.
	mostWeighted = 4
)

// weighted takes weighted distances as plain ones between standardised points, which halves the multiplications.
type weighted[T simd.Float] struct {
	standardised[T]
	// columns is the block of column points that is in the panel, and suits is whether few of its pairs cancel.
	columns place
	suits   bool
}

// weightedSqDist fills a tile with v, and reports whether it has.
func (m *machine[T]) weightedSqDist(v *value, tile []T) bool {
	// On the diagonal, each row has a pair that cancels.
	if v.operand == 0 || !m.job.standardises || m.pairs.Cols < weightedPoints || m.job.triangle && m.rowBlock == m.colBlock {
		return false
	}
	s := &m.weighted[v.operand-1]
	s.y = m.arg(v, 3)
	if columns := (place{batch: m.batch, colBlock: m.colBlock}); s.columns != columns {
		s.Ops, s.w, s.cols, s.width, s.columns = m.Ops, m.weights(v), m.pairs.Cols, v.args[0].width, columns
		s.suits = s.prepare(tile)
	}
	s.pairs.Soon, s.pairs.SoonStride = m.pairs.Soon, m.pairs.SoonStride
	filled := s.suits && s.fill(tile, m.arg(v, 0)[m.tileRow*s.width:])
	s.x, s.y, s.pairs.Soon, s.pairs.SoonStride = nil, nil, nil, 0
	return filled
}

// prepare packs the column points, and reports whether the first few are far from the others.
func (s *weighted[T]) prepare(tile []T) bool {
	// Differences lose digits only in proportion to the norms' roots. The norm of
	// one point bounds that of the other, if their distance is small.
	s.margin, s.yNorms = 1.0/32, simd.Aligned(s.yNorms, s.cols)
	s.findCentre()
	s.newPanel(s.width)
	s.packColumns(s.yNorms, 0, s.width)
	s.setBounds(0)
	probes := min(4, len(tile)/s.cols)
	return s.differences(tile[:probes*s.cols], s.y) <= probes+probes*s.cols/1024
}

// differences fills a tile for the row points x, and returns in how many columns a pair may have cancelled.
func (s *weighted[T]) differences(tile, x []T) int {
	p := &s.pairs
	p.Rows = len(tile) / s.cols
	s.x, s.xNorms = x, simd.Aligned(s.xNorms, p.Rows)
	p.X = s.standardise(s.xNorms, x, 0, s.width)
	s.Copy(s.least, s.scalar(T(math.Inf(1))))
	s.PairSqDist(tile, p, nil, s.least, paddedWidth(s.width))
	return int(s.ColMinima(s.least, s.least, s.bounds))
}

// fill gives up if the row points have many close neighbours.
func (s *weighted[T]) fill(tile, x []T) bool {
	doubtful := s.differences(tile, x)
	if doubtful > s.pairs.Rows+s.cols/16 {
		return false
	}
	if doubtful > 0 {
		s.redoCancelled(tile)
	}
	return true
}
