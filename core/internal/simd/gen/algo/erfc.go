package algo

import "github.com/mercer-ml/mercer/core/internal/simd/gen/ir"

func erfc(f *ir.Func, x vec) vec {
	far := erfcTail(f, f.AtMost(abs(f, x), f.Const(byPrecision(f, 10.5, 27.5))))
	far = ifLess(f, x, f.Const(0), f.Sub(f.Const(2), far), far)
	p := polynomial(f, "erf", f.Mul(x, x))
	near := f.FMS(x, p, f.FMS(x, f.Const(1.125), f.Const(1)))
	return ifLess(f, abs(f, x), f.Const(0.5), near, far)
}

// erfcTail is erfc(a) = exp(−a² + 3/16 + P(q))/(1 + 2a) for a ≥ 1/2. P is small
// and flat, so its rounding hardly counts; all else is carried in two parts.
func erfcTail(f *ir.Func, a vec) vec {
	ln2 := coefficients(f, "ln2")
	tail := polynomial(f, "erfc", f.Div(f.Sub(a, f.Const(2)), f.Add(a, f.Const(2))))
	square := f.Mul(a, a)
	tail = f.Add(tail, f.FMS(a, a, square))
	n, _ := nearestPower(f, f.Sub(f.Add(tail, f.Const(0.1875)), square), 1)
	head := f.Add(f.Sub(f.Mul(n, f.Const(-ln2[0])), square), f.Const(0.1875))
	tail = f.MulAdd(n, f.Const(-ln2[1]), tail)

	// top + tail becomes exp(head + tail).
	r := f.Add(head, tail)
	tail = f.MulAdd(f.Mul(polynomial(f, "expm1", r), r), r, tail)
	top := f.Add(head, f.Const(1))
	tail = f.Add(tail, f.Sub(head, f.Sub(top, f.Const(1))))

	// Divide, and correct the quotient by its remainder.
	twice := f.Add(a, a)
	bottom := f.Add(twice, f.Const(1))
	lost := f.Sub(f.Const(1), f.Sub(bottom, twice))
	inverse := f.Div(f.Const(1), bottom)
	y := f.Mul(f.Add(top, tail), inverse)
	remainder := f.FMS(y, lost, f.Add(f.FMS(y, bottom, top), tail))
	return scale(f, f.MulAdd(remainder, inverse, y), n)
}
