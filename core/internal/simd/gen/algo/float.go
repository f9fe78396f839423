package algo

import (
	_ "embed"
	"encoding/json"
	"math"

	"github.com/mercer-ml/mercer/core/internal/simd/gen/ir"
)

//go:embed generated_coefficients.json
var coefficientsJSON []byte

// coefficients gives a table from fit.py, which states what each one fits.
func coefficients(f *ir.Func, name string) []float64 {
	var tables map[int]map[string][]float64
	if err := json.Unmarshal(coefficientsJSON, &tables); err != nil {
		panic(err)
	}
	return tables[f.Bits][name]
}

func byPrecision[T any](f *ir.Func, single, double T) T {
	if f.Bits == 32 {
		return single
	}
	return double
}

func fractionBits(f *ir.Func) int     { return byPrecision(f, 23, 52) }
func exponentBias(f *ir.Func) float64 { return byPrecision(f, 127.0, 1023) }

// shifter is the number that, when added, rounds to an integer and leaves that
// integer in the low bits of the sum.
func shifter(f *ir.Func) float64 { return math.Ldexp(1.5, fractionBits(f)) }

// polynomial evaluates the named fit. A long one is split into its even and odd
// terms, which halves the chain of dependence.
func polynomial(f *ir.Func, name string, x vec) vec {
	c := coefficients(f, name)
	if len(c) < 16 {
		return horner(f, c, x)
	}
	var byParity [2][]float64
	for i := range c {
		parity := (len(c) - 1 - i) % 2
		byParity[parity] = append(byParity[parity], c[i])
	}
	square := f.Mul(x, x)
	return f.MulAdd(horner(f, byParity[1], square), x, horner(f, byParity[0], square))
}

func horner(f *ir.Func, c []float64, x vec) vec {
	p := f.Const(c[0])
	for _, next := range c[1:] {
		p = f.MulAdd(p, x, f.Const(next))
	}
	return p
}

// scale is a·2^n for a whole n of up to twice the exponents' range, with
// gradual underflow.
func scale(f *ir.Func, a, n vec) vec {
	if f.Rich || f.Lanes == 1 {
		return f.Scale(a, n)
	}
	var out vec
	offset := f.Const(shifter(f) + 2*exponentBias(f))
	for i := range n {
		both := f.Add(n.One(i), offset)
		half := f.Shr(both, 1)
		rest := f.SubBits(both, half)
		scaled := f.Mul(a.One(i), f.Shl(half, fractionBits(f)))
		out = append(out, product(f, scaled, f.Shl(rest, fractionBits(f)))...)
	}
	return out
}

// decompose writes x as m·2^e with m in [3/4, 3/2). For zero, +Inf, NaN and
// negative x, e + log m is still log x.
func decompose(f *ir.Func, x vec) (m, e vec) {
	if f.Rich {
		m = f.Mantissa(x)
		return m, f.Sub(f.Exponent(x), f.Exponent(m))
	}
	fraction, whole := fractionBits(f), math.Ldexp(1, fractionBits(f))
	subnormal := f.Less(x, f.Const(math.Ldexp(2, -int(exponentBias(f)))))
	bits := f.Select(subnormal, f.Mul(x, f.Const(whole)), x)
	offset := f.Select(subnormal, f.Const(whole+exponentBias(f)+float64(fraction)), f.Const(whole+exponentBias(f)))
	bits = f.AddBits(bits, f.Pattern(f.BitsOf(1)-f.BitsOf(0.75)))
	e = f.Sub(f.Or(f.Shr(bits, fraction), f.Const(whole)), offset)
	m = f.AddBits(f.And(bits, f.Pattern(1<<fraction-1)), f.Const(0.75))

	e = f.Select(f.Less(f.Const(0), x), e, f.Const(math.NaN()))
	e = f.Select(f.Equal(x, f.Const(0)), f.Const(math.Inf(-1)), e)
	return m, f.Select(f.Equal(x, f.Const(math.Inf(1))), x, e)
}
