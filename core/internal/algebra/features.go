package algebra

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/mathext"

	"github.com/mercer-ml/mercer/core/internal/distance"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/formula"
)

// RandomFeatures is φ(x, r), for a point x and a row r of [DrawFeatures]. Over the rows,
// φ(x, r)·φ(y, r) has the mean k(x, y), where k is the operand (Rahimi and Recht 2007).
//
// A kernel with a spectral density gives a plane wave. Independent features of mean zero
// add and multiply as their kernels do, and follow any change of the inputs.
var RandomFeatures = new(Kind)

func init() {
	define(RandomFeatures, Kind{
		Name: "RandomFeatures", Kids: 1, Traits: TwoWidths,
		show: func(d *display, n *Node) {
			d.name("RandomFeatures")
			d.parenthesised(true, n.kids[0])
		},
		Lower: func(s Scope) *formula.Expr {
			return (&featureCompiler{Compiler: s.Compiler, row: s.Y}).Lower(s.Node.kids[0], s.X, s.X)
		},
	})
}

// featureCompiler lowers kernels to their features. Each leaf takes the next columns of the row.
type featureCompiler struct {
	Compiler
	row  distance.Points
	used int
}

func (c *featureCompiler) take(count int) distance.Points {
	c.used += count
	return c.row.Select(formula.Range(c.used-count, count))
}

func (c *featureCompiler) Lower(n *Node, x, _ distance.Points) *formula.Expr {
	switch s := (Scope{n, x, x, c}); {
	case n.Kind == Scaled || n.Kind == Divided:
		return s.Kid(0)
	case n.Kind == Zero || n.Kind == One:
		return c.take(1).Value()
	case n.Kind == Lookup("Linear"):
		return distance.Dot(x, c.take(x.Width()))
	case len(n.kids) > 0:
		return n.Kind.Lower(s)
	}
	amplitude, phase := c.take(1).Value(), c.take(1).Value()
	return distance.Dot(x, c.take(x.Width())).Add(phase).CosPi().Mul(amplitude)
}

// Draw is what a kernel's Spectrum draws a frequency with.
type Draw struct {
	Node *Node
	// Width is the number of columns.
	Width  int
	Random *rand.Rand
	// Tail is uniform between 0 and 1. Low values should give high frequencies. Those decide
	// the variance between close observations, so they come more often, with less weight.
	Tail float64
}

// Isotropic returns a frequency of the given length, in a random direction.
func (d Draw) Isotropic(length float64) []float64 {
	frequency := make([]float64, d.Width)
	for c := range frequency {
		frequency[c] = d.Random.NormFloat64()
	}
	floats.Scale(length/floats.Norm(frequency, 2), frequency)
	return frequency
}

// Gaussian returns a frequency from N(0, deviation²·I).
func (d Draw) Gaussian(deviation float64) []float64 {
	return d.Isotropic(deviation * math.Sqrt(2*mathext.GammaIncRegCompInv(float64(d.Width)/2, d.Tail)))
}

// DrawFeatures returns count rows for n, a node of RandomFeatures, at points of some width.
func DrawFeatures(n *Node, width, count int, random *rand.Rand) *mat.Dense {
	d := drawer{make([][]float64, count), random}
	d.draw(n.kids[0], width, 1)
	rows := mat.NewDense(count, len(d.rows[0]), nil)
	for i, row := range d.rows {
		rows.SetRow(i, row)
	}
	return rows
}

// drawer appends columns in the order in which featureCompiler takes them.
type drawer struct {
	rows   [][]float64
	random *rand.Rand
}

func (d drawer) draw(n *Node, width int, variance float64) {
	switch {
	case n.Kind == Sum || n.Kind == Product:
		for _, operand := range n.Operands(n.Kind) {
			if d.draw(operand, width, variance); n.Kind == Product {
				variance = 1
			}
		}
	case (n.Kind == Scaled || n.Kind == Divided) && n.Args[0].Values[0] >= 0:
		d.draw(n.kids[0], width, variance*math.Pow(n.Args[0].Values[0], n.Spec(0).Role.Power()))
	case n.Kind.ChangesInputs() && n.Kind != Transformed && len(n.Args) == 1:
		d.draw(n.kids[0], widthBelow(n, width), variance)
	case n.Kind == Zero:
		d.signs(1, 0)
	case n.Kind == One:
		d.signs(1, math.Sqrt(variance))
	case n.Kind == Lookup("Linear"):
		d.signs(width, math.Sqrt(variance))
	case n.Kind.Spectrum != nil:
		d.waves(n, width, variance)
	default:
		fault.Raisef("functions are drawn from a kernel's spectral density, and %v states none: use sample, at all points at once", n)
	}
}

func widthBelow(n *Node, width int) int {
	switch {
	case n.Kind == Selected && n.Args[0].Form != None:
		return n.Args[0].Width()
	case n.Kind == Periodic:
		return 2 * width
	case n.Kind == Spherical:
		return 3
	}
	return width
}

// signs appends columns of ±size.
func (d drawer) signs(columns int, size float64) {
	for i := range d.rows {
		for range columns {
			d.rows[i] = append(d.rows[i], size*float64(2*d.random.IntN(2)-1))
		}
	}
}

// waves appends an amplitude, and a phase and a frequency in half turns. Rows come in pairs
// that are a quarter turn apart, so that the variance is the same everywhere. Their tail
// probabilities are stratified: half of them evenly, and half on a logarithmic scale.
func (d drawer) waves(n *Node, width int, variance float64) {
	const leastTail = 1e-10
	pairs, span := (len(d.rows)+1)/2, -math.Log(leastTail)
	for pair, stratum := range d.random.Perm(pairs) {
		tail := 2 * (float64(stratum) + d.random.Float64()) / float64(pairs)
		if tail > 1 {
			tail = math.Exp(span * (tail - 2))
		}
		tail = min(max(tail, leastTail), 1-leastTail)
		frequency, weight := n.Kind.Spectrum(Draw{n, width, d.random, tail})
		floats.Scale(1/math.Pi, frequency)
		density := (1 + 1/(span*tail)) / 2
		amplitude, phase := math.Sqrt(2*variance*weight/density), 2*d.random.Float64()
		for i := 2 * pair; i < min(2*pair+2, len(d.rows)); i++ {
			d.rows[i] = append(append(d.rows[i], amplitude, phase+float64(i%2)/2), frequency...)
		}
	}
}
