package tile

import (
	"math"

	"github.com/mercer-ml/mercer/core/internal/formula"
)

// rowByItself is the length from which a row is reduced faster, and with less
// rounding, by a call of its own.
const rowByItself = 256

// longestSum bounds the rounding in a primitive's partial sums.
const longestSum = 2048

// differenceSum returns one instruction for a sum of (a − b)², or a sum or a
// maximum of |a − b|, if e is that, and otherwise nil. Such norms are bound by
// memory, which a single loop keeps busy all the time.
func (t *translator) differenceSum(e *formula.Expr) *value {
	summand, axes := e.Args[0], t.axes(e)
	if summand.Axes != formula.Pairs || axes == formula.Cols || t.Uses[summand] != 1 {
		return nil
	}
	v := &value{width: 1, runs: pairStage, home: t.stageOf(e)}
	switch {
	case e.Op == formula.OpSum && summand.Op == formula.OpMul && summand.Args[0] == summand.Args[1]:
		v.op = opSumSqDiff
	case e.Op == formula.OpSum && summand.Op == formula.OpAbs:
		v.op = opSumAbsDiff
	case e.Op == formula.OpGreatest && summand.Op == formula.OpAbs:
		v.op = opGreatestAbsDiff
	default:
		return nil
	}
	difference := summand.Args[0]
	if v.args = t.values[difference].args; difference.Op != formula.OpSub || t.Uses[difference] != len(summand.Args) ||
		v.args[0].home != pairStage || v.args[1].home != pairStage {
		return nil
	}
	return v
}

func (m *machine[T]) accumulateDifferences(v *value) {
	a, b, cols := m.arg(v, 0), m.arg(v, 1), m.pairs.Cols
	if v.home == totalStage {
		m.partial.totals[v.place] += m.reduceDifferences(v.op, a, b)
		return
	}
	results := m.slots[v.slot][m.tileRow:][:m.pairs.Rows]
	switch {
	case cols >= rowByItself || v.op == opGreatestAbsDiff && cols >= longRow:
		for i := range results {
			results[i] = T(m.reduceDifferences(v.op, a[i*cols:][:cols], b[i*cols:]))
		}
	case v.op == opSumSqDiff:
		m.RowSqDist(results, a, b, nil, cols)
	default:
		m.differences = aligned(m.differences, len(a))
		m.Sub(m.differences, a, b)
		if m.Abs(m.differences, m.differences); v.op == opSumAbsDiff {
			m.RowSums(results, m.differences, cols)
		} else {
			m.accumulateGreatest(v, m.differences)
		}
	}
}

func (m *machine[T]) reduceDifferences(op opcode, a, b []T) float64 {
	if half := len(a) / 2; half > longestSum/2 && op != opGreatestAbsDiff {
		half = roundUp(half, 64)
		return m.reduceDifferences(op, a[:half], b) + m.reduceDifferences(op, a[half:], b[half:])
	}
	if op == opSumSqDiff {
		return m.SumSqDiff(a, b)
	}
	m.spare = aligned(m.spare, 1)
	if sum := m.SumAbsDiff(m.spare, a, b); op == opSumAbsDiff || math.IsNaN(sum) {
		return sum
	}
	return float64(m.spare[0])
}
