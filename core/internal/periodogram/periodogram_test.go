package periodogram_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mercer-ml/mercer/core/internal/periodogram"
)

func TestPeaksFindTwoWavesOnATrend(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 20 {
		span, strong, weak := math.Exp(20*random.NormFloat64()), 5+60*random.Float64(), 70+60*random.Float64()
		times, y := make([]float64, 400), make([]float64, 400)
		for i := range times {
			u := random.Float64()
			times[i] = span * (1e4 + u)
			y[i] = 300*u*u + math.Sin(2*math.Pi*strong*u) + 0.6*math.Cos(2*math.Pi*weak*u) + 0.3*random.NormFloat64()
		}
		peaks := periodogram.Peaks(times, y, 2)
		assert.InDeltaSlice(t, []float64{strong, weak}, []float64{peaks[0].Frequency * span, peaks[1].Frequency * span}, 0.2)
	}
}

func TestTooFewTimesHaveNoPeaks(t *testing.T) {
	assert.Empty(t, periodogram.Peaks([]float64{2}, []float64{1}, 3))
	assert.Empty(t, periodogram.Peaks([]float64{2, 2, 5}, []float64{1, 0, 4}, 3))
}

func TestSideLobesAreNoPeaks(t *testing.T) {
	times, y := make([]float64, 500), make([]float64, 500)
	for i := range times {
		times[i] = float64(i)
		y[i] = math.Sin(2*math.Pi*times[i]/12) + 0.1*math.Sin(2*math.Pi*times[i]/5)
	}
	peaks := periodogram.Peaks(times, y, 2)
	assert.InEpsilonSlice(t, []float64{1.0 / 12, 1.0 / 5}, []float64{peaks[0].Frequency, peaks[1].Frequency}, 0.01)
}
