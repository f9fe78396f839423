package algo

import "github.com/mercer-ml/mercer/core/internal/simd/gen/ir"

func log(f *ir.Func, x vec) vec { return logPlus(f, x, nil) }

// log1p is log u + (1 + x − u)/u, for u the rounded 1 + x.
func log1p(f *ir.Func, x vec) vec {
	u := f.Add(x, f.Const(1))
	lost := f.Div(f.Sub(x, f.Sub(u, f.Const(1))), u)
	lost = f.Select(f.Equal(lost, lost), lost, f.Const(0))
	return f.Or(logPlus(f, u, lost), signOf(f, x))
}

// log1pUnit needs no reduction, since d is at most 1. The form is that of logPlus.
func log1pUnit(f *ir.Func, d vec) vec {
	s := f.Div(d, f.Add(d, f.Const(2)))
	// A square that underflows would be slow, and is lost anyway.
	z := f.FMA(s, s, f.Const(0x1p-100))
	return f.FMS(s, f.FMS(polynomial(f, "log1pUnit", z), z, d), d)
}

// logPlus is log x + small, where small may be nil. With x = (1 + d)·2^e and
// s = d/(2 + d), log(1 + d) is d − s·(d − s²·P(s²)), whose first term is exact.
func logPlus(f *ir.Func, x, small vec) vec {
	ln2 := coefficients(f, "ln2")
	m, e := decompose(f, x)
	one := f.Const(1)
	d := f.Sub(m, one)
	s := f.Div(d, f.Add(m, one))
	z := f.Mul(s, s)
	bracket := f.FMS(polynomial(f, "log", z), z, d)
	tail := f.Mul(e, f.Const(ln2[1]))
	if small != nil {
		tail = f.Add(tail, small)
	}
	return f.MulAdd(e, f.Const(ln2[0]), f.Add(d, f.FMS(s, bracket, tail)))
}
