// Package formula is the language in which every kernel, mean and loss is
// written, and derives their derivatives.
//
// An expression has a value for each row point, each column point, each pair
// of both, or just one value for the whole call. That value is a vector of
// Width columns, except that a pair has one number. Element-wise operations
// broadcast over both.
//
// Constructors panic when widths or axes do not fit together. Users' input is
// checked before it gets here.
package formula

import (
	"fmt"
	"math"

	"github.com/mercer-ml/mercer/core/internal/fault"
)

// Axes says what an expression varies with.
type Axes uint8

// The four kinds of expression.
const (
	Fixed Axes = 0
	Rows  Axes = 1
	Cols  Axes = 2
	Pairs      = Rows | Cols
)

// Expr is an immutable node of a Graph. Equal expressions are one pointer.
type Expr struct {
	Op    Op
	Args  []*Expr
	Axes  Axes
	Width int
	Detail

	graph *Graph
	id    int
}

// Detail holds what an operation needs besides its arguments.
type Detail struct {
	// Value is a constant, and Single what it is in float32 programs.
	Value, Single float64
	// Index numbers an input or a mark.
	Index int
	// Columns is what OpTake takes.
	Columns []int
	// Function is what OpCall calls.
	Function Function
}

// Graph owns expressions and shares the equal ones.
type Graph struct {
	interned map[identity]*Expr
	indices  int
	limit    int
}

type identity struct {
	op            Op
	axes          Axes
	width, index  int
	args          [4]int
	value, single uint64
	function      Function
	lists         string
}

// NewGraph returns an empty graph.
func NewGraph() *Graph { return &Graph{interned: map[identity]*Expr{}} }

// Limit makes g raise a fault when it would hold more than n expressions. A
// limit of 0 is none.
func (g *Graph) Limit(n int) { g.limit = n }

// Graph returns the graph that e belongs to.
func (e *Expr) Graph() *Graph { return e.graph }

func (g *Graph) intern(e Expr) *Expr {
	key := identity{
		op: e.Op, axes: e.Axes, width: e.Width, index: e.Index, function: e.Function,
		value: math.Float64bits(e.Value), single: math.Float64bits(e.Single),
	}
	lists := e.Columns
	for k, arg := range e.Args {
		if k < len(key.args) {
			key.args[k] = arg.id
		} else {
			lists = append(lists, arg.id)
		}
	}
	if lists != nil {
		key.lists = fmt.Sprint(lists)
	}
	if equal, ok := g.interned[key]; ok {
		return equal
	}
	if len(g.interned) == g.limit && g.limit > 0 {
		fault.Raisef("the formula must have at most %d operations, got more: use fewer terms or derivatives", g.limit)
	}
	fresh := e
	fresh.graph, fresh.id = g, len(g.interned)+1
	g.interned[key] = &fresh
	return &fresh
}

func (g *Graph) nextIndex() int {
	g.indices++
	return g.indices
}

// Const returns the constant v.
func (g *Graph) Const(v float64) *Expr { return g.ByPrecision(v, v) }

// ByPrecision returns a constant that depends on the precision of the run.
func (g *Graph) ByPrecision(single, double float64) *Expr {
	return g.intern(Expr{Op: OpConst, Width: 1, Detail: Detail{Value: double, Single: single}})
}

// Input returns a new input: a parameter if axes is Fixed, or else an array.
func (g *Graph) Input(axes Axes, width int) *Expr {
	return g.intern(Expr{Op: OpInput, Axes: axes, Width: width, Detail: Detail{Index: g.nextIndex()}})
}

// Eye is 1 where the row and the column have the same number, and 0 elsewhere.
func (g *Graph) Eye() *Expr { return g.intern(Expr{Op: OpEye, Axes: Pairs, Width: 1}) }

// Constant reports the value of e if it is a plain constant.
func (e *Expr) Constant() (float64, bool) {
	return e.Value, e.Op == OpConst && e.Value == e.Single
}

// Is reports whether e is the constant v.
func (e *Expr) Is(v float64) bool {
	value, ok := e.Constant()
	return ok && value == v
}

// PostOrder lists everything reachable from roots, arguments first. It does
// not recurse, because a long sum is a deep chain.
func PostOrder[N comparable](roots []N, args func(N) []N) []N {
	type visit struct {
		node N
		rest []N
	}
	var order []N
	seen := map[N]bool{}
	stack := []visit{{rest: roots}}
	for {
		top := &stack[len(stack)-1]
		switch {
		case len(top.rest) > 0:
			next := top.rest[0]
			top.rest = top.rest[1:]
			if !seen[next] {
				seen[next] = true
				stack = append(stack, visit{next, args(next)})
			}
		case len(stack) == 1:
			return order
		default:
			order = append(order, top.node)
			stack = stack[:len(stack)-1]
		}
	}
}

// Sorted lists the roots and all that they depend on, arguments first.
func Sorted(roots ...*Expr) []*Expr {
	return PostOrder(roots, func(e *Expr) []*Expr { return e.Args })
}

// Rewrite builds roots again in g, from the leaves up. replace gets each
// expression with its rewritten arguments, and returns nil to keep it.
func (g *Graph) Rewrite(roots []*Expr, replace func(e *Expr, args []*Expr) *Expr) []*Expr {
	rewritten := map[*Expr]*Expr{}
	lookUp := func(exprs []*Expr) []*Expr {
		found := make([]*Expr, len(exprs))
		for k, e := range exprs {
			found[k] = rewritten[e]
		}
		return found
	}
	for _, e := range Sorted(roots...) {
		args := lookUp(e.Args)
		if rewritten[e] = replace(e, args); rewritten[e] == nil {
			rewritten[e] = g.rebuild(e, args)
		}
	}
	return lookUp(roots)
}

// rebuild applies the operation of e to other arguments.
func (g *Graph) rebuild(e *Expr, args []*Expr) *Expr {
	if rebuild := ops[e.Op].rebuild; rebuild != nil {
		return rebuild(e, args)
	}
	if len(args) == 0 {
		return g.intern(*e)
	}
	return elementwise(e.Op, e.Detail, args...)
}
