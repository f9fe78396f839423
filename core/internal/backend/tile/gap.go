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

// gap returns one instruction for a sum of (a − b)², or a sum or a maximum of
// |a − b|, if e is that. A single loop keeps memory busy all the time.
func (t *translator) gap(e *formula.Expr) *value {
	summand, axes := e.Args[0], t.axes(e)
	if summand.Axes != formula.Pairs || axes == formula.Cols || t.uses[summand] != 1 {
		return nil
	}
	v := &value{width: 1, runs: pairStage, home: sumStage[axes]}
	switch {
	case e.Op == formula.OpSum && summand.Op == formula.OpMul && summand.Args[0] == summand.Args[1]:
		v.op = opSqGap
	case e.Op == formula.OpSum && summand.Op == formula.OpAbs:
		v.op = opAbsGap
	case e.Op == formula.OpGreatest && summand.Op == formula.OpAbs:
		v.op = opGreatestGap
	default:
		return nil
	}
	gap := summand.Args[0]
	if v.args = t.values[gap].args; gap.Op != formula.OpSub || t.uses[gap] != len(summand.Args) ||
		v.args[0].home != pairStage || v.args[1].home != pairStage {
		return nil
	}
	return v
}

func (m *machine[T]) accumulateGap(v *value) {
	a, b, cols := m.arg(v, 0), m.arg(v, 1), m.pairs.Cols
	if v.home == totalStage {
		m.ledger.totals[v.place] += m.reduceGap(v.op, a, b)
		return
	}
	results := m.slots[v.slot][m.tileRow:][:m.pairs.Rows]
	switch {
	case cols >= rowByItself || v.op == opGreatestGap && cols >= longRow:
		for i := range results {
			results[i] = T(m.reduceGap(v.op, a[i*cols:][:cols], b[i*cols:]))
		}
	case v.op == opSqGap:
		m.RowSqDist(results, a, b, nil, cols)
	default:
		m.gaps = aligned(m.gaps, len(a))
		m.Sub(m.gaps, a, b)
		if m.Abs(m.gaps, m.gaps); v.op == opAbsGap {
			m.RowSums(results, m.gaps, cols)
		} else {
			m.accumulateGreatest(v, m.gaps)
		}
	}
}

func (m *machine[T]) reduceGap(op opcode, a, b []T) float64 {
	if half := len(a) / 2; half > longestSum/2 && op != opGreatestGap {
		half = roundUp(half, 64)
		return m.reduceGap(op, a[:half], b) + m.reduceGap(op, a[half:], b[half:])
	}
	if op == opSqGap {
		return m.SqGap(a, b)
	}
	m.spare = aligned(m.spare, 1)
	if sum := m.AbsGap(m.spare, a, b); op == opAbsGap || math.IsNaN(sum) {
		return sum
	}
	return float64(m.spare[0])
}
