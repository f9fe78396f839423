package structure

import "slices"

// Instruction is an Operation of a Tape. Values are numbered: first the inputs, and
// then the result of each instruction.
type Instruction struct {
	Operation
	Args []int `json:"args"`
	// Dead are the values that nothing needs afterwards.
	Dead []int `json:"dead"`
}

// program is a list of steps from some inputs to some outputs.
type program struct {
	inputs  []Operation
	Steps   []Instruction `json:"steps"`
	Outputs []int         `json:"outputs"`
}

// trace is the Backend that records. The data of an Array is its value's number.
type trace struct {
	steps []Instruction
	memo  map[traceKey]int
}

type traceKey struct {
	Operation
	a, b any
}

// opInput stands for an input while tracing, since inputs and steps come in any order.
const opInput Primitive = "input"

func (t *trace) input(rows, cols int) Array {
	t.steps = append(t.steps, Instruction{Operation: Operation{Op: opInput, Rows: rows, Cols: cols}})
	return Array{rows, cols, len(t.steps) - 1}
}

// Apply implements Backend. It records each distinct step once.
func (t *trace) Apply(step Operation, args []Array) (any, bool) {
	if same, ok := t.shortcut(step, args); ok {
		return same, true
	}
	key, numbers := traceKey{Operation: step}, []int{}
	for _, arg := range args {
		key.a, key.b = key.b, arg.Data
		numbers = append(numbers, arg.Data.(int))
	}
	if _, ok := t.memo[key]; !ok {
		t.memo[key] = len(t.steps)
		t.steps = append(t.steps, Instruction{Operation: step, Args: numbers})
	}
	return t.memo[key], true
}

// undoes maps an operation to the one that it is the inverse of.
var undoes = map[Primitive]Primitive{opTranspose: opTranspose, opToVector: opFromVector, opToNumber: opFromNumber}

// shortcut returns an earlier value if a step has no effect, as in (aᵀ)ᵀ or 1·a.
func (t *trace) shortcut(step Operation, args []Array) (any, bool) {
	source := func(k int) Instruction { return t.steps[args[k].Data.(int)] }
	switch {
	case len(args) == 1 && source(0).Op == undoes[step.Op]:
		return source(0).Args[0], true
	case step.Op == opTranspose && step.Rows == 1 && step.Cols == 1:
		return args[0].Data, true
	case step.Op == opMultiply:
		for k, other := range []Array{args[1], args[0]} {
			factor := source(k)
			if factor.Op == opTranspose {
				factor = t.steps[factor.Args[0]]
			}
			if factor.Op == opFull && factor.Number == 1 && other.Rows == step.Rows && other.Cols == step.Cols {
				return other.Data, true
			}
		}
	}
	return nil, false
}

// finish returns the steps that can fail or that the outputs need.
func (t *trace) finish(outputs []Array) program {
	p := program{Steps: []Instruction{}}
	needed := make([]bool, len(t.steps))
	for _, output := range outputs {
		p.Outputs = append(p.Outputs, output.Data.(int))
		needed[output.Data.(int)] = true
	}
	for k, step := range slices.Backward(t.steps) {
		if needed[k] || step.Fault != "" {
			needed[k], t.steps[k].Dead = true, []int{}
			for _, arg := range step.Args {
				if !needed[arg] && t.steps[arg].Op != opInput {
					t.steps[k].Dead = append(t.steps[k].Dead, arg)
				}
				needed[arg] = true
			}
		}
	}

	numbers := make([]int, len(t.steps))
	renumber := func(values []int) {
		for k, value := range values {
			values[k] = numbers[value]
		}
	}
	for k, step := range t.steps {
		if step.Op == opInput {
			numbers[k], p.inputs = len(p.inputs), append(p.inputs, step.Operation)
		}
	}
	for k, step := range t.steps {
		if step.Op != opInput && needed[k] {
			renumber(step.Args)
			renumber(step.Dead)
			numbers[k], p.Steps = len(p.inputs)+len(p.Steps), append(p.Steps, step)
		}
	}
	renumber(p.Outputs)
	return p
}
