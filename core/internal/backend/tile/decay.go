package tile

import (
	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

// isMagnitude reports whether e cannot be negative, as a distance cannot.
// magnitudes has the answers for its arguments.
func isMagnitude(e *formula.Expr, magnitudes map[*formula.Expr]bool) bool {
	switch e.Op {
	case formula.OpSqDist, formula.OpSqrt, formula.OpAbs:
		return true
	case formula.OpConst:
		return e.Value >= 0 && e.Single >= 0
	case formula.OpLog1p, formula.OpSumCols, formula.OpSpread:
		return magnitudes[e.Args[0]]
	case formula.OpAdd, formula.OpMul, formula.OpDiv, formula.OpMin:
		return magnitudes[e.Args[0]] && magnitudes[e.Args[1]] || e.Op == formula.OpMul && e.Args[0] == e.Args[1]
	case formula.OpMax:
		return magnitudes[e.Args[0]] || magnitudes[e.Args[1]]
	}
	return false
}

// isRoundedMagnitude leaves out the size of an input, which is exact, so that rounding a rate would show.
func isRoundedMagnitude(e *formula.Expr, magnitudes map[*formula.Expr]bool) bool {
	return magnitudes[e] && !(e.Op == formula.OpAbs && e.Args[0].Op == formula.OpInput)
}

func isNumber(e *formula.Expr) bool { return e.Axes == formula.Fixed && e.Width == 1 }

// decay returns MulExp for a magnitude times a parameter, which is faster if
// that parameter is negative.
func decay[T simd.Float](ops *simd.Ops[T]) func(dst, a, b, c []T) {
	return func(dst, a, b, c []T) {
		tiny := len(c) == 1 && c[0] != 0 && -simd.LeastFactor < c[0] && c[0] < simd.LeastFactor
		if -1e30 <= b[0] && b[0] <= -1e-30 && !tiny {
			ops.Decay(dst, a, b, c)
		} else {
			ops.MulExp(dst, a, b, c)
		}
	}
}

// isDecay reports whether e is the exponential of something that cannot be positive.
func isDecay(e *formula.Expr, magnitudes map[*formula.Expr]bool) bool {
	if e.Op != formula.OpExp || e.Args[0].Op != formula.OpMul {
		return false
	}
	rate, isConstant := e.Args[0].Args[1].Constant()
	return isConstant && rate < 0 && magnitudes[e.Args[0].Args[0]]
}
