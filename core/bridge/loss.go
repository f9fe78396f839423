package bridge

import (
	"encoding/json"
	"unsafe"

	"github.com/mercer-ml/mercer/core/bridge/host"
	"github.com/mercer-ml/mercer/core/internal/divergence"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/norm"
	"github.com/mercer-ml/mercer/core/internal/tile"
)

// NormForward returns the weighted total of a norm's losses. The frame holds x,
// y, the state and, if they are wanted, where the losses go.
func NormForward(frame int64, ord float64, relative bool, reduced int64, weight float64) (_ float64, err error) {
	defer fault.Recover(&err)
	var arrays [4]tile.Array
	readFrame(frame, arrays[:0])
	call := normCall(arrays[:], ord, relative, reduced, weight)
	return call.Forward(host.Context(), arrays[3])
}

// NormBackward follows NormForward. The frame holds x, y, the state, the
// cotangent and where the gradients go. One that is not wanted is given as bytes.
func NormBackward(frame int64, ord float64, relative bool, reduced int64, weight float64) (_ bool, err error) {
	defer fault.Recover(&err)
	var arrays [6]tile.Array
	for k, a := range readFrame(frame, arrays[:0]) {
		if a.ItemSize == 1 {
			arrays[k] = tile.Array{}
		}
	}
	call := normCall(arrays[:], ord, relative, reduced, weight)
	return true, call.Backward(host.Context(), arrays[3], arrays[4], arrays[5])
}

func normCall(arrays []tile.Array, ord float64, relative bool, reduced int64, weight float64) norm.Call {
	return norm.Call{
		Norm: norm.Norm{Ord: ord, Relative: relative}, Reduced: uint64(reduced), Weight: weight,
		X: arrays[0], Y: arrays[1], State: arrays[2],
	}
}

// NormSteps returns, by name, the programs from which a host can build a norm.
func NormSteps(ord float64, relative bool) (_ string, err error) {
	defer fault.Recover(&err)
	return encode(norm.Norm{Ord: ord, Relative: relative}.Steps())
}

// DivergenceProgram returns the program of a divergence.Spec, given as JSON. It
// serves any α that is 0, 1 or between them as the given one is.
func DivergenceProgram(spec string, alpha float64) (_ string, err error) {
	defer fault.Recover(&err)
	var s divergence.Spec
	if err := json.Unmarshal([]byte(spec), &s); err != nil {
		return "", err
	}
	s.Measure = s.Measure.At(alpha)
	return encode(s.Program())
}

// RunEach runs a program on each tensor of a network, and returns the sum of
// its totals. The frame holds the program, a row of float64 parameters for each
// tensor, and a row of words for each: its length, and its operands' addresses.
func RunEach(frame int64, count, itemSize, samples int) (_ float64, err error) {
	defer fault.Recover(&err)
	var arrays [3]tile.Array
	readFrame(frame, arrays[:0])
	plan, err := planOf(arrays[0])
	if err != nil {
		return 0, err
	}
	params, words := elements[float64](arrays[1]), elements[int](arrays[2])
	paramsEach, wordsEach := len(params)/count, len(words)/count
	tensors, data := make([]divergence.Tensor, count), make([]unsafe.Pointer, 0, len(words))
	for k := range tensors {
		row, first := words[k*wordsEach:][:wordsEach], len(data)
		for _, address := range row[1:] {
			data = append(data, pointer(address))
		}
		tensors[k] = divergence.Tensor{Params: params[k*paramsEach:][:paramsEach], Length: row[0], Data: data[first:]}
	}
	return divergence.RunEach(host.Context(), plan, itemSize, samples, tensors)
}
