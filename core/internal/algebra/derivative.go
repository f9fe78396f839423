package algebra

import (
	"fmt"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/formula"
)

// MaxDerivatives bounds how many derivatives may act on one part of an
// expression, since each can double the size of its formula.
const MaxDerivatives = 12

// Derivative differentiates by a column of x, of y, or of both.
var Derivative = new(Kind)

func init() {
	define(Derivative, Kind{
		Name: "Derivative", Kids: 1, Sided: true, ForMeans: true, Traits: Symmetric | holdsDerivative,
		Args:  []Spec{{Name: "diff", Type: Integer, Optional: true}},
		Check: func(n *Node) error { return checkSmooth(n, nil, map[string]bool{}) },
		Lower: lowerDerivative,
		show: func(d *display, n *Node) {
			d.either("d", `\partial`)
			d.tuple(n)
			d.either(" ", `\,`)
			d.parenthesised(!n.kids[0].atomic(), n.kids[0])
		},
		build: func(mean bool, kids []*Node, args []Arg) *Node {
			moves := slices.ContainsFunc(args, func(a Arg) bool { return a.Form != None })
			if kids[0].Kind == Zero || kids[0].Kind == One && moves {
				return New(Zero, mean, nil)
			}
			return New(Derivative, mean, kids, args...)
		},
	})
}

func lowerDerivative(s Scope) *formula.Expr {
	forX, forY := s.Node.sides()
	x, y := s.X.Mark(), s.Y.Mark()
	if s.Node.Mean {
		y = x
	}
	e := s.Lower(s.Node.kids[0], x, y)
	if column := &s.Node.Args[forX]; column.Form != None {
		e = x.Differentiate(e, column.Int(), s)
	}
	if column := &s.Node.Args[forY]; column.Form != None && !s.Node.Mean {
		e = y.Differentiate(e, column.Int(), s)
	}
	return e
}

// demand is one derivative that a part of an expression must have.
type demand struct {
	ofY bool
	// columns are those that move, or nil if any may.
	columns []int
}

// checkSmooth follows derivatives down to the kernels that they act on.
func checkSmooth(n *Node, demands []demand, seen map[string]bool) error {
	key := fmt.Sprintf("%p%v", n, demands)
	if seen[key] || n.traits&(rough|holdsDerivative) == 0 && n.Kind != Derivative {
		return checkOrder(demands)
	}
	seen[key] = true
	if smoothness := n.open().Kind.Smoothness; smoothness != nil && len(demands) > smoothness(n) {
		return fmt.Errorf("%s cannot be differentiated %d times, counting x and y: it has %d derivatives",
			n, len(demands), smoothness(n))
	}
	kids := n.kids
	if n.Kind == Sum || n.Kind == Product {
		kids = n.Operands(n.Kind)
	}
	demands = n.passOn(demands)
	for _, kid := range kids {
		if err := checkSmooth(kid, demands, seen); err != nil {
			return err
		}
	}
	return checkOrder(demands)
}

func checkOrder(demands []demand) error {
	if len(demands) > MaxDerivatives {
		return fmt.Errorf("at most %d derivatives may be nested, counting x and y, got %d", MaxDerivatives, len(demands))
	}
	return nil
}

// passOn returns the derivatives that the kids of n must have, for n to have the given ones.
func (n *Node) passOn(demands []demand) []demand {
	forX, forY := n.sides()
	var passed []demand
	for _, d := range demands {
		side := forX
		if d.ofY {
			side = forY
		}
		switch {
		case n.Kind == Reversed:
			d.ofY = !d.ofY
		case n.Kind == Periodic, n.Kind == Spherical, n.Kind == Transformed && n.Args[side].Form != None:
			d.columns = nil
		case n.Kind == Selected && n.Args[side].Form != None && d.columns != nil:
			if d.columns = moving(n.Args[side].Ints(), d.columns); d.columns == nil {
				continue
			}
		}
		passed = append(passed, d)
	}
	if n.Kind == Derivative {
		if column := &n.Args[forX]; column.Form != None {
			passed = append(passed, demand{false, column.Ints()})
		}
		if column := &n.Args[forY]; column.Form != None && !n.Mean {
			passed = append(passed, demand{true, column.Ints()})
		}
	}
	return passed
}

// moving lists the positions in selected that may name one of columns. Numbers
// that count from opposite ends can name the same column.
func moving(selected, columns []int) []int {
	var positions []int
	for k, s := range selected {
		if slices.ContainsFunc(columns, func(c int) bool { return c == s || (c < 0) != (s < 0) }) {
			positions = append(positions, k)
		}
	}
	return positions
}
