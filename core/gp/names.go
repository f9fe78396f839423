package gp

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/kernel"
)

// Params lists the parameters of the kernel, then those of the mean, and last
// those of the likelihood, or the variance of the noise unless that is given per point.
// Their names are distinct, such as "term1.stretch", "mean" and "noise".
func (g GP) Params() []kernel.Param {
	params := slices.Concat(g.Kernel.Params(), g.Mean.Params())
	if g.Kernel.Err() != nil || g.Mean.Err() != nil {
		return nil
	}
	params = append(params, g.noiseParams()...)
	seen := map[string]int{}
	for i, place := range g.places(nil) {
		name := place.prefix + params[i].Name
		if place.isConstant {
			name = "mean"
		}
		if seen[name]++; seen[name] > 1 {
			name += strconv.Itoa(seen[name])
		}
		params[i].Name = name
	}
	return params
}

// ValueNames returns a distinct name for each of the Values, such as "stretch[age]".
// columns names those of the data. If it is nil, the entries of a vector are numbered.
func (g GP) ValueNames(columns []string) (names []string) {
	params := g.Params()
	if params == nil {
		return nil
	}
	places := g.places(columns)
	for i, param := range params {
		labels := places[i].columns
		isLabelled := len(labels) == len(param.Values) && len(slices.Compact(slices.Sorted(slices.Values(labels)))) == len(labels)
		for k := range param.Values {
			switch {
			case isLabelled:
				names = append(names, fmt.Sprintf("%s[%s]", param.Name, labels[k]))
			case len(param.Values) > 1:
				names = append(names, fmt.Sprintf("%s[%d]", param.Name, k))
			default:
				names = append(names, param.Name)
			}
		}
	}
	return names
}

// place says where a parameter first stands in a GP.
type place struct {
	prefix string
	// columns names those that the parameter measures, if they are known.
	columns []string
	// isConstant marks the constant term of the mean.
	isConstant bool
}

// places returns that of each parameter.
func (g GP) places(columns []string) []place {
	ofNode := map[*algebra.Node]place{}
	var visit func(n *algebra.Node, at place)
	visit = func(n *algebra.Node, at place) {
		if _, isSeen := ofNode[n]; isSeen {
			return
		}
		ofNode[n] = at
		for _, kid := range n.Kids() {
			visit(kid, place{prefix: at.prefix, columns: columnsBelow(n, at.columns)})
		}
	}
	k, m := evaluate.Expression(g.Kernel).Tree(false), evaluate.Expression(g.Mean).Tree(true)
	terms := k.Root.Operands(algebra.Sum)
	for i, term := range terms {
		if len(terms) > 1 {
			visit(term, place{prefix: fmt.Sprintf("term%d.", i), columns: columns})
		}
	}
	visit(k.Root, place{columns: columns})
	visit(m.Root, place{prefix: "mean.", columns: columns})

	var places []place
	for _, nodes := range [][]*algebra.Node{k.Nodes(), m.Nodes()} {
		first := len(places)
		_, ofSlot := algebra.Params(nodes)
		for i, slot := range algebra.Slots(nodes) {
			if n := nodes[slot.Node]; first+ofSlot[i] == len(places) {
				at := ofNode[n]
				if role := n.Spec(slot.Arg).Role; role != algebra.Length && role != algebra.Period && role != algebra.Location {
					at.columns = nil
				}
				at.isConstant = n.Mean && n.Kind == algebra.Scaled && n.Kids()[0].Kind == algebra.One
				places = append(places, at)
			}
		}
	}
	for _, param := range g.noiseParams() {
		if places = append(places, place{}); param.Name != "noise" {
			places[len(places)-1].prefix = "likelihood."
		}
	}
	return places
}

// columnsBelow returns the names of the columns that the operands of n see, or nil.
func columnsBelow(n *algebra.Node, columns []string) (below []string) {
	switch {
	case n.Kind == algebra.Transformed || n.Kind == algebra.Periodic || n.Kind == algebra.Spherical:
		return nil
	case n.Kind != algebra.Selected || n.Args[0].Form == algebra.None:
		return columns
	}
	for _, j := range n.Args[0].Ints() {
		if j < -len(columns) || j >= len(columns) {
			return nil
		}
		below = append(below, columns[(j+len(columns))%len(columns)])
	}
	return below
}
