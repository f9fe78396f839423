package divergence

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/integrate/quad"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/mercer-ml/mercer/core/internal/family"
)

// logDensities come from gonum, for a location and a scale.
var logDensities = map[family.Name]func(loc, scale float64) func(float64) float64{
	family.Normal:  func(m, s float64) func(float64) float64 { return distuv.Normal{Mu: m, Sigma: s}.LogProb },
	family.Laplace: func(m, s float64) func(float64) float64 { return distuv.Laplace{Mu: m, Scale: s}.LogProb },
	family.Cauchy:  func(m, s float64) func(float64) float64 { return distuv.StudentsT{Mu: m, Sigma: s, Nu: 1}.LogProb },
}

// randomCall compares one posterior with one prior.
func randomCall(rng *rand.Rand, measure Measure, posterior, prior family.Name) Slices[float64] {
	c := Slices[float64]{Spec: Spec{Measure: measure, Posterior: posterior, Prior: prior}, Samples: 1, Seed: rng.Uint64()}
	for range 2 {
		c.Args = append(c.Args, []float64{rng.Float64() - 0.5}, []float64{0.7 + rng.Float64()})
	}
	if measure == GeometricJS || measure == GeneralizedJS {
		c.Alpha = []float64{0, 0.5, 1, rng.Float64()}[rng.IntN(4)]
	}
	return c
}

func integral(f func(float64) float64) float64 { return quad.Fixed(f, -40, 40, 2000, nil, 0) }

// byQuadrature is (1 − α)·KL(Q ‖ M) + α·KL(P ‖ M), which at α = 0 is KL(Q ‖ P).
func byQuadrature(c Slices[float64]) float64 {
	q := logDensities[c.Posterior](c.Args[0][0], c.Args[1][0])
	p := logDensities[c.Prior](c.Args[2][0], c.Args[3][0])
	geometric := func(x float64) float64 { return c.Alpha*q(x) + (1-c.Alpha)*p(x) }
	mass := integral(func(x float64) float64 { return math.Exp(geometric(x)) })
	return integral(func(x float64) float64 {
		m := geometric(x) - math.Log(mass)
		if c.Measure == GeneralizedJS && 0 < c.Alpha && c.Alpha < 1 {
			m = math.Log(c.Alpha*math.Exp(q(x)) + (1-c.Alpha)*math.Exp(p(x)) + 1e-300)
		}
		return (1-c.Alpha)*math.Exp(q(x))*(q(x)-m) + c.Alpha*math.Exp(p(x))*(p(x)-m)
	})
}

func TestValuesAreTheirIntegrals(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for range 10 {
		for _, c := range []Slices[float64]{
			randomCall(rng, GaussianKL, family.Normal, family.Normal),
			randomCall(rng, GeometricJS, family.Normal, family.Normal),
			randomCall(rng, SampledKL, family.Normal, family.Laplace),
			randomCall(rng, GeneralizedJS, family.Laplace, family.Laplace),
		} {
			tolerance := 1e-11
			if c.Measure.Sampled() {
				c.Samples, tolerance = 200_000, 0.015
			}
			found, err := c.Sum(t.Context())
			require.NoError(t, err)
			assert.InDelta(t, byQuadrature(c), found, tolerance, "%+v", c)
		}
	}
}

// With one seed, a sampled divergence is a smooth function of its arguments too.
func TestGradientsMatchDifferences(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 0))
	smooth := []family.Name{family.Normal, family.Logistic, family.Cauchy}
	for trial := range 80 {
		c := randomCall(rng, []Measure{GaussianKL, GeometricJS, SampledKL, GeneralizedJS}[trial%4], family.Normal, family.Normal)
		if c.Softplus = rng.IntN(2) == 0; c.Measure.Sampled() {
			c.Posterior, c.Prior, c.Samples = smooth[rng.IntN(3)], smooth[rng.IntN(3)], 20
		}
		c.Grads = [][]float64{{0}, {0}, {0}, {0}}
		expected := fd.Gradient(nil, func(args []float64) float64 {
			moved := c
			moved.Args = slices.Collect(slices.Chunk(args, 1))
			value, err := moved.Sum(t.Context())
			require.NoError(t, err)
			return value
		}, slices.Concat(c.Args...), &fd.Settings{Formula: fd.Central})
		_, err := c.Sum(t.Context())
		require.NoError(t, err)
		for k, slope := range expected {
			assert.InDelta(t, slope, c.Grads[k][0], 1e-6*(1+math.Abs(slope)), "%+v", c)
		}
	}
}

func TestLogDensitiesAreGonums(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 0))
	for _, name := range []family.Name{family.Normal, family.Laplace, family.Cauchy} {
		c, points := randomCall(rng, LogDensity, name, ""), []float64{-30, -1, 0, 0.25, 7}
		c.Args = append(c.Args[:2], points)
		found := make([]float64, len(points))
		require.NoError(t, c.Into(t.Context(), found))
		for k, x := range points {
			assert.InEpsilon(t, logDensities[name](c.Args[0][0], c.Args[1][0])(x), found[k], 1e-14)
		}
	}
}

func TestResultsMayOverwriteTheArguments(t *testing.T) {
	rng, mu, sigma := rand.New(rand.NewPCG(4, 0)), make([]float64, 5000), make([]float64, 5000)
	for k := range mu {
		mu[k], sigma[k] = rng.NormFloat64(), 0.5+rng.Float64()
	}
	c := randomCall(rng, SampledKL, family.Normal, family.Laplace)
	c.Args[0], c.Args[1], c.Samples, c.Grads = mu, sigma, 300, [][]float64{slices.Clone(mu), slices.Clone(mu)}
	expected, err := c.Sum(t.Context())
	require.NoError(t, err)
	apart := c.Grads
	c.Grads = [][]float64{sigma, mu}
	found, err := c.Sum(t.Context())
	require.NoError(t, err)
	assert.Equal(t, expected, found)
	assert.Equal(t, apart, c.Grads)

	c.Grads = [][]float64{mu, mu}
	_, err = c.Sum(t.Context())
	assert.ErrorContains(t, err, "slices that overlap")
}

// A total shares logarithms between elements, unless their scales are extreme.
func TestTotalsAreTheSumsOfTheElements(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 0))
	for trial := range 60 {
		n, spread := 1+rng.IntN(3000), []float64{1e-3, 1, 14}[trial%3]
		mu, sigma, each := make([]float32, n), make([]float32, n), make([]float32, n)
		for k := range n {
			mu[k], sigma[k] = float32(spread*rng.NormFloat64()), float32(math.Exp(spread*(3*rng.Float64()-2)))
		}
		c := Slices[float32]{
			Spec: Spec{Measure: GeometricJS, Posterior: family.Normal, Prior: family.Normal},
			Args: [][]float32{mu, sigma, {0}, {1}}, Samples: 1, Alpha: []float64{0, 0.5, 0.3, 1}[trial%4],
		}
		total, err := c.Sum(t.Context())
		require.NoError(t, err)
		require.NoError(t, c.Into(t.Context(), each))
		sum := 0.0
		for _, term := range each {
			sum += float64(term)
		}
		assert.InDelta(t, sum, total, 1e-6*sum+1e-7*float64(n)*min(1, spread+c.Alpha), "%v, %v", c.Alpha, spread)

		sigma[rng.IntN(n)] *= float32(-rng.IntN(2))
		_, err = c.Sum(t.Context())
		assert.ErrorContains(t, err, "posterior_sigma must be finite and positive")
	}
}
