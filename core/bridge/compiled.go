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

// RunCompiled evaluates a program for code that XLA has compiled, which may have
// no float64 and cannot catch an error. A parameter outside its domain makes all
// outputs NaN.
//
// The frame holds contiguous arrays: the request, the bytes of its parameters, int32
// positions among those, arrays whose floats go to those positions in turn, the
// program's arrays and its outputs.
func RunCompiled(frame int64) (_ bool, err error) {
	defer fault.Recover(&err)
	s := readFrame(frame)
	defer s.release()
	arrays := s.arrays
	o := handlerOf(elements[byte](arrays[0])).(compilable).compiled()
	s.resize(arrays[1].Count() / 8)
	params, operands := s.numbers, arrays[3:]
	copy(unsafe.Slice((*byte)(s.vector().Data), 8*len(params)), elements[byte](arrays[1]))
	for positions := elements[int32](arrays[2]); len(positions) > 0; operands = operands[1:] {
		count := operands[0].Count()
		for k, position := range positions[:count] {
			entry := tile.Array{Data: unsafe.Add(operands[0].Data, k*operands[0].ItemSize), ItemSize: operands[0].ItemSize}
			params[position] = entry.First()
		}
		positions = positions[count:]
	}
	err = o.runInParts(context.Background(), params, operands)
	if host.IsInternal(err) || host.IsTypeError(err) {
		return false, err
	}
	if err != nil {
		for _, output := range operands[o.inputs:] {
			eachEntry(output, func(entry *tile.Array) { entry.SetFirst(math.NaN()) })
		}
	}
	return true, nil
}
