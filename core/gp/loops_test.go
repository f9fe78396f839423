package gp_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/mercer-ml/mercer/core/gp"
	"github.com/mercer-ml/mercer/core/kernel"
)

// slopes returns the gradient of f at x, by central differences.
func slopes(x *mat.Dense, f func(*mat.Dense) float64) *mat.Dense {
	n, width := x.Dims()
	flat := func(entries []float64) float64 { return f(mat.NewDense(n, width, entries)) }
	return mat.NewDense(n, width, fd.Gradient(nil, flat, x.RawMatrix().Data, &fd.Settings{Formula: fd.Central}))
}

func TestInputGradient(t *testing.T) {
	x, y := observations(60, 2)
	for name, g := range models {
		t.Run(name, func(t *testing.T) {
			all := must(g.InputGradient(t.Context(), x, y, nil, gp.Inputs{X: true, Noise: true}))
			requireClose(t, slopes(x, func(x *mat.Dense) float64 {
				return must(g.LogMarginalLikelihood(t.Context(), x, y, nil)).Value
			}), all.X, 1e-5)
			requireClose(t, slopes(mat.NewDense(60, 1, y), func(y *mat.Dense) float64 {
				return must(g.LogMarginalLikelihood(t.Context(), x, y.RawMatrix().Data, nil)).Value
			}), mat.NewDense(60, 1, all.Y), 1e-5)
			require.Len(t, all.Noise, len(g.Noise.PerPoint))
		})
	}
}

func TestPredictionsHaveGradients(t *testing.T) {
	x, y := observations(60, 2)
	at, byMean := observations(6, 2)
	byCovariance, _ := observations(6, 3)
	for name, g := range models {
		t.Run(name, func(t *testing.T) {
			post := must(g.Condition(t.Context(), x, y, nil))
			requireClose(t, slopes(at, func(at *mat.Dense) (total float64) {
				for i := range 6 {
					mean, covariance, err := post.PredictJoint(t.Context(), at.Slice(i-i%3, i-i%3+3, 0, 2))
					require.NoError(t, err)
					total += byMean[i]*mean[i%3] + mat.Dot(byCovariance.RowView(i), covariance.RowView(i%3))
				}
				return total
			}), must(post.Whole().PredictVJP(t.Context(), at, byMean, byCovariance)), 1e-6)

			_, _, err := post.PredictBatches(t.Context(), at, 4)
			require.ErrorContains(t, err, "must divide the 6 rows")
		})
	}
}

func TestUpdatesAgreeWithConditioningAgain(t *testing.T) {
	// The factor is shared at first, and copied once enough rows have been appended.
	const first, last = 260, 284
	for _, c := range conformers[:5] {
		x, y := observations(last, c.width)
		at, _ := observations(5, c.width)
		g := gp.GP{Kernel: c.terms[0].Add(c.terms[1]), Mean: kernel.ConstantMean(0.4), Noise: gp.Noise{Variance: 0.05}}
		post := must(g.Condition(t.Context(), x.Slice(0, first, 0, c.width), y[:first], c.options(x)))
		for n := first; n < last; n += 6 {
			old, weights := post, slices.Clone(post.Weights)
			post = must(old.Update(t.Context(), x.Slice(n, n+6, 0, c.width), y[n:n+6], nil))
			want := must(g.Condition(t.Context(), x.Slice(0, n+6, 0, c.width), y[:n+6], c.options(x)))
			require.InEpsilon(t, want.LogMarginalLikelihood, post.LogMarginalLikelihood, 1e-10, c.solver)
			requireClose(t, covariance(t, want.Kernel(), at, nil), covariance(t, post.Kernel(), at, nil), 1e-8)
			require.Equal(t, weights, old.Weights)
		}
	}
}

func TestDrawnFunctionsAndTheirSlopesHaveThePosteriorsMoments(t *testing.T) {
	const draws = 2000
	x, y := observations(60, 2)
	post := must(models["dense"].Condition(t.Context(), x, y, nil))
	f, at := must(post.SampleFunctions(t.Context(), draws, 2048, 0)), mat.NewDense(2, 2, []float64{0.1, 0.2, 30, -40})
	check := func(f *gp.Functions, m kernel.Mean, k kernel.Kernel) {
		values, means, variances := must(f.Eval(t.Context(), at)), must(m.Eval(t.Context(), at)), must(k.Elwise(t.Context(), at, nil))
		for i, variance := range variances {
			gotMean, gotVariance := stat.MeanVariance(values.RawRowView(i), nil)
			require.InDelta(t, means[i], gotMean, 4*math.Sqrt(variance/draws))
			require.InEpsilon(t, variance, gotVariance, 0.2)
		}
	}
	check(f, post.Mean(), post.Kernel())
	check(f.Diff(1), post.Mean().Diff(1), post.Kernel().Diff(1))

	_, err := must(models["function"].Condition(t.Context(), x, y, nil)).SampleFunctions(t.Context(), 1, 10, 0)
	require.ErrorContains(t, err, "spectral density")
}
