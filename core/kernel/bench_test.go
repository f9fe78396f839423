package kernel_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/kernel"
)

// Go has no other kernel library, so the peer is the loop that one would write.

func matern52ByHand(x, y []float64, scale float64) float64 {
	square := 0.0
	for c, v := range x {
		square += (v - y[c]) * (v - y[c])
	}
	r := math.Sqrt(5*square) / scale
	return (1 + r + r*r/3) * math.Exp(-r)
}

// eachRow shares the rows among the cores, if there is work enough for that to pay.
func eachRow(rows, entries int, do func(i int)) {
	workers := runtime.GOMAXPROCS(0)
	if entries < 10_000 {
		workers = 1
	}
	share := func(worker int) {
		for i := worker * rows / workers; i < (worker+1)*rows/workers; i++ {
			do(i)
		}
	}
	var group sync.WaitGroup
	for worker := 1; worker < workers; worker++ {
		group.Go(func() { share(worker) })
	}
	share(0)
	group.Wait()
}

func randomPoints(n, d int) *mat.Dense {
	data := make([]float64, n*d)
	for k := range data {
		data[k] = rand.NormFloat64()
	}
	return mat.NewDense(n, d, data)
}

// contest times two ways to the same numbers.
func contest(b *testing.B, name string, mercer func() ([]float64, error), loop func() []float64) {
	ours, err := mercer()
	require.NoError(b, err)
	require.InDeltaSlice(b, ours[:min(len(ours), 100)], loop()[:min(len(ours), 100)], 1e-10)
	b.Run(name+"/Mercer", func(b *testing.B) {
		for b.Loop() {
			_, _ = mercer()
		}
	})
	b.Run(name+"/loop", func(b *testing.B) {
		for b.Loop() {
			loop()
		}
	})
}

func BenchmarkMatern52(b *testing.B) {
	const d, scale = 3, 1.5
	ctx, k := b.Context(), kernel.Matern52().Stretch(scale)
	for _, n := range []int{32, 2000} {
		x, y, v := randomPoints(n, d), randomPoints(n, d), randomPoints(n, 1)
		entry := func(i, j int) float64 { return matern52ByHand(x.RawRowView(i), y.RawRowView(j), scale) }
		name := func(call string) string { return fmt.Sprintf("%s/n=%d,d=%d", call, n, d) }
		fill := func(data []float64) []float64 {
			eachRow(n, n*n, func(i int) {
				for j := range n {
					data[i*n+j] = entry(i, j)
				}
			})
			return data
		}

		contest(b, name("Pairwise"), func() ([]float64, error) {
			matrix, err := k.Pairwise(ctx, x, y)
			return matrix.(*mat.Dense).RawMatrix().Data, err
		}, func() []float64 { return fill(make([]float64, n*n)) })

		ours, theirs := mat.NewDense(n, n, nil), make([]float64, n*n)
		contest(b, name("PairwiseTo"), func() ([]float64, error) {
			return ours.RawMatrix().Data, k.PairwiseTo(ctx, ours, x, y)
		}, func() []float64 { return fill(theirs) })

		contest(b, name("MatVec"), func() ([]float64, error) {
			product, err := k.MatVec(ctx, x, y, v)
			return product.RawMatrix().Data, err
		}, func() []float64 {
			product := make([]float64, n)
			eachRow(n, n*n, func(i int) {
				for j, weight := range v.RawMatrix().Data {
					product[i] += entry(i, j) * weight
				}
			})
			return product
		})

		x, y = randomPoints(n*n/4, d), randomPoints(n*n/4, d)
		n := n * n / 4
		contest(b, fmt.Sprintf("Elwise/n=%d,d=%d", n, d), func() ([]float64, error) { return k.Elwise(ctx, x, y) }, func() []float64 {
			column := make([]float64, n)
			eachRow(n, n, func(i int) { column[i] = entry(i, i) })
			return column
		})
	}
}
