package tile_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// runBatches runs a program on new inputs for each of 3 × 37 batches, both at once
// and one by one. The first batch has a NaN, unless its outputs are added to others'.
func runBatches(t *testing.T, p *problem, program *formula.Program, sharedCols bool) (together, apart [][]float64) {
	const outer, inner = 3, 37
	isShared := func(e expr) bool { return e.Axes == formula.Fixed || sharedCols && e.Axes == formula.Cols }
	inputs := make([][]float64, len(program.Arrays))
	apart = make([][]float64, len(program.Outputs))
	for batch := range outer * inner {
		for k, e := range program.Arrays {
			if batch == 0 || !isShared(e) {
				p.inputs[e] = p.random(e)
				if batch == 0 && k == 0 && !sharedCols {
					p.inputs[e][0] = math.NaN()
				}
				if k == 1 && program.Symmetric {
					p.inputs[e] = p.inputs[program.Arrays[0]]
				}
				inputs[k] = append(inputs[k], p.inputs[e]...)
			}
		}
		for k, result := range run[float64](t, p, program) {
			if batch > 0 && isShared(program.Outputs[k]) {
				floats.Add(apart[k], result)
			} else {
				apart[k] = append(apart[k], result...)
			}
		}
	}

	var params []float64
	for _, param := range program.Params {
		params = append(params, p.inputs[param.Input]...)
	}
	for _, like := range apart {
		together = append(together, make([]float64, len(like)))
	}
	var operands []tile.Array
	for k, e := range slices.Concat(program.Arrays, program.Outputs) {
		rows, cols := p.extent(e.Axes)
		shape := []int{outer, inner, rows * cols, e.Width}
		if e.Axes == formula.Pairs {
			shape[2], shape[3] = rows, cols
		}
		if isShared(e) {
			shape = shape[2:]
		}
		operands = append(operands, batched(slices.Concat(inputs, together)[k], shape...))
	}
	require.NoError(t, tile.NewRunner(program).Run(t.Context(), params, operands...))
	return together, apart
}

func assertBatchesAgree(t *testing.T, p *problem, sharedCols bool) {
	gradient, _ := p.gradient()
	for _, program := range []*formula.Program{p.program, gradient} {
		together, apart := runBatches(t, p, program, sharedCols)
		for k := range apart {
			assert.True(t, floats.EqualFunc(together[k], apart[k], func(a, b float64) bool {
				return math.Abs(a-b) <= 1e-11*(1+math.Abs(b)) || math.IsNaN(a) && math.IsNaN(b)
			}), "output %d of %d", k, len(apart))
		}
	}
}

func TestSmallBatchesAgreeWithSingleCalls(t *testing.T) {
	for name, build := range formulas {
		for k, shape := range [][3]int{{1, 1, 2}, {5, 3, 3}, {1, 9, 1}, {45, 27, 1}, {3, 2, 2}, {6, 1, 2}} {
			if isSampled(name, k) {
				t.Run(fmt.Sprint(name, shape), func(t *testing.T) {
					assertBatchesAgree(t, newProblem(build, shape[0], shape[1], shape[2]), k >= 4)
				})
			}
		}
	}
}

func TestSmallSymmetricBatchesAgreeWithSingleCalls(t *testing.T) {
	for _, name := range []string{"weighted", "features"} {
		p := newProblem(formulas[name], 11, 11, 2)
		p.program.Symmetric = true
		assertBatchesAgree(t, p, false)
	}
}
