package formula

// Param is a parameter of a program. Its values come with each call, so new
// values reuse the program.
type Param struct {
	Input  *Expr
	Name   string
	Domain Domain
}

// Program is a formula with its inputs and outputs in order.
type Program struct {
	Params  []Param
	Arrays  []*Expr
	Outputs []*Expr
	// Symmetric promises that rows and columns are the same points, and that
	// the formula does not change when they swap. A runner may then visit one
	// triangle: it mirrors pair outputs, and adds a pair input (one at most)
	// to its mirror image. Of the gradients for a row array and its column twin, only the sum
	// has meaning.
	Symmetric bool
}

// NewProgram returns the program that computes outputs, free of marks.
func NewProgram(params []Param, arrays []*Expr, outputs ...*Expr) *Program {
	return &Program{Params: params, Arrays: arrays, Outputs: outputs[0].graph.Rewrite(outputs, unmark)}
}

func unmark(e *Expr, args []*Expr) *Expr {
	if e.Op == OpMark {
		return args[0]
	}
	return nil
}

// Gradient returns the reverse-mode derivative of a program with one output,
// with respect to the parameters and arrays at the given positions. The
// output's cotangent is one more input: the last parameter if the output is
// Fixed, or else the last array. The parameters' gradients, if any are asked
// for, are the columns of the first output.
func (p *Program) Gradient(params, arrays []int) *Program {
	output := p.Outputs[0]
	seed := output.graph.Input(output.Axes, output.Width)
	var inputs []*Expr
	for _, k := range params {
		inputs = append(inputs, p.Params[k].Input)
	}
	for _, k := range arrays {
		inputs = append(inputs, p.Arrays[k])
	}

	gradient := *p
	gradient.Outputs = joinDifferenceSums(output.Gradients(seed, inputs...))
	if n := len(params); n > 0 {
		gradient.Outputs = append([]*Expr{Concat(gradient.Outputs[:n]...)}, gradient.Outputs[n:]...)
	}
	if output.Axes == Fixed {
		gradient.Params = append(p.Params[:len(p.Params):len(p.Params)], Param{Input: seed})
	} else {
		gradient.Arrays = append(p.Arrays[:len(p.Arrays):len(p.Arrays)], seed)
	}
	return &gradient
}

// Program returns f as a program on arity arrays, with no calls left in it.
func (f Function) Program(arity int) *Program {
	g := NewGraph()
	args := make([]*Expr, arity)
	for k := range args {
		args[k] = g.Input(Rows, 1)
	}
	return NewProgram(nil, args, f.Expand(args))
}

// Primitive returns the outputs, in a graph of their own, with calls written
// out and everything dropped that matters only to differentiation. Inputs keep
// their Index.
func (p *Program) Primitive() []*Expr {
	g := NewGraph()
	expanded := g.Rewrite(p.Outputs, func(e *Expr, args []*Expr) *Expr {
		switch {
		case e.Op == OpCall:
			return e.Function.Expand(args).Spread(e.Axes, e.Width)
		case e.Op == OpDiv && args[0].Op == OpStop && args[0].Args[0] == args[1]:
			// This is a 1 that has a derivative.
			return g.Const(1).Spread(e.Axes, e.Width)
		}
		return nil
	})
	return g.Rewrite(expanded, func(e *Expr, args []*Expr) *Expr {
		if e.Op == OpStop {
			return args[0]
		}
		return unmark(e, args)
	})
}
