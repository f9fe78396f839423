package bridge

import (
	"encoding/json"

	"github.com/mercer-ml/mercer/core/bridge/host"
	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/cache"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// Run evaluates a program. The frame holds the program, its parameters as
// float64, its arrays and then its outputs.
func Run(frame int64) (_ bool, err error) {
	defer fault.Recover(&err)
	var few [8]tile.Array
	arrays := readFrame(frame, few[:0])
	plan, err := planOf(arrays[0])
	if err != nil {
		return false, err
	}
	return true, plan.Run(host.Context(), elements[float64](arrays[1]), arrays[2:]...)
}

// Gradient returns the reverse-mode derivative of the program in the frame.
// wanted is a JSON pair of lists: the positions of parameters and of arrays.
func Gradient(frame int64, wanted string) (_ string, err error) {
	defer fault.Recover(&err)
	// Differentiating adds to a graph, so it cannot use the cached one.
	program, err := decodeProgram(readFrame(frame, nil)[0])
	if err != nil {
		return "", err
	}
	var positions [2][]int
	if err := json.Unmarshal([]byte(wanted), &positions); err != nil {
		return "", err
	}
	return encode(program.Gradient(positions[0], positions[1]))
}

// Jacobian returns the program in the frame, with its derivatives as further
// outputs. directions is a JSON list of formula.Direction.
func Jacobian(frame int64, directions string) (_ string, err error) {
	defer fault.Recover(&err)
	var decoded []formula.Direction
	fault.Check(json.Unmarshal([]byte(directions), &decoded))
	return encode(fault.Must(decodeProgram(readFrame(frame, nil)[0])).Jacobian(decoded))
}

// Function returns the program of a function that a program calls, or of one
// of its derivatives.
func Function(function string, arity int) (_ string, err error) {
	defer fault.Recover(&err)
	var f formula.Function
	if err := json.Unmarshal([]byte(function), &f); err != nil {
		return "", err
	}
	return encode(f.Program(arity))
}

func encode(value any) (string, error) {
	text, err := json.Marshal(value)
	return string(text), err
}

// token is the hash that stands for a program's text in the cache.
type token [16]byte

func decodeProgram(blob tile.Array) (*formula.Program, error) {
	program := new(formula.Program)
	return program, program.UnmarshalJSON(elements[byte](blob)[len(token{}):])
}

// plansBytes bounds the text of the cached programs, which take about 20 times as much.
const plansBytes = 1 << 20

var plans cache.Cache[token, runner]

// planOf prepares a program or a routine that is given as a token and its JSON.
func planOf(blob tile.Array) (*runner, error) {
	key := token(elements[byte](blob))
	if plan := plans.Get(key); plan != nil {
		return plan, nil
	}
	plan, err := newRunner(blob)
	if err != nil {
		return nil, err
	}
	// One huge program must not evict its own gradient on every call.
	plans.Put(key, plan, min(blob.Shape[0], plansBytes/32), plansBytes)
	return plan, nil
}
