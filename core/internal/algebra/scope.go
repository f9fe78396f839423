package algebra

import (
	"github.com/mercer-ml/mercer/core/internal/distance"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// Scope is what the formula of a node is written in terms of. A mean has
// Y equal to X.
type Scope struct {
	Node *Node
	X, Y distance.Points
	Compiler
}

// Compiler supplies what formulas cannot build for themselves.
type Compiler interface {
	formula.Opaque
	Graph() *formula.Graph
	// Lower returns the formula of n at the given points.
	Lower(n *Node, x, y distance.Points) *formula.Expr
	// Input returns the parameter that is argument k of n.
	Input(n *Node, k int) *formula.Expr
	// Require makes it an error for offence, an expression of single points, to be other
	// than 0. The message is the complaint and the offence.
	Require(offence *formula.Expr, complaint string)
	// Call returns the value of the object that is argument k of n, at one
	// point or at a pair. A width of 0 accepts any.
	Call(n *Node, k, width int, at ...*formula.Expr) *formula.Expr
}

// Const returns the constant v.
func (s Scope) Const(v float64) *formula.Expr { return s.Graph().Const(v) }

// Param returns argument k, a Scalar or a Vector.
func (s Scope) Param(k int) *formula.Expr { return s.Input(s.Node, k) }

// Option returns argument k, an Option or an Integer.
func (s Scope) Option(k int) float64 { return s.Node.Args[k].Values[0] }

// Kid returns the formula of operand k at the same points.
func (s Scope) Kid(k int) *formula.Expr { return s.Lower(s.Node.kids[k], s.X, s.Y) }

// SqDist returns ‖x − y‖².
func (s Scope) SqDist() *formula.Expr { return distance.SqDist(s.X, s.Y) }

// Dot returns ⟨x, y⟩.
func (s Scope) Dot() *formula.Expr { return distance.Dot(s.X, s.Y) }

// Apply returns the object that is argument k, at p. A width of 0 accepts any.
func (s Scope) Apply(k, width int, p distance.Points) distance.Points {
	return distance.Of(s.Call(s.Node, k, width, p.Value()))
}

// sides returns the positions of the arguments for x and for y of a Sided kind.
func (n *Node) sides() (forX, forY int) { return len(n.Kind.Args) - 1, len(n.Args) - 1 }
