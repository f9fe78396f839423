package schedule

import (
	"math"

	"github.com/mercer-ml/mercer/core/internal/formula"
)

// plainForm writes an operation that frameworks lack in those that they have. It
// returns nil for the others.
func plainForm(op formula.Op, args []*formula.Expr) *formula.Expr {
	if op != formula.OpSinPi && op != formula.OpCosPi {
		return nil
	}
	// Only exact steps come before the multiplication by π.
	whole := args[0].Round()
	sign := whole.Sub(whole.Times(0.5).Round().Times(2)).Abs().Poly(1, -2)
	rest := args[0].Sub(whole)
	if op == formula.OpCosPi {
		rest = rest.Graph().Const(0.5).Sub(rest.Abs())
	}
	return rest.Times(math.Pi).Sin().Mul(sign)
}

// differentiableForm rewrites an operation so that any framework finds the
// derivative that package formula gives it. Frameworks differ at kinks, and lose
// digits in some derivatives. It returns nil for an operation that needs no help.
func differentiableForm(op formula.Op, args []*formula.Expr) *formula.Expr {
	switch op {
	case formula.OpAbs:
		return args[0].Mul(args[0].Stop().Sign())
	case formula.OpSign:
		return args[0].Stop().Sign()
	case formula.OpRound:
		return args[0].Stop().Round()
	case formula.OpExpm1:
		return expm1.Of(args...)
	case formula.OpSinPi:
		return sinPi.Of(args...)
	case formula.OpCosPi:
		return sinPi.With(1).Of(args...)
	case formula.OpMin:
		return unlessNaN(args[1], args[1].IfLess(args[0], args[1], args[0]))
	case formula.OpMax:
		return unlessNaN(args[1], args[0].IfLess(args[1], args[1], args[0]))
	case formula.OpRem:
		// The terms after the remainder are zero, and carry its derivatives.
		a, b := args[0].Stop(), args[1].Stop()
		rest := a.Rem(b)
		return rest.Add(args[0].Sub(a).Add(rest.Sub(a).Div(b).Round().Mul(args[1].Sub(b))))
	}
	return nil
}

// unlessNaN returns choice, or b where that is NaN.
func unlessNaN(b, choice *formula.Expr) *formula.Expr {
	if b.Op == formula.OpConst && !math.IsNaN(b.Value) {
		return choice
	}
	return b.Graph().Const(-1).IfLess(b.Stop().Abs(), choice, b)
}

// expm1 has the derivative eᵃ. Frameworks take expm1(a) + 1, which cancels.
var expm1 = formula.Define("expm1", func(order int, _ float64, args []*formula.Expr) *formula.Expr {
	if order == 0 {
		return args[0].Expm1()
	}
	return args[0].Exp()
})

// sinPi is sin πa, advanced by as many quarter turns as its option says.
var sinPi = formula.Define("sinpi", func(order int, quarters float64, args []*formula.Expr) *formula.Expr {
	turn, scale := order+int(quarters), math.Pow(math.Pi, float64(order))
	if turn%4 >= 2 {
		scale = -scale
	}
	if turn%2 == 1 {
		return args[0].CosPi().Times(scale)
	}
	return args[0].SinPi().Times(scale)
})
