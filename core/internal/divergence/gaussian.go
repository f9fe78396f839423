package divergence

// gaussianKL is KL(own ‖ other) = (r² − 1 + δ²)/2 − log r.
func (c comparison) gaussianKL() expr {
	// r − 1 is exact near 1, where the rest cancels.
	excess := c.ratio.Plus(-1)
	half := excess.Square().Add(c.shift.Square()).Times(0.5)
	return excess.Sub(c.logRatio).Add(half)
}

// geometricJS is (1 − α)·KL(own ‖ M) + α·KL(other ‖ M), for M ∝ ownᵅ·other¹⁻ᵅ.
// With h = α/r + (1 − α)·r, twice that is
//
//	h² − 1 − log h + (2α − 1)·log r + δ²·((α/r)³ + (1 − α)³·r)/h.
func (c comparison) geometricJS(alpha expr) expr {
	beta := alpha.Graph().Const(1).Sub(alpha)
	a, b := alpha.Div(c.ratio), c.ratio.Mul(beta)
	h := a.Add(b)
	means := a.Mul(c.shift).Square().Mul(a.Div(h)).Add(beta.Mul(c.shift).Square().Mul(b.Div(h)))
	logs := c.logRatio.Mul(alpha.Sub(beta)).Sub(h.Log())
	return h.Plus(-1).Mul(h.Plus(1)).Add(logs).Add(means).Times(0.5)
}
