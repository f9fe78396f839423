// Package algebratest makes random kernels for tests, each beside a plain function
// that gives its values without any simplification.
package algebratest

import (
	"context"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/algebra"
	"github.com/mercer-ml/mercer/core/internal/lower"
	_ "github.com/mercer-ml/mercer/core/kernel" // It registers the kinds.
)

// Example is a smooth kernel on two columns.
type Example struct {
	Node  *algebra.Node
	Value func(x, y []float64) float64
}

// Function is a user's function of a point.
type Function struct {
	Name string
	Of   func(x []float64) []float64
}

// Key makes a function equal only to itself.
func (f *Function) Key() any       { return f }
func (f *Function) String() string { return f.Name }

// Call maps each row.
func (f *Function) Call(_ context.Context, _ *lower.Call, at []*mat.Dense) (mat.Matrix, error) {
	var values []float64
	n, _ := at[0].Dims()
	for i := range n {
		values = append(values, f.Of(at[0].RawRowView(i))...)
	}
	return mat.NewDense(n, len(values)/n, values), nil
}

// Bend maps the plane to itself.
var Bend = &Function{"bend", func(x []float64) []float64 { return []float64{math.Sin(x[0]) + x[1], math.Tanh(x[1])} }}

// Leaf returns the kernel of a kind without operands.
func Leaf(kind string, args ...algebra.Arg) *algebra.Node {
	return algebra.Lookup(kind).Build(false, nil, args...)
}

// Points returns n points of two columns.
func Points(random *rand.Rand, n int) *mat.Dense {
	points := mat.NewDense(n, 2, nil)
	points.Apply(func(int, int, float64) float64 { return random.NormFloat64() }, points)
	return points
}

// Matrix returns the values at every pair.
func (e Example) Matrix(x, y *mat.Dense) *mat.Dense {
	values := mat.NewDense(x.RawMatrix().Rows, y.RawMatrix().Rows, nil)
	values.Apply(func(i, j int, _ float64) float64 { return e.Value(x.RawRowView(i), y.RawRowView(j)) }, values)
	return values
}

func (e Example) mapped(node *algebra.Node, fx, fy func([]float64) []float64) Example {
	return Example{node, func(x, y []float64) float64 { return e.Value(fx(x), fy(y)) }}
}

// Random returns an expression of at most the given depth. Its few leaves and round
// numbers make the rules of simplification apply often.
func Random(random *rand.Rand, depth int) Example {
	if depth == 0 {
		return []Example{
			{Leaf("EQ"), func(x, y []float64) float64 { return math.Exp(-math.Pow(floats.Distance(x, y, 2), 2) / 2) }},
			{Leaf("RQ", algebra.Real(2)), func(x, y []float64) float64 { return math.Pow(1+math.Pow(floats.Distance(x, y, 2), 2)/4, -2) }},
			{Leaf("Linear"), floats.Dot},
			{Leaf("One"), func(_, _ []float64) float64 { return 1 }},
			{Leaf("Zero"), func(_, _ []float64) float64 { return 0 }},
		}[random.IntN(9)/2]
	}
	a, b := Random(random, depth-1), Random(random, random.IntN(depth))
	if random.IntN(4) == 0 {
		b = a
	}
	c, d := []float64{1, 0.5, 2, 3}[random.IntN(4)], []float64{1, 1.5}[random.IntN(2)]
	same := func(x []float64) []float64 { return x }
	divide := func(c, d float64) func([]float64) []float64 {
		return func(x []float64) []float64 { return []float64{x[0] / c, x[1] / d} }
	}
	shift := func(x []float64) []float64 { return []float64{x[0] - c, x[1] - c} }
	swap := func(x []float64) []float64 { return []float64{x[1], x[0]} }
	switch random.IntN(13) {
	case 0, 1:
		return Example{algebra.Add(a.Node, b.Node), func(x, y []float64) float64 { return a.Value(x, y) + b.Value(x, y) }}
	case 2:
		return Example{algebra.Subtract(a.Node, b.Node), func(x, y []float64) float64 { return a.Value(x, y) - b.Value(x, y) }}
	case 3, 4:
		return Example{algebra.Multiply(a.Node, b.Node), func(x, y []float64) float64 { return a.Value(x, y) * b.Value(x, y) }}
	case 5:
		return Example{algebra.Scaled.Of(a.Node, algebra.Real(c)), func(x, y []float64) float64 { return c * a.Value(x, y) }}
	case 6:
		return a.mapped(algebra.Stretched.Of(a.Node, algebra.Real(c)), divide(c, c), divide(c, c))
	case 7:
		return a.mapped(algebra.Stretched.Of(a.Node, algebra.Reals(c, d), algebra.Real(d)), divide(c, d), divide(d, d))
	case 8:
		return a.mapped(algebra.Shifted.Of(a.Node, algebra.Real(c)), shift, shift)
	case 9:
		return a.mapped(algebra.Selected.Of(a.Node, algebra.Ints(-1, 0), algebra.Arg{}), swap, same)
	case 10, 11:
		return a.mapped(algebra.Transformed.Of(a.Node, algebra.Holding(Bend)), Bend.Of, Bend.Of)
	}
	return Example{algebra.Reversed.Of(a.Node), func(x, y []float64) float64 { return a.Value(y, x) }}
}

// Each visits some random examples, with a generator of their own for more.
func Each(count, depth int, visit func(e Example, random *rand.Rand)) {
	for seed := range uint64(count) {
		random := rand.New(rand.NewPCG(seed, 0))
		visit(Random(random, depth), random)
	}
}
