package simd

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

// exactRatioKL sums the Taylor series near 1, where the closed form cancels.
func exactRatioKL(r float64) (sum float64) {
	e := r - 1
	if math.Abs(e) > 0.25 {
		return (r*r-1)/2 - math.Log(r)
	}
	for k := 30.0; k >= 2; k-- {
		sum += math.Pow(-e, k) / k
	}
	return sum + e*e/2
}

func TestSumRatioKL(t *testing.T) { everywhere(t, testSumRatioKL, testSumRatioKL) }

func testSumRatioKL[T Float](h *harness[T]) {
	eps := byPrecision[T](0x1p-24, 0x1p-53)
	for _, n := range append(lengths, 1000) {
		for _, spread := range []float64{0, 64 * eps, 1e-3, 2} {
			// Rounding r alone moves a term by about eps·|r² − 1|.
			ratios, want, tolerance := h.normal(n), 0.0, 0.0
			for i, z := range ratios {
				ratios[i] = T(math.Exp(spread * float64(z)))
				r := float64(ratios[i])
				want, tolerance = want+exactRatioKL(r), tolerance+eps*math.Abs(r-1)
			}
			tolerance += 64 * eps * want
			require.InDelta(h, want, h.SumRatioKL(ratios, 0), tolerance, "%d, %v", n, spread)
			require.InDelta(h, want, h.SumRatioKL(ratios, 1), tolerance, "%d, %v", n, spread)
			h.release()
		}
	}
	// The last product is in range, but an earlier one has lost digits or signs.
	tiny := T(byPrecision[T](1e-21, 1e-160))
	for _, pair := range [][2]T{{tiny, 1 / tiny}, {1 / tiny, tiny}, {-1, 1}} {
		ratios := fill(h.place(128), pair[0])
		fill(ratios[64:], pair[1])
		require.True(h, math.IsNaN(h.SumRatioKL(ratios, 1)), pair)
	}
	require.True(h, math.IsNaN(h.SumRatioKL(fill(h.place(3), tiny*tiny), 0)), "subnormal")
}
