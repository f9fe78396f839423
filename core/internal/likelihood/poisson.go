package likelihood

import (
	"math"

	"gonum.org/v1/gonum/mathext"
)

// Poisson gives a count y with mean exp(f). An exposure adds its logarithm to f.
var Poisson = register(Family{
	Name: "Poisson", Support: "a whole number from 0 to 2^53",
	Allows: func(y float64) bool { return y >= 0 && y <= 1<<53 && y == math.Floor(y) },
	// This is y·f − exp(f) − log y!, written about its peak so that large counts do not cancel.
	LogDensity: func(y, f expr, _ []expr) expr {
		count := y.Max(f.Graph().Const(1))
		excess := f.Sub(count.Log())
		// This is y·log count − count − log Γ(z).
		z, gap := y.Plus(1), y.Sub(count).Plus(1)
		atPeak := gap.Sub(gap.Div(count).Log1p().Mul(y)).Sub(z.Times(2 * math.Pi).Log().Times(0.5)).Sub(stirlingError(z))
		return y.Mul(excess).Sub(count.Mul(excess.Expm1())).Add(atPeak)
	},
	Bend: func(y float64, _ []float64) (centre, width float64) { return math.Log(y + 0.5), 1 / math.Sqrt(y+1) },
	CDF: func(y, f float64, _ []float64) float64 {
		return mathext.GammaIncRegComp(y+1, min(math.Exp(f), math.MaxFloat32))
	},
	Mean: math.Exp,
	Moments: func(mean, variance float64, _ []float64) (float64, float64) {
		rate := math.Exp(mean + variance/2)
		return rate, rate + math.Exp(2*mean+variance+math.Log(math.Expm1(variance)))
	},
	Latent: func(y []float64) []float64 {
		latent := make([]float64, len(y))
		for i, count := range y {
			latent[i] = math.Log(count + 0.5)
		}
		return latent
	},
})
