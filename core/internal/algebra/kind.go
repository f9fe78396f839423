package algebra

import (
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/markov"
)

// Kind is a kernel, a mean, or an operation on them.
type Kind struct {
	Name string
	Kids int
	Args []Spec
	// Sided kinds take one argument for both inputs, or one for each.
	Sided bool
	// ForMeans allows means of this kind, and OnlyMeans allows nothing else.
	ForMeans, OnlyMeans bool
	Traits              Traits
	// InnerProduct marks a function of ⟨x, y⟩, which has no scale or origin of its own.
	InnerProduct bool
	// Smoothness returns how many derivatives exist, counting those by x and
	// by y together. If it is nil, all do.
	Smoothness func(n *Node) int
	// Check returns what is wrong with arguments that are each valid alone.
	Check func(n *Node) error
	// Lower writes out the formula.
	Lower func(s Scope) *formula.Expr
	// Spectrum, if set, draws an angular frequency from the kernel's spectral density, for
	// random features. The mean of weight·cos(frequency·(x − y)) over the draws is k(x, y).
	Spectrum func(d Draw) (frequency []float64, weight float64)
	// Markov, if set, returns the kernel's state-space model on one column, or nil if
	// it has none. Harmonics, if set, gives it one when it is made periodic.
	Markov    func(s Scope) *markov.Model
	Harmonics *markov.Harmonics

	// build constructs a node, or something simpler that equals it. adjust gives the traits
	// of a kind for which they depend on the arguments.
	build  func(mean bool, kids []*Node, args []Arg) *Node
	adjust func(n *Node) Traits
	// show displays kinds that do not look like a call.
	show func(d *display, n *Node)
}

// Spec describes an argument of a kind.
type Spec struct {
	Name   string
	Type   Type
	Domain formula.Domain
	// Positive asks a fit to keep a kernel's positive values so.
	Positive bool
	// Role tells a fit where in the data to look for a starting value.
	Role Role
	// Optional allows None, and Hidden keeps the argument out of displays.
	Optional, Hidden bool
	// Exact objects compute their own derivatives.
	Exact bool
}

// Type is what an argument holds.
type Type uint8

// Scalars and vectors are parameters: their values come with each call, and
// have gradients. The other types are compiled in.
const (
	Scalar Type = iota
	Vector
	Option
	Integer
	Integers
	Foreign
)

// Role is what an argument measures. The zero Role is a pure number, or unknown.
type Role uint8

// A vector has a value for each column of the inputs. A Frequency or a Bandwidth
// has such a row for each value of its kernel's first argument.
const (
	// Length is a distance between inputs, Period one after which the kernel
	// repeats, and Location a value of an input.
	Length Role = iota + 1
	Period
	Location
	// Frequency is in cycles for each unit of the inputs, and Bandwidth is a
	// spread of frequencies. Steepness is one over a distance.
	Frequency
	Bandwidth
	Steepness
	// AngularFrequency is in radians for each unit of the inputs, and Quality is about
	// the number of cycles for which an oscillation keeps its phase.
	AngularFrequency
	Quality
	// Column is the one column that the kernel's other arguments are about.
	Column
	// The kernel is proportional to a Variance, to one over a Precision, and to
	// the square of a Loading. These are its amplitudes.
	Variance
	Precision
	Loading
)

// Power returns the power of an amplitude that its kernel is proportional to,
// and 0 for any other role.
func (r Role) Power() float64 {
	switch r {
	case Variance:
		return 1
	case Precision:
		return -1
	case Loading:
		return 2
	}
	return 0
}

// Differentiable returns a Smoothness that is the same for all arguments.
func Differentiable(times int) func(*Node) int { return func(*Node) int { return times } }

var kinds = map[string]*Kind{}

// Register adds a kind. Call it when a package is initialised.
func Register(kind Kind) *Kind { return define(new(Kind), kind) }

// define fills in a kind that rules refer to before it is initialised.
func define(at *Kind, kind Kind) *Kind {
	*at = kind
	kinds[kind.Name] = at
	return at
}

// Lookup returns the kind of the given name.
func Lookup(name string) *Kind {
	kind := kinds[name]
	if kind == nil {
		fault.Raisef("unknown kind of kernel or mean %q", name)
	}
	return kind
}

// Spec describes argument k of n.
func (n *Node) Spec(k int) *Spec {
	if n.Kind.Sided {
		k = min(k, len(n.Kind.Args)-1)
	}
	return &n.Kind.Args[k]
}

// Build returns a node of this kind, or something simpler that equals it.
func (kind *Kind) Build(mean bool, kids []*Node, args ...Arg) *Node {
	if kind.build == nil {
		return New(kind, mean, kids, args...)
	}
	kind.check(&Node{Kind: kind, Mean: mean, Args: args, kids: kids})
	return kind.build(mean, kids, args)
}

// Of applies an operation to n, and simplifies.
func (kind *Kind) Of(n *Node, args ...Arg) *Node { return kind.Build(n.Mean, []*Node{n}, args...) }

func (kind *Kind) check(n *Node) {
	if n.Mean && !kind.ForMeans && !kind.OnlyMeans || !n.Mean && kind.OnlyMeans {
		fault.Raise(fault.Typef("%s does not apply to a %s", kind.Name, n.Noun()))
	}
	if len(n.kids) != kind.Kids {
		fault.Raisef("%s needs %d operands, got %d", kind.Name, kind.Kids, len(n.kids))
	}
	for _, kid := range n.kids {
		if kid.Mean != n.Mean {
			fault.Raise(fault.Typef("cannot combine a %s with a %s: both operands must be kernels, or both means",
				n.Noun(), kid.Noun()))
		}
	}
	if extra := len(n.Args) - len(kind.Args); extra != 0 && (extra != 1 || !kind.Sided || n.Mean) {
		if kind.Sided {
			fault.Raise(fault.Typef("%s takes one argument, or for a kernel two, got %d on a %s",
				kind.Args[0].Name, len(n.Args), n.Noun()))
		}
		fault.Raise(fault.Typef("%s takes %d arguments, got %d", kind.Name, len(kind.Args), len(n.Args)))
	}
	for k := range n.Args {
		n.Spec(k).check(&n.Args[k])
	}
	if kind.Check != nil {
		fault.Check(kind.Check(n))
	}
}

func (kind *Kind) traitsOf(n *Node) Traits {
	traits := kind.Traits
	if kind.adjust != nil {
		traits = kind.adjust(n)
	}
	if len(n.Args) > len(kind.Args) {
		traits &^= Radial
	}
	if kind.Smoothness != nil {
		traits |= rough
	}
	return traits
}
