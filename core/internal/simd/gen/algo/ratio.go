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
		bound := byPrecision(f, 0x1p-126, 0x1p-1022)
		if count > 1 {
			bound, surplus = leastProduct(f), f.Div(surplus, product)
		}
		f.AddTo(sums[:vectors], lessLog(f, excesses, product, surplus, least, bound))
		advance(f, count*vectors*f.Lanes, a)
	}
	f.If(f.Arg("grouped"), "==", ir.N(1), func() {
		blocks(f, left, []int{factors * f.Chains * f.Lanes, factors * f.Lanes}, func(size int) { group(size/factors/f.Lanes, factors, nil) })
	})
	sweep(f, left, f.Chains, func(vectors int, part ir.Part) { group(vectors, 1, part) })
	f.ReturnTotal(f.MulAdd(squares, f.Const(0.5), sums))
}

// leastProduct is the least whose rounding error is a normal number.
func leastProduct(f *ir.Func) float64 { return byPrecision(f, 0x1p-96, 0x1p-900) }

// lessLog is excesses − log(product·(1 − surplus)), or NaN if the product has not stayed above
// the bound. Overflow gives NaN by itself.
func lessLog(f *ir.Func, excesses, product, surplus, least vec, bound float64) vec {
	excesses = f.Select(f.Less(f.Const(bound), least), excesses, f.Const(math.NaN()))
	return f.Add(f.Sub(excesses, log(f, product)), surplus)
}

// sumGaussian follows the formulas of package divergence, and shares logarithms as sumRatioKL does.
func sumGaussian(f *ir.Func) {
	totals := f.Zeros(1)
	dispatch(f, f.Arg("js"), 0, 2, func(js int) {
		f.IfElse(f.Len("byMu"), "==", ir.N(0),
			func() { gaussianGroups(f, totals, js == 1, false) },
			func() { gaussianGroups(f, totals, js == 1, true) })
	})
	f.ReturnTotal(totals)
}

func gaussianGroups(f *ir.Func, totals vec, js, withGradients bool) {
	mu, sigma, byMu, bySigma, left := f.Base("mu"), f.Base("sigma"), f.Base("byMu"), f.Base("bySigma"), f.Len("mu")
	// Numbers are loaded where they are used, to spare registers.
	numbers := ir.At(f.Base("numbers"))
	number := func(k int) func() vec { return func() vec { return f.Broadcast(numbers.Plus(k)) } }
	centre, scale, inverse, weight := number(0), number(1), number(2), number(3)
	f.While(left, ">", ir.N(0), func() {
		length := capped(f, left, f.Times(f.Arg("factors"), ir.N(f.Lanes)))
		f.Set(left, f.Minus(left, length))
		product, least, surplus, excesses, squares := f.Move(f.Const(1)), f.Move(f.Const(1)), f.Zeros(1), f.Zeros(1), f.Zeros(1)
		walk(f, length, 1, func(_ int, part ir.Part) {
			own := f.Load(ir.At(sigma), 1, part)
			if part != nil {
				// Lanes beyond the end hold the prior.
				own = f.Add(own, f.Sub(scale(), f.Keep(scale(), part)))
			}
			// include adds RatioKL(ratio) to the sums, and returns ratio − 1.
			include := func(ratio vec) vec {
				next, excess := f.Mul(product, ratio), f.Sub(ratio, f.Const(1))
				f.Assign(surplus[0], f.FMA(surplus, ratio, f.FMS(product, ratio, next))[0])
				f.Assign(product[0], f.Move(next)[0])
				f.Assign(least[0], f.AtMost(least, product)[0])
				f.AddTo(excesses, excess)
				return excess
			}
			shift := f.Keep(f.Mul(f.Sub(f.Load(ir.At(mu), 1, part), centre()), inverse()), part)
			var byShift, byScale vec
			if js {
				// With e = r − 1, h is 1 + a·e² and (r − 1/r)/2 is e·(a + ½), so r needs no division.
				e, a := f.Mul(f.Sub(own, scale()), inverse()), f.Div(f.Mul(scale(), f.Const(0.5)), own)
				h := f.MulAdd(f.Mul(e, a), e, f.Const(1))
				excess, gap := include(h), f.Mul(e, f.Add(a, f.Const(0.5)))
				f.AddTo(squares, f.MulAdd(gap, gap, f.Mul(excess, excess)))
				c := f.Div(f.Const(0.5), h)
				q, lean := f.Sub(h, c), f.Sub(f.Mul(f.MulAdd(c, e, c), c), a)
				ofScales, means := f.Mul(q, gap), f.Mul(shift, a)
				byShift = f.Mul(q, means)
				f.MulAddTo(squares, f.Add(byShift, byShift), shift)
				byScale = f.Div(f.Mul(f.MulAdd(lean, f.Mul(means, shift), ofScales), weight()), own)
			} else {
				excess := include(f.Div(own, scale()))
				f.AddTo(squares, f.MulAdd(shift, shift, f.Mul(excess, excess)))
				weighted := f.Mul(excess, weight())
				byShift, byScale = shift, f.MulAdd(weighted, inverse(), f.Div(weighted, own))
			}
			if withGradients {
				f.Store(ir.At(byMu), f.Mul(f.Mul(byShift, weight()), inverse()), part)
				f.Store(ir.At(bySigma), byScale, part)
			}
		}, mu, sigma, byMu, bySigma)
		f.AddTo(totals, f.MulAdd(squares, f.Const(0.5), lessLog(f, excesses, product, f.Div(surplus, product), least, leastProduct(f))))
	})
}
