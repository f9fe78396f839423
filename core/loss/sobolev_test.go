package loss_test

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mercer-ml/mercer/core/loss"
)

// On [0, 1] × [0, 2π), e = u²·sin v has ∫(e² + ‖∇e‖²) = (1/5 + 4/3 + 1/5)·π.
func TestSobolevConvergesAtSecondOrder(t *testing.T) {
	errorOn := func(n int) float64 {
		grid := []loss.Axis{{Points: n + 1, Spacing: 1 / float64(n)}, {Points: n, Spacing: 2 * math.Pi / float64(n), Periodic: true}}
		x := make([]float64, (n+1)*n)
		for k := range x {
			x[k] = math.Pow(float64(k/n)*grid[0].Spacing, 2) * math.Sin(float64(k%n)*grid[1].Spacing)
		}
		found, err := loss.Sobolev[float64]{Grid: grid}.Value(t.Context(), x, make([]float64, len(x)))
		require.NoError(t, err)
		return found - math.Sqrt(26*math.Pi/15)
	}
	assert.InDelta(t, 0, errorOn(200), 1e-4)
	assert.InDelta(t, 4, errorOn(100)/errorOn(200), 0.01)
}

func TestSobolevRefusesBadGrids(t *testing.T) {
	for message, grid := range map[string][]loss.Axis{
		"1 to 3 axes": nil, "spacing must be": {{Points: 2}}, "lengths 6 and 6": {{Points: 4, Spacing: 1}},
	} {
		_, err := loss.Sobolev[float32]{Grid: grid}.Value(t.Context(), make([]float32, 6), make([]float32, 6))
		assert.ErrorContains(t, err, message)
	}
}

func TestGradientsMayOverwriteTheInputs(t *testing.T) {
	const n = 6000
	for _, l := range []interface {
		Gradient(ctx context.Context, gradX, gradY, x, y []float64) (float64, error)
	}{
		loss.Lp[float64]{Ord: 2}, loss.Lp[float64]{Ord: 3, Width: 3, Relative: true, Weights: []float64{1, 2, 3}},
		loss.Sobolev[float64]{Grid: []loss.Axis{{Points: 100, Spacing: 0.1}}},
	} {
		memory, expected := between(1, 2*n+1, -1, 1), make([]float64, 2*n)
		value, err := l.Gradient(t.Context(), expected[:n], expected[n:], memory[:n], memory[n:2*n])
		require.NoError(t, err)
		for shift := range 2 {
			shared := slices.Clone(memory)
			found, err := l.Gradient(t.Context(), shared[shift:][:n], shared[n+shift:][:n], shared[:n], shared[n:2*n])
			require.NoError(t, err)
			assert.Equal(t, value, found)
			assert.Equal(t, expected, shared[shift:][:2*n])
		}
		_, err = l.Gradient(t.Context(), expected[:n], expected[:n], memory[:n], memory[n:2*n])
		assert.ErrorContains(t, err, "slices that overlap")
	}
}
