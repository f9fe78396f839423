package algo

import "github.com/mercer-ml/mercer/core/internal/simd/gen/ir"

// boxMuller takes its radii from the first half of each run of 64 elements, and
// its angles from the second.
func boxMuller(f *ir.Func) {
	const half = 32
	a := f.Base("a")
	vectors := 1
	for 2*vectors <= f.Chains {
		vectors *= 2
	}
	vectors = min(vectors, half/f.Lanes)
	f.Consume(f.Len("a"), 2*half, func() {
		f.Consume(f.Copy(ir.N(half)), vectors*f.Lanes, func() {
			first, second := ir.At(a), ir.At(a).Plus(half)
			f.Store(first, f.Sqrt(f.Mul(log(f, f.Load(first, vectors, nil)), f.Const(-2))), nil)

			// A quarter of the angle needs no reduction, and is doubled twice.
			r := f.MulAdd(f.Load(second, vectors, nil), f.Const(0.5), f.Const(-0.25))
			z := f.Mul(r, r)
			sine := f.Mul(f.MulAdd(polynomial(f, "sin", z), z, f.Const(coefficients(f, "pi")[0])), r)
			cosine := f.MulAdd(polynomial(f, "cos", z), z, f.Const(1))
			for range 2 {
				twice := f.Add(sine, sine)
				sine, cosine = f.Mul(twice, cosine), f.FMS(twice, sine, f.Const(1))
			}
			f.Store(second, f.Mul(sine, f.Load(first, vectors, nil)), nil)
			f.Store(first, f.Mul(cosine, f.Load(first, vectors, nil)), nil)
			advance(f, vectors*f.Lanes, a)
		})
		advance(f, half, a)
	})
}
