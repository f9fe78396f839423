package algebra

import (
	"math"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// The kinds of arithmetic. Divided serves tensors and pinned values, whose
// reciprocals cannot be taken once and for all.
var Zero, One, Sum, Product, Scaled, Divided = new(Kind), new(Kind), new(Kind), new(Kind), new(Kind), new(Kind)

func init() {
	constant := func(at *Kind, name, text string, value float64) {
		define(at, Kind{
			Name: name, ForMeans: true, Traits: Radial,
			Lower: func(s Scope) *formula.Expr { return s.Const(value) },
			show:  func(d *display, _ *Node) { d.write(text) },
		})
	}
	constant(Zero, "Zero", "0", 0)
	constant(One, "One", "1", 1)

	chain := func(at *Kind, name string, join func(a, b *formula.Expr) *formula.Expr,
		build func(a, b *Node) *Node, show func(*display, *Node),
	) {
		define(at, Kind{
			Name: name, Kids: 2, ForMeans: true, Traits: Radial, show: show,
			build: func(_ bool, kids []*Node, _ []Arg) *Node { return build(kids[0], kids[1]) },
			Lower: func(s Scope) *formula.Expr {
				var operands []*formula.Expr
				for _, operand := range s.Node.Operands(at) {
					operands = append(operands, s.Lower(operand, s.X, s.Y))
				}
				return formula.Fold(operands, join)
			},
		})
	}
	chain(Sum, "Sum", (*formula.Expr).Add, add, (*display).sum)
	chain(Product, "Product", (*formula.Expr).Mul, multiply, (*display).product)

	define(Scaled, Kind{
		Name: "Scaled", Kids: 1, ForMeans: true, Traits: Radial, show: (*display).product,
		Args:  []Spec{{Name: "scale", Domain: formula.Finite, Positive: true, Role: Variance}},
		build: func(_ bool, kids []*Node, args []Arg) *Node { return scale(args[0], kids[0]) },
		Lower: func(s Scope) *formula.Expr { return s.Kid(0).Mul(s.Param(0)) },
	})
	define(Divided, Kind{
		Name: "Divided", Kids: 1, ForMeans: true, Traits: Radial, show: infix(" / ", `\,/\,`),
		Args: []Spec{{Name: "divisor", Domain: formula.Nonzero, Positive: true, Role: Precision}},
		build: func(mean bool, kids []*Node, args []Arg) *Node {
			if c, ok := combine(&Scaled.Args[0], Real(1), args[0], func(a, b float64) float64 { return a / b }); ok {
				return scale(c, kids[0])
			}
			return New(Divided, mean, kids, args...)
		},
		Lower: func(s Scope) *formula.Expr { return s.Kid(0).Mul(s.Param(0).Inv()) },
	})
}

// Constant returns the kernel or mean that is c everywhere.
func Constant(mean bool, c Arg) *Node { return Scaled.Of(New(One, mean, nil), c) }

// Add returns a + b.
func Add(a, b *Node) *Node { return Sum.Build(a.Mean, []*Node{a, b}) }

// Subtract returns a − b.
func Subtract(a, b *Node) *Node { return Add(a, scale(Int(-1), b)) }

// Multiply returns a·b.
func Multiply(a, b *Node) *Node { return Product.Build(a.Mean, []*Node{a, b}) }

// Power returns the product of n copies of a.
func Power(a *Node, n int) *Node {
	switch {
	case n < 0 || n > MaxSize:
		fault.Raisef("the power of a %s must be from 0 to %d, got %d", a.Noun(), MaxSize, n)
	case n == 0:
		return New(One, a.Mean, nil)
	case n == 1:
		return a
	}
	half := Power(a, n/2)
	return multiply(multiply(half, half), Power(a, n%2))
}

// unitScale is shared by every node that has no scale of its own.
var unitScale = Int(1)

// split returns the plain scale of n, and what it scales.
func split(n *Node) (Arg, *Node) {
	if n.Kind == Scaled && n.open().Args[0].plain() {
		return n.Args[0], n.kids[0]
	}
	return unitScale, n
}

// inert reports whether dropping n would lose nothing that is trained.
func (n *Node) inert() bool { return n.traits&(holdsTensor|holdsPin) == 0 }

func add(a, b *Node) *Node {
	switch {
	case a.Kind == Zero:
		return b
	case b.Kind == Zero:
		return a
	}
	aScale, aRest := split(a)
	bScale, bRest := split(b)
	if (a.traits|b.traits)&holdsPin == 0 && Equal(aRest, bRest) {
		if c, ok := combine(&Scaled.Args[0], aScale, bScale, plus); ok {
			return scale(c, aRest)
		}
	}
	return New(Sum, a.Mean, []*Node{a, b})
}

func multiply(a, b *Node) *Node {
	switch {
	case a.Kind == One || b.Kind == Zero && a.inert():
		return b
	case b.Kind == One || a.Kind == Zero && b.inert():
		return a
	}
	aScale, aRest := split(a)
	bScale, bRest := split(b)
	if aRest != a || bRest != b {
		if c, ok := mergeScales(aScale, bScale); ok {
			return scale(c, multiply(aRest, bRest))
		}
	}
	return New(Product, a.Mean, []*Node{a, b})
}

// mergeScales multiplies plain scales, unless that leaves the range of floats.
func mergeScales(a, b Arg) (Arg, bool) {
	c, ok := combine(&Scaled.Args[0], a, b, times)
	return c, ok && (math.Abs(c.Values[0]) >= 0x1p-1022 || a.is(0) || b.is(0))
}

func scale(c Arg, n *Node) *Node {
	switch {
	case c.is(1) || n.Kind == Zero && c.plain():
		return n
	case c.is(0) && n.inert():
		return New(Zero, n.Mean, nil)
	}
	if inner, rest := split(n); rest != n {
		if merged, ok := mergeScales(c, inner); ok {
			return scale(merged, rest)
		}
	}
	return New(Scaled, n.Mean, []*Node{n}, c)
}

// Multiplicand is a factor of a product: a scale if Node is nil.
type Multiplicand struct {
	Node  *Node
	Scale Arg
}

// Factors lists the factors of n from left to right.
func (n *Node) Factors() []Multiplicand {
	var factors []Multiplicand
	for _, operand := range n.Operands(Product) {
		if operand.Kind == Scaled {
			factors = append(append(factors, Multiplicand{Scale: operand.open().Args[0]}), operand.kids[0].Factors()...)
		} else {
			factors = append(factors, Multiplicand{Node: operand})
		}
	}
	return factors
}
