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
	for _, node := range slices.Backward(order) {
		adjoint := adjoints[node]
		for k, arg := range node.Args {
			if adjoint == nil || !needed[arg] {
				continue
			}
			switch share := node.pull(k, adjoint); {
			case share == nil:
			case adjoints[arg] == nil:
				adjoints[arg] = share
			default:
				adjoints[arg] = adjoints[arg].Add(share)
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

// pull carries the adjoint of e to argument k. It returns nil for zero.
func (e *Expr) pull(k int, adjoint *Expr) *Expr {
	rule := ops[e.Op]
	if rule.pull != nil {
		return rule.pull(e, k, adjoint)
	}
	share := rule.chain(e, k, adjoint)
	if share == nil {
		return nil
	}
	return share.gather(e.Axes, e.Width, e.Args[k])
}

// gather undoes the broadcast of arg to the given axes and width, by summing.
func (share *Expr) gather(axes Axes, width int, arg *Expr) *Expr {
	if arg.Width != width {
		share = share.Spread(Fixed, width).SumCols()
	}
	if axes == arg.Axes {
		return share
	}
	return share.Spread(axes, share.Width).Sum(axes &^ arg.Axes)
}
