package kernel

import (
	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// Delta returns the kernel that is 1 where ‖x − y‖ < 1e-6, and 0 elsewhere.
//
// On the very same inputs, reached through sums, products and scales alone, it is
// noise: the identity matrix, even where points repeat.
func Delta() Kernel { return DeltaWithin(1e-6) }

// DeltaWithin is Delta with another tolerance, ε ≥ 0. At 0 no values match,
// so it is noise and nothing else.
func DeltaWithin(epsilon float64) Kernel { return leaf(delta, algebra.Real(epsilon)) }

var delta = algebra.Register(algebra.Kind{
	Name: "Delta", Traits: algebra.Radial, Smoothness: algebra.Differentiable(0),
	Args: []algebra.Spec{{Name: "epsilon", Type: algebra.Option, Domain: formula.Nonnegative, Hidden: true}},
	Lower: func(s algebra.Scope) *formula.Expr {
		switch same := s.X.Original && s.Y.Original; {
		case same && s.X.Axes() == s.Y.Axes():
			return s.Const(1)
		case same:
			return s.Graph().Eye()
		case s.Option(0) == 0:
			return s.Const(0)
		}
		// Equal points must match even if ε² underflows.
		square := s.Option(0) * s.Option(0)
		bound := s.Graph().ByPrecision(min(max(square, 0x1p-126), 0x1p127), min(max(square, 0x1p-1022), 0x1p1023))
		zeroOrNaN := s.SqDist().Min(s.Const(0))
		return s.SqDist().IfLess(bound, s.Const(1), zeroOrNaN).Stop()
	},
})
