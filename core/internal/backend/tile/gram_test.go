package tile_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

func TestWideDistancesToFewPoints(t *testing.T) {
	for _, size := range [][2]int{{1, 301}, {3, 6}, {301, 2}} {
		p := newProblem(func(v variables) expr { return formula.SqDist(v.x, v.y, v.w) }, size[0], size[1], 70)
		require.InEpsilonSlice(t, p.expected(), run[float64](t, p, p.program)[0], 1e-14)
	}
}

func TestWideDistancesOnEitherKindOfProcessor(t *testing.T) {
	defer func(was bool) { simd.AddsForFree = was }(simd.AddsForFree)
	p := newProblem(func(v variables) expr { return formula.SqDist(v.x, v.y, nil) }, 140, 70, 300)
	for _, simd.AddsForFree = range []bool{false, true} {
		require.InEpsilonSlice(t, p.expected(), run[float64](t, p, p.program)[0], 1e-14)
	}
}

func TestWideDistancesKeepTheirDigits(t *testing.T)     { checkDigits(t, 100, 300) }
func TestWeightedDistancesKeepTheirDigits(t *testing.T) { checkDigits(t, 150, 11) }

func TestWeightedDistancesAreCloseToDifferences(t *testing.T) {
	const n, width = 150, 11
	p := newProblem(func(v variables) expr { return formula.SqDist(v.x, v.y, v.w) }, n, n, width)
	x, y := p.inputs[p.program.Arrays[0]], p.inputs[p.program.Arrays[1]]
	// The pairs on the diagonal draw ever closer.
	for k := range x {
		x[k] = y[k] + x[k]*math.Pow(0.93, float64(k/width))
	}
	require.InEpsilonSlice(t, p.expected(), run[float64](t, p, p.program)[0], 1.5e-15)
}

func checkDigits(t *testing.T, n, width int) {
	spoilers := map[string]func(x, y []float64){
		"far from the origin": func(x, y []float64) {
			for k := range x {
				x[k], y[k] = x[k]+4096, y[k]+4096
			}
		},
		"nearly equal": func(x, y []float64) {
			copy(y[5*width:], x[:40*width])
			y[7*width+3] += 1e-6
		},
		"two clusters": func(x, y []float64) {
			for k := range len(x) / 2 {
				x[k], y[k] = x[k]+100, y[k]+100
			}
		},
		"a cluster at the end": func(x, y []float64) {
			for k := len(x) * 2 / 3; k < len(x); k++ {
				x[k], y[k] = 1+x[k]/1000, 1+y[k]/1000
			}
		},
		"not finite":    func(x, y []float64) { x[width+1], x[2*width], y[3*width] = math.NaN(), math.Inf(1), math.Inf(1) },
		"spoilt centre": func(_, y []float64) { y[0] = math.NaN() },
	}
	for name, spoil := range spoilers {
		p := newProblem(func(v variables) expr { return formula.SqDist(v.x, v.y, v.w) }, n, n, width)
		spoil(p.inputs[p.program.Arrays[0]], p.inputs[p.program.Arrays[1]])
		for input, values := range p.inputs {
			p.inputs[input] = converted[float64](converted[float32](values))
		}
		doubles, singles := run[float64](t, p, p.program)[0], run[float32](t, p, p.program)[0]
		for k, want := range p.expected() {
			close := func(got, tolerance float64) bool {
				return got == want || math.Abs(got-want) <= tolerance*want || math.IsNaN(got) && math.IsNaN(want)
			}
			if !close(doubles[k], 1e-14) || !close(singles[k], 2e-6) {
				require.Failf(t, name, "pair %d is %v and %v, not %v", k, doubles[k], singles[k], want)
			}
		}
	}
}
