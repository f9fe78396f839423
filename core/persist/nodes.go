package persist

import (
	"math"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/fault"
)

// node is a part of an expression. Its operands come before it in their list.
// Nothing here knows a kind by name, so a new kernel needs no change.
type node struct {
	Kind      string      `json:"kind"`
	Operands  []int       `json:"operands,omitempty"`
	Arguments []*argument `json:"arguments,omitempty"`
}

// argument holds a number or a list. A nil one is None.
type argument struct {
	Number  *float64  `json:"number,omitempty"`
	List    []float64 `json:"list,omitempty"`
	Integer bool      `json:"integer,omitempty"`
	Pin     *int      `json:"pin,omitempty"`
}

// pin is an algebra.Pin, whose identity is its place in a list.
type pin struct {
	Fixed bool     `json:"fixed,omitempty"`
	Lower *float64 `json:"lower,omitempty"`
	Upper *float64 `json:"upper,omitempty"`
	Prior string   `json:"prior,omitempty"`
}

type pinTable struct {
	listed []pin
	places map[uint64]int
}

func (t *pinTable) place(p algebra.Pin) int {
	if place, ok := t.places[p.ID]; ok {
		return place
	}
	if t.places == nil {
		t.places = map[uint64]int{}
	}
	bound := func(value float64) *float64 {
		if math.IsInf(value, 0) {
			return nil
		}
		return &value
	}
	t.places[p.ID], t.listed = len(t.listed), append(t.listed, pin{p.Fixed, bound(p.Lower), bound(p.Upper), p.Prior.Token()})
	return len(t.listed) - 1
}

func restorePins(listed []pin) (pins []*algebra.Pin) {
	bound := func(value *float64, side int) float64 {
		if value == nil {
			return math.Inf(side)
		}
		return *value
	}
	for _, p := range listed {
		pins = append(pins, algebra.NewPin(p.Fixed, bound(p.Lower, -1), bound(p.Upper, 1), algebra.ParsePrior(p.Prior)))
	}
	return pins
}

func listNodes(root *algebra.Node, pins *pinTable) (listed []node) {
	places := map[*algebra.Node]int{}
	for place, n := range algebra.Nodes(root) {
		entry := node{Kind: n.Kind.Name}
		for _, kid := range n.Kids() {
			entry.Operands = append(entry.Operands, places[kid])
		}
		for k := range n.Args {
			entry.Arguments = append(entry.Arguments, describeArgument(n, k, pins))
		}
		places[n], listed = place, append(listed, entry)
	}
	return listed
}

func describeArgument(n *algebra.Node, k int, pins *pinTable) *argument {
	arg, spec := n.Args[k], n.Spec(k)
	described := &argument{Integer: arg.Whole}
	switch {
	case arg.Form == algebra.None:
		return nil
	case arg.Form == algebra.Number:
		described.Number = &arg.Values[0]
	case arg.Form == algebra.List:
		described.List = arg.Values
	case arg.Form == algebra.Tensor:
		fault.Raise(fault.Typef("cannot save a %s whose %s is a framework's tensor: give it as a NumPy array", n.Noun(), spec.Name))
	case spec.Hidden:
		fault.Raise(fault.Typef("cannot save %v, which is conditioned on data: save a GP's posterior instead", n))
	default:
		fault.Raise(fault.Typef("cannot save a %s that holds %v, which is code: a file holds only data", n.Noun(), arg))
	}
	if arg.Pin != nil {
		described.Pin = new(pins.place(*arg.Pin))
	}
	return described
}

// buildNodes returns the last node of a list. Building checks each node against
// its kind, and the limits on size and depth.
func buildNodes(listed []node, mean bool, pins []*algebra.Pin) *algebra.Node {
	if len(listed) == 0 {
		fault.Raisef("it lacks a kernel or a mean")
	}
	checkSize(listed)
	var built []*algebra.Node
	for _, entry := range listed {
		var kids []*algebra.Node
		for _, place := range entry.Operands {
			kids = append(kids, built[place])
		}
		var args []algebra.Arg
		for _, described := range entry.Arguments {
			args = append(args, described.restore(pins))
		}
		built = append(built, algebra.New(algebra.Lookup(entry.Kind), mean, kids, args...))
	}
	return built[len(built)-1]
}

// checkSize bounds the work of building, which may walk all of a node's operands.
func checkSize(listed []node) {
	var sizes []int
	used := make([]bool, len(listed))
	for _, entry := range listed {
		size := 1
		for _, place := range entry.Operands {
			size += at(sizes, place, "operand")
			used[place] = true
		}
		if sizes = append(sizes, size); size > algebra.MaxSize {
			fault.Raisef("an expression may have at most %d parts, got %d", algebra.MaxSize, size)
		}
	}
	if place := slices.Index(used, false); place < len(listed)-1 {
		fault.Raisef("node %d is no part of the expression", place)
	}
}

func (a *argument) restore(pins []*algebra.Pin) algebra.Arg {
	if a == nil {
		return algebra.Arg{}
	}
	arg := algebra.Arg{Form: algebra.List, Values: a.List}
	if a.Number != nil {
		arg = algebra.Real(*a.Number)
	}
	for _, value := range arg.Values {
		if a.Integer && value != math.Trunc(value) {
			fault.Raisef("%v is marked as an integer", value)
		}
	}
	if arg.Whole = a.Integer; a.Pin != nil {
		arg.Pin = at(pins, *a.Pin, "pin")
	}
	return arg
}
