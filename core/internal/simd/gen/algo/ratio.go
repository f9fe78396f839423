package algo

import (
	"math"

	"github.com/mercer-ml/mercer/core/internal/simd/gen/ir"
)

// factors is how many ratios share a logarithm.
const factors = 8

// sumRatioKL takes Σ log r as the logarithm of a product. Near r = 1 that cancels against
// Σ (r − 1), which is exact there, so the product carries its rounding error along.
func sumRatioKL(f *ir.Func) {
	a, left, sums, squares := f.Base("a"), f.Len("a"), f.Zeros(f.Chains), f.Zeros(f.Chains)
	group := func(vectors, count int, part ir.Part) {
		one := f.Const(1)
		load := func(k int) (ratio, excess vec) {
			if ratio = f.Load(ir.At(a).Plus(k*vectors*f.Lanes), vectors, part); part != nil {
				ratio = f.Add(ratio, f.Sub(one, f.Keep(one, part)))
			}
			excess = f.Sub(ratio, one)
			f.MulAddTo(squares[:vectors], excess, excess)
			return ratio, excess
		}
		product, excesses := load(0)
		least, surplus := product, f.Const(0)
		for k := 1; k < count; k++ {
			ratio, excess := load(k)
			excesses = f.Add(excesses, excess)
			next := f.Mul(product, ratio)
			product, surplus = next, f.FMA(surplus, ratio, f.FMS(product, ratio, next))
			least = f.AtMost(least, product)
		}
		// Overflow gives NaN by itself.
		bound := byPrecision(f, 0x1p-126, 0x1p-1022)
		if count > 1 {
			bound, surplus = byPrecision(f, 0x1p-96, 0x1p-900), f.Div(surplus, product)
		}
		excesses = f.Select(f.Less(f.Const(bound), least), excesses, f.Const(math.NaN()))
		f.AddTo(sums[:vectors], f.Add(f.Sub(excesses, log(f, product)), surplus))
		advance(f, count*vectors*f.Lanes, a)
	}
	f.If(f.Arg("grouped"), "==", ir.N(1), func() {
		blocks(f, left, []int{factors * f.Chains * f.Lanes, factors * f.Lanes}, func(size int) { group(size/factors/f.Lanes, factors, nil) })
	})
	sweep(f, left, f.Chains, func(vectors int, part ir.Part) { group(vectors, 1, part) })
	f.ReturnTotal(f.MulAdd(squares, f.Const(0.5), sums))
}
