package kernel

import (
	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// CEQ returns the causal exponentiated quadratic kernel, erfc(αr/4)·exp(−r²/2)
// with r = ‖x − y‖, for α ≥ 0.
func CEQ(alpha float64) Kernel { return leaf(ceq, algebra.Real(alpha)) }

var ceq = algebra.Register(algebra.Kind{
	Name: "CEQ", Traits: algebra.Radial, Smoothness: algebra.Differentiable(0),
	Args:  []algebra.Spec{{Name: "alpha", Domain: formula.Nonnegative, Positive: true}},
	Lower: func(s algebra.Scope) *formula.Expr { return ceqProfile.Of(s.SqDist(), s.Param(0)) },
})

var ceqProfile = formula.Define("ceq", func(order int, _ float64, args []*formula.Expr) *formula.Expr {
	if order > 0 {
		return nil
	}
	s, alpha := args[0], args[1]
	return boundedRoot(s).Mul(alpha.Times(0.25)).Erfc().Mul(s.Times(-0.5).Exp())
})
