package gp_test

import (
	"bytes"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/gp"
	"github.com/mercer-ml/mercer/core/kernel"
	"github.com/mercer-ml/mercer/core/persist"
)

func TestSeveralOutputsAreSeparateGPsInTheirOwnUnits(t *testing.T) {
	x, wave := observations(64, 1)
	y, at := mat.NewDense(64, 3, nil), mat.NewDense(3, 1, []float64{-1, 0.3, 2.5})
	y.Apply(func(i, j int, _ float64) float64 { return float64(j+1)*wave[i] + math.Sin(float64(j)*x.At(i, 0)) }, y)
	offsets, scales := []float64{0, 3, -1}, []float64{1, 0.5, 4}
	cases := map[string]kernel.Kernel{"trend": kernel.Linear().Shift(-1e4).Add(kernel.EQ()), "cg": kernel.EQ(), "vecchia": kernel.Matern12()}
	for method, k := range pairings {
		cases[string(method)] = k
	}
	for name, k := range cases {
		t.Run(name, func(t *testing.T) {
			o := &gp.Options{Method: gp.Method(name), Tolerance: 1e-10}
			if name == "trend" {
				o.Method = gp.Dense
			} else if o.Method == gp.Inducing {
				o.Inducing = mat.NewDense(12, 1, floats.Span(make([]float64, 12), -2, 2))
			}
			m := gp.Multi{GP: gp.GP{Kernel: k, Mean: kernel.ConstantMean(0.2), Noise: gp.Noise{Variance: 0.05}}, Offsets: offsets, Scales: scales}
			var file bytes.Buffer
			require.NoError(t, persist.Write(t.Context(), &file, must(m.Condition(t.Context(), x, y, o))))
			post := must(persist.Read[*gp.MultiPosterior](t.Context(), bytes.NewReader(file.Bytes()), int64(file.Len())))
			mean, variance, err := post.Predict(t.Context(), at)
			require.NoError(t, err)

			total := 0.0
			for j, scale := range scales {
				alone := gp.GP{Kernel: k.Scale(scale * scale), Mean: kernel.ConstantMean(0.2 + offsets[j]), Noise: gp.Noise{Variance: 0.05 * scale * scale}}
				own := must(alone.Condition(t.Context(), x, mat.Col(nil, j, y), o))
				wantMean, wantVariance, err := own.Predict(t.Context(), at)
				require.NoError(t, err)
				assert.InDeltaSlice(t, wantMean, mat.Col(nil, j, mean), 1e-7)
				assert.InDeltaSlice(t, wantVariance, mat.Col(nil, j, variance), 1e-7)
				total += own.LogMarginalLikelihood
			}
			if o.Method == gp.ConjugateGradients {
				return
			}
			l, values := must(m.Gradient(t.Context(), x, y, o)), m.GP.Values()
			assert.InDeltaSlice(t, []float64{total, total}, []float64{post.LogMarginalLikelihood, l.Value}, 1e-6)
			for k, value := range values {
				moved := func(step float64) float64 {
					values[k] = value + step
					m.GP = must(m.GP.WithValues(values))
					return must(m.LogMarginalLikelihood(t.Context(), x, y, o)).Value
				}
				step := 1e-5 * math.Abs(value)
				want := (moved(step) - moved(-step)) / (2 * step)
				assert.InDelta(t, want, l.Gradient[k], 1e-4*(1+math.Abs(want)), m.GP.ValueNames(nil)[k])
				moved(0)
			}
		})
	}
}
