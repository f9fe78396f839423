package tile_test

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/parallel"
)

// longSum is Σ_k exp(rate_k·|x − y|²), whose terms are all written before they are added.
func longSum(count int) *formula.Program {
	g := formula.NewGraph()
	x, y := g.Input(formula.Rows, 1), g.Input(formula.Cols, 1)
	params, terms := make([]formula.Param, count), make([]expr, count)
	for k := range terms {
		params[k].Input = g.Input(formula.Fixed, 1)
		terms[k] = formula.SqDist(x, y, nil).Mul(params[k].Input).Exp()
	}
	total := g.Const(0)
	for _, term := range terms {
		total = total.Add(term)
	}
	return formula.NewProgram(params, []expr{x, y}, total)
}

func allocatedBy(do func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	do()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestALongSumNeedsLittleScratch(t *testing.T) {
	const terms, n = 3000, 48
	rates, pairs := slices.Repeat([]float64{-0.5}, terms), make([]float64, n*n)
	x, y := make([]float64, n), slices.Repeat([]float64{1}, n)
	plan := tile.NewRunner(longSum(terms))
	evaluate := func(n int) {
		require.NoError(t, plan.Run(t.Context(), rates, tile.Column(x[:n]), tile.Column(y[:n]), tile.Matrix(pairs, n, n, n)))
	}
	evaluate(1)
	// One buffer for each term would be 12 MB for each worker.
	assert.Less(t, allocatedBy(func() { evaluate(n) }), uint64(parallel.Threads())<<20)
	assert.InEpsilon(t, terms*math.Exp(-0.5), pairs[n*n-1], 1e-12)
}

func TestImpossibleScratchIsRefused(t *testing.T) {
	const width = 1 << 40
	g := formula.NewGraph()
	x, y := g.Input(formula.Rows, width), g.Input(formula.Cols, width)
	point := batched([]float64{1}, 1, 1)
	point.Shape[1], point.Strides[1] = width, 0
	plan := tile.NewRunner(formula.NewProgram(nil, []expr{x, y}, formula.Dot(x, y)))
	assert.ErrorContains(t, plan.Run(t.Context(), nil, point, point, tile.Column([]float64{0})), "GB of memory")
}

func BenchmarkTranslation(b *testing.B) {
	for _, terms := range []int{1000, 10_000} {
		program, rates, one := longSum(terms), make([]float64, terms), tile.Column([]float64{0})
		gradient := program.Gradient(formula.Range(0, terms), []int{0})
		b.Run(fmt.Sprint("value/", terms), func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, tile.NewRunner(program).Run(b.Context(), rates, one, one, tile.Column([]float64{0})))
			}
		})
		b.Run(fmt.Sprint("gradient/", terms), func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, tile.NewRunner(gradient).Run(b.Context(), rates, one, one, one,
					tile.Matrix(make([]float64, terms), 1, terms, terms), tile.Column([]float64{0})))
			}
		})
	}
}
