package likelihood

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/stat/distuv"
)

func TestTermsAreThoseOfTheDistributions(t *testing.T) {
	random := rand.New(rand.NewPCG(0, 0))
	for k := range 200 {
		// A Newton search starts at exactly 0, where the formula of Bernoulli changes its branch.
		f, scale, df := float64(min(k, 1))*3*random.NormFloat64(), 0.5+random.Float64(), math.Exp(2*random.NormFloat64())
		for model, law := range map[*Model]func(f float64) distuv.RandLogProber{
			{Bernoulli, nil}: func(f float64) distuv.RandLogProber { return distuv.Bernoulli{P: 1 / (1 + math.Exp(-f))} },
			{Poisson, nil}:   func(f float64) distuv.RandLogProber { return distuv.Poisson{Lambda: math.Exp(f)} },
			{StudentT, []float64{scale, df}}: func(f float64) distuv.RandLogProber {
				return distuv.StudentsT{Mu: f, Sigma: scale, Nu: df}
			},
		} {
			y := float64(k % 2)
			if model.Family != Bernoulli {
				y = float64(k % 7)
			}
			logDensity := func(f float64) float64 { return law(f).LogProb(y) }
			terms, size := model.Terms(t.Context(), []float64{y}, []float64{f}), 1+math.Abs(logDensity(f))
			assert.InDelta(t, logDensity(f), terms.LogDensity[0], 1e-10*size, model.Name)
			assert.InDelta(t, fd.Derivative(logDensity, f, &fd.Settings{Formula: fd.Central}), terms.Slope[0], 1e-6*size, model.Name)
			curvature := -fd.Derivative(logDensity, f, &fd.Settings{Formula: fd.Central2nd})
			assert.InDelta(t, curvature, terms.Curvature[0], 1e-3*(size+math.Abs(curvature)), model.Name)
			assert.True(t, terms.Precision[0] > 0 && terms.Precision[0] >= terms.Curvature[0], model.Name)
		}
	}
}
