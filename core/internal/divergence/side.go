package divergence

import (
	"github.com/mercer-ml/mercer/core/internal/family"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// side is a posterior or a prior.
type side struct {
	family.Law
	// logShortfall is log σ − logScale. It is 0 unless ρ is so negative that Scale was held above underflow.
	logScale, logShortfall expr
}

// sideOf makes a distribution, whose second argument may be given as ρ.
func sideOf(name family.Name, args []expr, fromRho bool) side {
	rho, held := args[1], args[1]
	if fromRho {
		held = heldAboveUnderflow(rho)
		args[1] = softplus.Of(held)
	}
	law := name.Family().Law(args)
	if fromRho && law.Scale == args[1] {
		return side{law, logSoftplus.Of(held), rho.Sub(held)}
	}
	return side{law, law.Scale.Log(), rho.Graph().Const(0)}
}

func (s side) logDensityAt(x expr) expr {
	return s.LogDensity(x.Sub(s.Loc).Div(s.Scale)).Sub(s.Scale.Log())
}

// comparison gives one distribution in the standard units of another: the difference
// of their locations and its scale, each over the other's scale.
type comparison struct{ shift, ratio, logRatio, logShortfall expr }

// exactLogRatio is that of the scales before either was held above underflow.
func (c comparison) exactLogRatio() expr { return c.logRatio.Add(c.logShortfall) }

// compare takes the derivatives of log r from the scales' own logarithms, since 1/r may overflow.
func (b *builder) compare(own, other side) comparison {
	gap, logGap := own.Loc.Sub(other.Loc), own.logScale.Sub(other.logScale)
	c := comparison{
		shift: gap.Div(other.Scale), ratio: own.Scale.Div(other.Scale),
		logShortfall: own.logShortfall.Add(other.logShortfall.Neg()),
	}
	logRatio := c.ratio.Log()
	switch {
	case !b.quick:
		logRatio = logGap.Abs().IfLess(b.g.ByPrecision(80, 700), logRatio, logGap)
	case !b.Total || !b.Measure.closed() || c.ratio.Axes == formula.Fixed:
		// A subnormal ratio has lost digits, so it must spoil the total. A sum of RatioKL sees to that itself.
		logRatio = c.ratio.IfLess(b.g.ByPrecision(0x1p-126, 0x1p-1022), b.g.Const(-1), c.ratio).Log()
	case other.Scale.Axes == formula.Fixed:
		// Divisions would take most of the time. Only the ratio needs one, to be exactly 1 for equal scales.
		c.shift, c.ratio = gap.Mul(other.Scale.Inv()), own.Scale.Mul(other.Scale.Inv()).WithValue(c.ratio)
	}
	c.logRatio = logGap.WithValue(logRatio)
	return c
}
