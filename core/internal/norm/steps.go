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

// term is what an element adds to the sum of its group.
func (n Norm) term(d, peak expr) expr { return power(d.Div(n.unit(d.Graph(), peak)), n.Ord) }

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

// measured lists the vectors whose norms make up a loss.
func (n Norm) measured(x, y number) []expr {
	var gap number
	for k := range x {
		gap = append(gap, x[k].Sub(y[k]))
	}
	return []expr{gap.signed(), y.signed()}[:n.parts()]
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
	if n.Relative {
		return root(sums[0]).Div(root(sums[1])).Mul(n.unit(g, peaks[0]).Div(n.unit(g, peaks[1])))
	}
	return root(sums[0]).Mul(n.unit(g, peaks[0]))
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

// Steps are the element-wise programs from which a host can put a norm together
// with its own sums and maxima. Sizes and Terms have one for each measured vector.
type Steps struct {
	// Sizes take x and y. The maximum of a group is its peak.
	Sizes []*formula.Program
	// Terms also take the peak, and are summed over a group.
	Terms []*formula.Program
	// Loss takes the sums and then the peaks. An extreme norm has no terms, and so no sums.
	Loss *formula.Program
}

// Steps returns those of n.
func (n Norm) Steps() (steps Steps) {
	b := &builder{pass: pass{Norm: n}, g: formula.NewGraph()}
	x, y := b.element(formula.Pairs), b.element(formula.Pairs)
	elements := slices.Concat(x, y)
	sums, peaks := b.perPart(true, formula.Pairs), b.perPart(!n.extreme(), formula.Pairs)
	for k, d := range n.measured(x, y) {
		steps.Sizes = append(steps.Sizes, formula.NewProgram(nil, elements, n.signedSize(d)))
		if !n.extreme() {
			steps.Terms = append(steps.Terms, formula.NewProgram(nil, slices.Concat(elements, peaks[k:k+1]), n.term(d, peaks[k])))
		}
	}
	steps.Loss = formula.NewProgram(nil, b.arrays[len(elements):], n.loss(sums, peaks))
	return steps
}
