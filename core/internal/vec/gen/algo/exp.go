package algo

import (
	"math"

	"github.com/mercer-ml/mercer/core/internal/vec/gen/ir"
)

// clampExponent limits x to where exp has just overflowed or reached low.
func clampExponent(f *ir.Func, x vec, low float64) vec {
	return f.AtLeast(f.AtMost(x, f.Const(byPrecision(f, 89.0, 710))), f.Const(low))
}

// nearestPower is x/ln 2 rounded to a multiple of step, and a number whose low
// bits count those steps.
func nearestPower(f *ir.Func, x vec, step float64) (n, bits vec) {
	shift := f.Const(shifter(f) * step)
	bits = f.MulAdd(x, f.Const(math.Log2E), shift)
	return f.Sub(bits, shift), bits
}

// exp is 2^n·exp(r). Rich targets take n in sixteenths from a table, which
// halves the polynomial's degree.
func exp(f *ir.Func, x vec) vec {
	ln2 := coefficients(f, "ln2")
	x = clampExponent(f, x, byPrecision(f, -105.0, -746))
	reduce := func(n vec) vec { return f.MulAdd(n, f.Const(-ln2[1]), f.MulAdd(n, f.Const(-ln2[0]), x)) }
	if !f.Rich {
		n, _ := nearestPower(f, x, 1)
		r := reduce(n)
		p := polynomial(f, "exp", r)
		one := f.Const(1)
		return scale(f, f.MulAdd(f.MulAdd(p, r, one), r, one), n)
	}
	n, bits := nearestPower(f, x, 1.0/16)
	r := reduce(n)
	// Scaling now would lose bits to underflow, so n lives until the end.
	power := f.Lookup(coefficients(f, "exp2Sixteenths"), bits)
	var out vec
	for i := 0; i < len(r); i += 4 {
		j := min(i+4, len(r))
		p := f.FMA(polynomial(f, "expNarrow", r[i:j]), r[i:j], f.Const(1))
		out = append(out, f.Scale(f.FMA(f.Mul(r[i:j], power[i:j]), p, power[i:j]), n[i:j])...)
	}
	return out
}

func mulExp(f *ir.Func, in operands) vec { return product(f, exp(f, f.Mul(in(0), in(1))), in(2)) }

// decay is 2^(a·rate)·c. As the power is at most 1, its exponent can be raised
// and the polynomial lowered by as much, so that one product underflows gradually.
func decay(f *ir.Func) {
	if f.Rich || f.Lanes == 1 {
		// These targets scale in one operation anyway.
		eachElement(f, "a b c", mulExp)
		return
	}
	raised, lowest := byPrecision(f, 32, 64), byPrecision(f, -152.0, -1077)
	rate := f.Mul(f.Broadcast(ir.At(f.Base("b"))), f.Const(math.Log2E))
	limit := f.Div(f.Const(lowest), rate)
	lowered := coefficients(f, "exp2")
	for i, c := range lowered {
		lowered[i] = math.Ldexp(c, -raised)
	}
	lowered = append(lowered, math.Ldexp(1, -raised))
	eachElement(f, "a c", func(f *ir.Func, in operands) vec {
		a := f.AtMost(in(0), limit)
		shift := f.Const(shifter(f) + exponentBias(f) + float64(raised))
		bits := f.FMA(a, rate, shift)
		var r vec
		for i := range a {
			r = append(r, f.FMA(a.One(i), rate, f.Sub(shift, bits.One(i)))...)
		}
		power := f.Shl(bits, fractionBits(f))
		return product(f, product(f, horner(f, lowered, r), power), in(1))
	})
}

// expm1 is 2^n·((1 − 2^−n + r) + r²·P(r)), with r in two parts, as the first
// sum cancels for n = ±1.
func expm1(f *ir.Func, x vec) vec {
	ln2 := coefficients(f, "ln2")
	sign := signOf(f, x)
	x = clampExponent(f, x, -40)
	n, _ := nearestPower(f, x, 1)
	head := f.MulAdd(n, f.Const(-ln2[0]), x)
	tail := f.Mul(n, f.Const(-ln2[1]))
	r := f.Add(head, tail)
	tail = f.MulAdd(f.Mul(polynomial(f, "expm1", r), r), r, tail)
	inverse := f.Sub(f.Const(shifter(f)+exponentBias(f)), f.AtMost(n, f.Const(100)))
	head = f.Add(f.Sub(f.Const(1), f.Shl(inverse, fractionBits(f))), head)
	return f.Or(scale(f, f.Add(head, tail), n), sign)
}
