package algo

import "github.com/mercer-ml/mercer/core/internal/simd/gen/ir"

// step is one kind of step in a chain: the next value from the current one.
type step struct {
	operands int
	formula  func(current vec, in operands) vec
	// loads marks the step whose result is its operand.
	loads bool
}

// chainSteps follows the order of simd's ChainStep constants, but for StepStore, which is last.
func chainSteps(f *ir.Func, times func(a, b vec) vec) []step {
	return []step{
		{1, func(_ vec, in operands) vec { return in(0) }, true},
		{1, func(v vec, in operands) vec { return times(v, in(0)) }, false},
		{2, func(v vec, in operands) vec { return f.FMA(v, in(0), in(1)) }, false},
		{2, func(v vec, in operands) vec { return f.FMA(in(0), in(1), v) }, false},
		{1, func(v vec, in operands) vec { return f.Add(v, in(0)) }, false},
		{1, func(v vec, in operands) vec { return f.Sub(v, in(0)) }, false},
		{1, func(v vec, in operands) vec { return f.Sub(in(0), v) }, false},
		{0, func(v vec, _ operands) vec { return times(v, v) }, false},
		{1, func(v vec, in operands) vec { return f.Div(v, in(0)) }, false},
		{1, func(v vec, in operands) vec { return f.Div(in(0), v) }, false},
		{1, func(v vec, in operands) vec { return minimum(f, v, in(0)) }, false},
		{1, func(v vec, in operands) vec { return maximum(f, v, in(0)) }, false},
		{0, func(v vec, _ operands) vec { return abs(f, v) }, false},
		{0, func(v vec, _ operands) vec { return f.Round(v) }, false},
		{0, func(v vec, _ operands) vec { return f.Sqrt(v) }, false},
		{3, func(v vec, in operands) vec { return f.Select(f.Less(v, in(0)), in(1), in(2)) }, false},
	}
}

// chain interprets its steps once for each block, which stays in registers.
func chain(f *ir.Func) {
	dst, at, left := f.Base("dst"), f.Arg("from"), f.Len("dst")
	block := func(vectors int, part ir.Part) {
		b := chainBlock{f, f.Zeros(vectors), part, at, f.Copy(ir.N(0))}
		b.run()
		f.Store(ir.At(dst), b.current, part)
		advance(f, vectors*f.Lanes, dst, at)
	}
	most := f.Chains
	if f.Lanes == 1 {
		most = 8
	}
	f.Consume(left, most*f.Lanes, func() { block(most, nil) })
	sweep(f, left, min(4, f.Chains), block)
}

type chainBlock struct {
	*ir.Func
	current vec
	part    ir.Part
	// at is the block's place in the operands, and next that of the next word of code.
	at, next ir.Int
}

func (b chainBlock) word() ir.Int {
	word := b.Word("code", b.next)
	advance(b.Func, 1, b.next)
	return word
}

func (b chainBlock) run() {
	steps := chainSteps(b.Func, multiplier(b.Func))
	b.While(b.next, "<", b.Len("code"), func() {
		dispatch(b.Func, b.word(), 0, len(steps)+1, func(k int) {
			if k < len(steps) {
				b.take(steps[k], nil)
			} else {
				b.Store(ir.At(b.Plus(b.BaseOf("slots", b.word()), b.at)), b.current, b.part)
			}
		})
	})
}

// take opens the step's next operand, with a copy of the step for one that is broadcast.
func (b chainBlock) take(s step, opened []func(vector int) vec) {
	if len(opened) == s.operands {
		for i := range b.current {
			b.Assign(b.current[i], s.formula(b.current.One(i), func(k int) vec { return opened[k](i) })[0])
		}
		return
	}
	slot := b.word()
	source := b.BaseOf("slots", slot)
	b.IfElse(b.LenOf("slots", slot), "==", ir.N(1), func() {
		load := func(int) vec { return b.Broadcast(ir.At(source)) }
		if !s.loads && s.operands <= byRegisters(b.Func, 3, 2) {
			// A load for each vector would take longer than the arithmetic.
			loaded := load(0)
			load = func(int) vec { return loaded }
		}
		b.take(s, append(opened, load))
	}, func() {
		b.Advance(source, b.at)
		b.take(s, append(opened, func(i int) vec { return b.Load(ir.At(source).Plus(i*b.Lanes), 1, b.part) }))
	})
}

// dispatch runs the case for a number from first up to end, by bisection.
func dispatch(f *ir.Func, number ir.Int, first, end int, run func(k int)) {
	if end-first == 1 {
		run(first)
		return
	}
	middle := (first + end) / 2
	f.IfElse(number, "<", ir.N(middle),
		func() { dispatch(f, number, first, middle, run) },
		func() { dispatch(f, number, middle, end, run) })
}
