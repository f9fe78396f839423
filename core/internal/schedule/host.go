package schedule

import (
	"slices"

	"github.com/mercer-ml/mercer/core/internal/formula"
)

// Call describes how a program is called on arrays that Go cannot read.
type Call struct {
	// Tensors are the positions of the parameters that lie with the arrays, on a
	// device or in a trace. Go is given the values of the others.
	Tensors []int
	// Single is whether the arrays are float32.
	Single bool
}

// Host is the part of a program that depends on no tensor. Go computes it, in
// float64, and hands the results to the back end as plain numbers.
type Host struct {
	params []formula.Param
	call   Call
	has    map[*formula.Expr]bool
	// Results are its expressions that the rest of the program reads.
	Results []*formula.Expr
}

// NewHost finds that part of outputs, which are functions of params.
func NewHost(params []formula.Param, outputs []*formula.Expr, call Call) *Host {
	h := &Host{params: params, call: call, has: map[*formula.Expr]bool{}}
	tensors, read := map[int]bool{}, map[*formula.Expr]bool{}
	for _, k := range call.Tensors {
		tensors[params[k].Input.Index] = true
	}
	exprs := formula.Sorted(outputs...)
	for _, e := range exprs {
		needsTensor := e.Op == formula.OpInput && tensors[e.Index] ||
			slices.ContainsFunc(e.Args, func(arg *formula.Expr) bool { return !h.has[arg] })
		h.has[e] = e.Axes == formula.Fixed && !needsTensor
		for _, arg := range e.Args {
			read[arg] = read[arg] || !h.has[e]
		}
	}
	h.Results = slices.DeleteFunc(exprs, func(e *formula.Expr) bool {
		return !h.has[e] || !read[e] && !slices.Contains(outputs, e)
	})
	return h
}

// Computes reports whether e belongs to h.
func (h *Host) Computes(e *formula.Expr) bool { return h.has[e] }

// Program returns the program whose output is the Results side by side, or nil
// if there are none. It takes all parameters, and ignores the tensors' values.
func (h *Host) Program() *formula.Program {
	if len(h.Results) == 0 {
		return nil
	}
	roots := slices.Clone(h.Results)
	for _, param := range h.params {
		roots = append(roots, param.Input)
	}
	g := formula.NewGraph()
	roots = g.Rewrite(roots, func(e *formula.Expr, _ []*formula.Expr) *formula.Expr {
		if e.Op == formula.OpConst && h.call.Single {
			return g.Const(e.Single)
		}
		return nil
	})
	params := slices.Clone(h.params)
	for k, input := range roots[len(h.Results):] {
		if params[k].Input = input; slices.Contains(h.call.Tensors, k) {
			params[k].Domain = formula.Unchecked
		}
	}
	return formula.NewProgram(params, nil, formula.Concat(roots[:len(h.Results)]...))
}
