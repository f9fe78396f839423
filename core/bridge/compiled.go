package bridge

import (
	"context"
	"math"
	"unsafe"

	"github.com/mercer-ml/mercer/core/bridge/host"
	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/fault"
)

// compilable is an operator, or a handler that embeds one.
type compilable interface{ compiled() *operator }

func (o *operator) compiled() *operator { return o }

// RunCompiled evaluates a program for code that a framework has compiled, which
// may have no float64 and cannot catch an error.
//
// The frame holds contiguous arrays: the request, the bytes of its parameters,
// int32 positions among those, if there are any a float for each of them,
// the program's arrays and its outputs. A parameter outside its domain makes all
// outputs NaN.
func RunCompiled(frame int64) (_ bool, err error) {
	defer fault.Recover(&err)
	var few [12]tile.Array
	arrays := readFrame(frame, few[:0])
	o := handlerOf(elements[byte](arrays[0])).(compilable).compiled()
	params := make([]float64, len(elements[byte](arrays[1]))/8)
	copy(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(params))), 8*len(params)), elements[byte](arrays[1]))
	positions, operands := elements[int32](arrays[2]), arrays[3:]
	if len(positions) > 0 {
		scatter(params, positions, operands[0])
		operands = operands[1:]
	}
	outputs := operands[o.inputs:]
	// Only a first output is ever Fixed, and the runner writes that as float64.
	first, totals := outputs[0], []float64(nil)
	if o.totals > 0 && first.ItemSize == 4 {
		totals = make([]float64, o.totals)
		outputs[0] = tile.Matrix(totals, 1, len(totals), len(totals))
	}
	err = o.run(context.Background(), params, operands...)
	outputs[0] = first
	for k, total := range totals {
		elements[float32](first)[k] = float32(total)
	}
	if host.IsInternal(err) || host.IsTypeError(err) {
		return false, err
	}
	if err != nil {
		for _, output := range outputs {
			spoil(output)
		}
	}
	return true, nil
}

// scatter copies floats of either precision to their positions in dst.
func scatter(dst []float64, positions []int32, a tile.Array) {
	for k, position := range positions {
		if a.ItemSize == 8 {
			dst[position] = elements[float64](a)[k]
		} else {
			dst[position] = float64(elements[float32](a)[k])
		}
	}
}

// spoil fills floats of either precision with NaN, which is what all bits set mean.
func spoil(a tile.Array) {
	bytes := unsafe.Slice((*byte)(a.Data), len(elements[byte](a))*a.ItemSize)
	for k := range bytes {
		bytes[k] = math.MaxUint8
	}
}
