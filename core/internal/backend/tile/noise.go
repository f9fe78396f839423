package tile

import (
	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/schedule"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

// noiseRun is how many draws the generator makes together.
const noiseRun = 64

// draw fills the current block of points, or tile of pairs, with noise. Draws
// are numbered by their place in the call, so its cuts do not change them.
func (m *machine[T]) draw(v *value, dst []T) {
	j := m.job
	row := m.batch*j.rows + m.row0
	if v.home == rowStage {
		m.drawFrom(v, dst, row)
		return
	}
	row += m.tileRow
	// Long rows start on a run, so that few draws go to waste when they are cut.
	stride := j.cols
	if stride > 4*noiseRun {
		stride = schedule.RoundUp(stride, noiseRun)
	}
	if m.pairs.Cols == stride {
		m.drawFrom(v, dst, row*stride)
		return
	}
	for i := range m.pairs.Rows {
		m.drawFrom(v, dst[i*m.pairs.Cols:][:m.pairs.Cols], (row+i)*stride+m.col0)
	}
}

func (m *machine[T]) drawFrom(v *value, dst []T, first int) {
	fixed := m.job.fixed.slots
	key, stream := fixed[v.args[0].slot], fixed[v.args[1].slot]
	skip := first % noiseRun
	runs := dst
	if skip != 0 || len(dst)%noiseRun != 0 {
		m.spare = simd.Aligned(m.spare, schedule.RoundUp(skip+len(dst), noiseRun))
		runs = m.spare
	}
	m.Uniform(runs, uint64(key[0])<<formula.KeyBits+uint64(key[1]), uint64(stream[0]), uint64(first-skip))
	if v.op == opNormal {
		m.BoxMuller(runs)
	}
	if len(runs) != len(dst) {
		copy(dst, runs[skip:])
	}
}
