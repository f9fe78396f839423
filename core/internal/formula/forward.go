package formula

import "slices"

// tangent is the derivative of an expression in one direction. Knowing which
// columns move keeps the derivative of a distance as cheap as one column.
type tangent struct {
	value  *Expr
	moving []int
}

// packed returns just the moving columns.
func (t tangent) packed() *Expr {
	return t.value.Take(t.moving...).Spread(Fixed, len(t.moving))
}

func (t tangent) add(other tangent) tangent {
	switch {
	case len(other.moving) == 0:
		return t
	case len(t.moving) == 0:
		return other
	}
	moving := slices.Concat(t.moving, other.moving)
	slices.Sort(moving)
	return tangent{t.value.Add(other.value), slices.Compact(moving)}
}

// pickMoving lists the positions in columns that name a moving column.
func pickMoving(moving, columns []int) []int {
	var positions []int
	for k, column := range columns {
		if _, found := slices.BinarySearch(moving, column); found {
			positions = append(positions, k)
		}
	}
	return positions
}

// Opaque describes inputs that the host computes from other expressions, so
// that derivatives can pass through them.
type Opaque interface {
	// Arguments returns the points that input is computed from, if any.
	Arguments(input *Expr) []*Expr
	// Partial differentiates input by one column of argument k.
	Partial(input *Expr, k, column int) *Expr
}

// Derivative returns ∂e/∂x[column] at each point, where x comes from Mark or
// is a parameter. opaque may be nil.
func (e *Expr) Derivative(x *Expr, column int, opaque Opaque) *Expr {
	g := e.graph
	argsOf := func(node *Expr) []*Expr {
		switch {
		case node.id <= x.id: // Older expressions cannot depend on x.
			return nil
		case node.Op == OpInput && opaque != nil:
			return opaque.Arguments(node)
		}
		return node.Args
	}
	unit := g.Const(1)
	if x.Width > 1 {
		unit = unit.place([]int{column}, x.Width)
	}
	tangents := map[*Expr]tangent{x: {unit, []int{column}}}
	for _, node := range PostOrder([]*Expr{e}, argsOf) {
		for k, arg := range argsOf(node) {
			if t := tangents[arg]; len(t.moving) > 0 {
				tangents[node] = tangents[node].add(node.jvp(k, t, opaque))
			}
		}
	}
	if t := tangents[e]; len(t.moving) > 0 {
		return t.value
	}
	return g.Const(0)
}

// jvp carries the tangent of argument k to e.
func (e *Expr) jvp(k int, t tangent, opaque Opaque) tangent {
	switch rule := ops[e.Op]; {
	case e.Op == OpInput:
		total := e.graph.Const(0)
		for _, c := range t.moving {
			total = total.Add(opaque.Partial(e, k, c).Mul(t.value.Take(c)))
		}
		return tangent{total, Range(0, e.Width)}
	case rule.jvp != nil:
		return rule.jvp(e, k, t)
	default:
		value := rule.chain(e, k, t.value)
		if value == nil {
			return tangent{}
		}
		if e.Args[k].Width != e.Width {
			return tangent{value, Range(0, e.Width)}
		}
		return tangent{value, t.moving}
	}
}
