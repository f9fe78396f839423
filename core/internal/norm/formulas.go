package norm

import (
	"math"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/formula"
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

// entry is one element of a vector whose norm is taken.
type entry struct {
	value, weight expr
	// On a grid, these are its neighbours along each axis, each with the weight of
	// its squared difference from this one.
	next, previous []entry
}

// term is what an element adds to the sum of its group.
func (n Norm) term(e entry, peak expr) expr {
	unit := n.unit(e.value.Graph(), peak)
	term := power(e.value.Div(unit), n.Ord).Mul(e.weight)
	for _, next := range e.next {
		term = term.Add(e.value.Sub(next.value).Div(unit).Square().Mul(next.weight))
	}
	return term
}

// termSlope is the derivative of a group's sum by one element, in units of the peak and over p.
func (n Norm) termSlope(e entry, peak expr) expr {
	unit := n.unit(e.value.Graph(), peak)
	total := slope(e.value.Div(unit), n.Ord).Mul(e.weight)
	for k, next := range e.next {
		both := e.value.Sub(next.value).Add(e.value.Sub(e.previous[k].value))
		total = both.Div(unit).Mul(next.weight).Add(total)
	}
	return total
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

// point holds the inputs at one place in the arrays.
type point struct {
	x, y number
	// weight is nil unless the norm is weighted.
	weight expr
	// On a grid, these have x and y at the neighbours along each axis.
	next, previous [][2]number
	isEnd          []expr
}

// measured lists a point's entries in the vectors whose norms make up a loss: x − y, and then y.
func (n Norm) measured(at point) (entries []entry) {
	g := at.x[0].Graph()
	weight, masked := g.Const(1), func(e expr) expr { return e }
	var ofDifference []expr
	if at.isEnd != nil {
		weight, ofDifference = n.Grid.quadrature(at.isEnd)
	} else if at.weight != nil {
		// A weight of 0 leaves its element out, even a NaN. A negative one gives NaN.
		valid := g.ByPrecision(-0x1p-126, -0x1p-1022).IfLess(at.weight, g.Const(0), g.Const(math.NaN()))
		neutral := valid
		if n.Ord < 0 {
			neutral = valid.Plus(math.Inf(1))
		}
		weight, masked = at.weight.Add(valid), func(e expr) expr { return g.Const(0).IfLess(at.weight, e, neutral) }
	}
	for part := range n.parts() {
		value := func(x, y number) expr {
			z := slices.Clone(y)
			for k := range z {
				if part == 0 {
					z[k] = x[k].Sub(y[k])
				}
				z[k] = masked(z[k])
			}
			return z.signed().Spread(formula.Pairs, 1)
		}
		neighbours := func(points [][2]number) (entries []entry) {
			for k, p := range points {
				entries = append(entries, entry{value: value(p[0], p[1]), weight: ofDifference[k]})
			}
			return entries
		}
		entries = append(entries, entry{value(at.x, at.y), weight, neighbours(at.next), neighbours(at.previous)})
	}
	return entries
}

// parts is how many vectors are measured.
func (n Norm) parts() int {
	if n.Relative {
		return 2
	}
	return 1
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

// trusted is 1 for an unscaled sum that is as accurate as a scaled one, and
// otherwise 0. single is the precision of its terms.
func (n Norm) trusted(sum expr, single bool) expr {
	g := sum.Graph()
	least, most := n.trustedRange(single)
	return g.Const(least).IfLess(sum, sum.IfLess(g.Const(most), g.Const(1), g.Const(0)), g.Const(0))
}

func (n Norm) trustedRange(single bool) (least, most float64) {
	reach := 800.0
	if single {
		reach = 80
	}
	if n.Ord != 1 && n.Ord != 2 {
		// A power by way of a logarithm has an error in proportion to it.
		reach = min(reach, 16*math.Abs(n.Ord))
	}
	const manyTerms = 24
	if least = math.Ldexp(1, -int(reach)); n.Ord == 1 {
		least = -1
	}
	return least, math.Ldexp(1, int(reach)+manyTerms)
}
