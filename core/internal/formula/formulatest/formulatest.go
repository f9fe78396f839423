// Package formulatest makes random programs for property tests.
package formulatest

import (
	"context"
	"math/rand/v2"
	"testing"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

type expr = *formula.Expr

// The sizes of every problem.
const rows, cols, width = 4, 5, 3

// Seeds returns how many programs a test should try.
func Seeds() uint64 {
	if testing.Short() {
		return 30
	}
	return 200
}

// Problem is a program with one output, and values for its inputs. Its
// parameters are a number and a vector, and its arrays are row points, column
// points and pairs.
type Problem struct {
	Program *formula.Program
	// Values are row-major.
	Values map[expr][]float64
	rng    *rand.Rand
}

// softSign is x/√(1 + x²), with a derivative of its own.
var softSign = formula.Define("formulatest_soft_sign", func(order int, _ float64, args []expr) expr {
	square := args[0].Square().Plus(1)
	switch order {
	case 0:
		return args[0].Div(square.Sqrt())
	case 1:
		return square.Mul(square.Sqrt()).Inv()
	}
	return nil
})

// Random returns a problem that may use every differentiable operation. If it
// is reduced, its pairs are then summed in one of several ways.
func Random(seed uint64, reduced bool) *Problem {
	g := formula.NewGraph()
	a, w := g.Input(formula.Fixed, 1), g.Input(formula.Fixed, width)
	x, y, pairs := g.Input(formula.Rows, width), g.Input(formula.Cols, width), g.Input(formula.Pairs, 1)
	p := &Problem{Values: map[expr][]float64{}, rng: rand.New(rand.NewPCG(seed, 0))}
	for _, input := range []expr{a, w, x, y, pairs} {
		p.Values[input] = p.Like(input)
	}
	features := func(points expr) expr {
		mixed := p.combine(2, points, points.Take(2, 0, 0), w, a, points.SumCols())
		return formula.Concat(mixed.Take(0), points.Take(1, 2)).Add(mixed.Times(0.5))
	}
	u, v := features(x), features(y)
	output := p.combine(3,
		formula.SqDist(u, v, w), formula.SqDist(x, v, nil), formula.Dot(u, y), u.Take(1), v.SumCols(), pairs, a,
	).Spread(formula.Pairs, 1)
	if reduced {
		forms := []expr{output.Sum(formula.Cols), output.Sum(formula.Rows), output.Sum(formula.Pairs).Mul(a), output.Apply(v), output.Apply(u)}
		output = forms[p.rng.IntN(len(forms))]
	}
	p.Program = formula.NewProgram([]formula.Param{{Input: a}, {Input: w}}, []expr{x, y, pairs}, output)
	return p
}

// combine returns a random element-wise function of the leaves, of moderate size.
func (p *Problem) combine(depth int, leaves ...expr) expr {
	if depth == 0 {
		return leaves[p.rng.IntN(len(leaves))]
	}
	a, b := softSign.Of(p.combine(depth-1, leaves...)), p.combine(depth-1, leaves...)
	positive := b.Square().Plus(0.5)
	forms := []expr{
		a.Add(b), a.Sub(b), a.Mul(b), a.Div(positive), a.Min(b), a.Max(b), a.IfLess(b, a.Exp(), b.Abs()),
		a.Expm1().Mul(positive.Log()), positive.Log1p().Add(a.Erfc()), positive.Sqrt().Mul(a.SinPi()),
		a.Rem(positive).Div(positive).Times(2).CosPi().Times(0.2), a.Mul(b.Sign()).Add(b.Round()),
	}
	return forms[p.rng.IntN(len(forms))]
}

func shapeOf(e expr) (int, int) {
	switch e.Axes {
	case formula.Fixed:
		return 1, e.Width
	case formula.Rows:
		return rows, e.Width
	case formula.Cols:
		return cols, e.Width
	}
	return rows, cols
}

// Like returns random values for something of the shape of e.
func (p *Problem) Like(e expr) []float64 {
	n, m := shapeOf(e)
	values := make([]float64, n*m)
	for k := range values {
		values[k] = 0.25 + p.rng.Float64()
	}
	return values
}

// Run evaluates a program whose inputs all have Values.
func (p *Problem) Run(program *formula.Program) (outputs [][]float64) {
	var params []float64
	var operands []tile.Array
	add := func(e expr, values []float64) {
		n, m := shapeOf(e)
		operands = append(operands, tile.Matrix(values, n, m, m))
	}
	for _, param := range program.Params {
		params = append(params, p.Values[param.Input]...)
	}
	for _, array := range program.Arrays {
		add(array, p.Values[array])
	}
	for k, e := range program.Outputs {
		outputs = append(outputs, p.Like(e))
		add(e, outputs[k])
	}
	fault.Check(tile.NewRunner(program).Run(context.Background(), params, operands...))
	return outputs
}
