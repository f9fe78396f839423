package schedule

import (
	"slices"

	"github.com/mercer-ml/mercer/core/internal/formula"
)

// Replay is the schedule of a program with one output, for a framework that
// computes each node as a whole array and differentiates it by itself. Numbers
// are positions among the nodes of Program.
type Replay struct {
	Program *formula.Program `json:"program"`
	// Host computes the nodes at Numbers, side by side. It is nil if there are none.
	Host    *formula.Program `json:"host"`
	Numbers []int            `json:"numbers"`
	Steps   []Assignment     `json:"steps"`
}

// Assignment computes one node.
type Assignment struct {
	Node int `json:"node"`
	// Frees are the values that no later step reads.
	Frees []int `json:"frees"`
	// The matrix of an OpApply is never held whole. Block computes some of its
	// rows from the values at Reads, none of which is a temporary array of pairs.
	Reads []int        `json:"reads,omitempty"`
	Block []Assignment `json:"block,omitempty"`
}

// NewReplay schedules p, and adds to its graph.
func NewReplay(p *formula.Program, call Call) *Replay {
	return newReplay(p, call, differentiableForm)
}

// FunctionReplay schedules the body of f. A framework never differentiates it,
// but asks for the body of the derivative.
func FunctionReplay(f formula.Function, arity int, single bool) *Replay {
	return newReplay(f.Program(arity), Call{Single: single}, plainForm)
}

// newReplay first puts each operation into the given form.
func newReplay(p *formula.Program, call Call, form func(formula.Op, []*formula.Expr) *formula.Expr) *Replay {
	host, lowered := NewHost(p.Params, p.Outputs, call), *p
	lowered.Outputs = p.Outputs[0].Graph().Rewrite(p.Outputs, func(e *formula.Expr, args []*formula.Expr) *formula.Expr {
		if host.Computes(e) {
			return e
		}
		return form(e.Op, args)
	})
	host = NewHost(p.Params, lowered.Outputs, call)

	position := positions{}
	for k, e := range lowered.Nodes() {
		position[e] = k
	}
	isGiven := func(e *formula.Expr) bool { return e.Op == formula.OpInput || host.Computes(e) }
	return &Replay{
		Program: &lowered, Host: host.Program(), Numbers: position.of(host.Results),
		Steps: position.steps(lowered.Outputs[0], isGiven),
	}
}

type positions map[*formula.Expr]int

func (p positions) of(exprs []*formula.Expr) []int {
	found := make([]int, len(exprs))
	for k, e := range exprs {
		found[k] = p[e]
	}
	return found
}

// steps lists those that lead from the given values to root.
func (p positions) steps(root *formula.Expr, isGiven func(*formula.Expr) bool) []Assignment {
	reads := func(e *formula.Expr) []*formula.Expr {
		switch {
		case isGiven(e):
			return nil
		case e.Op == formula.OpApply:
			return append(blockInputs(e.Args[0]), e.Args[1])
		}
		return e.Args
	}
	isConcat := func(e *formula.Expr) bool { return e.Op == formula.OpConcat }
	order := slices.DeleteFunc(Order([]*formula.Expr{root}, reads, isConcat), isGiven)
	steps := make([]Assignment, len(order))
	for k, frees := range LastUses(order, reads) {
		e := order[k]
		steps[k] = Assignment{Node: p[e], Frees: p.of(frees)}
		if e.Op == formula.OpApply {
			steps[k].Reads, steps[k].Block = p.of(blockInputs(e.Args[0])), p.steps(e.Args[0], isBlockInput)
		}
	}
	return steps
}

func isBlockInput(e *formula.Expr) bool { return e.Axes != formula.Pairs || e.Op == formula.OpInput }

// blockInputs lists what the loop over the pairs of matrix reads.
func blockInputs(matrix *formula.Expr) []*formula.Expr {
	reached := formula.PostOrder([]*formula.Expr{matrix}, func(e *formula.Expr) []*formula.Expr {
		if isBlockInput(e) {
			return nil
		}
		return e.Args
	})
	return slices.DeleteFunc(reached, func(e *formula.Expr) bool { return !isBlockInput(e) })
}
