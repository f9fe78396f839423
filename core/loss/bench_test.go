package loss_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/mercer-ml/mercer/core/dist"
	"github.com/mercer-ml/mercer/core/loss"
)

var sizes = []int{30, 3000, 3_000_000}

func beside(b *testing.B, name string, mercer, gonum func()) {
	for k, call := range []func(){mercer, gonum} {
		b.Run(name+[...]string{"/Mercer", "/gonum"}[k], func(b *testing.B) {
			for b.Loop() {
				call()
			}
		})
	}
}

func BenchmarkLp(b *testing.B) {
	ctx := b.Context()
	for _, n := range sizes {
		x, y := between(1, n, -1, 1), between(2, n, -1, 1)
		for _, ord := range []float64{1, 2, 3.5, math.Inf(1)} {
			beside(b, fmt.Sprintf("L%v/%d", ord, n),
				func() { _, _ = loss.Lp[float64]{Ord: ord}.Value(ctx, x, y) },
				func() { floats.Distance(x, y, ord) })
		}
	}
}

func BenchmarkGaussianKL(b *testing.B) {
	ctx, prior := b.Context(), normal(0, 0.1)
	for _, n := range sizes {
		mu, sigma := between(1, n, -1, 1), between(2, n, 0.1, 1)
		beside(b, fmt.Sprint(n),
			func() { _, _ = loss.GaussianKL[float64]().Value(ctx, dist.Normal(mu, sigma), prior) },
			func() {
				for k := range mu {
					sink += distuv.KullbackLeibler{}.DistNormal(distuv.Normal{Mu: mu[k], Sigma: sigma[k]}, distuv.Normal{Sigma: 0.1})
				}
			})
	}
}

func BenchmarkSampledKL(b *testing.B) {
	const samples = 100
	ctx, prior, source := b.Context(), normal(0, 0.1), rand.NewPCG(0, 0)
	for _, n := range sizes[:2] {
		mu, sigma := between(1, n, -1, 1), between(2, n, 0.1, 1)
		beside(b, fmt.Sprint(n),
			func() { _, _ = loss.SampledKL[float64](samples).Value(ctx, dist.Normal(mu, sigma), prior) },
			func() {
				for k := range n * samples {
					q := distuv.Normal{Mu: mu[k/samples], Sigma: sigma[k/samples], Src: source}
					w := q.Rand()
					sink += q.LogProb(w) - distuv.Normal{Sigma: 0.1}.LogProb(w)
				}
			})
	}
}

// sink keeps the compiler from dropping a peer's work.
var sink float64

func BenchmarkOnGrids(b *testing.B) {
	const n = 32 * 256 * 256
	x, y, gradient := as[float32](between(1, n, -1, 1)), as[float32](between(2, n, -1, 1)), make([]float32, n)
	axes := func(count, points int) []loss.Axis {
		return slices.Repeat([]loss.Axis{{Points: points, Spacing: 0.01, Periodic: true}}, count)
	}
	for name, run := range map[string]func(ctx context.Context, gradX, gradY, x, y []float32) (float64, error){
		"H1/1024":     loss.Sobolev[float32]{Grid: axes(1, 1024), Relative: true}.Gradient,
		"H1/256x256":  loss.Sobolev[float32]{Grid: axes(2, 256), Relative: true}.Gradient,
		"H1/64x64":    loss.Sobolev[float32]{Grid: axes(2, 64), Relative: true}.Gradient,
		"H1/32x32x32": loss.Sobolev[float32]{Grid: axes(3, 32), Relative: true}.Gradient,
		"L2/weighted": loss.Lp[float32]{Ord: 2, Width: n / 32, Weights: as[float32](between(3, n/32, 1, 2))}.Gradient,
		"L2/relative": loss.Lp[float32]{Ord: 2, Width: n / 32, Relative: true, Eps: 1e-8}.Gradient,
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, _ = run(b.Context(), gradient, nil, x, y)
			}
		})
	}
}
