// Package algebra holds kernels and means as expressions: their
// simplification, equality, display and meaning as formulas.
//
// Functions raise a fault for bad input, so callers defer fault.Recover.
package algebra

import (
	"errors"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// The limits on an expression. A chain of sums or of products is one level.
const (
	MaxSize  = 1_000_000
	MaxDepth = 1000
)

// Node is an immutable kernel or mean.
type Node struct {
	Kind *Kind
	Mean bool
	Args []Arg

	kids []*Node
	summary
	// A host, such as Python, keeps the nodes that it has built, and sends only the top two
	// levels of an operand. held is its number for such a node, counted from 1, or else 0.
	// closed marks a node of the second level, of which only the summary came.
	held   int
	closed bool
}

// summary is what a parent needs to know about a node.
type summary struct {
	traits      Traits
	size, depth int
	fingerprint fingerprint
}

// Traits are facts about an expression, as a set of bits.
type Traits uint16

// A node has one of these traits only if its kind and all its kids do.
const (
	Stationary Traits = 1 << iota
	Isotropic
	Symmetric

	Radial = Stationary | Isotropic | Symmetric
)

// A node has one of these traits if any part of it does.
const (
	// TwoWidths allows x and y to differ in their numbers of columns.
	TwoWidths Traits = 1 << (iota + 3)
	// rough marks a kernel with only so many derivatives.
	rough
	holdsDerivative
	holdsObject
	holdsPin
	holdsTensor
)

// Has reports whether n has all the given traits.
func (n *Node) Has(traits Traits) bool { return n.traits&traits == traits }

// HasObjects reports whether any part of n calls a user's function or a posterior.
func (n *Node) HasObjects() bool { return n.Has(holdsObject) }

// ErrClosed asks a host to send a whole expression, not just its top.
var ErrClosed = errors.New("the whole expression is needed")

// open returns n for reading its kids or arguments, or raises ErrClosed if they were not sent.
func (n *Node) open() *Node {
	if n.closed {
		fault.Raise(ErrClosed)
	}
	return n
}

// Kids returns the operands of n.
func (n *Node) Kids() []*Node { return n.open().kids }

// Nodes lists the distinct nodes of some expressions, kids first.
func Nodes(roots ...*Node) []*Node { return formula.PostOrder(roots, (*Node).Kids) }

// New returns a node after checking its parts, and simplifies nothing.
func New(kind *Kind, mean bool, kids []*Node, args ...Arg) *Node {
	n := &Node{Kind: kind, Mean: mean, Args: args, kids: kids}
	kind.check(n)

	n.traits, n.size, n.depth = kind.traitsOf(n), 1, 1
	for _, arg := range args {
		n.traits |= arg.traits()
	}
	for _, kid := range kids {
		n.traits = n.traits&(kid.traits|^Radial) | kid.traits&^Radial
		n.size += kid.size
		if kid.Kind == kind && (kind == Sum || kind == Product) {
			n.depth = max(n.depth, kid.depth)
		} else {
			n.depth = max(n.depth, kid.depth+1)
		}
	}
	if n.size > MaxSize {
		fault.Raisef("a %s may have at most %d parts, got %d", n.Noun(), MaxSize, n.size)
	}
	if n.depth > MaxDepth {
		fault.Raisef("a %s may be nested at most %d deep, got %d", n.Noun(), MaxDepth, n.depth)
	}
	n.fingerprint = n.computeFingerprint(func(kid *Node) fingerprint { return kid.fingerprint }, func(Object) int { return 0 })
	return n
}

// Noun returns "kernel" or "mean".
func (n *Node) Noun() string { return noun(n.Mean) }

func noun(mean bool) string {
	if mean {
		return "mean"
	}
	return "kernel"
}

// Operands flattens a chain of nodes of one kind, from left to right.
func (n *Node) Operands(kind *Kind) []*Node {
	var operands []*Node
	for stack := []*Node{n}; len(stack) > 0; {
		top := stack[len(stack)-1]
		if stack = stack[:len(stack)-1]; top.Kind == kind {
			stack = append(stack, top.Kids()[1], top.kids[0])
		} else {
			operands = append(operands, top)
		}
	}
	return operands
}

// rebuild maps an expression from the leaves up.
func rebuild(root *Node, kidsOf func(*Node) []*Node, build func(n *Node, kids []*Node) *Node) *Node {
	built := map[*Node]*Node{}
	for _, n := range formula.PostOrder([]*Node{root}, kidsOf) {
		var kids []*Node
		for _, kid := range kidsOf(n) {
			kids = append(kids, built[kid])
		}
		built[n] = build(n, kids)
	}
	return built[root]
}
