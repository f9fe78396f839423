package algebra

import (
	"slices"

	"github.com/mercer-ml/mercer/core/internal/distance"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// The kinds that change the inputs of a kernel or mean.
var (
	Shifted, Stretched, Selected    = new(Kind), new(Kind), new(Kind)
	Transformed, Periodic, Reversed = new(Kind), new(Kind), new(Kind)
)

func init() {
	define(Shifted, Kind{
		Name: "Shifted", Kids: 1, Sided: true, ForMeans: true, Traits: Radial,
		Args: []Spec{{Name: "shift", Type: Vector, Domain: formula.Finite, Role: Location}},
		show: infix(" shift ", `\ \mathrm{shift}\ `),
		build: func(mean bool, kids []*Node, args []Arg) *Node {
			// A vector stays, to be checked against the width of the inputs.
			if !mean && kids[0].Has(Stationary) && len(args) == 1 && args[0].plain() && args[0].Width() == 1 {
				return kids[0]
			}
			return wrap(Shifted, kids[0], args, plus)
		},
		Lower: mapInputs(func(s Scope, k int, p distance.Points) distance.Points {
			p.Original = p.Original && len(s.Node.Args) == 1
			return p.Shift(s.Param(k))
		}),
	})
	define(Stretched, Kind{
		Name: "Stretched", Kids: 1, Sided: true, ForMeans: true,
		Args:  []Spec{{Name: "stretch", Type: Vector, Domain: formula.Nonzero, Positive: true, Role: Length}},
		show:  infix(" > ", ` \triangleright `),
		build: func(_ bool, kids []*Node, args []Arg) *Node { return wrap(Stretched, kids[0], args, times) },
		adjust: func(n *Node) Traits {
			if n.Args[0].Width() > 1 {
				return Stationary | Symmetric
			}
			return Radial
		},
		Lower: mapInputs(func(s Scope, k int, p distance.Points) distance.Points {
			return p.Stretch(s.Param(k), s.Node.Args[k].extreme())
		}),
	})
	define(Selected, Kind{
		Name: "Selected", Kids: 1, Sided: true, ForMeans: true,
		Args:   []Spec{{Name: "select", Type: Integers, Optional: true}},
		show:   infix(" : ", ` : `),
		build:  func(_ bool, kids []*Node, args []Arg) *Node { return wrap(Selected, kids[0], args, nil) },
		adjust: freeingWidths(Stationary | Symmetric),
		Lower: mapInputs(func(s Scope, k int, p distance.Points) distance.Points {
			return p.Select(s.Node.Args[k].Ints())
		}),
	})
	define(Transformed, Kind{
		Name: "InputTransformed", Kids: 1, Sided: true, ForMeans: true,
		Args:   []Spec{{Name: "transform", Type: Foreign, Optional: true}},
		show:   infix(" transform ", ` \circ `),
		build:  func(_ bool, kids []*Node, args []Arg) *Node { return wrap(Transformed, kids[0], args, nil) },
		adjust: freeingWidths(Symmetric),
		Lower:  mapInputs(func(s Scope, k int, p distance.Points) distance.Points { return s.Apply(k, 0, p) }),
	})
	define(Periodic, Kind{
		Name: "Periodic", Kids: 1,
		Args:  []Spec{{Name: "period", Type: Vector, Domain: formula.Positive, Positive: true, Role: Period}},
		show:  infix(" per ", `\ \mathrm{per}\ `),
		build: func(_ bool, kids []*Node, args []Arg) *Node { return wrap(Periodic, kids[0], args, nil) },
		adjust: func(n *Node) Traits {
			if n.kids[0].Has(Isotropic) {
				return Stationary | Symmetric
			}
			return Symmetric
		},
		Lower: mapInputs(func(s Scope, k int, p distance.Points) distance.Points { return p.Periodic(s.Param(k)) }),
	})
	define(Reversed, Kind{
		Name: "Reversed", Kids: 1, Traits: Radial,
		show: func(d *display, n *Node) {
			d.name("Reversed")
			d.parenthesised(true, n.kids[0])
		},
		build: func(_ bool, kids []*Node, _ []Arg) *Node { return reverse(kids[0]) },
		Lower: func(s Scope) *formula.Expr { return s.Lower(s.Node.kids[0], s.Y, s.X) },
	})
}

// ChangesInputs reports whether a kind is its operand at other points, and no more.
func (kind *Kind) ChangesInputs() bool {
	return slices.Contains([]*Kind{Shifted, Stretched, Selected, Transformed, Periodic, Spherical}, kind)
}

// freeingWidths gives the traits of a kind whose two-argument form maps x and y differently,
// so that they may have different numbers of columns.
func freeingWidths(traits Traits) func(*Node) Traits {
	return func(n *Node) Traits {
		if forX, forY := n.sides(); forX != forY {
			return TwoWidths
		}
		return traits
	}
}

// mapInputs lowers the operand at changed points. An argument of None changes nothing.
func mapInputs(change func(s Scope, k int, p distance.Points) distance.Points) func(Scope) *formula.Expr {
	return func(s Scope) *formula.Expr {
		side := func(k int, p distance.Points) distance.Points {
			if s.Node.Args[k].Form == None {
				p.Original = false
				return p
			}
			return change(s, k, p)
		}
		forX, forY := s.Node.sides()
		x := side(forX, s.X)
		if s.Node.Mean {
			return s.Lower(s.Node.kids[0], x, x)
		}
		return s.Lower(s.Node.kids[0], x, side(forY, s.Y))
	}
}

// wrap changes the inputs of n. If join is set, it merges the arguments with
// those of a change of the same kind.
func wrap(kind *Kind, n *Node, args []Arg, join func(a, b float64) float64) *Node {
	trained := slices.ContainsFunc(args, func(a Arg) bool { return a.Pin != nil || a.Form == Tensor })
	if (n.Kind == Zero || n.Kind == One) && !trained {
		return n
	}
	if join != nil && n.Kind == kind {
		inner := n.open().Args
		merged, ok := make([]Arg, max(len(inner), len(args))), true
		for k := 0; k < len(merged) && ok; k++ {
			merged[k], ok = combine(&kind.Args[0], inner[k%len(inner)], args[k%len(args)], join)
		}
		if ok {
			return New(kind, n.Mean, n.kids, merged...)
		}
	}
	return New(kind, n.Mean, []*Node{n}, args...)
}

// reverse swaps the inputs of a kernel, at its leaves.
func reverse(root *Node) *Node {
	through := []*Kind{Zero, One, Sum, Product, Scaled, Divided, Derivative, TensorProduct}
	passes := func(n *Node) bool { return n.Kind.ChangesInputs() || slices.Contains(through, n.Kind) }
	kidsOf := func(n *Node) []*Node {
		if passes(n) {
			return n.Kids()
		}
		return nil
	}
	return rebuild(root, kidsOf, func(n *Node, kids []*Node) *Node {
		switch {
		case n.Kind == Reversed:
			return n.Kids()[0]
		case !passes(n):
			return New(Reversed, false, []*Node{n})
		}
		args := slices.Clone(n.Args)
		if n.Kind.Sided {
			slices.Reverse(args)
		}
		return New(n.Kind, false, kids, args...)
	})
}
