package norm

import (
	"math"

	"github.com/mercer-ml/mercer/core/internal/formula"
)

type expr = *formula.Expr

// magnitudePower is |t|ᵖ, whose derivative at 0 is 0 for every p.
var magnitudePower = formula.Define("magnitude_power", func(order int, p float64, args []expr) expr {
	switch order {
	case 0:
		return raise(args[0].Abs(), p)
	case 1:
		return slope(args[0], p).Times(p)
	}
	return nil
})

// slope returns the derivative of |t|ᵖ/p.
func slope(t expr, p float64) expr {
	size := t.Abs()
	switch {
	case p == 0:
		return t.Graph().Const(0)
	case p == 1:
		return t.Sign()
	case p >= 2:
		return raise(size, p-2).Mul(t)
	}
	return t.Graph().Const(0).IfLess(size, raise(size, p-1).Mul(t.Sign()), size)
}

// power returns |t|ᵖ, and for p = 0 whether t is not 0.
func power(t expr, p float64) expr {
	switch p {
	case 0:
		// NaN is not 0 either.
		return t.Sign().Abs().IfLess(t.Graph().Const(1), t.Graph().Const(0), t.Graph().Const(1))
	case 1:
		return t.Abs()
	case 2:
		return t.Square()
	}
	f := magnitudePower
	f.Option = p
	return f.Of(t)
}

// mostProducts is the power above which products round worse than a logarithm.
const mostProducts = 16

// raise returns aᵖ for a ≥ 0.
func raise(a expr, p float64) expr {
	switch {
	case math.Abs(p) > mostProducts || math.Mod(p, 0.5) != 0:
		return a.Log().Times(p).Exp()
	case p < 0:
		return raise(a, -p).Inv()
	case p == 0:
		return a.Graph().Const(1)
	case p != math.Floor(p):
		return raise(a, p-0.5).Mul(a.Sqrt())
	case math.Mod(p, 2) == 1:
		return raise(a, p-1).Mul(a)
	}
	return raise(a, p/2).Square()
}
