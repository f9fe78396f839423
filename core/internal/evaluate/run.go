package evaluate

import (
	"context"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/lower"
)

// run is one pass over a plan.
type run struct {
	ctx  context.Context
	tree *Tree
	*compiled
	registers []tile.Array
}

// probe is the value of the register lower.Probe.
var probe = tile.Column([]float64{0})

func (p Pair) request(job lower.Job) lower.Request {
	return lower.Request{Job: job, X: p.X.Shape[1], Y: p.Y.Shape[1], Same: p.Same}
}

// start runs all steps but that of Result.Array, which the caller may want in
// memory of its own, or only the gradient of.
func (t *Tree) start(ctx context.Context, request lower.Request, p Pair, v tile.Array) run {
	var observed []lower.Observation
	for {
		r := run{ctx, t, t.compile(request, observed...), nil}
		if observed != nil {
			t.widths.Store(&r.Widths)
		}
		r.registers = append(make([]tile.Array, 0, lower.Given+len(r.Steps)), p.X, p.Y, v, probe)
		if r.steps() {
			return r
		}
		for k, output := range r.registers[lower.Given:] {
			if call := r.Steps[k].Call; call != nil && call.Method == lower.Points {
				observed = append(observed, lower.Observation{Key: call.Key, Width: output.Shape[1], Name: fmt.Sprint(r.object(call))})
			}
		}
	}
}

// steps carries out the plan, and reports whether its expectations were met.
func (r *run) steps() bool {
	for k, step := range r.Steps {
		var output tile.Array
		switch {
		case step.Expect != nil:
			if !slices.EqualFunc(step.Inputs, step.Expect, func(input, width int) bool { return r.registers[input].Shape[1] == width }) {
				return false
			}
		case step.Call != nil:
			output = r.call(step.Call, r.arguments(step))
		case lower.Given+k != r.Result.Array:
			output = r.program(k, allocate(r.outputShape(k)))
		}
		if step.Complaint != "" {
			for _, offence := range denseOf(output).RawMatrix().Data {
				if offence != 0 {
					fault.Raisef("%s, got %v", step.Complaint, offence)
				}
			}
		}
		r.registers = append(r.registers, output)
	}
	return true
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
