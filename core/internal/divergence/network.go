package divergence

import (
	"context"
	"unsafe"

	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/tile"
)

// Tensor is one run of a program on contiguous memory.
type Tensor struct {
	Params []float64
	Length int
	// Data holds where the program's arrays and outputs start, leaving out the
	// samples and the total.
	Data []unsafe.Pointer
}

// RunEach runs a plan on each tensor of a network, and returns the sum of its
// totals. Each tensor gets its own noise, by a step in the last parameter.
func RunEach(ctx context.Context, plan *tile.Plan, itemSize, samples int, tensors []Tensor) (float64, error) {
	program := plan.Program()
	var memory struct {
		total                  float64
		column, empty, one, by [2]int
	}
	memory.empty, memory.one, memory.by = [2]int{samples, 0}, [2]int{1, 1}, [2]int{itemSize, itemSize}
	operands := make([]tile.Array, 0, len(program.Arrays)+len(program.Outputs))
	var params []float64
	sum := 0.0
	for k, tensor := range tensors {
		memory.column, operands = [2]int{tensor.Length, 1}, operands[:0]
		data := tensor.Data
		for _, exprs := range [][]expr{program.Arrays, program.Outputs} {
			for _, e := range exprs {
				a := tile.Array{ItemSize: itemSize, Shape: memory.column[:], Strides: memory.by[:]}
				switch e.Axes {
				case formula.Fixed:
					a.Data, a.ItemSize, a.Shape = unsafe.Pointer(&memory.total), 8, memory.one[:]
				case formula.Cols:
					a.Shape = memory.empty[:]
				default:
					a.Data, data = data[0], data[1:]
				}
				operands = append(operands, a)
			}
		}
		params = append(params[:0], tensor.Params...)
		params[len(params)-1] += float64(k)
		if err := plan.Run(ctx, params, operands...); err != nil {
			return 0, err
		}
		sum += memory.total
	}
	return sum, nil
}
