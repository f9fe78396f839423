package statespace_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/parallel"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/internal/solver/dense"
	"github.com/mercer-ml/mercer/core/internal/solver/statespace"
	"github.com/mercer-ml/mercer/core/kernel"
)

var (
	matern = kernel.Matern32().Stretch(0.7).Scale(2)
	waves  = kernel.Matern52().Stretch(1.3).Add(kernel.Matern32().Stretch(4).Mul(kernel.Cosine(1.7)).Scale(0.5))
)

// stationary kernels suit any origin of time.
var stationary = []kernel.Kernel{
	kernel.Matern12().Stretch(2), matern, kernel.Matern52().Stretch(-0.8), kernel.Matern(3.5).Select(0), waves,
	kernel.SHO(3, 0.05), kernel.SHO(3, 0.5), kernel.SHO(2, 0.5+1e-7), kernel.SHO(3, 40).Stretch(1.5),
	kernel.Cosine(2.3).Add(kernel.Constant(0.5)), matern.Add(kernel.SHO(1, 2)).Mul(kernel.Matern12().Stretch(5)),
	matern.Pow(2), matern.Add(kernel.Matern12()).Stretch(2).Variance(3),
}

var anchored = []kernel.Kernel{
	kernel.Wiener().Scale(0.3), kernel.Wiener().Shift(2).Stretch(-3).Add(matern),
	kernel.Wiener().Mul(matern), kernel.Linear().Shift(1).Stretch(9).Mul(matern).Add(kernel.Linear().Scale(0.1)),
}

// problemOf draws times about an origin with the given gaps, shuffled, and data from the GP.
func problemOf(t testing.TB, k kernel.Kernel, n int, origin float64, noise solver.Noise, gap func(*rand.Rand) float64) solver.Problem {
	random, times := solver.NewRandom(uint64(n)), make([]float64, n)
	for i := 1; i < n; i++ {
		times[i] = times[i-1] + gap(random)
	}
	floats.AddConst(origin-times[n/2], times)
	random.Shuffle(n, func(i, j int) { times[i], times[j] = times[j], times[i] })
	p := solver.Problem{Kernel: k, Noise: noise, X: mat.NewDense(n, 1, times)}
	p.Residual = dense.Method.Prior(t.Context(), k, p.X).Sample(t.Context(), p.X, 1, random).RawMatrix().Data
	for i := range p.Residual {
		p.Residual[i] += math.Sqrt(noise.At(i)) * random.NormFloat64()
	}
	return p
}

func irregular(random *rand.Rand) float64 { return 0.2 * max(0, random.ExpFloat64()-0.1) }

// outcome is all that a method says of a problem, by name.
func outcome(ctx context.Context, method solver.Method, p solver.Problem, at *mat.Dense) map[string][]float64 {
	s := method.Bind(ctx, p, solver.Options{})
	likelihood, g := s.Gradient(ctx, p, solver.Wanted{Noise: true})
	state := s.Condition(ctx, p)
	state.Points = p.X
	post := method.Open(solver.Saved{State: state, Kernel: p.Kernel, Problem: func(context.Context) solver.Problem { return p }})
	found := map[string][]float64{
		"likelihoods": {likelihood.Value, s.Likelihood(ctx, p).Value, state.Value}, "weights": state.Weights,
		"by noise": g.Noise, "by residual": g.Residual,
		// Derivatives by logarithms have a common scale.
		"by kernel": append(floats.MulTo(g.Kernel, g.Kernel, values(p.Kernel)), 1),
	}
	found["loo errors"], found["loo variances"] = post.LeaveOneOut(ctx)
	found["solve"] = slices.Clone(p.Residual)
	post.SolveRows(ctx, linalg.AsRow(found["solve"]))
	for i, term := range append(solver.Terms(p.Kernel), p.Kernel) {
		f := post.Predictor(ctx, term)
		mean, variance := f.Marginals(ctx, at)
		jointMean, joint := f.Joint(ctx, at)
		found[fmt.Sprint("means ", i)] = slices.Concat(mean, jointMean, f.Mean(ctx, at))
		found[fmt.Sprint("covariances ", i)] = slices.Concat(variance, joint.RawMatrix().Data)
	}
	return found
}

func values(k kernel.Kernel) (all []float64) {
	for _, param := range k.Params() {
		all = append(all, param.Values...)
	}
	return all
}

// newTimes lie on, beside, between and beyond those of a problem.
func newTimes(p solver.Problem) *mat.Dense {
	times := p.X.RawMatrix().Data
	first, last := slices.Min(times), slices.Max(times)
	at := append(floats.Span(make([]float64, 40), last+1, first-1), times[0], times[0], times[len(times)/2]-1e-7, first)
	return mat.NewDense(len(at), 1, at)
}

func checkAgainstDense(t *testing.T, p solver.Problem, tolerance float64, except ...string) {
	t.Helper()
	require.True(t, statespace.Method.Suits(t.Context(), p), "%v", p.Kernel)
	got := outcome(t.Context(), statespace.Method, p, newTimes(p))
	for name, want := range outcome(t.Context(), dense.Method, p, newTimes(p)) {
		if slices.Contains(except, name) {
			continue
		}
		miss := floats.Distance(want, got[name], math.Inf(1)) / max(floats.Norm(want, math.Inf(1)), 0.1)
		assert.Less(t, miss, tolerance, "%s of %v", name, p.Kernel)
		assert.False(t, floats.HasNaN(got[name]), "%s of %v", name, p.Kernel)
	}
}

func TestAgreesWithDense(t *testing.T) {
	for _, k := range slices.Concat(stationary, anchored) {
		for _, n := range []int{1, 2, 33, 150} {
			checkAgainstDense(t, problemOf(t, k, n, 0, solver.Noise{0.1}, irregular), 1e-10)
		}
		checkAgainstDense(t, problemOf(t, k, 70, 0.01, floats.LogSpan(make([]float64, 70), 1e-3, 10), irregular), 1e-9)
	}
}

func TestHardCases(t *testing.T) {
	gaps := func(sizes ...float64) func(*rand.Rand) float64 {
		return func(random *rand.Rand) float64 { return sizes[random.IntN(len(sizes))] * (1 + random.Float64()) }
	}
	for name, c := range map[string]struct {
		origin, noise float64
		gap           func(*rand.Rand) float64
	}{
		"Unix times": {1.7e9, 0.01, irregular}, "tiny gaps": {0, 0.01, gaps(1e-6)}, "huge gaps": {0, 0.01, gaps(1e6)},
		"all gaps": {0, 1e-4, gaps(0, 1e-6, 1e-3, 1, 1e6)}, "tiny noise": {0, 1e-12, gaps(0.5)}, "no noise": {0, 0, gaps(0.5)},
	} {
		t.Run(name, func(t *testing.T) {
			for _, k := range stationary {
				// Far from the origin, the dense derivative by a period has lost digits.
				var except []string
				if strings.Contains(k.String(), "Cosine") {
					except = []string{"by kernel"}
				}
				// A kernel of finite rank cannot explain data without noise.
				if c.noise > 1e-6 || !k.Equal(stationary[9]) {
					checkAgainstDense(t, problemOf(t, k, 100, c.origin, solver.Noise{c.noise}, c.gap), 1e-8, except...)
				}
			}
		})
	}
}

// With close times and tiny noise the dense likelihood has lost most of its digits, and its
// variances about half.
func TestPreciseDataAtCloseTimes(t *testing.T) {
	sum := waves.Add(kernel.SHO(1, 0.1)).Add(kernel.Matern12())
	for _, k := range []kernel.Kernel{matern, sum, sum.Add(kernel.Linear().Stretch(9).Mul(matern))} {
		p := problemOf(t, k, 200, 0, solver.Noise{1e-10}, func(random *rand.Rand) float64 { return []float64{0, 1e-6, 0.1, 1}[random.IntN(4)] })
		want, got := outcome(t.Context(), dense.Method, p, newTimes(p)), outcome(t.Context(), statespace.Method, p, newTimes(p))
		whole := len(solver.Terms(k))
		assert.InDeltaSlice(t, want[fmt.Sprint("covariances ", whole)], got[fmt.Sprint("covariances ", whole)], 1e-7, "%v", k)
		assert.InDeltaSlice(t, want[fmt.Sprint("means ", whole)], got[fmt.Sprint("means ", whole)], 1e-5, "%v", k)
		assert.InEpsilonSlice(t, want["likelihoods"], got["likelihoods"], 1e-5, "%v", k)
	}
}

func TestGradientByTimes(t *testing.T) {
	check := func(k kernel.Kernel, gap func(*rand.Rand) float64) {
		p, wanted := problemOf(t, k, 90, 0.01, solver.Noise{0.1}, gap), solver.Wanted{X: true}
		_, want := dense.Method.Bind(t.Context(), p, solver.Options{}).Gradient(t.Context(), p, wanted)
		_, got := statespace.Method.Bind(t.Context(), p, solver.Options{}).Gradient(t.Context(), p, wanted)
		assert.InDeltaSlice(t, want.X.RawMatrix().Data, got.X.RawMatrix().Data, 1e-8, "%v", k)
	}
	for _, k := range slices.Concat(stationary, anchored, []kernel.Kernel{kernel.Linear().Scale(1e3).Add(matern), kernel.EQ().Stretch(5).Periodic(2)}) {
		check(k, (*rand.Rand).Float64)
	}
	// A smooth kernel has a derivative where times repeat, too.
	check(waves.Add(kernel.SHO(2, 3)), irregular)
}

func TestNearbyTimesNeedOnlyAWindow(t *testing.T) {
	for _, k := range []kernel.Kernel{waves, anchored[1], anchored[3], kernel.Linear().Scale(1e3).Add(matern)} {
		p := problemOf(t, k, 120, 0, floats.Span(make([]float64, 120), 0.01, 1), irregular)
		times := slices.Sorted(slices.Values(p.X.RawMatrix().Data))
		var spans [][]float64
		for i := 50; i < 62; i++ {
			spans = append(spans, []float64{times[i]}, []float64{times[i+9], times[i] - 0.01})
		}
		for _, span := range append(spans, []float64{times[0] - 1, times[0]}, []float64{times[119], times[119] + 1}) {
			at := mat.NewDense(len(span), 1, span)
			got := outcome(t.Context(), statespace.Method, p, at)
			for name, want := range outcome(t.Context(), dense.Method, p, at) {
				assert.InDeltaSlice(t, want, got[name], 1e-8, "%s of %v at %v", name, k, span)
			}
		}
	}
}

func TestTrendsStayOutOfTheState(t *testing.T) {
	k := kernel.Linear().Scale(1e-12).Add(matern).Add(kernel.Constant(1e5))
	checkAgainstDense(t, problemOf(t, k, 100, 1.7e9, solver.Noise{0.01}, irregular), 1e-8)
	checkAgainstDense(t, problemOf(t, kernel.Linear().Scale(50).Add(waves), 100, 30, floats.Span(make([]float64, 100), 0.1, 1), irregular), 1e-8)
}

func TestPeriodicEQIsAHarmonicSeries(t *testing.T) {
	if testing.Short() {
		t.Skip("this takes most of a minute under emulation")
	}
	periodic := kernel.EQ().Stretch(0.8).Scale(2).Periodic(1.3)
	checkAgainstDense(t, problemOf(t, periodic.Add(matern), 150, 1e3, solver.Noise{0.1}, irregular), 1e-9)
	checkAgainstDense(t, problemOf(t, periodic.Mul(kernel.Matern12().Stretch(9)), 150, 0, solver.Noise{0.1}, irregular), 1e-9)
}

func TestSuitsOnlyWhatHasAShortEnoughState(t *testing.T) {
	for _, k := range []kernel.Kernel{
		kernel.EQ(), kernel.Matern(1), matern.Periodic(1), kernel.EQ().Stretch(0.01).Periodic(1), matern.Pow(30),
		matern.Sub(kernel.Matern12().Scale(0.1)), matern.Diff(0), matern.Select(0, 0), kernel.Linear().Add(kernel.Constant(1)), {},
	} {
		assert.False(t, statespace.Method.Suits(t.Context(), solver.Problem{Kernel: k, X: mat.NewDense(500, 1, nil)}), "%v", k)
	}
	assert.False(t, statespace.Method.Suits(t.Context(), solver.Problem{Kernel: matern, X: mat.NewDense(500, 2, nil)}))
}

func TestSingularDataGetTheDenseJitter(t *testing.T) {
	p := solver.Problem{Kernel: matern, Noise: solver.Noise{0}, X: mat.NewDense(4, 1, []float64{0, 1, 1, 2}), Residual: []float64{1, 2, 2, 0}}
	got := statespace.Method.Bind(t.Context(), p, solver.Options{}).Likelihood(t.Context(), p)
	assert.InEpsilon(t, 2e-12, got.Jitter, 1e-9)
	// The jitter has only four digits in a sum with the variance.
	checkAgainstDense(t, p, 1e-3)
}

// long returns n sorted times with noise for data.
func long(k kernel.Kernel, n int) solver.Problem {
	random, times := solver.NewRandom(0), make([]float64, n)
	for i := 1; i < n; i++ {
		times[i] = times[i-1] + irregular(random)
	}
	return solver.Problem{Kernel: k, Noise: solver.Noise{0.5}, X: mat.NewDense(n, 1, times), Residual: solver.Normals(random, 1, n).RawRowView(0)}
}

// The weights w solve (K + noise)·w = y, which a product with the kernel can check at any size.
func TestManyGroupsOnAnyNumberOfThreads(t *testing.T) {
	if testing.Short() && runtime.GOARCH == "arm64" {
		t.Skip("this takes most of a minute under emulation")
	}
	defer parallel.SetThreads(parallel.Threads())
	for _, n := range []int{5_001, 70_003} {
		p := long(waves.Add(kernel.Cosine(300)), n)
		var all []map[string][]float64
		for _, threads := range []int{1, 3} {
			require.NoError(t, parallel.SetThreads(threads))
			all = append(all, outcome(t.Context(), statespace.Method, p, newTimes(p)))
		}
		assert.Equal(t, all[0], all[1])
		rows, weights := []int{0, n / 3, n / 2, n - 1}, all[0]["weights"]
		fitted, err := p.Kernel.MatVec(t.Context(), linalg.PickRows(p.X, rows), p.X, mat.NewDense(n, 1, weights))
		require.NoError(t, err)
		for k, i := range rows {
			assert.InDelta(t, p.Residual[i], fitted.At(k, 0)+p.Noise[0]*weights[i], 1e-9)
		}
	}
}

func TestPriorSamplesHaveTheKernelsCovariance(t *testing.T) {
	const draws = 20_000
	x := mat.NewDense(6, 1, []float64{3, -1, 0, 0.2, 0.2, 2.5})
	for _, k := range append([]kernel.Kernel{waves, kernel.Cosine(2)}, anchored...) {
		samples := statespace.Method.Prior(t.Context(), k, mat.NewDense(100, 1, nil)).Sample(t.Context(), x, draws, solver.NewRandom(1))
		want, got := mat.NewDense(6, 6, nil), new(mat.SymDense)
		require.NoError(t, k.PairwiseTo(t.Context(), want, x, nil))
		stat.CovarianceMatrix(got, samples.T(), nil)
		assert.True(t, mat.EqualApprox(want, got, 0.05*mat.Max(want)), "%v", k)
	}
}

func BenchmarkSolver(b *testing.B) {
	for name, k := range map[string]kernel.Kernel{"Matern32": matern, "waves": waves, "periodic": kernel.EQ().Periodic(1).Add(matern)} {
		for _, n := range []int{50, 2000, 10_000, 1_000_000} {
			p := long(k, n)
			s := statespace.Method.Bind(b.Context(), p, solver.Options{})
			b.Run(fmt.Sprint(name, "/value/", n), func(b *testing.B) {
				for b.Loop() {
					s.Likelihood(b.Context(), p)
				}
			})
			b.Run(fmt.Sprint(name, "/gradient/", n), func(b *testing.B) {
				for b.Loop() {
					s.Gradient(b.Context(), p, solver.Wanted{})
				}
			})
		}
	}
}
