// Package periodogram finds the strongest frequencies in unevenly spaced data.
package periodogram

import (
	"cmp"
	"math"
	"math/bits"
	"math/cmplx"
	"slices"

	"gonum.org/v1/gonum/dsp/fourier"
	"gonum.org/v1/gonum/floats"
)

// Peak is a local maximum of the periodogram.
type Peak struct {
	// Frequency is in cycles for each unit of time.
	Frequency float64
	Power     float64
}

const (
	// oversampling is the number of frequencies across the width of a peak.
	oversampling = 4
	// Fewer cycles than leastCycles in all the data cannot be told from a trend.
	leastCycles, mostCycles = 1.5, 1 << 18
)

// Peaks returns up to count peaks of y at the times t, which need no order. Those
// that stand out from their surroundings come first, each group by power. A cubic
// trend and side lobes are ignored. It takes O(n log n).
func Peaks(t, y []float64, count int) []Peak {
	first, span := floats.Min(t), floats.Max(t)-floats.Min(t)
	if !(span > 0 && span <= math.MaxFloat64) {
		return nil
	}
	phases := make([]float64, len(t))
	for i := range t {
		phases[i] = (t[i] - first) / span
	}
	power := spectrum(phases, detrend(phases, y), nyquistCycles(phases))

	var tops []int
	for k := int(leastCycles * oversampling); k < len(power)-1; k++ {
		if power[k] > power[k-1] && power[k] >= power[k+1] {
			tops = append(tops, k)
		}
	}
	slices.SortStableFunc(tops, func(a, b int) int { return cmp.Compare(power[b], power[a]) })
	var sharp, blunt []Peak
	for rank, k := range tops[:min(len(tops), 20*count)] {
		isSideLobe := func(stronger int) bool {
			// A side lobe's height falls with the square of its distance, counted in peak widths.
			distance := float64(k-stronger) / oversampling
			return power[k] < power[stronger]/(2*distance*distance)
		}
		if slices.ContainsFunc(tops[:rank], isSideLobe) {
			continue
		}
		// The vertex of the parabola through three values.
		offset := (power[k-1] - power[k+1]) / (power[k-1] - 2*power[k] + power[k+1]) / 2
		if peak := (Peak{(float64(k) + offset) / oversampling / span, power[k]}); standsOut(power, k) {
			sharp = append(sharp, peak)
		} else {
			blunt = append(blunt, peak)
		}
	}
	peaks := append(sharp, blunt...)
	return peaks[:min(len(peaks), count)]
}

// nyquistCycles returns how many cycles the typical gap between phases can resolve.
func nyquistCycles(phases []float64) int {
	sorted := slices.Compact(slices.Sorted(slices.Values(phases)))
	gaps := floats.SubTo(make([]float64, len(sorted)-1), sorted[1:], sorted[:len(sorted)-1])
	slices.Sort(gaps)
	// The quarter keeps even spacings away from the edge of rounding.
	return int(min(0.5/gaps[len(gaps)/2]+0.25, 20*float64(len(sorted)), mostCycles))
}

// detrend returns y less its least-squares cubic, by Gram–Schmidt.
func detrend(phases, y []float64) []float64 {
	residual, monomial := slices.Clone(y), slices.Repeat([]float64{1}, len(y))
	var basis [][]float64
	for range 4 {
		next := slices.Clone(monomial)
		for _, earlier := range basis {
			floats.AddScaled(next, -floats.Dot(next, earlier), earlier)
		}
		if norm := floats.Norm(next, 2); norm > 1e-8*floats.Norm(monomial, 2) {
			floats.Scale(1/norm, next)
			floats.AddScaled(residual, -floats.Dot(residual, next), next)
			basis = append(basis, next)
		}
		floats.Mul(monomial, phases)
	}
	return residual
}

// spectrum returns |Σ y·exp(−2πi·f·phase)|² for f = 0, 1/oversampling, …, cycles.
// Each value is shared between its neighbours on an even grid, for one FFT.
func spectrum(phases, y []float64, cycles int) []float64 {
	cells := 1 << bits.Len(uint(4*cycles))
	grid := make([]float64, oversampling*cells)
	for i, phase := range phases {
		cell, share := math.Modf(phase * float64(cells))
		grid[int(cell)] += (1 - share) * y[i]
		grid[int(cell)+1] += share * y[i]
	}
	coefficients := fourier.NewFFT(len(grid)).Coefficients(nil, grid)
	power := make([]float64, oversampling*cycles+1)
	for k := range power {
		power[k] = math.Pow(cmplx.Abs(coefficients[k]), 2)
	}
	return power
}

// standsOut reports whether power[k] is far above the median around it. Slow
// drifts have much power too, but spread over all the low frequencies.
func standsOut(power []float64, k int) bool {
	reach := min(max(k/2, 4*oversampling), 50*oversampling)
	around := slices.Sorted(slices.Values(power[max(k-reach, 0):min(k+reach, len(power))]))
	return power[k] > 15*around[len(around)/2]
}
