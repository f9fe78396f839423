package algebra

import (
	"github.com/mercer-ml/mercer/core/internal/distance"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// The kinds whose values come from objects that a host evaluates.
//
// A section is the function x ↦ W·k(z, x), where WᵀW is the inverse of the
// matrix that is conditioned on. An update is x ↦ k(x, z)·K⁻¹(y − m(z)).
var TensorProduct, Custom, Subspace, Posterior, PosteriorMean = new(Kind), new(Kind), new(Kind), new(Kind), new(Kind)

func init() {
	define(TensorProduct, Kind{
		Name: "TensorProduct", Sided: true, ForMeans: true, adjust: freeingWidths(Symmetric),
		Args: []Spec{{Name: "f", Type: Foreign}},
		Lower: func(s Scope) *formula.Expr {
			if s.Node.Mean {
				return s.Call(s.Node, 0, 1, s.X.Value())
			}
			return features(s, 0)
		},
		show: func(d *display, n *Node) {
			if d.arg(n.Args[0]); len(n.Args) == 2 {
				d.either(" x ", ` \otimes `)
				d.arg(n.Args[1])
			}
		},
	})
	define(Custom, Kind{
		Name: "Custom", ForMeans: true,
		Args:   []Spec{{Name: "the kernel", Type: Foreign}, {Name: "stationary", Type: Integer}},
		adjust: func(n *Node) Traits { return TwoWidths | Stationary*Traits(n.Args[1].Int()&1) },
		Lower: func(s Scope) *formula.Expr {
			if s.Node.Mean {
				return s.Call(s.Node, 0, 1, s.X.Value())
			}
			return s.Call(s.Node, 0, 1, s.X.Value(), s.Y.Value())
		},
		show: func(d *display, n *Node) { d.arg(n.Args[0]) },
	})

	section := Spec{Name: "section", Type: Foreign, Exact: true, Hidden: true}
	width := Spec{Name: "width", Type: Integer, Hidden: true}
	named := func(name string) func(*display, *Node) {
		return func(d *display, n *Node) { d.call(name, n) }
	}
	define(Subspace, Kind{
		Name: "Subspace", Sided: true, Args: []Spec{width, section}, adjust: freeingWidths(Symmetric),
		Lower: sections, show: named("SubspaceKernel"),
	})
	define(Posterior, Kind{
		Name: "Posterior", Kids: 1, Sided: true, adjust: freeingWidths(Symmetric),
		// own is 1 if the sections are of the prior kernel itself.
		Args:  []Spec{width, {Name: "own", Type: Integer, Hidden: true}, section},
		Lower: lowerPosterior, show: named("PosteriorKernel"),
	})
	define(PosteriorMean, Kind{
		Name: "PosteriorMean", Kids: 1, OnlyMeans: true,
		Args:  []Spec{{Name: "update", Type: Foreign, Exact: true, Hidden: true}},
		Lower: func(s Scope) *formula.Expr { return s.Kid(0).Add(s.Call(s.Node, 0, 1, s.X.Value())) },
		show:  named("PosteriorMean"),
	})
}

// features returns the inner product of the node's objects at x and at y.
func features(s Scope, width int) *formula.Expr {
	forX, forY := s.Node.sides()
	return distance.Dot(s.Apply(forX, width, s.X), s.Apply(forY, width, s.Y))
}

func sections(s Scope) *formula.Expr { return features(s, s.Node.Args[0].Int()) }

func lowerPosterior(s Scope) *formula.Expr {
	prior := s.Kid(0)
	covariance := prior.Sub(sections(s))
	if forX, forY := s.Node.sides(); forX != forY {
		return covariance
	}
	// Where the points coincide this is a variance, and only rounding makes it
	// negative. With another kernel as the prior, more than rounding can.
	zero := s.Const(0)
	deficit := covariance.Neg().Max(zero)
	if s.Option(1) == 0 {
		deficit = deficit.IfLess(prior.Mul(s.Graph().ByPrecision(1e-2, 1e-6)), deficit, zero)
	}
	return covariance.Add(zero.IfLess(s.SqDist(), zero, deficit).Stop())
}

// Conditioned returns prior(x, y) − left(x)·right(y), or with a nil prior just
// the product. The sections have width columns, and a nil right is left. own
// says that they are sections of the prior itself.
func Conditioned(prior *Node, own bool, width int, left, right Object) *Node {
	args := []Arg{Holding(left)}
	if right != nil {
		args = append(args, Holding(right))
	}
	if prior == nil {
		return New(Subspace, false, nil, append([]Arg{Int(width)}, args...)...)
	}
	return New(Posterior, false, []*Node{prior}, append([]Arg{Int(width), Flag(own)}, args...)...)
}

// IsConditioned reports whether n is a kernel that data have gone into, so that its parameters are settled.
func (n *Node) IsConditioned() bool { return n.Kind == Posterior || n.Kind == Subspace }
