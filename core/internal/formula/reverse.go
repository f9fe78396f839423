package formula

import "slices"

// Gradients returns the gradient of Σ seed·e with respect to each of inputs,
// with that input's axes and width.
func (e *Expr) Gradients(seed *Expr, inputs ...*Expr) []*Expr {
	order := Sorted(e)
	needed := map[*Expr]bool{}
	for _, input := range inputs {
		needed[input] = true
	}
	for _, node := range order {
		if slices.ContainsFunc(node.Args, func(arg *Expr) bool { return needed[arg] }) {
			needed[node] = true
		}
	}

	adjoints := map[*Expr]*Expr{e: seed}
	receive := func(node, share *Expr) {
		if adjoints[node] == nil {
			adjoints[node] = share
		} else if share != nil {
			adjoints[node] = adjoints[node].Add(share)
		}
	}
	// The adjoints of all selections from a node are placed at once. One at a
	// time, each would be as wide as the node.
	taken, columns := map[*Expr][]*Expr{}, map[*Expr][]int{}
	for _, node := range slices.Backward(order) {
		if taken[node] != nil {
			receive(node, Concat(taken[node]...).place(columns[node], node.Width))
		}
		adjoint := adjoints[node]
		for k, arg := range node.Args {
			switch {
			case adjoint == nil || !needed[arg]:
			case node.Op == OpTake:
				taken[arg] = append(taken[arg], adjoint.Spread(Fixed, node.Width))
				columns[arg] = append(columns[arg], node.Columns...)
			default:
				receive(arg, node.vjp(k, adjoint))
			}
		}
	}

	gradients := make([]*Expr, len(inputs))
	for k, input := range inputs {
		if gradients[k] = adjoints[input]; gradients[k] == nil {
			gradients[k] = e.graph.Const(0)
		}
		gradients[k] = gradients[k].Spread(input.Axes, input.Width)
	}
	return gradients
}

// vjp carries the adjoint of e to argument k. It returns nil for zero.
func (e *Expr) vjp(k int, adjoint *Expr) *Expr {
	rule := ops[e.Op]
	if rule.vjp != nil {
		return rule.vjp(e, k, adjoint)
	}
	share := rule.chain(e, k, adjoint)
	if share == nil {
		return nil
	}
	return share.unbroadcast(e.Axes, e.Width, e.Args[k])
}

// unbroadcast undoes the broadcast of arg to the given axes and width, by summing.
func (share *Expr) unbroadcast(axes Axes, width int, arg *Expr) *Expr {
	if arg.Width != width {
		share = share.Spread(Fixed, width).SumCols()
	}
	if axes == arg.Axes {
		return share
	}
	return share.Spread(axes, share.Width).Sum(axes &^ arg.Axes)
}
