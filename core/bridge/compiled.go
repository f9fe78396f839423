package bridge

import (
	"context"
	"encoding/binary"
	"math"
	"slices"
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
// The frame holds contiguous arrays: a header of bytes, arrays of floats that go among the
// parameters, the program's arrays and its outputs. Under vmap, all have the same number of
// leading axes more, and each member of that batch is a call of its own.
func RunCompiled(frame int64) (_ bool, err error) {
	defer fault.Recover(&err)
	whole := readFrame(frame)
	defer whole.release()
	axes := len(whole.arrays[0].Shape) - 1
	if axes == 0 {
		return true, runMember(whole)
	}
	last := whole.arrays[len(whole.arrays)-1]
	batch := tile.Array{Shape: last.Shape[:axes]}
	member := newScratch(0)
	defer member.release()
	for index := 0; index < batch.Count() && err == nil; index++ {
		member.arrays = member.arrays[:0]
		for _, array := range whole.arrays {
			member.arrays = append(member.arrays, memberOf(array, batch.Shape, index))
		}
		err = runMember(member)
	}
	return true, err
}

// memberOf drops the leading axes of an array, which broadcast to batch.
func memberOf(a tile.Array, batch []int, index int) tile.Array {
	for axis, size := range slices.Backward(batch) {
		a.Data = unsafe.Add(a.Data, index%size%a.Shape[axis]*a.Strides[axis])
		index /= size
	}
	a.Shape, a.Strides = a.Shape[len(batch):], a.Strides[len(batch):]
	return a
}

// runMember runs one call. Its header has, as int64, the number of parameters and that of the
// floats that go among them. Then come those floats' positions, the parameters as float64, and
// the request. These share one array because XLA's time for a small call grows with its operands.
func runMember(s *scratch) error {
	header, operands := elements[byte](s.arrays[0]), s.arrays[1:]
	next := func() int {
		word := binary.NativeEndian.Uint64(header)
		header = header[8:]
		return int(word)
	}
	s.resize(next())
	floats, params := next(), s.numbers
	request := header[8*(floats+len(params)):]
	copy(unsafe.Slice((*byte)(s.vector().Data), 8*len(params)), header[8*floats:])
	for ; floats > 0; operands = operands[1:] {
		entry := operands[0]
		for k := range entry.Count() {
			entry.Data = unsafe.Add(operands[0].Data, k*entry.ItemSize)
			params[next()] = entry.First()
			floats--
		}
	}

	o := handlerOf(request).(compilable).compiled()
	err := o.runInParts(context.Background(), params, operands)
	if err == nil || host.IsInternal(err) || host.IsTypeError(err) {
		return err
	}
	for _, output := range operands[o.inputs:] {
		eachEntry(output, func(entry *tile.Array) { entry.SetFirst(math.NaN()) })
	}
	return nil
}
