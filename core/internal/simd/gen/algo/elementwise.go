package algo

import (
	"strings"

	"github.com/mercer-ml/mercer/core/internal/simd/gen/ir"
)

// operands loads the i-th operand. A formula calls it as late as it can, to
// spare registers.
type operands func(i int) vec

// elementwise makes the loop around a formula of the named operands.
func elementwise(name, names string, chains int, formula func(*ir.Func, operands) vec) Primitive {
	return Primitive{name, params("dst " + names + " []T"), chains, func(f *ir.Func) { eachElement(f, names, formula) }}
}

func eachElement(f *ir.Func, names string, formula func(*ir.Func, operands) vec) {
	var sources []ir.Ptr
	var steps []ir.Int
	for operand := range strings.FieldsSeq(names) {
		source, step := openOperand(f, operand)
		sources, steps = append(sources, source), append(steps, step)
	}
	dst := f.Base("dst")
	sweep(f, f.Len("dst"), f.Chains, func(vectors int, part ir.Part) {
		result := formula(f, func(i int) vec { return f.Load(ir.At(sources[i]), vectors, part) })
		f.Store(ir.At(dst), result, part)
		advance(f, vectors*f.Lanes, dst)
		for i, source := range sources {
			if vectors == f.Chains {
				f.Advance(source, steps[i])
			} else {
				advance(f, f.Lanes, source)
			}
		}
	})
}

// openOperand gives an operand's start and its step from block to block. One
// that is broadcast becomes a block of copies with no step, so that a single
// loop serves every mixture of operands.
func openOperand(f *ir.Func, name string) (source ir.Ptr, step ir.Int) {
	block := f.Chains * f.Lanes
	source, step = f.Base(name), f.Copy(ir.N(block))
	f.If(f.Len(name), "==", ir.N(1), func() {
		if block > 1 {
			value := f.Broadcast(ir.At(source))
			f.Set(source, f.Scratch(block))
			for i := 0; i < block; i += f.Lanes {
				f.Store(ir.At(source).Plus(i), value, nil)
			}
		}
		f.Set(step, ir.N(0))
	})
	return source, step
}

func unary(name string, chains int, formula func(*ir.Func, vec) vec) Primitive {
	return elementwise(name, "a", chains, func(f *ir.Func, in operands) vec { return formula(f, in(0)) })
}

func binary(name string, formula func(f *ir.Func, a, b vec) vec) Primitive {
	return elementwise(name, "a b", 4, func(f *ir.Func, in operands) vec { return formula(f, in(0), in(1)) })
}

func signBit(f *ir.Func) vec       { return f.Pattern(1 << (f.Bits - 1)) }
func signOf(f *ir.Func, a vec) vec { return f.And(a, signBit(f)) }
func neg(f *ir.Func, a vec) vec    { return f.Xor(a, signBit(f)) }
func abs(f *ir.Func, a vec) vec    { return f.And(a, f.Pattern(1<<(f.Bits-1)-1)) }

// product has the bits of Mul. Zen processors take several times as long over a
// multiplication that underflows, but not over a fused one.
func product(f *ir.Func, a, b vec) vec { return multiplier(f)(a, b) }

// multiplier is product, with its constant loaded once for many uses.
func multiplier(f *ir.Func) func(a, b vec) vec {
	if f.Lanes == 1 || f.Accumulating {
		return f.Mul
	}
	minusZero := signBit(f)
	return func(a, b vec) vec { return f.FMA(a, b, minusZero) }
}

func sign(f *ir.Func, a vec) vec {
	return f.Select(f.Less(f.Const(0), abs(f, a)), f.Or(signOf(f, a), f.Const(1)), a)
}

// minimum joins the bits of both orders, which keeps a NaN or a −0 from either.
func minimum(f *ir.Func, a, b vec) vec { return f.Or(f.AtMost(a, b), f.AtMost(b, a)) }

func maximum(f *ir.Func, a, b vec) vec { return neg(f, minimum(f, neg(f, a), neg(f, b))) }

// ifLess compares and chooses in one chain at a time, since masks have few registers.
func ifLess(f *ir.Func, a, b, then, otherwise vec) (out vec) {
	for i := range max(len(a), len(b)) {
		out = append(out, f.Select(f.Less(a.One(i), b.One(i)), then.One(i), otherwise.One(i))...)
	}
	return out
}
