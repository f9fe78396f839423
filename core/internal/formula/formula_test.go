package formula_test

import (
	"encoding/json"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"

	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/formula/formulatest"
)

// difference returns the derivative of Σ weights·output, as input moves along direction.
func difference(p *formulatest.Problem, weights []float64, input *formula.Expr, direction []float64) float64 {
	start := p.Values[input]
	defer func() { p.Values[input] = start }()
	return fd.Derivative(func(step float64) float64 {
		p.Values[input] = floats.AddScaledTo(make([]float64, len(start)), start, step, direction)
		return floats.Dot(weights, p.Run(p.Program)[0])
	}, 0, &fd.Settings{Formula: fd.Central, Step: 1e-6})
}

func assertClose(t *testing.T, expected, found float64, seed uint64) {
	t.Helper()
	assert.InDelta(t, expected, found, 1e-6*(1+math.Abs(expected)), "seed %d", seed)
}

func TestGradientsMatchDifferences(t *testing.T) {
	for seed := range formulatest.Seeds() {
		p := formulatest.Random(seed, seed%2 == 1)
		gradient, weights := p.Program.Gradient([]int{0, 1}, []int{0, 1, 2}), p.Like(p.Program.Outputs[0])
		if p.Program.Outputs[0].Axes == formula.Fixed {
			p.Values[gradient.Params[2].Input] = weights
		} else {
			p.Values[gradient.Arrays[3]] = weights
		}
		outputs := p.Run(gradient)
		found := append([][]float64{outputs[0][:1], outputs[0][1:]}, outputs[1:]...)
		for k, input := range p.Program.Nodes()[:5] {
			direction := p.Like(input)
			assertClose(t, difference(p, weights, input, direction), floats.Dot(found[k], direction), seed)
		}
	}
}

func TestJacobiansMatchDifferences(t *testing.T) {
	for seed := range formulatest.Seeds() {
		p := formulatest.Random(seed, false)
		a, w := p.Program.Params[0].Input, p.Program.Params[1].Input
		found := p.Run(p.Program.Jacobian([]formula.Direction{{Params: []int{0}}, {Params: []int{1}, Column: 2, Log: true}}, nil))
		weights := p.Like(p.Program.Outputs[0])
		assertClose(t, difference(p, weights, a, []float64{1}), floats.Dot(weights, found[1]), seed)
		assertClose(t, difference(p, weights, w, []float64{0, 0, p.Values[w][2]}), floats.Dot(weights, found[2]), seed)
	}
}

func TestEncodingKeepsValues(t *testing.T) {
	for seed := range formulatest.Seeds() {
		p := formulatest.Random(seed, true)
		text, err := json.Marshal(p.Program)
		require.NoError(t, err)
		decoded := new(formula.Program)
		require.NoError(t, json.Unmarshal(text, decoded))
		for k, input := range p.Program.Nodes()[:5] {
			p.Values[decoded.Nodes()[k]] = p.Values[input]
		}
		assert.InDeltaSlice(t, p.Run(p.Program)[0], p.Run(decoded)[0], 1e-11, "seed %d", seed)
	}
}

func TestPrimitiveProgramsHaveNoCalls(t *testing.T) {
	for seed := range formulatest.Seeds() {
		exprs := formula.Sorted(formulatest.Random(seed, true).Program.Gradient([]int{1}, []int{0}).Primitive()...)
		assert.False(t, slices.ContainsFunc(exprs, func(e *formula.Expr) bool {
			return e.Op == formula.OpCall || e.Op == formula.OpStop || e.Op == formula.OpMark
		}), "seed %d", seed)
	}
}

func TestEqualExpressionsAreOnePointer(t *testing.T) {
	g := formula.NewGraph()
	x, y := g.Input(formula.Rows, 2), g.Input(formula.Rows, 2)
	assert.Same(t, x.Mul(y).Exp(), y.Mul(x).Exp())
	assert.Same(t, x, x.Times(2).Times(0.5).Plus(0).Take(1, 0).Take(1, 0))
	assert.NotSame(t, x.Sub(y), y.Sub(x))
}
