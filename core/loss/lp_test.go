package loss_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"

	"github.com/mercer-ml/mercer/core/dist"
	"github.com/mercer-ml/mercer/core/loss"
)

// between returns numbers that single precision holds exactly.
func between(seed uint64, n int, low, high float64) []float64 {
	rng, values := rand.New(rand.NewPCG(seed, 0)), make([]float64, n)
	for k := range values {
		values[k] = float64(float32(low + (high-low)*rng.Float64()))
	}
	return values
}

func as[To, From dist.Float](values []From) []To {
	converted := make([]To, len(values))
	for k, v := range values {
		converted[k] = To(v)
	}
	return converted
}

// normsByGonum returns the norm of each row.
func normsByGonum(l loss.Lp[float64], x, y []float64) (norms []float64) {
	for first := 0; first < len(x); first += l.Width {
		target := y[first%len(y):][:l.Width]
		norm := floats.Distance(x[first:][:l.Width], target, l.Ord)
		if l.Relative {
			norm /= floats.Norm(target, l.Ord)
		}
		norms = append(norms, norm)
	}
	return norms
}

func TestLpAgreesWithGonum(t *testing.T) {
	for _, shape := range [][3]int{{1, 1, 1}, {1, 5000, 1}, {7, 3, 7}, {300, 70, 1}, {70_000, 2, 70_000}} {
		rows, width := shape[0], shape[1]
		x, y := between(1, rows*width, 2, 4), between(2, shape[2]*width, 0.5, 1)
		for k, ord := range []float64{1, 2, 3, 2.3, -1, 40, math.Inf(1)} {
			l := loss.Lp[float64]{Ord: ord, Width: width, Relative: k%2 == 0, Mean: true}
			t.Run(fmt.Sprint(shape, ord), func(t *testing.T) {
				want, each := normsByGonum(l, x, y), make([]float64, rows)
				require.NoError(t, l.Each(t.Context(), each, x, y))
				assert.True(t, floats.EqualApprox(want, each, 1e-12))

				mean, err := loss.Lp[float32]{Ord: l.Ord, Width: l.Width, Relative: l.Relative, Mean: l.Mean}.Value(t.Context(), as[float32](x), as[float32](y))
				require.NoError(t, err)
				assert.InEpsilon(t, floats.Sum(want)/float64(rows), mean, 3e-6)
			})
		}
	}
}

func TestLpGradientsAgreeWithDifferences(t *testing.T) {
	for _, lengthOfY := range []int{12, 4} {
		for k, ord := range []float64{1, 2, 3.5, 2.3, -1, 40, math.Inf(1)} {
			l := loss.Lp[float64]{Ord: ord, Width: 4, Relative: k%2 == 1}
			both, found := between(3, 12+lengthOfY, -1, 1), make([]float64, 12+lengthOfY)
			total := func(at []float64) float64 { return floats.Sum(normsByGonum(l, at[:12], at[12:])) }

			value, err := l.Gradient(t.Context(), found[:12], found[12:], both[:12], both[12:])
			require.NoError(t, err)
			assert.InEpsilon(t, total(both), value, 1e-13)
			assert.InDeltaSlice(t, fd.Gradient(nil, total, both, &fd.Settings{Formula: fd.Central}), found, 1e-6, "%+v", l)
		}
	}
}

func TestLpAtTheEndsOfTheRange(t *testing.T) {
	for _, c := range []struct{ value, ord, want float64 }{{1e20, 2, 2e20}, {1e-30, 2, 2e-30}, {0.01, 50, 0.010281138}} {
		x, gradient := slices.Repeat([]float32{float32(c.value)}, 4), make([]float32, 4)
		value, err := loss.Lp[float32]{Ord: c.ord}.Gradient(t.Context(), gradient, nil, x, make([]float32, 4))
		require.NoError(t, err)
		assert.InEpsilon(t, c.want, value, 3e-7)
		assert.InEpsilon(t, c.want/c.value/4, gradient[0], 1e-5)
	}
}

func TestLpOfEqualInputsHasAZeroGradient(t *testing.T) {
	for _, ord := range []float64{0, 1, 2, 3, math.Inf(1)} {
		x, gradient := []float64{1, -2}, []float64{9, 9}
		value, err := loss.Lp[float64]{Ord: ord}.Gradient(t.Context(), nil, gradient, x, x)
		require.NoError(t, err)
		assert.Equal(t, []float64{0, 0, 0}, append(gradient, value))
	}
}

func TestLpOfNothing(t *testing.T) {
	value, err := loss.Lp[float64]{Ord: 2}.Gradient(t.Context(), []float64{}, nil, nil, nil)
	require.NoError(t, err)
	assert.Zero(t, value)
}

func errorOf(_ float64, err error) error { return err }

func TestLpRefusesBadInput(t *testing.T) {
	type lp = loss.Lp[float64]
	ctx, x := t.Context(), make([]float64, 6)
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	for message, err := range map[string]error{
		"the width must divide":       errorOf(lp{Width: 4}.Value(ctx, x, x)),
		"y must be as long as x":      errorOf(lp{Width: 3}.Value(ctx, x, x[:2])),
		"ord must be a number":        errorOf(lp{Ord: math.NaN()}.Value(ctx, x, x)),
		"at least one element":        errorOf(lp{Ord: -1}.Value(ctx, nil, nil)),
		"gradients must have lengths": errorOf(lp{}.Gradient(ctx, make([]float64, 5), nil, x, x)),
		"dst must have length 2":      lp{Width: 3}.Each(ctx, nil, x, x),
		"context canceled":            errorOf(lp{Ord: 3}.Value(cancelled, x, x)),
	} {
		assert.ErrorContains(t, err, message)
	}
}
