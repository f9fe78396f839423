package divergence

import "github.com/mercer-ml/mercer/core/internal/formula"

// The closed forms are functions of a comparison's ratio r and shift δ. They have their own
// derivatives by log r, which stay in range wherever the values do, unlike those by r.

// gaussianKL is KL(own ‖ other) = (r − 1 − log r) + (r − 1)²/2 + δ²/2. The first two make a RatioKL.
func (c comparison) gaussianKL() expr {
	ofScales := excessOverLog.Of(c.logRatio, c.ratio.Stop()).Add(c.ratio.Plus(-1).Square().Times(0.5))
	return ofScales.Add(c.shift.Square().Times(0.5)).Add(c.logShortfall.Neg())
}

// defineByLog registers a function of log r, whose next argument is r with no derivative.
func defineByLog(name string, definition func(order int, ratio expr, args []expr) expr) formula.Function {
	return formula.Define(name, func(order int, _ float64, args []expr) expr {
		return definition(order, args[0].Exp().WithValue(args[1]), args)
	})
}

var excessOverLog = defineByLog("excess_over_log", func(order int, ratio expr, args []expr) expr {
	switch order {
	case 0:
		return ratio.Plus(-1).Sub(args[0])
	case 1:
		return ratio.Plus(-1)
	}
	return nil
})

// geometricJS is (1 − α)·KL(own ‖ M) + α·KL(other ‖ M), for M ∝ ownᵅ·other¹⁻ᵅ. With a = α/r,
// b = (1 − α)·r, h = a + b, and R for RatioKL, twice that is
//
//	R(h) + (1 − 2α)·R(r) + α²·(r − 1/r)²/2 + δ²·(a³ + (1 − α)²·b)/h.
//
// Above α = ½, the second and third terms take 1 − α and 1/r, so that none is negative.
var geometricJS = defineByLog("geometric_js", func(order int, ratio expr, args []expr) expr {
	shift, alpha := args[2], args[3]
	beta, inverse := alpha.Graph().Const(1).Sub(alpha), ratio.Inv()
	a, b := inverse.Mul(alpha), ratio.Mul(beta)
	h := a.Add(b)
	shareA, shareB := a.Mul(h.Inv()), b.Mul(h.Inv())
	byA, byB := a.Mul(shift).Square(), shift.Mul(beta).Square()
	switch order {
	case 0:
		lean := alpha.IfLess(beta, ratio, inverse).RatioKL().Mul(beta.Sub(alpha).Abs())
		gap := ratio.Sub(inverse).Mul(alpha.Min(beta))
		rest := byA.Mul(shareA).Add(byB.Mul(shareB)).Add(gap.Square().Times(0.5))
		return h.RatioKL().Add(lean).Add(rest).Times(0.5)
	case 1:
		means := byB.Sub(byA).Mul(shareB).Sub(byA).Mul(shareA)
		return h.Inv().Times(-0.5).Add(h).Mul(b.Sub(a)).Add(means).Add(alpha.Plus(-0.5))
	}
	return nil
})

// evenJS is geometricJS at α = ½, in two thirds of the operations. There the factor of δ²
// is a·q for q = h − 1/(2h). Since h ≥ 1, q does not cancel.
var evenJS = defineByLog("even_geometric_js", func(order int, ratio expr, args []expr) expr {
	g := ratio.Graph()
	a := g.Const(0.5).Div(ratio)
	h, gap := a.Add(ratio.Times(0.5)), a.Add(ratio.Times(-0.5))
	c, means := g.Const(-0.5).Div(h), args[2].Square().Mul(a)
	switch q := h.Add(c); order {
	case 0:
		return h.RatioKL().Add(q.Mul(means)).Add(gap.Square().Times(0.5)).Times(0.5)
	case 1:
		return a.Sub(c.Mul(ratio).Mul(c)).Mul(means).Add(q.Mul(gap)).Neg()
	}
	return nil
})
