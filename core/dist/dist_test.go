package dist_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/mercer-ml/mercer/core/dist"
)

type reference interface {
	Prob(x float64) float64
	CDF(x float64) float64
}

type mixture struct{ wide, narrow distuv.Normal }

func (m mixture) Prob(x float64) float64 { return 0.3*m.wide.Prob(x) + 0.7*m.narrow.Prob(x) }
func (m mixture) CDF(x float64) float64  { return 0.3*m.wide.CDF(x) + 0.7*m.narrow.CDF(x) }

var (
	loc, scale = []float64{0.5}, []float64{2}
	normal     = distuv.Normal{Mu: 0.5, Sigma: 2}
	cases      = map[reference]dist.Distribution[float64]{
		normal:                                              dist.Normal(loc, []float64{math.Log(math.Expm1(2))}).FromRho(),
		distuv.Laplace{Mu: 0.5, Scale: 2}:                   dist.Laplace(loc, scale),
		distuv.Logistic{Mu: 0.5, S: 2}:                      dist.Logistic(loc, scale),
		distuv.StudentsT{Mu: 0.5, Sigma: 2, Nu: 1}:          dist.Cauchy(loc, scale),
		distuv.Uniform{Min: 0.5, Max: 2.5}:                  dist.Uniform(loc, scale),
		distuv.LogNormal{Mu: math.Ln2, Sigma: 0.5}:          dist.Lognormal([]float64{0.5}, []float64{0}, scale),
		mixture{normal, distuv.Normal{Mu: 0.5, Sigma: 0.1}}: dist.ScaleMixture(loc, scale, []float64{0.1}, 0.3),
	}
)

func TestDensitiesAgreeWithGonum(t *testing.T) {
	x := floats.Span(make([]float64, 100), 0.01, 9)
	for want, d := range cases {
		found := make([]float64, len(x))
		require.NoError(t, d.LogProb(t.Context(), found, x))
		for k := range x {
			assert.InDelta(t, want.Prob(x[k]), math.Exp(found[k]), 1e-13*want.Prob(x[k]), "%s at %v", d.Family, x[k])
		}
	}
}

func TestDrawsFollowTheirDistributions(t *testing.T) {
	const n = 40_000
	for want, d := range cases {
		draws := make([]float64, n)
		require.NoError(t, d.Sample(t.Context(), draws, 1))
		slices.Sort(draws)
		distance := 0.0
		for k, x := range draws {
			distance = max(distance, math.Abs(want.CDF(x)-(float64(k)+0.5)/n))
		}
		// Kolmogorov's bound, at the level of one in a thousand.
		assert.Less(t, distance, 1.95/math.Sqrt(n), d.Family)
	}
}

func TestDrawsDependOnlyOnTheSeed(t *testing.T) {
	draws := func(seed uint64) []float32 {
		dst := make([]float32, 5)
		require.NoError(t, dist.Normal([]float32{0}, []float32{1}).Sample(t.Context(), dst, seed))
		return dst
	}
	assert.Equal(t, draws(1), draws(1))
	assert.NotSubset(t, draws(1), draws(2)[:1])
}

func TestBadArguments(t *testing.T) {
	ctx, dst := t.Context(), make([]float64, 3)
	for message, err := range map[string]error{
		"scale must be":               dist.Normal(loc, []float64{0}).Sample(ctx, dst, 0),
		"weight must be":              dist.ScaleMixture(loc, scale, scale, 1.5).Sample(ctx, dst, 0),
		"x must have length 1 or 3":   dist.Normal(loc, scale).LogProb(ctx, dst, make([]float64, 2)),
		"loc must have length 1 or 3": dist.Normal(nil, scale).Sample(ctx, dst, 0),
		"must come from package dist": dist.Distribution[float64]{}.Sample(ctx, dst, 0),
	} {
		assert.ErrorContains(t, err, message)
	}
}

func ExampleDistribution_LogProb() {
	logs := make([]float64, 2)
	laplace := dist.Laplace([]float64{0}, []float64{0.5})
	if err := laplace.LogProb(context.Background(), logs, []float64{1, -3}); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.3f\n", logs)
	// Output: [-2.000 -6.000]
}
