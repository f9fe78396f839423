package kernel

import (
	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// EQ returns the exponentiated quadratic kernel, exp(−‖x − y‖²/2).
func EQ() Kernel { return leaf(eq) }

var eq = algebra.Register(algebra.Kind{
	Name: "EQ", Traits: algebra.Radial,
	Lower: func(s algebra.Scope) *formula.Expr { return s.SqDist().Times(-0.5).Exp() },
})
