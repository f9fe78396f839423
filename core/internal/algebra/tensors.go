package algebra

import (
	"math"
	"slices"
)

// WithTensors returns root with values for its tensors, by their identities. Each
// becomes a parameter whose pin has that identity.
func WithTensors(root *Node, values map[uint64][]float64) *Node {
	return rebuild(root, (*Node).Kids, func(n *Node, kids []*Node) *Node {
		if !n.Has(holdsTensor) {
			return n
		}
		args := slices.Clone(n.Args)
		for k, arg := range args {
			if arg.Form == Tensor {
				args[k] = Reals(values[arg.ID]...)
				args[k].Pin = &Pin{ID: arg.ID, Lower: math.Inf(-1), Upper: math.Inf(1)}
			}
		}
		return New(n.Kind, n.Mean, kids, args...)
	})
}

// AddByPin adds each parameter's part of gradient to the total for its pin, if there is
// one. It returns what is left of gradient after the parameters of nodes.
func AddByPin(totals map[uint64][]float64, nodes []*Node, gradient []float64) []float64 {
	_, ofSlot := Params(nodes)
	next := 0
	for i, slot := range Slots(nodes) {
		if ofSlot[i] != next {
			continue
		}
		arg := &nodes[slot.Node].Args[slot.Arg]
		if arg.Pin != nil {
			for k := range totals[arg.Pin.ID] {
				totals[arg.Pin.ID][k] += gradient[k]
			}
		}
		next, gradient = next+1, gradient[arg.Width():]
	}
	return gradient
}
