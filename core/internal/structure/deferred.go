package structure

import (
	"context"
	"slices"
)

// deferFrom is the number of rows from which compiling an Executable is worth its cost.
const deferFrom = 2048

// NewEngine returns an Engine for wrapped arrays with up to so many rows. Its
// results must be forced before they are unwrapped.
func NewEngine(rows int) *Engine {
	if rows < deferFrom {
		return &Engine{Backend: eager{}}
	}
	return &Engine{Backend: newDeferred()}
}

// deferred is the Backend that records steps on wrapped arrays, until they are forced.
type deferred struct {
	trace
	inputs []*grid
	arrays []Array
}

func newDeferred() *deferred { return &deferred{trace: trace{memo: map[traceKey]int{}}} }

// Apply implements Backend.
func (d *deferred) Apply(step Operation, args []Array) (any, bool) {
	traced := slices.Clone(args)
	for k, arg := range args {
		if g, ok := arg.Data.(*grid); ok {
			if !slices.Contains(d.inputs, g) {
				d.inputs, d.arrays = append(d.inputs, g), append(d.arrays, d.input(arg.Rows, arg.Cols))
			}
			traced[k] = d.arrays[slices.Index(d.inputs, g)]
		}
	}
	return d.trace.Apply(step, traced)
}

// Force computes deferred arrays in place, and skips absent ones. Call it once, at the end of an attempt.
func (e *Engine) Force(arrays ...*Array) {
	d, ok := e.Backend.(*deferred)
	if !ok || e.err != nil {
		return
	}
	var outputs []Array
	for _, array := range arrays {
		if _, traced := array.Data.(int); traced && !slices.Contains(outputs, *array) {
			outputs = append(outputs, *array)
		}
	}
	executable, results := compile(d.finish(outputs)), make([]*grid, len(outputs))
	if e.err = executable.run(context.Background(), d.inputs, results); e.err != nil {
		return
	}
	for _, array := range arrays {
		if k := slices.Index(outputs, *array); k >= 0 {
			array.Data = results[k]
		}
	}
}
