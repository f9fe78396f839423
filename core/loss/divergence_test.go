package loss_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/integrate/quad"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/mercer-ml/mercer/core"
	"github.com/mercer-ml/mercer/core/dist"
	"github.com/mercer-ml/mercer/core/loss"
)

func normal[T dist.Float](mu, sigma T) dist.Distribution[T] { return dist.Normal([]T{mu}, []T{sigma}) }

// byQuadrature returns (1 − α)·KL(Q ‖ M) + α·KL(P ‖ M), where M is a normalised
// mixture of the densities. at holds μ and σ of Q and then of P.
func byQuadrature(at []float64, alpha float64, mixture func(q, p float64) float64) float64 {
	q, p := distuv.Normal{Mu: at[0], Sigma: at[1]}, distuv.Normal{Mu: at[2], Sigma: at[3]}
	integral := func(f func(q, p float64) float64) float64 {
		return quad.Fixed(func(x float64) float64 { return f(q.Prob(x), p.Prob(x)) }, -12, 12, 200, nil, 0)
	}
	mass := integral(mixture)
	return integral(func(q, p float64) float64 {
		m := mixture(q, p) / mass
		return (1-alpha)*q*math.Log(q/m) + alpha*p*math.Log(p/m)
	})
}

func TestDivergencesAgreeWithQuadrature(t *testing.T) {
	const alpha, samples = 0.25, 1_000_000
	prior := func(_, p float64) float64 { return p }
	geometric := func(q, p float64) float64 { return math.Pow(q, alpha) * math.Pow(p, 1-alpha) }
	arithmetic := func(q, p float64) float64 { return alpha*q + (1-alpha)*p }
	for name, c := range map[string]struct {
		loss.Divergence[float64]
		alpha     float64
		mixture   func(q, p float64) float64
		tolerance float64
	}{
		"Gaussian KL":    {loss.GaussianKL[float64](), 0, prior, 1e-7},
		"geometric JS":   {loss.GeometricJS[float64](alpha), alpha, geometric, 1e-7},
		"sampled KL":     {loss.SampledKL[float64](samples), 0, prior, 5e-3},
		"generalized JS": {loss.GeneralizedJS[float64](alpha, samples), alpha, arithmetic, 5e-3},
	} {
		t.Run(name, func(t *testing.T) {
			at, found := []float64{1, 0.7, 0.2, 1.3}, make([]float64, 4)
			exact := func(at []float64) float64 { return byQuadrature(at, c.alpha, c.mixture) }
			by := slices.Collect(slices.Chunk(found, 1))
			value, err := c.Gradient(t.Context(), by[:2], by[2:], normal(at[0], at[1]), normal(at[2], at[3]))
			require.NoError(t, err)
			assert.InDelta(t, exact(at), value, c.tolerance)
			assert.InDeltaSlice(t, fd.Gradient(nil, exact, at, &fd.Settings{Formula: fd.Central}), found, c.tolerance)
		})
	}
}

func TestElementsTotalsAndMeans(t *testing.T) {
	const n = 3001
	mu, rho := between(1, n, -1, 1), between(2, n, -4, 1)
	want := make([]float64, n)
	for k := range want {
		q := distuv.Normal{Mu: mu[k], Sigma: math.Log1p(math.Exp(rho[k]))}
		want[k] = distuv.KullbackLeibler{}.DistNormal(q, distuv.Normal{Mu: 0.5, Sigma: 2})
	}
	q, p := dist.Normal(as[float32](mu), as[float32](rho)).FromRho(), normal[float32](0.5, 2)
	kl, each := loss.GaussianKL[float32](), make([]float32, n)
	require.NoError(t, kl.Each(t.Context(), each, q, p))
	assert.InDeltaSlice(t, want, each, 2e-6)

	kl.Mean = true
	byPriorMu := make([]float32, 1)
	mean, err := kl.Gradient(t.Context(), nil, [][]float32{byPriorMu}, q, p)
	require.NoError(t, err)
	assert.InEpsilon(t, floats.Sum(want)/n, mean, 1e-6)
	assert.InEpsilon(t, (0.5-floats.Sum(mu)/n)/4, byPriorMu[0], 1e-6)
}

func TestAnyRhoGivesAFiniteDivergence(t *testing.T) {
	for rho, want := range map[float32]float64{-110: 107.197415, 100: 499992.59} {
		value, err := loss.GaussianKL[float32]().Value(t.Context(), normal(0, rho).FromRho(), normal[float32](0, 0.1))
		require.NoError(t, err)
		assert.InEpsilon(t, want, value, 2e-7)
	}
}

func TestDrawsFollowTheSeedAndNotTheThreads(t *testing.T) {
	defer func(before int) { require.NoError(t, core.SetNumThreads(before)) }(core.NumThreads())
	q, js := dist.Laplace(between(1, 900, 0, 1), []float64{0.5}), loss.GeneralizedJS[float64](0.5, 300)
	estimate := func(threads int, seed uint64) float64 {
		require.NoError(t, core.SetNumThreads(threads))
		js.Seed = seed
		value, err := js.Value(t.Context(), q, normal(0.0, 1))
		require.NoError(t, err)
		return value
	}
	assert.Equal(t, estimate(1, 7), estimate(3, 7))
	assert.NotEqual(t, estimate(1, 7), estimate(1, 8))
}

func TestDivergencesRefuseBadInput(t *testing.T) {
	ctx, kl, unit := t.Context(), loss.GaussianKL[float64](), normal(0.0, 1)
	two, three := []float64{1, -1}, []float64{1, 1, 1}
	for message, err := range map[string]error{
		"got the zero value":                      errorOf(loss.Divergence[float64]{}.Value(ctx, unit, unit)),
		"must come from package dist":             errorOf(loss.SampledKL[float64](1).Value(ctx, dist.Distribution[float64]{}, unit)),
		"cannot compare the families":             errorOf(kl.Value(ctx, dist.Laplace(three, three), unit)),
		"only the posterior":                      errorOf(kl.Value(ctx, unit, unit.FromRho())),
		"alpha must be from 0 to 1":               errorOf(loss.GeometricJS[float64](1.5).Value(ctx, unit, unit)),
		"samples must be at least 1":              errorOf(loss.SampledKL[float64](0).Value(ctx, unit, unit)),
		"posterior_sigma must have length 1 or 2": errorOf(kl.Value(ctx, dist.Normal(two, three), unit)),
		"prior_sigma must be":                     errorOf(kl.Value(ctx, unit, dist.Normal(two, two))),
		"the gradient of posterior_mu must":       errorOf(kl.Gradient(ctx, [][]float64{two}, nil, unit, unit)),
		"at most 2 and 2 gradients":               errorOf(kl.Gradient(ctx, make([][]float64, 3), nil, unit, unit)),
	} {
		assert.ErrorContains(t, err, message)
	}
}
