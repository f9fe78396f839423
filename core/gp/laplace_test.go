package gp_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/mercer-ml/mercer/core/gp"
	"github.com/mercer-ml/mercer/core/kernel"
	"github.com/mercer-ml/mercer/core/persist"
)

const laplacePoints = 64

// observedUnder returns a likelihood of the named family, and data on a line that it could give.
func observedUnder(family string) (gp.ObservationModel, *mat.Dense, []float64) {
	x, y := observations(laplacePoints, 1)
	random, exposure := rand.New(rand.NewPCG(1, 2)), floats.Span(make([]float64, len(y)), 0.5, 8)
	for i, f := range y {
		switch {
		case family == "Bernoulli":
			y[i] = distuv.Bernoulli{P: 1 / (1 + math.Exp(-2*f)), Src: random}.Rand()
		case family == "Poisson":
			y[i] = distuv.Poisson{Lambda: exposure[i] * math.Exp(f), Src: random}.Rand()
		case i%9 == 0:
			y[i] += 3 * random.NormFloat64()
		}
	}
	return map[string]gp.ObservationModel{
		"Bernoulli": gp.Bernoulli(), "Poisson": gp.Poisson(exposure...), "StudentT": gp.StudentT().With("scale", 0.15).With("df", 3),
	}[family], x, y
}

// pairings have a kernel that each solver suits.
var pairings = map[gp.Method]kernel.Kernel{
	gp.Dense:      kernel.EQ().Stretch(0.7).Scale(2).Add(kernel.Delta().Scale(0.003)),
	"low-rank":    kernel.Linear().Scale(0.5).Add(kernel.Constant(2)),
	"state-space": kernel.Matern32().Stretch(1.5).Scale(2),
	gp.Inducing:   kernel.Matern52().Stretch(1.5).Scale(2).Add(kernel.Delta().Scale(0.003)),
}

func eachPairing(t *testing.T, test func(t *testing.T, g gp.GP, x *mat.Dense, y []float64, o *gp.Options)) {
	for _, family := range []string{"Bernoulli", "Poisson", "StudentT"} {
		for method, k := range pairings {
			t.Run(fmt.Sprint(family, "/", method), func(t *testing.T) {
				likelihood, x, y := observedUnder(family)
				o := &gp.Options{Method: method}
				if method == gp.Inducing {
					o.Inducing = mat.NewDense(12, 1, floats.Span(make([]float64, 12), -2, 2))
				}
				test(t, gp.GP{Kernel: k, Mean: kernel.ConstantMean(0.2), Likelihood: likelihood}, x, y, o)
			})
		}
	}
}

func TestLaplaceGradientsFollowTheMode(t *testing.T) {
	eachPairing(t, func(t *testing.T, g gp.GP, x *mat.Dense, y []float64, o *gp.Options) {
		value := func(values []float64) float64 {
			return must(must(g.WithValues(values)).LogMarginalLikelihood(t.Context(), x, y, o)).Value
		}
		l, want := must(g.Gradient(t.Context(), x, y, o)), fd.Gradient(nil, value, g.Values(), &fd.Settings{Formula: fd.Central, Step: 1e-6})
		assert.InDelta(t, value(g.Values()), l.Value, 1e-8)
		for k, name := range g.ValueNames(nil) {
			assert.InDelta(t, want[k], l.Gradient[k], 2e-5*(1+math.Abs(want[k])), name)
		}
	})
}

func TestLaplaceIsTheSameThroughEverySolverAndAFile(t *testing.T) {
	eachPairing(t, func(t *testing.T, g gp.GP, x *mat.Dense, y []float64, o *gp.Options) {
		if o.Method == gp.Inducing {
			o.Inducing, g.Kernel = x, kernel.Matern12().Scale(0.1)
		}
		var file bytes.Buffer
		require.NoError(t, persist.Write(t.Context(), &file, must(g.Condition(t.Context(), x, y, o))))
		got, want := must(persist.Read[*gp.Posterior](t.Context(), bytes.NewReader(file.Bytes()), int64(file.Len()))), must(g.Condition(t.Context(), x, y, &gp.Options{Method: gp.Dense}))
		assert.InDelta(t, want.LogMarginalLikelihood, got.LogMarginalLikelihood, 1e-6)

		at, known := mat.NewDense(3, 1, []float64{-1, 0.3, 2.5}), gp.NewObservations{}
		if g.Likelihood.Exposure != nil {
			known.Exposure = []float64{2}
		}
		score := func(p *gp.Posterior) []float64 {
			return must(must(p.Predictive(t.Context(), at, known)).LogDensity(t.Context(), []float64{0, 1, 1}))
		}
		assert.InDeltaSlice(t, score(want), score(got), 1e-6)
	})
}

func TestImpossibleLabelsAndPairingsAreRefused(t *testing.T) {
	x, k := mat.NewDense(3, 1, []float64{0, 1, 2}), kernel.EQ()
	for message, c := range map[string]struct {
		likelihood gp.ObservationModel
		y          []float64
		method     gp.Method
	}{
		"y must be 0 or 1 for a Bernoulli likelihood, got 2 in row 2": {gp.Bernoulli(), []float64{0, 1, 2}, ""},
		"got -1 in row 1":                                    {gp.Poisson(), []float64{0, -1, 2}, ""},
		"got 0.5 in row 0":                                   {gp.Poisson(), []float64{0.5, 1, 2}, ""},
		"exposure must be finite and positive":               {gp.Poisson(1, 0, 1), []float64{0, 1, 2}, ""},
		"one for each of the 3 points, got 2":                {gp.Poisson(1, 1), []float64{0, 1, 2}, ""},
		"df must be finite and positive":                     {gp.StudentT().With("df", -1), []float64{0, 1, 2}, ""},
		`must have the parameters ["scale" "df"]`:            {gp.StudentT().With("nu", 3), []float64{0, 1, 2}, ""},
		`does not work with method "cg": use "exact"`:        {gp.Bernoulli(), []float64{0, 1, 1}, gp.ConjugateGradients},
		`does not work with method "vecchia": use "exact"`:   {gp.Bernoulli(), []float64{0, 1, 1}, gp.Vecchia},
		"must hold output numbers from 0 to 1, got 2 in row": {gp.NoisePerOutput(0).With("noise", 1, 2), []float64{0, 1, 1}, ""},
	} {
		_, err := gp.GP{Kernel: k, Likelihood: c.likelihood}.Condition(t.Context(), x, c.y, &gp.Options{Method: c.method})
		assert.ErrorContains(t, err, message)
	}
}

func TestNoisePerOutputIsNoiseForEachPoint(t *testing.T) {
	x, y := observations(30, 2)
	perPoint := make([]float64, len(y))
	for i := range y {
		x.Set(i, 1, float64(i%2))
		perPoint[i] = []float64{0.1, 0.7}[i%2]
	}
	k := kernel.EQ().Select(0).Mul(kernel.Coregion(mat.NewDense(2, 1, []float64{1, 2}), 0.3).Select(1))
	g := gp.GP{Kernel: k, Likelihood: gp.NoisePerOutput(1).With("noise", 0.1, 0.7)}
	value := func(values []float64) float64 {
		return must(must(g.WithValues(values)).LogMarginalLikelihood(t.Context(), x, y, nil)).Value
	}
	l := must(g.Gradient(t.Context(), x, y, nil))
	assert.InDelta(t, must(gp.GP{Kernel: k, Noise: gp.Noise{PerPoint: perPoint}}.LogMarginalLikelihood(t.Context(), x, y, nil)).Value, l.Value, 1e-10)
	assert.InDeltaSlice(t, fd.Gradient(nil, value, g.Values(), &fd.Settings{Formula: fd.Central}), l.Gradient, 1e-5)
}
