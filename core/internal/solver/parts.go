package solver

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/kernel"
)

func tree(k kernel.Kernel) *evaluate.Tree { return evaluate.Expression(k).Tree(false) }
func root(k kernel.Kernel) *algebra.Node  { return tree(k).Root }

// Part is a kernel that was cut out of another, and shares its parameters.
type Part struct {
	kernel.Kernel
	whole kernel.Kernel
	// origin maps each node that was rebuilt to the one in the whole that it stands for.
	origin map[*algebra.Node]*algebra.Node
}

// NumValues returns how many parameter values k has.
func NumValues(k kernel.Kernel) (count int) {
	for _, param := range k.Params() {
		count += len(param.Values)
	}
	return count
}

// IsZero reports whether nothing was cut out.
func (p Part) IsZero() bool {
	return p.Kernel == kernel.Kernel{} || root(p.Kernel).Kind == algebra.Zero
}

// AddGradient adds derivatives by the part's values to those by the whole's.
func (p Part) AddGradient(byWhole, byPart []float64) {
	if len(byPart) == 0 {
		return
	}
	if p.Kernel == p.whole {
		floats.Add(byWhole, byPart)
		return
	}
	type argument struct {
		node *algebra.Node
		k    int
	}
	// each visits the arguments of k, with the entries of gradient that belong to them.
	each := func(k kernel.Kernel, gradient []float64, visit func(argument, []float64)) {
		nodes := tree(k).Nodes()
		params, ofSlot := algebra.Params(nodes)
		entries := make([][]float64, len(params))
		for i, param := range params {
			entries[i], gradient = gradient[:len(param.Values)], gradient[len(param.Values):]
		}
		for i, slot := range algebra.Slots(nodes) {
			visit(argument{nodes[slot.Node], slot.Arg}, entries[ofSlot[i]])
		}
	}
	totals := map[argument][]float64{}
	each(p.whole, byWhole, func(a argument, entries []float64) { totals[a] = entries })
	each(p.Kernel, slices.Clone(byPart), func(a argument, entries []float64) {
		if origin := p.origin[a.node]; origin != nil {
			a.node = origin
		}
		// A parameter that stands in several places counts once.
		floats.Add(totals[a], entries)
		clear(entries)
	})
}

// cutter builds the parts of a kernel. It takes a nil node for zero.
type cutter struct {
	whole  kernel.Kernel
	origin map[*algebra.Node]*algebra.Node
}

func newCutter(k kernel.Kernel) cutter { return cutter{k, map[*algebra.Node]*algebra.Node{}} }

func (c cutter) part(n *algebra.Node) Part {
	if n == root(c.whole) {
		return Part{Kernel: c.whole, whole: c.whole}
	}
	return Part{kernel.Kernel(evaluate.Of(orZero(n))), c.whole, c.origin}
}

func orZero(n *algebra.Node) *algebra.Node {
	if n == nil {
		return algebra.New(algebra.Zero, false, nil)
	}
	return n
}

// with returns n with other operands, in which it is linear.
func (c cutter) with(n *algebra.Node, kids ...*algebra.Node) *algebra.Node {
	if slices.Equal(kids, n.Kids()) {
		return n
	}
	if !slices.ContainsFunc(kids, func(kid *algebra.Node) bool { return kid != nil }) {
		return nil
	}
	for i, kid := range kids {
		kids[i] = orZero(kid)
	}
	rebuilt := algebra.New(n.Kind, false, kids, n.Args...)
	c.origin[rebuilt] = n
	return rebuilt
}

func plus(a, b *algebra.Node) *algebra.Node {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	}
	return algebra.New(algebra.Sum, false, []*algebra.Node{a, b})
}

func times(a, b *algebra.Node) *algebra.Node {
	if a == nil || b == nil {
		return nil
	}
	return algebra.New(algebra.Product, false, []*algebra.Node{a, b})
}

// Terms returns the terms of k's sum as they were written, or k alone if it is no sum.
func Terms(k kernel.Kernel) (terms []kernel.Kernel) {
	for _, n := range root(k).Operands(algebra.Sum) {
		terms = append(terms, kernel.Kernel(evaluate.Of(n)))
	}
	return terms
}

// SplitNoise writes k(x, y) as smooth(x, y), plus white noise of variance noise(x, x).
//
// A Delta is white noise unless it is under a select, or under a change that differs
// between the two inputs. There it compares values, and stays in the smooth part.
func SplitNoise(k kernel.Kernel) (smooth, noise Part) {
	delta := algebra.Lookup("Delta")
	if !slices.ContainsFunc(tree(k).Nodes(), func(n *algebra.Node) bool { return n.Kind == delta }) {
		return Part{Kernel: k, whole: k}, Part{}
	}
	type halves struct{ smooth, noise *algebra.Node }
	c, split := newCutter(k), map[*algebra.Node]halves{}
	for _, n := range tree(k).Nodes() {
		var h, a, b halves
		if kids := n.Kids(); len(kids) > 0 {
			a, b = split[kids[0]], split[kids[len(kids)-1]]
		}
		switch {
		case n.Kind == delta:
			h.noise = algebra.New(algebra.One, false, nil)
		case a.noise == nil && b.noise == nil, n.Kind == algebra.Selected, n.Kind == algebra.Derivative,
			n.Kind.Sided && len(n.Args) > len(n.Kind.Args) && n.Kind != algebra.Posterior:
			h.smooth = n
		case n.Kind == algebra.Sum:
			h = halves{plus(a.smooth, b.smooth), plus(a.noise, b.noise)}
		case n.Kind == algebra.Product:
			h = halves{times(a.smooth, b.smooth), plus(times(a.noise, plus(b.smooth, b.noise)), times(a.smooth, b.noise))}
		case n.Kind == algebra.Posterior:
			h = halves{c.with(n, orZero(a.smooth)), a.noise}
		case len(n.Kids()) == 2:
			h = halves{c.with(n, a.smooth, b.smooth), c.with(n, a.noise, b.noise)}
		case n.Kind != algebra.Scaled && n.Kind != algebra.Divided && a.noise.Has(algebra.Stationary):
			// A change of the inputs leaves a constant variance as it is.
			h = halves{c.with(n, a.smooth), a.noise}
		default:
			h = halves{c.with(n, a.smooth), c.with(n, a.noise)}
		}
		split[n] = h
	}
	return c.part(split[root(k)].smooth), c.part(split[root(k)].noise)
}

// IsStationary reports whether the part depends on x − y alone, and so has one variance.
func (p Part) IsStationary() bool { return root(p.Kernel).Has(algebra.Stationary) }

// addends returns kernels that add up to k. Unlike Terms, it also splits the sums
// that are under a scale or a change of the inputs.
func (c cutter) addends(n *algebra.Node) (addends []*algebra.Node) {
	for _, term := range n.Operands(algebra.Sum) {
		if term.Kind != algebra.Scaled && term.Kind != algebra.Divided && !term.Kind.ChangesInputs() {
			addends = append(addends, term)
			continue
		}
		for _, inner := range c.addends(term.Kids()[0]) {
			addends = append(addends, c.with(term, inner))
		}
	}
	return addends
}

// Addends returns the terms of k, with the sums under scales and changes of the inputs split too.
func Addends(k kernel.Kernel) (addends []kernel.Kernel) {
	for _, n := range newCutter(k).addends(root(k)) {
		addends = append(addends, kernel.Kernel(evaluate.Of(n)))
	}
	return addends
}

// SplitLowRank writes k as the sum of the terms that have features at points like x, and the rest.
func SplitLowRank(ctx context.Context, k kernel.Kernel, x *mat.Dense) (terms []Part, rest Part) {
	// Stationary kernels have no features, unless they are constant.
	mayHaveFeatures := func(nodes []*algebra.Node) bool {
		return !nodes[len(nodes)-1].Has(algebra.Stationary) || slices.ContainsFunc(nodes, func(n *algebra.Node) bool { return n.Kind == algebra.One })
	}
	c := newCutter(k)
	if !mayHaveFeatures(tree(k).Nodes()) {
		return nil, c.part(root(k))
	}
	var others *algebra.Node
	for _, n := range c.addends(root(k)) {
		if term := c.part(n); mayHaveFeatures(tree(term.Kernel).Nodes()) && features(ctx, term.Kernel, linalg.RowRange(x, 0, 1)) != nil {
			terms = append(terms, term)
		} else {
			others = plus(others, n)
		}
	}
	return terms, c.part(others)
}
