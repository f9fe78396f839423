package divergence

import "github.com/mercer-ml/mercer/core/internal/formula"

// gaussianKL is KL(own ‖ other) = (r² − 1 + δ²)/2 − log r.
func (c comparison) gaussianKL() expr {
	// r − 1 is exact near 1, where the rest cancels.
	excess := c.ratio.Plus(-1)
	half := excess.Square().Add(c.shift.Square()).Times(0.5)
	return excess.Sub(c.logRatio).Add(half)
}

// geometricJS is (1 − α)·KL(own ‖ M) + α·KL(other ‖ M), for M ∝ ownᵅ·other¹⁻ᵅ.
func (c comparison) geometricJS(alpha expr) expr {
	return geometricRest.Of(c.ratio, c.shift, alpha).Add(c.logRatio.Mul(alpha.Plus(-0.5)))
}

// evenGeometric is geometricJS at α = ½, in two thirds of the operations. With a = 1/(2r),
// h = a + r/2 and q = h − 1/(2h), twice that is h² − 1 − log h + δ²·a·q. Since h ≥ 1, q does not cancel.
var evenGeometric = formula.Define("even_geometric_js", func(order int, _ float64, args []expr) expr {
	ratio, shift, half := args[0], args[1], args[0].Graph().Const(0.5)
	a, b := half.Div(ratio), ratio.Times(0.5)
	h := b.Add(a)
	q, scaled := h.Sub(half.Div(h)), a.Mul(shift)
	switch order {
	case 0:
		return scaled.Mul(q.Mul(shift)).Add(h.Plus(-1).Mul(h.Plus(1)).Sub(h.Log())).Times(0.5)
	case 1:
		means := b.Div(h).Mul(half.Div(h)).Sub(a).Mul(shift).Mul(scaled)
		return q.Mul(b.Sub(a)).Add(means).Div(ratio)
	}
	return nil
})

func (c comparison) evenJS() expr { return evenGeometric.Of(c.ratio, c.shift) }

// geometricRest is geometricJS without its term (α − ½)·log r. With a = α/r,
// b = (1 − α)·r and h = a + b, twice that is
//
//	h² − 1 − log h + δ²·(a³ + (1 − α)²·b)/h.
//
// Its own derivative by r takes a third of the operations of a derived one.
var geometricRest = formula.Define("geometric_js", func(order int, _ float64, args []expr) expr {
	ratio, shift, alpha := args[0], args[1], args[2]
	beta, inverse := alpha.Graph().Const(1).Sub(alpha), ratio.Inv()
	a, b := inverse.Mul(alpha), ratio.Mul(beta)
	h := a.Add(b)
	shareA, shareB := a.Mul(h.Inv()), b.Mul(h.Inv())
	byA, byB := a.Mul(shift).Square(), shift.Mul(beta).Square()
	switch order {
	case 0:
		rest := h.Plus(-1).Mul(h.Plus(1)).Sub(h.Log())
		return byA.Mul(shareA).Add(byB.Mul(shareB).Add(rest)).Times(0.5)
	case 1:
		means := byB.Sub(byA).Mul(shareB).Sub(byA).Mul(shareA)
		return h.Inv().Times(-0.5).Add(h).Mul(b.Sub(a)).Add(means).Mul(inverse)
	}
	return nil
})
