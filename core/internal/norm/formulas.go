package norm

import (
	"math"

	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

// extreme reports whether the norm is just the greatest or least size.
func (n Norm) extreme() bool { return math.IsInf(n.Ord, 0) }

// signedSize is |d|, negated if the least size dominates the norm. The maximum
// of a group's signed sizes is its peak.
func (n Norm) signedSize(d expr) expr {
	if n.Ord < 0 {
		return d.Abs().Neg()
	}
	return d.Abs()
}

// unit returns what to measure a group in, so that its largest term is 1. A
// nil peak leaves the group as it is.
func (n Norm) unit(g *formula.Graph, peak expr) expr {
	if peak == nil || n.Ord == 0 {
		return g.Const(1)
	}
	return unitOf(peak.Abs())
}

// unitOf returns size if it can be divided by, and otherwise 1.
func unitOf(size expr) expr {
	g, size := size.Graph(), size.Stop()
	return g.Const(0).IfLess(size, size.IfLess(g.Const(math.Inf(1)), size, g.Const(1)), g.Const(1))
}

// number is a real number, or the two parts of a complex one.
type number []expr

// signed returns z if it is real, and otherwise its modulus.
func (z number) signed() expr {
	if len(z) == 1 {
		return z[0]
	}
	unit := unitOf(z[0].Abs().Max(z[1].Abs()))
	return power(z[0].Div(unit).Square().Add(z[1].Div(unit).Square()), 0.5).Mul(unit)
}

// entry is one element of a vector whose norm is taken.
type entry struct{ value, weight expr }

// entry returns z with its weight, which is nil if the norm has none.
func (n Norm) entry(z number, weight expr) entry {
	g := z[0].Graph()
	if weight == nil {
		return entry{z.signed(), g.Const(1)}
	}
	// A weight of 0 leaves its element out, even a NaN. A negative one gives NaN.
	valid := g.ByPrecision(-0x1p-126, -0x1p-1022).IfLess(weight, g.Const(0), g.Const(math.NaN()))
	neutral, masked := valid, make(number, len(z))
	if n.Ord < 0 {
		neutral = valid.Plus(math.Inf(1))
	}
	for k := range z {
		masked[k] = g.Const(0).IfLess(weight, z[k], neutral)
	}
	return entry{masked.signed(), weight.Add(valid)}
}

// term is what an element adds to the sum of its group.
func (n Norm) term(e entry, peak expr) expr {
	return power(e.value.Div(n.unit(e.value.Graph(), peak)), n.Ord).Mul(e.weight)
}

// termSlope is the derivative of a group's sum by one element, in units of the peak and over p.
func (n Norm) termSlope(e entry, peak expr) expr {
	return slope(e.value.Div(n.unit(e.value.Graph(), peak)), n.Ord).Mul(e.weight)
}

// primitiveOrder returns the order of the vector primitives that take this norm, if any do.
func (n Norm) primitiveOrder() (simd.Order, bool) {
	plain := !n.Complex && n.Grid.rank() == 0
	if math.IsInf(n.Ord, 1) {
		return simd.Greatest, plain
	}
	return simd.Order(n.Ord), plain && (n.Ord == 1 || n.Ord == 2 || n.Ord == 3)
}

// loss finishes a group, from the sums and peaks of what is measured. The sum
// of an extreme norm is its peak.
func (n Norm) loss(sums, peaks []expr) expr {
	ratio, below := n.ratio(sums, peaks)
	return ratio.Mul(n.unit(ratio.Graph(), peaks[0]).Div(below))
}

// ratio returns the loss with its numerator in units of the first peak, and the
// unit that its denominator is in.
func (n Norm) ratio(sums, peaks []expr) (ratio, below expr) {
	g := sums[0].Graph()
	root := func(sum expr) expr {
		switch {
		case n.Ord == 0 || n.Ord == 1:
			return sum
		case n.extreme():
			return sum.Abs()
		case peaks[0] == nil:
			// An unscaled sum is used only if it is positive, so its root needs no care at 0.
			return raise(sum, 1/n.Ord)
		}
		return power(sum, 1/n.Ord)
	}
	if !n.Relative {
		return root(sums[0]), g.Const(1)
	}
	denominator, unit := root(sums[1]), n.unit(g, peaks[1])
	if below = unit; n.Eps > 0 {
		below = unit.Max(g.Const(n.Eps))
		denominator = denominator.Mul(unit.Div(below)).Add(g.Const(n.Eps).Div(below))
	}
	return root(sums[0]).Div(denominator), below
}

// accurateRange bounds the unscaled sums that are as accurate as scaled ones. single is
// the precision of their terms.
func (n Norm) accurateRange(single bool) (least, most float64) {
	reach := 800.0
	if single {
		reach = 80
	}
	if n.Ord != 1 && n.Ord != 2 {
		// A power by way of a logarithm has an error in proportion to it.
		reach = min(reach, 16*math.Abs(n.Ord))
	}
	const manyTerms = 24
	least, most = math.Ldexp(1, -int(reach)), math.Ldexp(1, int(reach)+manyTerms)
	// A sum of sizes does not underflow. But dividing by 0 would give NaN slopes to what weights leave out.
	if n.Ord == 1 && !(n.Weighted && n.Relative) {
		least = -1
	}
	return least, most
}
