package algo

import (
	"math"

	"github.com/mercer-ml/mercer/core/internal/simd/gen/ir"
)

func log(f *ir.Func, x vec) vec { return logPlus(f, x, nil) }

// log1p is log u + (1 + x − u)/u, for u the rounded 1 + x.
func log1p(f *ir.Func, x vec) vec {
	u := f.Add(x, f.Const(1))
	lost := f.Div(f.Sub(x, f.Sub(u, f.Const(1))), u)
	lost = f.Select(f.Equal(lost, lost), lost, f.Const(0))
	return f.Or(logPlus(f, u, lost), signOf(f, x))
}

// log1pPositive writes 1 + x as (1 + d)·2^e, where d = x·2^−e + (2^−e − 1) needs no rounding.
func log1pPositive(f *ir.Func, x vec) vec {
	one, fraction := f.Const(1), fractionBits(f)
	// This holds e in the exponent's place, so subtracting it divides by 2^e.
	field := f.And(f.SubBits(f.Add(x, one), f.Const(0.75)), f.Const(math.Inf(1)))
	whole := f.Const(math.Ldexp(1, fraction))
	e := f.Sub(f.Or(f.Shr(field, fraction), whole), whole)
	// Infinity and NaN take the place of e.
	e = f.AtLeast(f.Sub(x, f.Const(byPrecision(f, math.MaxFloat32, math.MaxFloat64))), e)
	x = f.SubBits(x, field)
	d := f.Add(x, f.AtLeast(f.Sub(f.SubBits(one, field), one), f.Const(-1)))
	return reducedLog(f, d, e, nil)
}

// log1pUnit needs no reduction, since d is at most 1. The form is that of reducedLog.
func log1pUnit(f *ir.Func, d vec) vec {
	s := f.Div(d, f.Add(d, f.Const(2)))
	// A square that underflows would be slow, and is lost anyway.
	z := f.FMA(s, s, f.Const(0x1p-100))
	return f.FMS(s, f.FMS(polynomial(f, "log1pUnit", z), z, d), d)
}

// logPlus is log x + small, where small may be nil.
func logPlus(f *ir.Func, x, small vec) vec {
	m, e := decompose(f, x)
	return reducedLog(f, f.Sub(m, f.Const(1)), e, small)
}

// reducedLog is logPlus at (1 + d)·2^e, for d from −1/4 to 1/2. With s = d/(2 + d),
// log(1 + d) is d − s·(d − s²·P(s²)), whose first term is exact.
func reducedLog(f *ir.Func, d, e, small vec) vec {
	ln2 := coefficients(f, "ln2")
	s := f.Div(d, f.Add(d, f.Const(2)))
	z := f.Mul(s, s)
	bracket := f.FMS(polynomial(f, "log", z), z, d)
	tail := f.Mul(e, f.Const(ln2[1]))
	if small != nil {
		tail = f.Add(tail, small)
	}
	return f.MulAdd(e, f.Const(ln2[0]), f.Add(d, f.FMS(s, bracket, tail)))
}
