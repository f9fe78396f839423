package divergence

import "github.com/mercer-ml/mercer/core/internal/formula"

// logOdds is log(other/own) at a draw from own.
func (c comparison) logOdds(own, other side, noise formula.Noise) expr {
	z := own.Draw(noise)
	return other.LogDensity(z.Mul(c.ratio).Add(c.shift)).Sub(own.LogDensity(z)).Add(c.exactLogRatio())
}

// mixture gives own a share of a mixture with another density.
type mixture struct{ share expr }

// excess is log(mixture/(share·own)), from the log odds of the other density.
func (m mixture) excess(logOdds expr) expr {
	return softplus.Of(logOdds.Add(m.rest().Div(m.share).Log()))
}

func (m mixture) rest() expr { return m.share.Graph().Const(1).Sub(m.share) }

// term is one draw's estimate of (1 − share)·KL(own ‖ mixture).
func (m mixture) term(excess expr) expr { return excess.Add(m.share.Log()).Mul(m.rest().Neg()) }

// sampledJS is own's half of the generalized Jensen–Shannon divergence.
func (m mixture) sampledJS(c comparison, own, other side, noise formula.Noise) expr {
	excess := m.excess(c.logOdds(own, other, noise))
	if other.Bounded {
		excess = excess.Add(m.edges(c, own))
	}
	return m.term(excess)
}

// edges has the value 0, and the part of the gradient that draws cannot see: the
// mass that crosses the other distribution's edges, times the jump in the excess there.
func (m mixture) edges(c comparison, own side) expr {
	g := m.share.Graph()
	crossing := func(edge float64) expr {
		z := g.Const(edge).Sub(c.shift).Div(c.ratio)
		// No mass crosses where the density vanishes, but the jump must be finite.
		jump := m.excess(c.exactLogRatio().Sub(own.LogDensity(z).Max(g.Const(-1000))))
		mass := own.MassBelow(z)
		return mass.Sub(mass.Stop()).Mul(jump.Stop())
	}
	return crossing(1).Sub(crossing(0))
}
