package gp_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/mercer-ml/mercer/core/dist"
	"github.com/mercer-ml/mercer/core/gp"
	"github.com/mercer-ml/mercer/core/kernel"
)

func TestGradientMatchesDifferences(t *testing.T) {
	x, y := observations(60, 2)
	z, _ := observations(9, 2)
	for name, g := range models {
		for _, options := range []*gp.Options{{Method: gp.Exact}, {Method: gp.Inducing, Inducing: z}} {
			value := func(values []float64) float64 {
				return must(must(g.WithValues(values)).LogMarginalLikelihood(t.Context(), x, y, options)).Value
			}
			want := fd.Gradient(nil, value, g.Values(), &fd.Settings{Formula: fd.Central, Step: 1e-6})
			got := must(g.Gradient(t.Context(), x, y, options))
			assert.InEpsilon(t, value(g.Values()), got.Value, 1e-12)
			assert.True(t, floats.EqualApprox(want, got.Gradient, 1e-5), "%s, %s: want %v, got %v", name, options.Method, want, got.Gradient)
		}
	}
}

func TestBlocksSumToTheWhole(t *testing.T) {
	x, y := observations(60, 2)
	g, options := models["dense"], &gp.Options{Method: gp.Inducing, Inducing: x.Slice(0, 9, 0, 2)}
	want := must(g.Gradient(t.Context(), x, y, options))
	options.Blocks = func(ctx context.Context, g gp.GP, z *mat.Dense, totals []float64) ([]float64, error) {
		sum := must(g.SumBlock(ctx, x.Slice(0, 1, 0, 2), y[:1], z, totals))
		floats.Add(sum, must(g.SumBlock(ctx, x.Slice(1, 60, 0, 2), y[1:], z, totals)))
		return sum, nil
	}
	got := must(g.Gradient(t.Context(), x.Slice(0, 3, 0, 2), y[:3], options))
	assert.InEpsilon(t, want.Value, got.Value, 1e-12)
	assert.InEpsilonSlice(t, want.Gradient, got.Gradient, 1e-8)
}

func TestFitFindsAClosedForm(t *testing.T) {
	x, y := observations(200, 1)
	floats.Scale(30, y)
	floats.AddConst(1e4, y)
	post := must(gp.GP{Mean: kernel.ConstantMean(0), Noise: gp.Noise{Variance: 1}}.Fit(t.Context(), x, y, nil))
	mean, variance := stat.PopMeanVariance(y, nil)
	assert.True(t, post.Search.Converged)
	assert.InEpsilonSlice(t, []float64{mean, variance}, post.Prior.Values(), 1e-4)
}

func TestFitDoesNotDependOnUnits(t *testing.T) {
	x, y := observations(60, 1)
	best := func(unit, level float64) float64 {
		var scaled mat.Dense
		scaled.Scale(unit, x)
		raised := slices.Clone(y)
		floats.AddConst(level, raised)
		k := kernel.ChangePoint(kernel.Constant(0.5), kernel.EQ().Stretch(0.8*unit).Scale(2), -unit, 2/unit, 0)
		g := gp.GP{Kernel: k, Mean: kernel.ConstantMean(level + 1), Noise: gp.Noise{Variance: 0.1}}
		return must(g.Fit(t.Context(), &scaled, raised, nil)).LogMarginalLikelihood
	}
	want := best(1, 0)
	assert.InDelta(t, want, best(1e9, 1e6), 1e-2)
	assert.InDelta(t, want, best(1e-9, 0), 1e-2)

	g := gp.GP{Kernel: kernel.EQ().Stretch(0.8).Scale(2), Mean: kernel.ConstantMean(0), Noise: gp.Noise{Variance: 0.1}}
	want = must(g.Fit(t.Context(), x, y, nil)).LogMarginalLikelihood
	floats.AddConst(1e6, y)
	assert.InDelta(t, want, must(g.Fit(t.Context(), x, y, nil)).LogMarginalLikelihood, 1e-2)
}

func TestGradientOfALineFarFromTheOrigin(t *testing.T) {
	x, y := observations(60, 1)
	floats.AddConst(1.7e9, x.RawMatrix().Data)
	g := gp.GP{Kernel: kernel.Linear().Scale(2).Add(kernel.Constant(3)), Noise: gp.Noise{Variance: 0.1}}
	value := func(values []float64) float64 {
		return must(must(g.WithValues(values)).LogMarginalLikelihood(t.Context(), x, y, nil)).Value
	}
	want := fd.Gradient(nil, value, g.Values(), &fd.Settings{Formula: fd.Central, Step: 1e-6})
	assert.InDeltaSlice(t, want, must(g.Gradient(t.Context(), x, y, nil)).Gradient, 1e-4)
}

// The noise bends the likelihood of many points far more than a scale does, so
// the first steps gain next to nothing from the scale.
func TestFitMovesWeakParametersToo(t *testing.T) {
	x, y := observations(100_000, 1)
	slope := floats.Dot(x.RawMatrix().Data, y) / floats.Dot(x.RawMatrix().Data, x.RawMatrix().Data)
	post := must(gp.GP{Kernel: kernel.Linear().Variance(20), Mean: kernel.ZeroMean(), Noise: gp.Noise{Variance: 0.1}}.Fit(t.Context(), x, y, nil))
	assert.InEpsilon(t, slope*slope, post.Prior.Values()[0], 0.03)
}

func TestFitEndsAtAMaximumWithinBounds(t *testing.T) {
	x, y := observations(60, 2)
	k := kernel.Matern52().Stretch(0.2, 0.2).Variance(3)
	params := k.Params()
	params[0].Lower, params[0].Upper, params[1].Fixed = 0.1, 2.5, true
	g := gp.GP{Kernel: k.WithParams(params), Mean: kernel.ZeroMean(), Noise: gp.Noise{Variance: 0.5, Lower: 0.05}}
	post := must(g.Fit(t.Context(), x, y, nil))
	require.True(t, post.Search.Converged)
	values, gradient := post.Prior.Values(), must(post.Prior.Gradient(t.Context(), x, y, nil)).Gradient
	assert.Equal(t, []float64{2.5, 3, 0.05}, values[1:])
	assert.InDelta(t, 0, gradient[0], 1e-3)
	assert.True(t, gradient[1] > 0 && gradient[3] < 0, "the gradient presses against the bounds: %v", gradient)

	short := must(g.Fit(t.Context(), x, y, &gp.Options{MaxIterations: 1}))
	assert.Equal(t, "it reached the limit on iterations", short.Search.Failure)
}

func TestVariancesThatStartAtZeroStayValid(t *testing.T) {
	x, _ := observations(40, 1)
	y := mat.Col(nil, 0, x)
	for i := range y {
		y[i] += 0.1 * math.Pow(-1, float64(i))
	}
	k := kernel.Polynomial(1, 0).Variance(2).Add(kernel.EQ().Variance(0))
	post := must(gp.GP{Kernel: k, Mean: kernel.ZeroMean(), Noise: gp.Noise{Variance: 1}}.Fit(t.Context(), x, y, nil))
	assert.True(t, post.Search.Converged)
	assert.GreaterOrEqual(t, floats.Min(post.Prior.Values()), 0.0)
	assert.InEpsilon(t, 0.01, post.Prior.Noise.Variance, 0.1)
}

func BenchmarkGradient(b *testing.B) {
	for _, n := range []int{100, 500, 2000} {
		x, y := observations(n, 8)
		g := gp.GP{Kernel: kernel.EQ().Stretch(floats.Span(make([]float64, 8), 1, 2)...).Scale(2), Noise: gp.Noise{Variance: 0.1}}
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				must(g.Gradient(b.Context(), x, y, nil))
			}
		})
	}
}

func BenchmarkInducingGradient(b *testing.B) {
	x, y := observations(100_000, 2)
	options := &gp.Options{Method: gp.Inducing, Inducing: x.Slice(0, 256, 0, 2)}
	for b.Loop() {
		must(models["dense"].Gradient(b.Context(), x, y, options))
	}
}

func TestFitCompletesABareKernelInAnyUnits(t *testing.T) {
	x, y := observations(250, 2)
	bare := gp.GP{Kernel: kernel.Matern52()}
	post := must(bare.Fit(t.Context(), x, y, nil))
	assert.Equal(t, []string{"stretch[a]", "stretch[b]", "scale", "mean", "noise"}, post.Prior.ValueNames([]string{"a", "b"}))
	assert.Equal(t, gp.Search{Converged: true}, gp.Search{Converged: post.Search.Converged, Warning: post.Search.Warning})

	x.Apply(func(_, j int, v float64) float64 { return (v + 1e3) * math.Pow(1e8, float64(2*j-1)) }, x)
	floats.Scale(1e5, y)
	want := floats.MulTo(make([]float64, 5), post.Prior.Values(), []float64{1e-8, 1e8, 1e10, 1e5, 1e10})
	assert.InEpsilonSlice(t, want, must(bare.Fit(t.Context(), x, y, nil)).Prior.Values(), 1e-5)
}

func TestANormalPriorOnTheMeanGivesTheConjugateMode(t *testing.T) {
	x, y := observations(50, 1)
	mean := kernel.ConstantMean(0)
	params := mean.Params()
	params[0].Prior = kernel.NewPrior(dist.Normal([]float64{3}, []float64{0.1}))
	post := must(gp.GP{Mean: mean.WithParams(params), Noise: gp.Noise{Variance: 2, Fixed: true}}.Fit(t.Context(), x, y, nil))
	assert.InEpsilon(t, (floats.Sum(y)/2+3/0.01)/(50.0/2+1/0.01), post.Prior.Values()[0], 1e-6)
}
