package algebra

import (
	"math"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/fault"
)

// Slot is an argument by the position of its node in a list, and its own there.
type Slot struct {
	Node int `json:"node"`
	Arg  int `json:"arg"`
}

// Slots lists the arguments of nodes whose values come with each call.
func Slots(nodes []*Node) []Slot {
	var slots []Slot
	for i, n := range nodes {
		for k := range n.Args {
			if n.Spec(k).Type <= Vector {
				slots = append(slots, Slot{i, k})
			}
		}
	}
	return slots
}

// Param is a number or vector that can be fitted.
type Param struct {
	// Name says what it is, such as "scale", "stretch" or "alpha".
	Name   string
	Values []float64
	// Positive is set on a variance, length or the like, which a fit keeps above zero.
	Positive bool
	// Fixed holds the values during a fit, and Lower and Upper bound them.
	Fixed        bool
	Lower, Upper float64
	// Prior, if it is not nil, makes a fit maximise the posterior density.
	Prior *Prior
}

// Params lists the parameters of nodes, and for each slot which one it holds.
func Params(nodes []*Node) (params []Param, ofSlot []int) {
	pinned, frozen := map[uint64]int{}, conditioned(nodes)
	for _, slot := range Slots(nodes) {
		n := nodes[slot.Node]
		arg, spec := n.Args[slot.Arg], n.Spec(slot.Arg)
		if arg.Form == Tensor {
			fault.Raise(fault.Typef("%s must be a number or a NumPy array here, got a framework's tensor", spec.Name))
		}
		positive := spec.Positive && !(n.Mean && n.Kind == Scaled) && slices.Min(arg.Values) > 0
		param := Param{spec.Name, slices.Clone(arg.Values), positive, false, math.Inf(-1), math.Inf(1), nil}
		if pin := arg.Pin; pin != nil {
			if k, ok := pinned[pin.ID]; ok && slices.Equal(params[k].Values, arg.Values) {
				params[k].Positive = params[k].Positive || positive
				params[k].Fixed = params[k].Fixed || frozen[n]
				ofSlot = append(ofSlot, k)
				continue
			}
			pinned[pin.ID] = len(params)
			param.Fixed, param.Lower, param.Upper, param.Prior = pin.Fixed, pin.Lower, pin.Upper, pin.Prior
		}
		param.Fixed = param.Fixed || frozen[n]
		params, ofSlot = append(params, param), append(ofSlot, len(params))
	}
	return params, ofSlot
}

// conditioned finds the parts of posteriors. Their parameters have gone into a
// factorisation, so a fit must leave them alone.
func conditioned(nodes []*Node) map[*Node]bool {
	parts := map[*Node]bool{}
	for _, n := range slices.Backward(nodes) {
		if parts[n] || n.Kind == Posterior || n.Kind == PosteriorMean {
			for _, kid := range n.kids {
				parts[kid] = true
			}
		}
	}
	return parts
}

// WithParams returns root with other values, bounds, fixings and priors for
// its parameters. It simplifies nothing, so the parameters keep their order.
func WithParams(root *Node, params []Param) *Node {
	nodes := Nodes(root)
	old, ofSlot := Params(nodes)
	if len(params) != len(old) {
		fault.Raisef("expected %d parameters, got %d", len(old), len(params))
	}
	changed, pins, frozen := map[*Node][]Arg{}, map[int]*Pin{}, conditioned(nodes)
	for i, slot := range Slots(nodes) {
		n, k := nodes[slot.Node], ofSlot[i]
		if changed[n] == nil {
			changed[n] = slices.Clone(n.Args)
		}
		arg, was, now := &changed[n][slot.Arg], old[k], params[k]
		if len(now.Values) != len(was.Values) {
			fault.Raisef("%s must have %d values, got %d", was.Name, len(was.Values), len(now.Values))
		}
		// A kernel from scikit-learn may start outside its bounds, but nothing may move there.
		for j, v := range now.Values {
			if !(now.Lower <= v && v <= now.Upper) && (v != was.Values[j] || now.Lower != was.Lower || now.Upper != was.Upper) && !math.IsNaN(v) {
				fault.Raisef("%s must lie within its bounds (%v, %v), got %v", was.Name, now.Lower, now.Upper, v)
			}
		}
		if !slices.Equal(now.Values, was.Values) {
			if frozen[n] {
				fault.Raisef("%s must stay %v, since a posterior was conditioned with it, got %v: build the posterior again",
					was.Name, was.Values, now.Values)
			}
			arg.Values, arg.Whole = slices.Clone(now.Values), false
		}
		if now.Fixed != was.Fixed || now.Lower != was.Lower || now.Upper != was.Upper || now.Prior != was.Prior {
			if pins[k] == nil {
				pins[k] = NewPin(now.Fixed, now.Lower, now.Upper, now.Prior)
			}
			arg.Pin = pins[k]
		}
	}
	return rebuild(root, (*Node).Kids, func(n *Node, kids []*Node) *Node {
		switch {
		case changed[n] != nil:
			return New(n.Kind, n.Mean, kids, changed[n]...)
		case slices.Equal(kids, n.kids):
			return n
		}
		return New(n.Kind, n.Mean, kids, n.Args...)
	})
}

// WithValues is WithParams for just the values, in one vector.
func WithValues(root *Node, values []float64) *Node {
	params, _ := Params(Nodes(root))
	total := 0
	for _, param := range params {
		total += len(param.Values)
	}
	if len(values) != total {
		fault.Raisef("values must have one entry for each of the %d parameter values, got %d", total, len(values))
	}
	for k := range params {
		values = values[copy(params[k].Values, values):]
	}
	return WithParams(root, params)
}
