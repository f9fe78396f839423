package tile_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/parallel"
)

type expr = *formula.Expr

// variables are those of every test program: a number, a vector, row points,
// column points, and either pairs or more row points.
type variables struct{ a, w, x, y, p expr }

func gaussian(v variables) expr {
	return formula.SqDist(v.x, v.y, v.w).Mul(v.a).Times(-1 / float64(v.x.Width)).Exp()
}

var formulas = map[string]func(v variables) expr{
	"weighted": gaussian,
	"shared": func(v variables) expr {
		s := formula.SqDist(v.x, v.y, nil)
		return s.Mul(v.a).Log1p().Add(s.Plus(1).Sqrt().Times(0.1).Erfc().Mul(v.p))
	},
	"rooted": func(v variables) expr {
		root := func(scale expr) expr {
			return formula.SqDist(v.x, v.y, v.w).Plus(0.5).Mul(scale).Sqrt().Min(v.a.Graph().Const(1e6))
		}
		r, q := root(v.a.Square()), root(v.a.Graph().Const(1))
		return r.Poly(1, 2, 0.5).Mul(r.Neg().Exp()).Times(3).Add(q.Neg().Exp().Mul(v.p))
	},
	"features": func(v variables) expr {
		features := func(z expr) expr {
			turns := z.Rem(v.w).Div(v.w).Times(2)
			return formula.Concat(turns.SinPi(), turns.CosPi()).Take(0, 1, 0)
		}
		dot := formula.Dot(features(v.x), features(v.y))
		if dot.Axes != formula.Pairs {
			return dot
		}
		return dot.Add(dot.Graph().Eye().Mul(v.a))
	},
	"separable": func(v variables) expr {
		return v.x.Mul(v.w).SumCols().Sub(v.y.Square().SumCols().Mul(v.a)).Mul(v.x.Take(0))
	},
	"branched": func(v variables) expr {
		g, d := v.a.Graph(), v.x.Take(0).Sub(v.y.Take(0))
		inner := v.w.Take(0).IfLess(g.Const(1), d.Pow(3).Max(g.Const(0)), d.Min(g.Const(0.25)).Mul(d))
		return v.a.IfLess(g.Const(1), inner, inner.Add(v.p))
	},
	"overlaps": func(v variables) expr {
		x, y, last := v.x.Sub(v.a), v.y.Sub(v.a), v.x.Width-1
		return x.Take(0).Overlap(y.Take(0)).Mul(y.Take(last).Overlap(x.Take(last))).Add(v.p.Plus(1).Overlap(y.Take(0)))
	},
	"sizes":    func(v variables) expr { return v.x.Sub(v.w).Abs().SumCols().Mul(v.y.Plus(-1).Abs().SumCols()) },
	"constant": func(v variables) expr { return v.a.Spread(v.p.Axes, 1) },
	"total":    func(v variables) expr { return gaussian(v).Sum(v.p.Axes).Mul(v.a) },
	"product": func(v variables) expr {
		if v.p.Axes == formula.Pairs {
			return gaussian(v).Apply(v.y.Mul(v.a))
		}
		return gaussian(v).Mul(v.y)
	},
}

type problem struct {
	program *formula.Program
	naive
	rng *rand.Rand
}

func newProblem(build func(variables) expr, rows, cols, width int) *problem {
	g := formula.NewGraph()
	second := formula.Cols
	if cols == 0 {
		second = formula.Rows
	}
	v := variables{
		g.Input(formula.Fixed, 1), g.Input(formula.Fixed, width),
		g.Input(formula.Rows, width), g.Input(second, width), g.Input(formula.Rows|second, 1),
	}
	p := &problem{
		program: formula.NewProgram([]formula.Param{{Input: v.a}, {Input: v.w}}, []expr{v.x, v.y, v.p}, build(v)),
		naive:   naive{rows: rows, cols: cols, inputs: map[expr][]float64{}},
		rng:     rand.New(rand.NewPCG(uint64(rows), uint64(cols))),
	}
	for _, input := range []expr{v.a, v.w, v.x, v.y, v.p} {
		p.inputs[input] = p.random(input)
	}
	return p
}

func (p *problem) random(like expr) []float64 {
	rows, cols := p.extent(like.Axes)
	values := make([]float64, rows*cols*like.Width)
	for k := range values {
		values[k] = 0.5 + p.rng.Float64()
	}
	return values
}

func (p *problem) expected() []float64 {
	p.known = map[expr][]float64{}
	return p.values(p.program.Outputs[0])
}

func run[T float32 | float64](t *testing.T, p *problem, program *formula.Program) (results [][]float64) {
	var params []float64
	for _, param := range program.Params {
		params = append(params, p.inputs[param.Input]...)
	}
	shaped := func(e expr, data []T) tile.Array {
		width := e.Width
		if e.Axes == formula.Pairs {
			width = p.cols
		}
		return tile.Matrix(data, len(data)/width, width, width)
	}
	var operands []tile.Array
	for _, e := range program.Arrays {
		operands = append(operands, shaped(e, converted[T](p.inputs[e])))
	}
	outputs := make([][]T, len(program.Outputs))
	for k, e := range program.Outputs {
		results = append(results, p.random(e))
		if e.Axes == formula.Fixed {
			operands = append(operands, tile.Matrix(results[k], 1, e.Width, e.Width))
		} else {
			outputs[k] = converted[T](results[k])
			operands = append(operands, shaped(e, outputs[k]))
		}
	}

	// Hosts hold programs as JSON, so go through it.
	text, err := json.Marshal(program)
	require.NoError(t, err)
	decoded := new(formula.Program)
	require.NoError(t, json.Unmarshal(text, decoded))
	require.NoError(t, tile.NewRunner(decoded).Run(t.Context(), params, operands...))
	for k, output := range outputs {
		if output != nil {
			results[k] = converted[float64](output)
		}
	}
	return results
}

func converted[To, From float32 | float64](values []From) []To {
	result := make([]To, len(values))
	for k, v := range values {
		result[k] = To(v)
	}
	return result
}

func assertClose(t *testing.T, want, got []float64, tolerance float64) {
	t.Helper()
	assert.LessOrEqual(t, floats.Distance(want, got, math.Inf(1)), tolerance*floats.Norm(want, math.Inf(1)))
	assert.False(t, floats.HasNaN(got))
}

// gradient returns the whole gradient program, with a random cotangent.
func (p *problem) gradient() (program *formula.Program, cotangent []float64) {
	program = p.program.Gradient([]int{0, 1}, []int{0, 1, 2})
	seed := program.Arrays[len(program.Arrays)-1]
	if len(program.Params) > 2 {
		seed = program.Params[2].Input
	}
	p.inputs[seed] = p.random(seed)
	return program, p.inputs[seed]
}

// No columns stands for a program on row points alone.
var shapes = [][3]int{{1, 1, 1}, {5, 7, 3}, {130, 300, 2}, {700, 3, 2}, {500, 7, 2}, {2, 1100, 1}, {9, 2100, 1}, {30, 70, 40}, {50, 60, 150}, {90, 2, 70}, {9000, 0, 3}, {7, 0, 90}}

func eachProblem(t *testing.T, test func(t *testing.T, p *problem)) {
	for name, build := range formulas {
		for k, shape := range shapes {
			if isSampled(name, k) {
				t.Run(fmt.Sprint(name, shape), func(t *testing.T) { test(t, newProblem(build, shape[0], shape[1], shape[2])) })
			}
		}
	}
}

// isSampled gives each formula a third of the shapes in a short run.
func isSampled(name string, shape int) bool { return !testing.Short() || (len(name)+shape)%3 == 0 }

func TestValuesMatchTheDefinitions(t *testing.T) {
	eachProblem(t, func(t *testing.T, p *problem) {
		assertClose(t, p.expected(), run[float64](t, p, p.program)[0], 1e-12)
		assertClose(t, p.expected(), run[float32](t, p, p.program)[0], 1e-4)
	})
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	eachProblem(t, func(t *testing.T, p *problem) {
		program, cotangent := p.gradient()
		outputs := run[float64](t, p, program)
		gradients := append([][]float64{outputs[0][:1], outputs[0][1:]}, outputs[1:]...)
		inputs := append([]expr{program.Params[0].Input, program.Params[1].Input}, p.program.Arrays...)
		for k, input := range inputs {
			const h = 1e-6
			direction, origin := p.random(input), p.inputs[input]
			along := func(step float64) float64 {
				p.inputs[input] = floats.AddScaledTo(slices.Clone(origin), origin, step, direction)
				return floats.Dot(cotangent, run[float64](t, p, p.program)[0])
			}
			want := (along(h) - along(-h)) / (2 * h)
			scale := math.Abs(want) + math.Abs(along(0))
			assert.InDelta(t, want, floats.Dot(direction, gradients[k]), 1e-6*scale, "input %d", k)
		}
	})
}

func TestThreadsDoNotChangeBits(t *testing.T) {
	defer func(n int) { require.NoError(t, parallel.SetThreads(n)) }(parallel.Threads())
	for _, p := range []*problem{
		newProblem(gaussian, 900, 1100, 3), newProblem(gaussian, 300, 520, 70), newProblem(gaussian, 30_000, 5, 2),
		newProblem(formulas["product"], 700, 1300, 2), newProblem(formulas["total"], 200_000, 0, 2),
	} {
		gradient, _ := p.gradient()
		both := func(threads int) [][]float64 {
			require.NoError(t, parallel.SetThreads(threads))
			return append(run[float32](t, p, p.program), run[float32](t, p, gradient)...)
		}
		want := both(1)
		for _, threads := range []int{2, 7} {
			assert.True(t, slices.EqualFunc(want, both(threads), slices.Equal), "%d × %d on %d threads", p.rows, p.cols, threads)
		}
	}
}

func TestSymmetricProgramsVisitOneTriangle(t *testing.T) {
	for _, n := range []int{1, 19, 64, 333} {
		p := newProblem(gaussian, n, n, 2)
		p.inputs[p.program.Arrays[1]] = p.inputs[p.program.Arrays[0]]
		program, _ := p.gradient()
		want := run[float64](t, p, program)

		p.program.Symmetric, program.Symmetric = true, true
		assertClose(t, p.expected(), run[float64](t, p, p.program)[0], 1e-13)
		got := run[float64](t, p, program)
		assertClose(t, want[0], got[0], 1e-12)
		assertClose(t, floats.AddTo(want[1], want[1], want[2]), floats.AddTo(got[1], got[1], got[2]), 1e-12)

		// With totals alone, tiles stop at the diagonal.
		totals := p.program.Gradient([]int{0, 1}, nil)
		totals.Symmetric, p.inputs[totals.Arrays[3]] = true, p.inputs[program.Arrays[3]]
		assertClose(t, want[0], run[float64](t, p, totals)[0], 1e-12)
	}
}

func TestSymmetricProgramsGiveSymmetricBits(t *testing.T) {
	for name, build := range map[string]func(v variables) expr{
		"twins":     func(v variables) expr { return formula.Dot(v.x.Div(v.w), v.y.Div(v.w)).Plus(1).Pow(3) },
		"one-sided": func(v variables) expr { return formula.Dot(v.x.Div(v.w), v.y) },
		"overlaps":  func(v variables) expr { return v.x.Take(0).Overlap(v.y.Take(0)).Mul(v.x.Take(1).Overlap(v.y.Take(1))) },
		"scaled":    func(v variables) expr { return formula.Dot(v.x, v.y).Mul(v.x.Take(0)).Mul(v.y.Take(0)) },
	} {
		const n = 70
		p := newProblem(build, n, n, 3)
		p.program.Symmetric = true
		x, got := p.inputs[p.program.Arrays[0]], mat.NewDense(n, n, nil)
		p.inputs[p.program.Arrays[1]] = x
		params := slices.Concat(p.inputs[p.program.Params[0].Input], p.inputs[p.program.Params[1].Input])
		points, pairs := tile.Matrix(x, n, 3, 3), tile.Matrix(p.inputs[p.program.Arrays[2]], n, n, n)
		arrays := []tile.Array{points, points, pairs, tile.Matrix(got.RawMatrix().Data, n, n, n)}
		require.NoError(t, tile.NewRunner(p.program).Run(t.Context(), params, arrays...))
		assertClose(t, p.expected(), got.RawMatrix().Data, 1e-14)
		assert.True(t, mat.Equal(got, got.T()), name)
	}
}

func batched(data []float64, shape ...int) tile.Array {
	strides := make([]int, len(shape))
	for k, stride := len(shape)-1, 8; k >= 0; k-- {
		strides[k], stride = stride, stride*shape[k]
	}
	return tile.Array{Data: unsafe.Pointer(&data[0]), ItemSize: 8, Shape: shape, Strides: strides}
}

func TestBroadcastOutputsReceiveSums(t *testing.T) {
	g := formula.NewGraph()
	x, y := g.Input(formula.Rows, 1), g.Input(formula.Rows, 1)
	plan := tile.NewRunner(formula.NewProgram(nil, []expr{x, y}, x.Mul(y)))
	xs, ys := batched([]float64{1, 2, 3, 4, 5, 6}, 2, 3, 1), batched([]float64{1, 10}, 2, 1, 1)
	for _, c := range []struct {
		shape []int
		want  []float64
	}{
		{[]int{2, 3, 1}, []float64{1, 2, 3, 40, 50, 60}},
		{[]int{2, 1, 1}, []float64{6, 150}},
		{[]int{3, 1}, []float64{41, 52, 63}},
		{[]int{1, 1}, []float64{156}},
	} {
		got := slices.Repeat([]float64{math.NaN()}, len(c.want))
		require.NoError(t, plan.Run(t.Context(), nil, xs, ys, batched(got, c.shape...)))
		assert.Equal(t, c.want, got)
	}
	assert.ErrorContains(t, plan.Run(t.Context(), nil, xs, ys, batched(make([]float64, 4), 4, 1)), "does not fit")
}

func TestMisalignedArraysAreRefused(t *testing.T) {
	x := formula.NewGraph().Input(formula.Rows, 1)
	plan := tile.NewRunner(formula.NewProgram(nil, []expr{x}, x.Exp()))
	shifted, strided := batched(make([]float64, 4), 2, 1), batched(make([]float64, 4), 2, 1)
	shifted.Data, strided.Strides[0] = unsafe.Add(shifted.Data, 4), 12
	for _, a := range []tile.Array{shifted, strided} {
		assert.ErrorContains(t, plan.Run(t.Context(), nil, a, tile.Column(make([]float64, 2))), "multiples of its 8-byte items")
	}
}

// countdown is cancelled after it has been polled a number of times.
type countdown struct {
	context.Context
	polls int
}

func (c *countdown) Err() error {
	if c.polls--; c.polls < 0 {
		return context.Canceled
	}
	return nil
}

func TestCancellationStopsARunningCall(t *testing.T) {
	g := formula.NewGraph()
	x, y := g.Input(formula.Rows, 1), g.Input(formula.Cols, 1)
	plan := tile.NewRunner(formula.NewProgram(nil, []expr{x, y}, formula.SqDist(x, y, nil).Exp().Sum(formula.Pairs)))
	points := tile.Column(make([]float64, 3_000_000))
	err := plan.Run(&countdown{t.Context(), 2}, nil, points, points, tile.Column([]float64{0}))
	assert.ErrorIs(t, err, context.Canceled)
}

func TestATinyFactorOfAnExponentialKeepsItsDigits(t *testing.T) {
	g := formula.NewGraph()
	x, factor := g.Input(formula.Rows, 1), g.Input(formula.Fixed, 1)
	program := formula.NewProgram([]formula.Param{{Input: factor}}, []expr{x}, x.Square().Times(-0.5).Exp().Mul(factor))
	for _, size := range []float64{1e-36, -1e-30, 1e-26, 1e36} {
		values := make([]float32, 2)
		require.NoError(t, tile.NewRunner(program).Run(t.Context(), []float64{size}, tile.Column([]float32{0, 1}), tile.Column(values)))
		assert.InEpsilonSlice(t, []float32{float32(size), float32(size * math.Exp(-0.5))}, values, 3e-7)
	}
}
