package evaluate

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/lower"
)

// Callable is an object that Go can evaluate.
type Callable interface {
	algebra.Object
	// Call returns a row for each point, or for each pair of a Paired call, or
	// the matrix of a Pairwise one. It must not change its arguments.
	Call(ctx context.Context, call *lower.Call, at []*mat.Dense) (mat.Matrix, error)
}

// run is one pass over a plan.
type run struct {
	ctx  context.Context
	tree *Tree
	*compiled
	registers []tile.Array
}

var probe = tile.Column([]float64{0})

func (p Pair) request(job lower.Job) lower.Request {
	return lower.Request{Job: job, X: p.X.Shape[1], Y: p.Y.Shape[1], Same: p.Same, Apart: p.Apart}
}

// start runs all steps but that of Result.Array, which the caller may want in
// memory of its own, or only the gradient of.
func (t *Tree) start(ctx context.Context, request lower.Request, p Pair, v tile.Array) run {
	var corrected map[string]int
	for {
		r := run{ctx, t, t.compile(request), nil}
		r.registers = append(make([]tile.Array, 0, lower.Given+len(r.Steps)), p.X, p.Y, v, probe)
		found := r.steps(corrected)
		if found == nil {
			fault.Check(r.Err)
			return r
		}
		maps.Copy(found, corrected)
		corrected = found
		widths := map[string]int{}
		if seen := t.widths.Load(); seen != nil {
			maps.Copy(widths, *seen)
		}
		maps.Copy(widths, found)
		t.widths.Store(&widths)
	}
}

// steps returns the true widths of the calls that were guessed wrongly. No
// guess may be wrong again once it has been corrected.
func (r *run) steps(corrected map[string]int) (found map[string]int) {
	spoilt := map[int]bool{}
	for k, step := range r.Steps {
		var output tile.Array
		switch call := step.Call; {
		case slices.ContainsFunc(step.Inputs, func(register int) bool { return spoilt[register] }):
			spoilt[lower.Given+k] = true
		case call != nil:
			if output = r.call(step); call.Method != lower.Points || output.Shape[1] == call.Width {
				break
			}
			if call.Guess == "" || corrected[call.Guess] != 0 {
				fault.Raisef("%v must return %d values for each point, got %d", r.object(call), call.Width, output.Shape[1])
			}
			if spoilt[lower.Given+k] = true; found == nil {
				found = map[string]int{}
			}
			found[call.Guess] = output.Shape[1]
		case lower.Given+k != r.Result.Array:
			output = r.program(k, allocate(r.outputShape(k)))
		}
		r.registers = append(r.registers, output)
	}
	return found
}

func (r *run) object(call *lower.Call) algebra.Object {
	return r.tree.nodes[call.Slot.Node].Args[call.Slot.Arg].Object
}

func (r *run) call(step lower.Step) tile.Array {
	var at []*mat.Dense
	for _, register := range step.Inputs {
		at = append(at, denseOf(r.registers[register]))
	}
	object := r.object(step.Call)
	var result mat.Matrix
	if slot := step.Call.Slot; r.tree.nodes[slot.Node].Spec(slot.Arg).Exact {
		result = r.callOnce(object, step.Call, at[0])
	} else {
		result = fault.Must(object.(Callable).Call(r.ctx, step.Call, at))
	}
	output := View(fmt.Sprint("the result of ", object), result)
	if step.Call.Swapped {
		return output.T()
	}
	return output
}

func (r *run) outputShape(k int) (rows, cols int) {
	step := &r.Steps[k]
	for i, array := range step.Program.Arrays {
		if points := r.registers[step.Inputs[i]].Shape[0]; array.Axes == formula.Cols {
			cols = max(cols, points)
		} else {
			rows = max(rows, points)
		}
	}
	if output := step.Program.Outputs[0]; output.Axes != formula.Pairs {
		cols = output.Width
	}
	return rows, cols
}

// operands returns the parameters and the arrays of step k.
func (r *run) operands(k int) (params []float64, arrays []tile.Array) {
	step := &r.Steps[k]
	for _, slot := range step.Params {
		params = append(params, r.tree.values[slot]...)
	}
	arrays = make([]tile.Array, 0, len(step.Inputs)+1)
	for _, register := range step.Inputs {
		arrays = append(arrays, r.registers[register])
	}
	return params, arrays
}

func (r *run) program(k int, output tile.Array) tile.Array {
	params, arrays := r.operands(k)
	fault.Check(r.programs[k].Run(r.ctx, params, append(arrays, output)...))
	return output
}

// fill computes Result.Array in output.
func (r *run) fill(output tile.Array) tile.Array {
	return r.program(r.Result.Array-lower.Given, output)
}

func (r *run) array() *mat.Dense {
	return denseOf(r.fill(allocate(r.outputShape(r.Result.Array - lower.Given))))
}
