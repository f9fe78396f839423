package norm

import (
	"math"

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
	one := g.Const(1)
	if peak == nil || n.Ord == 0 {
		return one
	}
	size := peak.Stop().Abs()
	return g.Const(0).IfLess(size, size.IfLess(g.Const(math.Inf(1)), size, one), one)
}

// term is what an element adds to the sum of its group.
func (n Norm) term(d, peak expr) expr { return power(d.Div(n.unit(d.Graph(), peak)), n.Ord) }

// measured lists the vectors whose norms make up a loss.
func (n Norm) measured(x, y expr) []expr {
	if n.Relative {
		return []expr{x.Sub(y), y}
	}
	return []expr{x.Sub(y)}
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
// otherwise 0.
func (n Norm) trusted(sum expr) expr {
	g := sum.Graph()
	single, double := 80.0, 800.0
	if n.Ord != 1 && n.Ord != 2 {
		// A power by way of a logarithm has an error in proportion to it.
		single = min(single, 16*math.Abs(n.Ord))
		double = min(double, 16*math.Abs(n.Ord))
	}
	const manyTerms = 24
	least := g.ByPrecision(math.Exp2(-single), math.Exp2(-double))
	most := g.ByPrecision(math.Exp2(single+manyTerms), math.Exp2(double+manyTerms))
	if n.Ord == 1 {
		least = g.Const(-1)
	}
	return least.IfLess(sum, sum.IfLess(most, g.Const(1), g.Const(0)), g.Const(0))
}

// Steps returns the element-wise programs from which a host can put a norm
// together with its own sums and maxima:
//
//	size(x, y)                   the maximum of a group is its peak
//	term(x, y, peak)             what is summed over a group
//	loss(sum, peak[, sum, peak]) where the second pair is that of y alone
//
// An extreme norm has no terms, and its loss takes just the peaks.
func (n Norm) Steps() map[string]*formula.Program {
	g := formula.NewGraph()
	input := func() expr { return g.Input(formula.Rows, 1) }
	x, y, peak := input(), input(), input()
	steps := map[string]*formula.Program{"size": formula.NewProgram(nil, []expr{x, y}, n.signedSize(x.Sub(y)))}
	if !n.extreme() {
		steps["term"] = formula.NewProgram(nil, []expr{x, y, peak}, n.term(x.Sub(y), peak))
	}
	var arrays []expr
	sums, peaks := make([]expr, n.parts()), make([]expr, n.parts())
	for k := range sums {
		sums[k] = input()
		if arrays = append(arrays, sums[k]); !n.extreme() {
			peaks[k] = input()
			arrays = append(arrays, peaks[k])
		}
	}
	steps["loss"] = formula.NewProgram(nil, arrays, n.loss(sums, peaks))
	return steps
}
