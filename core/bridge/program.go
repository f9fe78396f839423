package bridge

import (
	"context"
	"slices"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// An operator is a program or a loss that is ready to run. Its request comes with
// the parameters as float64, the input arrays, and then the outputs. A first output
// of totals may come in parts, of either precision.
type operator struct {
	run func(ctx context.Context, params []float64, operands ...tile.Array) error
	// inputs counts the input arrays.
	inputs int
	// totals is the width of a first output that run needs as one float64 vector, or else 0.
	totals int
}

func (o *operator) serve(ctx context.Context, arrays []tile.Array) string {
	fault.Check(o.runInParts(ctx, elements[float64](arrays[0]), arrays[1:]))
	return ""
}

// runInParts does as run, and hands the totals out to the first outputs.
func (o *operator) runInParts(ctx context.Context, params []float64, operands []tile.Array) error {
	if o.totals == 0 {
		return o.run(ctx, params, operands...)
	}
	outputs, parts := operands[o.inputs:], 0
	for left := o.totals; left > 0; parts++ {
		left -= outputs[parts].Count()
	}
	s := newScratch(o.totals)
	defer s.release()
	s.arrays = append(append(append(s.arrays, operands[:o.inputs]...), s.vector()), outputs[parts:]...)
	err, totals := o.run(ctx, params, s.arrays...), s.numbers
	for _, part := range outputs[:parts] {
		setEntries(part, totals[:part.Count()])
		totals = totals[part.Count():]
	}
	return err
}

func init() {
	register("program", func(body string) handler {
		program := fromJSON[*formula.Program](body)
		runner, operands := tile.NewRunner(program), slices.Concat(program.Arrays, program.Outputs)
		o := &operator{inputs: len(program.Arrays), run: func(ctx context.Context, params []float64, arrays ...tile.Array) error {
			// A vector of points is a column. PyTorch would take longer to reshape it than a small call takes.
			for k, a := range arrays {
				if len(a.Shape) == 1 && k < len(operands) && (operands[k].Axes == formula.Rows || operands[k].Axes == formula.Cols) {
					layout := []int{a.Shape[0], 1, a.Strides[0], a.ItemSize}
					arrays[k].Shape, arrays[k].Strides = layout[:2], layout[2:]
				}
			}
			return runner.Run(ctx, params, arrays...)
		}}
		if output := program.Outputs[0]; output.Axes == formula.Fixed {
			o.totals = output.Width
		}
		return o
	})

	// The reverse-mode derivative of a program, by the inputs at some positions.
	type gradient struct {
		Program        *formula.Program
		Params, Arrays []int
	}
	registerJSON("program.gradient", func(_ context.Context, g gradient, _ []tile.Array) any {
		return g.Program.Gradient(g.Params, g.Arrays)
	})

	// The squared distances between points of some width. Any weights are its parameter.
	type distance struct {
		Width    int
		Weighted bool
	}
	registerJSON("program.distance", func(_ context.Context, d distance, _ []tile.Array) any {
		g := formula.NewGraph()
		x, y := g.Input(formula.Rows, d.Width), g.Input(formula.Cols, d.Width)
		if !d.Weighted {
			return formula.NewProgram(nil, []*formula.Expr{x, y}, formula.SqDist(x, y, nil))
		}
		w := g.Input(formula.Fixed, d.Width)
		return formula.NewProgram([]formula.Param{{Input: w}}, []*formula.Expr{x, y}, formula.SqDist(x, y, w))
	})

	// A program of pairs, with the sum or the maximum of each row as its output.
	type reduced struct {
		Program  *formula.Program
		Greatest bool
	}
	registerJSON("program.reduced", func(_ context.Context, r reduced, _ []tile.Array) any {
		pairs := r.Program.Outputs[0]
		if r.Program.Outputs[0] = pairs.Sum(formula.Cols); r.Greatest {
			r.Program.Outputs[0] = pairs.Greatest(formula.Cols)
		}
		return r.Program
	})
}
