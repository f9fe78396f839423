package algo

import "github.com/mercer-ml/mercer/core/internal/simd/gen/ir"

func sinPi(f *ir.Func, x vec) vec { return f.Xor(shiftedSine(f, abs(f, x), 0), signOf(f, x)) }
func cosPi(f *ir.Func, x vec) vec { return shiftedSine(f, x, 1) }

// shiftedSine is sin(π·(x + quarters/2)), and its zeros are +0. The reduction
// to |r| ≤ 1/4 is exact.
func shiftedSine(f *ir.Func, x vec, quarters float64) vec {
	x = f.MulAdd(f.Round(f.Mul(x, f.Const(0.5))), f.Const(-2), x)
	shift := f.Const((shifter(f) + quarters) / 2)
	quadrant := f.Add(x, shift)
	r := f.Sub(x, f.Sub(quadrant, shift))
	z := f.Mul(r, r)

	pi := coefficients(f, "pi")
	sine := f.Mul(f.MulAdd(polynomial(f, "sin", z), z, f.Const(pi[1])), r)
	sine = f.FMA(r, f.Const(pi[0]), sine)
	cosine := f.MulAdd(polynomial(f, "cos", z), z, f.Const(1))

	parity := f.Or(f.Shl(quadrant, f.Bits-1), f.Const(1))
	y := ifLess(f, parity, f.Const(0), cosine, sine)
	return f.Add(f.Xor(y, signOf(f, f.Shl(quadrant, f.Bits-2))), f.Const(0))
}
