package bridge

import (
	"bytes"
	"context"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// runner is a program or a routine that is ready to run.
type runner struct {
	plan    *tile.Plan
	routine routine
	// arrays counts the operands that are inputs, and fixed is the width of a
	// first output that must be float64.
	arrays, fixed int
}

// newRunner tells a routine by its first field.
func newRunner(blob tile.Array) (*runner, error) {
	if text := elements[byte](blob)[len(token{}):]; bytes.HasPrefix(text, []byte(`{"Total"`)) {
		routine, err := decodeRoutine(text)
		return &runner{routine: routine, arrays: routine.arrays()}, err
	}
	program, err := decodeProgram(blob)
	if err != nil {
		return nil, err
	}
	r := &runner{plan: tile.NewPlan(program), arrays: len(program.Arrays)}
	if output := program.Outputs[0]; output.Axes == formula.Fixed {
		r.fixed = output.Width
	}
	return r, nil
}

// Run takes the arrays, and then where the outputs go.
func (r *runner) Run(ctx context.Context, params []float64, operands ...tile.Array) error {
	if r.plan != nil {
		return r.plan.Run(ctx, params, operands...)
	}
	return r.routine.run(ctx, params, operands)
}
