package kernel

import (
	"math"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/markov"
)

// EQ returns the exponentiated quadratic kernel, exp(−‖x − y‖²/2).
func EQ() Kernel { return leaf(eq) }

var eq = algebra.Register(algebra.Kind{
	Name: "EQ", Traits: algebra.Radial,
	Lower:     func(s algebra.Scope) *formula.Expr { return s.SqDist().Times(-0.5).Exp() },
	Spectrum:  func(d algebra.Draw) ([]float64, float64) { return d.Gaussian(1), 1 },
	Harmonics: &markov.Harmonics{Count: eqHarmonicCount, Weights: eqHarmonics},
})

// eqHarmonics expands exp(z·(cos θ − 1)) with z = 1/length². The weights are proportional
// to the Bessel functions I_j(z), doubled for j > 0. They add up to 1, and their ratios
// follow from the last by a recurrence that is stable.
func eqHarmonics(length *formula.Expr, count int) markov.Vector {
	g, inverse := length.Graph(), length.Square().Min(length.Graph().Const(1e100))
	weights := make(markov.Vector, count+2)
	for j := count; j > 0; j-- {
		weights[j] = markov.Plus(inverse.Times(float64(2*j)), weights[j+1]).Inv()
	}
	weights = weights[:count+1]
	weights[0] = g.Const(2)
	for j := 1; j <= count; j++ {
		weights[j] = weights[j].Mul(weights[j-1])
	}
	weights[0] = g.Const(1)
	return weights.Scaled(formula.Fold(weights, (*formula.Expr).Add).Inv())
}

// eqHarmonicCount uses Chernoff's bound on the tail of the weights.
func eqHarmonicCount(length float64, most int) int {
	z := 1 / (length * length)
	for count := 1; count < most; count++ {
		if j := float64(count + 1); 2*math.Exp(j*j/(math.Hypot(j, z)+z)-j*math.Asinh(j/z)) < 0x1p-53 {
			return count
		}
	}
	return most
}
