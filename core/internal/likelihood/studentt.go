package likelihood

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"
)

// StudentT gives y = f + scale·t, where t has Student's distribution with df degrees of freedom.
var StudentT = register(Family{
	Name: "StudentT", Params: []string{"scale", "df"},
	LogDensity: func(y, f expr, params []expr) expr {
		scale, df := params[0], params[1]
		power := df.Plus(1).Times(0.5)
		// The peak is a normal density's, times Γ(power)/(Γ(half)·√half).
		half := df.Times(0.5)
		logRatio := df.Inv().Log1p().Mul(half).Plus(-0.5).Add(stirlingError(power)).Sub(stirlingError(half))
		atPeak := logRatio.Plus(-math.Log(2*math.Pi) / 2).Sub(scale.Log())
		return atPeak.Sub(power.Mul(y.Sub(f).Div(scale).Square().Div(df).Log1p()))
	},
	Bound: func(y, f expr, params []expr) expr {
		scale, df := params[0], params[1]
		return df.Plus(1).Div(df.Add(y.Sub(f).Div(scale).Square())).Div(scale.Square())
	},
	Bend: func(y float64, params []float64) (centre, width float64) {
		return y, params[0] * math.Sqrt(min(params[1], 1))
	},
	CDF: func(y, f float64, params []float64) float64 {
		return distuv.StudentsT{Mu: f, Sigma: params[0], Nu: params[1]}.CDF(y)
	},
	Mean: func(f float64) float64 { return f },
	Moments: func(mean, variance float64, params []float64) (float64, float64) {
		scale, df := params[0], params[1]
		return mean, variance + scale*scale*df/max(df-2, 0)
	},
	// Outliers are drawn in, to as far beyond the central 80% as that is wide.
	Latent: func(y []float64) []float64 {
		sorted, latent := slices.Sorted(slices.Values(y)), slices.Clone(y)
		low, high := sorted[len(y)/10], sorted[len(y)-1-len(y)/10]
		for i := range latent {
			if width := high - low; width > 0 {
				latent[i] = min(max(y[i], low-width), high+width)
			}
		}
		return latent
	},
})
