package formula

import (
	"fmt"
	"math"
)

// OpCall applies a Function.
const OpCall Op = "call"

// Function is an element-wise function that brings its own derivatives. It
// serves where the chain rule through the formula would give NaN or a wrong
// zero, as it does through a square root at 0.
type Function struct {
	Name string `json:"name"`
	// Option picks one of a family of functions. It has no derivative.
	Option float64 `json:"option,omitempty"`
	// Orders counts the derivatives taken with respect to each argument.
	Orders [4]int `json:"orders"`
}

// Definition writes out a function (order 0) and its first few derivatives
// with respect to args[0], and returns nil for higher orders. Those are derived
// from the last one given, and count as 0 at points where they are not finite.
// Derivatives with respect to the other arguments are always derived.
type Definition func(order int, option float64, args []*Expr) *Expr

var definitions = map[string]Definition{}

// Define registers a function. Call it when a package is initialised.
func Define(name string, definition Definition) Function {
	if definitions[name] != nil {
		panic("formula: second definition of " + name)
	}
	definitions[name] = definition
	return Function{Name: name}
}

// With picks one of the family that f belongs to.
func (f Function) With(option float64) Function {
	f.Option = option
	return f
}

// Of applies f to args.
func (f Function) Of(args ...*Expr) *Expr { return elementwise(OpCall, Detail{Function: f}, args...) }

// Expand writes out f at args.
func (f Function) Expand(args []*Expr) *Expr {
	define := definitions[f.Name]
	if define == nil {
		panic(fmt.Sprintf("formula: unknown function %q", f.Name))
	}
	// Differentiate on single columns of a scratch graph, then put args in.
	scratch := NewGraph()
	variables := make([]*Expr, len(args))
	actual := map[*Expr]*Expr{}
	for k, arg := range args {
		variables[k] = scratch.Input(Rows, 1).Mark()
		actual[variables[k]] = arg
	}
	remaining := f.Orders
	var body *Expr
	for remaining[0] = 0; ; remaining[0]++ {
		if body = define(f.Orders[0]-remaining[0], f.Option, variables); body != nil {
			break
		}
	}
	for k, variable := range variables {
		for range remaining[k] {
			body = body.Derivative(variable, 0, nil)
		}
	}
	if remaining[0] > 0 {
		body = only(true, body.Abs(), scratch.Const(math.Inf(1)), body)
	}
	return args[0].graph.Rewrite([]*Expr{body}, func(e *Expr, args []*Expr) *Expr {
		switch e.Op {
		case OpInput:
			return e // Reached only through its mark.
		case OpCall:
			return e.Function.Expand(args)
		}
		return actual[e]
	})[0]
}

// WithValue returns a, with its derivatives, but computed as value, which must equal it.
// That serves where one formula is the better for the value, and another for the derivatives.
func (a *Expr) WithValue(value *Expr) *Expr { return withValue.Of(a, value.Stop()) }

var withValue = Define("with_value", func(order int, _ float64, args []*Expr) *Expr {
	if order == 0 {
		return args[1]
	}
	return args[0].graph.Const(max(0, float64(2-order)))
})

func init() {
	ops[OpCall] = rules{chain: func(e *Expr, k int, t *Expr) *Expr {
		if e.Function == withValue && k == 0 {
			return t
		}
		partial := e.Function
		partial.Orders[k]++
		return t.Mul(partial.Of(e.Args...))
	}}
}
