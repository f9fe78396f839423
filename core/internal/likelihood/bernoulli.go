package likelihood

import (
	"math"

	"gonum.org/v1/gonum/floats"
)

// Bernoulli gives y = 1 with probability 1/(1 + exp(−f)), and otherwise y = 0.
var Bernoulli = register(Family{
	Name: "Bernoulli", Support: "0 or 1",
	Allows: func(y float64) bool { return y == 0 || y == 1 },
	LogDensity: func(y, f expr, _ []expr) expr {
		margin := y.Poly(-1, 2).Mul(f)
		// Each branch is exact on its side of 0, where its exponential cannot overflow.
		return margin.IfLess(f.Graph().Const(0), margin.Sub(margin.Exp().Log1p()), margin.Neg().Exp().Log1p().Neg())
	},
	Bend: func(float64, []float64) (centre, width float64) { return 0, 2 },
	Mean: func(f float64) float64 { return 1 / (1 + math.Exp(-f)) },
	// The classes lie about the log odds, with a standard deviation of 2.
	Latent: func(y []float64) []float64 {
		share := (floats.Sum(y) + 0.5) / float64(len(y)+1)
		latent := make([]float64, len(y))
		for i := range latent {
			latent[i] = math.Log(share/(1-share)) + 2*(y[i]-share)/math.Sqrt(share*(1-share))
		}
		return latent
	},
})
