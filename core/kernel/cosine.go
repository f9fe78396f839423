package kernel

import (
	"math"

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
		return distance.Angle(s.X, s.Y, s.X.Fit("period", s.Param(0))).CosPi()
	},
	// The state is a point that turns on a circle.
	Spectrum: func(d algebra.Draw) ([]float64, float64) {
		periods, frequency := d.Node.Args[0].Values, make([]float64, d.Width)
		for c := range frequency {
			frequency[c] = 2 * math.Pi / periods[c%len(periods)]
		}
		return frequency, 1
	},
	Markov: func(s algebra.Scope) *markov.Model {
		// Phases give the angle exactly, but their derivatives cancel far from the origin.
		period, one := s.Param(0), s.Const(1)
		slope := distance.Difference(s.Y, s.X, 0).Mul(period.Inv().Times(2))
		angle := s.Y.Phase(period).Sub(s.X.Phase(period)).Stop().Add(slope.Sub(slope.Stop()))
		model := markov.Static(markov.Vector{one, nil}, markov.Vector{one, one})
		model.Transition = markov.Matrix{{angle.CosPi(), angle.SinPi().Neg()}, {angle.SinPi(), angle.CosPi()}}
		return &model
	},
})
