package kernel

import (
	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/distance"
	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/markov"
)

// Cosine returns the kernel cos(2π Σ_c (x_c − y_c)/period_c): a plane wave, and so
// a covariance in any dimension. period is one number, or one for each column.
func Cosine(period ...float64) Kernel { return leaf(cosine, algebra.Reals(period...)) }

var cosine = algebra.Register(algebra.Kind{
	Name: "Cosine", Traits: algebra.Stationary | algebra.Symmetric,
	Args: []algebra.Spec{{Name: "period", Type: algebra.Vector, Domain: formula.Nonzero, Positive: true, Role: algebra.Period}},
	Lower: func(s algebra.Scope) *formula.Expr {
		distance.CheckWidths(s.X, s.Y)
		period := s.X.Fit("period", s.Param(0))
		return s.X.Phase(period).SumCols().Sub(s.Y.Phase(period).SumCols()).CosPi()
	},
	Markov: func(s algebra.Scope) *markov.Model {
		return new(markov.Periodic(s.Y.Phase(s.Param(0)), markov.Vector{nil, s.Const(1)}))
	},
})
