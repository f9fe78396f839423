package tile

import "github.com/mercer-ml/mercer/core/internal/formula"

// mergeBatches treats batches that share their column points, or have none, as
// one run of row points, so that many short batches fill whole vectors.
func (s *shape) mergeBatches() {
	for k := 0; s.batches > 1 && k < len(s.batch) && s.follows(k, 0); k++ {
		s.absorb(k, 0)
	}
}

// stackBatches lays batches with column points of their own one below the other,
// so that a tile can hold several.
func (s *shape) stackBatches() {
	for k := 0; s.batches > 1 && k < len(s.batch) && s.follows(k, s.cols*s.stacked); k++ {
		n := s.batch[k]
		s.absorb(k, s.cols*s.stacked)
		s.stacked *= n
	}
}

func (s *shape) pointsOf(o *operand, colPoints int) int {
	if o.axes == formula.Cols {
		return colPoints
	}
	return s.rows
}

// follows reports whether, in every operand, each batch along dimension k starts
// where the points of the last one end.
func (s *shape) follows(k, colPoints int) bool {
	for i := range s.operands {
		o := &s.operands[i]
		if n := s.pointsOf(o, colPoints); n != 1 && s.batch[k] > 1 && o.batchStride(k) != n*o.outerStride*o.size {
			return false
		}
	}
	return true
}

// absorb turns batch dimension k into more points.
func (s *shape) absorb(k, colPoints int) {
	for i := range s.operands {
		if o := &s.operands[i]; o.batchStride(k) != 0 {
			if s.pointsOf(o, colPoints) == 1 {
				o.outerStride = o.batchStride(k) / o.size
			}
			o.outer *= s.batch[k]
		}
	}
	s.rows *= s.batch[k]
	s.batches /= s.batch[k]
	s.batch[k] = 1
}
