package algo

import (
	"math"

	"github.com/mercer-ml/mercer/core/internal/simd/gen/ir"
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

// lowestPower is the power of two from which fadingPower is zero.
func lowestPower(f *ir.Func) float64 {
	if f.Halves {
		// Here all bits of the raised power are clear, so no factor can bring it back.
		return -exponentBias(f) - float64(headroom(f))
	}
	return byPrecision(f, -152.0, -1077)
}

// headroom is how far exponents are raised, so that one last product underflows gradually.
func headroom(f *ir.Func) int { return byPrecision(f, 32, 64) }

// lowered prepares a factor of fadingPower.
func lowered(f *ir.Func, factor vec) vec {
	if !f.Halves {
		return factor
	}
	return f.Mul(factor, f.Const(math.Ldexp(1, -headroom(f))))
}

// fadingPower is 2^(a·rate), for a power from lowestPower to 0, once it is multiplied by a lowered factor.
func fadingPower(f *ir.Func, a, rate vec) vec {
	switch {
	case f.Rich:
		return powerBySixteenths(f, a, rate)
	case f.Halves:
		return powerByEighths(f, a, rate)
	}
	c := append(coefficients(f, "exp2"), 1)
	for i := range c {
		c[i] = math.Ldexp(c[i], -headroom(f))
	}
	r, bits := splitPower(f, a, rate, 1)
	return product(f, horner(f, c, r), f.Shl(bits, fractionBits(f)))
}

// splitPower parts a·rate into a multiple of step and the rest. The low bits of the
// second result count the steps, from an exponent that is biased and raised.
func splitPower(f *ir.Func, a, rate vec, step float64) (rest, bits vec) {
	shift := f.Const(shifter(f)*step + exponentBias(f) + float64(headroom(f)))
	bits = f.FMA(a, rate, shift)
	for i := range a {
		rest = append(rest, f.FMA(a.One(i), rate, f.Sub(shift, bits.One(i)))...)
	}
	return rest, bits
}

// powerByEighths takes eighths from a table, and the table's rounding errors from another.
func powerByEighths(f *ir.Func, a, rate vec) (out vec) {
	r, bits := splitPower(f, a, rate, 1.0/8)
	bits = f.LowWords(bits)
	p := polynomial(f, "exp2Narrow", r)
	// Shifting the bits into the exponent leaves the eighths in the fraction, so the table undoes that.
	var powers, errors []uint64
	for k, lost := range coefficients(f, "exp2EighthsLost") {
		powers = append(powers, f.BitsOf(coefficients(f, "exp2Sixteenths")[2*k])-f.BitsOf(1+float64(k)/8))
		errors = append(errors, f.BitsOf(lost)>>(f.Bits-32))
	}
	for i := range a {
		excess := f.FMA(p.One(i), r.One(i), f.LookupWords(errors, bits.One(i)))
		power := f.LookupBits(powers, bits.One(i))
		power = f.AddBits(power, f.Shl(bits.One(i), fractionBits(f)-3))
		out = append(out, f.FMA(excess, power, power)...)
	}
	return out
}

// powerBySixteenths is exp's way on rich targets, for a power of two, which needs less reduction.
func powerBySixteenths(f *ir.Func, a, rate vec) (out vec) {
	c := append(coefficients(f, "expNarrow"), 1)
	for i := range c {
		c[i] *= math.Pow(-math.Ln2, float64(len(c)-i))
	}
	shift := f.Const(shifter(f) / 16)
	bits := f.FMA(a, rate, shift)
	n := f.Sub(bits, shift)
	excess := f.FMS(a, rate, n)
	power := f.Lookup(coefficients(f, "exp2Sixteenths"), bits)
	for i := 0; i < len(a); i += 4 {
		j := min(i+4, len(a))
		p := horner(f, c, excess[i:j])
		out = append(out, f.Scale(f.FMA(f.Mul(excess[i:j], power[i:j]), p, power[i:j]), n[i:j])...)
	}
	return out
}

func decay(f *ir.Func) {
	if f.Lanes == 1 {
		eachElement(f, "a b c", mulExp)
		return
	}
	rate := f.Mul(f.Broadcast(ir.At(f.Base("b"))), f.Const(math.Log2E))
	limit := f.Div(f.Const(lowestPower(f)), rate)
	if f.Halves {
		f.If(f.Len("c"), "==", ir.N(1), func() {
			factor := lowered(f, f.Broadcast(ir.At(f.Base("c"))))
			eachElement(f, "a", func(f *ir.Func, in operands) vec {
				return product(f, fadingPower(f, f.AtMost(in(0), limit), rate), factor)
			})
			f.Return()
		})
	}
	one := lowered(f, f.Const(1))
	eachElement(f, "a c", func(f *ir.Func, in operands) vec {
		power := fadingPower(f, f.AtMost(in(0), limit), rate)
		if f.Halves {
			power = product(f, power, one)
		}
		return product(f, power, in(1))
	})
}

// rootDecay leaves the roots in dst a few blocks ahead of their use, so that the
// divider and the multipliers are busy together.
func rootDecay(f *ir.Func) {
	a, c, ahead, dst := f.Base("a"), f.Base("c"), f.Base("dst"), f.Base("dst")
	constant := func(k int) vec { return f.Broadcast(ir.At(c).Plus(k)) }
	takeRoots := func(vectors int, part ir.Part) {
		f.Store(ir.At(ahead), f.Sqrt(f.Mul(f.Load(ir.At(a), vectors, part), constant(0))), part)
		advance(f, vectors*f.Lanes, a, ahead)
	}
	finish := func(vectors int, part ir.Part) {
		roots := func() vec { return f.AtMost(f.Load(ir.At(dst), vectors, part), f.Const(-lowestPower(f)*math.Ln2)) }
		var e vec
		if f.Lanes == 1 {
			e = exp(f, neg(f, roots()))
		} else {
			e = fadingPower(f, roots(), f.Const(-math.Log2E))
			if f.Halves {
				e = product(f, e, f.Const(math.Ldexp(1, -headroom(f))))
			}
		}
		r := roots()
		f.Store(ir.At(dst), product(f, e, f.MulAdd(f.MulAdd(r, constant(3), constant(2)), r, constant(1))), part)
		advance(f, vectors*f.Lanes, dst)
	}
	block := f.Chains * f.Lanes
	lead := capped(f, f.Len("dst"), ir.N(2*block))
	left := f.Minus(f.Len("dst"), lead)
	sweep(f, f.Copy(lead), 1, takeRoots)
	f.Consume(left, block, func() {
		takeRoots(f.Chains, nil)
		finish(f.Chains, nil)
	})
	sweep(f, f.Copy(left), 1, takeRoots)
	sweep(f, f.Plus(left, lead), f.Chains, finish)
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
