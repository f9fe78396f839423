package norm

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/combin"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

// array is contiguous, and broadcasts along its dimensions of size 1.
type array struct {
	shape  []int
	values []float64
}

func randomArray(rng *rand.Rand, shape []int, low, high float64) array {
	a := array{shape, make([]float64, combin.Card(shape))}
	for k := range a.values {
		a.values[k] = float64(float32(low + (high-low)*rng.Float64()))
	}
	return a
}

func (a array) offset(index []int) (offset int) {
	for k, size := range a.shape {
		offset = offset*size + index[k]%size
	}
	return offset
}

func (a array) at(index []int) float64 { return a.values[a.offset(index)] }

func (a array) moved(by float64, direction array) array {
	return array{a.shape, floats.AddScaledTo(make([]float64, len(a.values)), a.values, by, direction.values)}
}

func viewOf[T simd.Float](a array) (tile.Array, []T) {
	values := make([]T, len(a.values))
	for k, v := range a.values {
		values[k] = T(v)
	}
	return tile.Contiguous(unsafe.Pointer(&values[0]), int(unsafe.Sizeof(T(0))), a.shape), values
}

// problem is a call with its x, y and weights, of which x has the full shape.
type problem struct {
	Call
	inputs [inputs]array
}

// groups returns zeros, one for each norm.
func (p problem) groups() array {
	shape := slices.Clone(p.inputs[ofX].shape)
	for k := range shape {
		if p.Reduced>>(len(shape)-1-k)&1 == 1 {
			shape[k] = 1
		}
	}
	return array{shape, make([]float64, combin.Card(shape))}
}

// naiveNorms follows the definitions, one element at a time.
func (p problem) naiveNorms(d func(index []int) float64) []float64 {
	shape, sums := p.inputs[ofX].shape, p.groups()
	for _, index := range combin.Cartesian(shape) {
		weight, sum := 1.0, &sums.values[sums.offset(index)]
		if p.Weighted {
			weight = p.inputs[ofW].at(index)
		}
		// The widths of the point's cell, which the domain's ends cut in half.
		var widths []float64
		for _, axis := range p.Grid[:p.Grid.rank()] {
			k, width := len(shape)-1-axis.Back, axis.Spacing
			if !axis.Periodic && (index[k] == 0 || index[k] == shape[k]-1) {
				width /= 2
			}
			widths, weight = append(widths, width), weight*width
		}
		for a, axis := range p.Grid[:p.Grid.rank()] {
			k, next := len(shape)-1-axis.Back, slices.Clone(index)
			if next[k]++; axis.Periodic || next[k] < shape[k] {
				*sum += math.Pow((d(next)-d(index))/axis.Spacing, 2) * weight / widths[a] * axis.Spacing
			}
		}
		switch {
		case weight == 0:
		case p.extreme():
			*sum = max(*sum, math.Abs(d(index)))
		default:
			*sum += weight * math.Pow(math.Abs(d(index)), p.Ord)
		}
	}
	for k := range sums.values {
		if !p.extreme() {
			sums.values[k] = math.Pow(sums.values[k], 1/p.Ord)
		}
	}
	return sums.values
}

func (p problem) naiveLosses() []float64 {
	x, y := p.inputs[ofX], p.inputs[ofY]
	losses := p.naiveNorms(func(index []int) float64 { return x.at(index) - y.at(index) })
	if p.Relative {
		below := p.naiveNorms(y.at)
		floats.AddConst(p.Eps, below)
		floats.Div(losses, below)
	}
	return losses
}

// check compares the losses with naive ones, and a random choice of gradients with differences of those.
func check[T simd.Float](t *testing.T, rng *rand.Rand, p problem, tolerance float64) {
	p.X, _ = viewOf[T](p.inputs[ofX])
	p.Y, _ = viewOf[T](p.inputs[ofY])
	if p.Weighted {
		p.W, _ = viewOf[T](p.inputs[ofW])
	}
	expected := p.naiveLosses()
	each, losses := viewOf[T](p.groups())
	p.Each = each
	total, err := p.Run(t.Context())
	require.NoError(t, err)
	for k, loss := range losses {
		require.InEpsilon(t, expected[k], float64(loss), tolerance, "%+v", p.Call)
	}
	require.InEpsilon(t, floats.Sum(expected), total, tolerance)

	var gradients [inputs][]T
	for k, wanted := 0, 1+rng.IntN(7); k < inputs; k++ {
		if wanted>>k&1 == 1 && (k != ofW || p.Weighted) || k == ofX && !p.Weighted && wanted == 4 {
			p.Gradients[k], gradients[k] = viewOf[T](p.inputs[k])
		}
	}
	seeds := randomArray(rng, p.groups().shape, 1, 2)
	p.Cotangent, _ = viewOf[T](seeds)
	_, err = p.Run(t.Context())
	require.NoError(t, err)
	for k, gradient := range gradients {
		if gradient == nil {
			continue
		}
		// A direction in proportion to the input keeps weights of 0 where they are.
		direction, found := randomArray(rng, p.inputs[k].shape, -1, 1), 0.0
		floats.Mul(direction.values, p.inputs[k].values)
		for i, g := range gradient {
			found += float64(g) * direction.values[i]
		}
		const step = 1e-7
		above, below := p, p
		above.inputs[k], below.inputs[k] = p.inputs[k].moved(step, direction), p.inputs[k].moved(-step, direction)
		// Subtracting before summing keeps the rounding of two long sums out of the slope.
		changes := above.naiveLosses()
		floats.Sub(changes, below.naiveLosses())
		slope := floats.Dot(changes, seeds.values) / (2 * step)
		require.InDelta(t, slope, found, (10*tolerance+1e-7)*total, "input %d of %+v", k, p.Call)
	}
}

// randomProblem has values that are sometimes too large or too small to square in single precision.
func randomProblem(rng *rand.Rand, shape []int, mayBroadcast bool) (p problem) {
	within := func() []int {
		smaller := slices.Clone(shape)
		for k := range smaller {
			if mayBroadcast && rng.IntN(4) == 0 {
				smaller[k] = 1
			}
		}
		return smaller
	}
	size := []float64{1, 1, 1e22, 1e-22}[rng.IntN(4)]
	p.inputs = [inputs]array{
		randomArray(rng, shape, 2*size, 4*size), randomArray(rng, within(), size/8, size), randomArray(rng, within(), 0.5, 2),
	}
	p.Relative, p.Eps, p.Reduced = rng.IntN(2) == 0, float64(rng.IntN(2))*size, rng.Uint64N(1<<len(shape))
	return p
}

func randomShape(rng *rand.Rand) []int {
	shape := make([]int, 1+rng.IntN(4))
	for k := range shape {
		shape[k] = 2 + rng.IntN(3)
	}
	shape[rng.IntN(len(shape))] *= []int{1, 1, 40}[rng.IntN(3)]
	return shape
}

func TestLpNormsFollowTheirDefinition(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for range 200 {
		p := randomProblem(rng, randomShape(rng), true)
		p.Ord, p.Weighted = []float64{2, 2, 1, 3, 3.3, 0.7, -2, math.Inf(1)}[rng.IntN(8)], rng.IntN(2) == 0
		check[float64](t, rng, p, 1e-12)
		check[float32](t, rng, p, 2e-5)
	}
}

func TestH1NormsFollowTheirDefinition(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 0))
	for range 80 {
		shape := randomShape(rng)
		p := randomProblem(rng, shape, false)
		for k, back := range rng.Perm(len(shape))[:1+rng.IntN(min(3, len(shape)))] {
			p.Ord, p.Reduced = 2, p.Reduced|1<<back
			p.Grid[k] = Axis{back, 0.1 + rng.Float64(), rng.IntN(2) == 0}
		}
		check[float64](t, rng, p, 1e-12)
		check[float32](t, rng, p, 2e-5)
	}
}

// These are cut into several tiles and tasks.
func TestLongRowsOfContiguousArrays(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 0))
	for _, shape := range [][]int{{2, 150, 190}, {17, 3, 700}, {1, 9, 40, 70}, {3, 2, 2, 2}} {
		for range 3 {
			p := randomProblem(rng, shape, false)
			p.inputs[ofX], p.inputs[ofY] = randomArray(rng, shape, 2, 3), randomArray(rng, shape, 0, 1)
			p.Ord, p.Eps, p.Reduced = 2, 0.1, 1<<(len(shape)-1)-1
			weighted := p
			for k := range len(shape) - 1 {
				p.Grid[k] = Axis{len(shape) - 2 - k, 0.1 + rng.Float64(), rng.IntN(2) == 0}
			}
			check[float32](t, rng, p, 2e-6)
			weighted.Ord, weighted.Weighted = float64(1+rng.IntN(2)), true
			check[float32](t, rng, weighted, 2e-6)
		}
	}
}

func TestGridsThatTilesCutAnywhere(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 0))
	for _, c := range []struct{ x, y, backs []int }{
		{[]int{2, 2, 4500}, []int{2, 2, 4500}, []int{0, 1}},
		{[]int{70, 50, 3}, []int{70, 50, 3}, []int{1, 2}},
		{[]int{5, 2, 2100}, []int{5, 1, 2100}, []int{2}},
		{[]int{90, 6, 20}, []int{1, 6, 1}, []int{0, 1}},
	} {
		for _, periodic := range []bool{false, true} {
			p := randomProblem(rng, c.x, false)
			p.inputs[ofY] = array{c.y, p.inputs[ofY].values[:combin.Card(c.y)]}
			p.Ord, p.Reduced = 2, 0
			for k, back := range c.backs {
				p.Grid[k], p.Reduced = Axis{back, 0.1 + rng.Float64(), periodic}, p.Reduced|1<<back
			}
			check[float32](t, rng, p, 2e-6)
		}
	}
}

// Rows and columns take other primitives once they fill vectors, and so does a target that is one row.
func TestWideGroups(t *testing.T) {
	rng := rand.New(rand.NewPCG(6, 0))
	for trial := range 32 {
		shape := []int{2 + rng.IntN(3), 2 + rng.IntN(14), []int{17, 40, 150, 300}[rng.IntN(4)]}
		p := randomProblem(rng, shape, false)
		target := [][]int{shape, {1, 1, shape[2]}}[rng.IntN(2)]
		p.inputs[ofX], p.inputs[ofY] = randomArray(rng, shape, 2, 3), randomArray(rng, target, 0.5, 1)
		p.Ord, p.Eps, p.Reduced = []float64{1, 2, 3, math.Inf(1)}[trial%4], 0.1, uint64(1+trial/4%2)
		check[float32](t, rng, p, 2e-6)
	}
}

func TestTiesShareTheGradientOfALongColumn(t *testing.T) {
	const n = 50_000
	x, gradient := make([]float32, 2*n), make([]float32, 2*n)
	x[0], x[2*n-2], x[n+1] = 3, -3, 5
	call := Call{Norm: Norm{Ord: math.Inf(1)}, Reduced: 2, X: tile.Matrix(x, n, 2, 2), Y: tile.Column([]float32{0})}
	call.Gradients[ofX] = tile.Matrix(gradient, n, 2, 2)
	total, err := call.Run(t.Context())
	require.NoError(t, err)
	expected := make([]float32, 2*n)
	expected[0], expected[2*n-2], expected[n+1] = 0.5, -0.5, 1
	assert.Equal(t, 8.0, total)
	assert.True(t, slices.Equal(expected, gradient))
}

func TestEachCallReadsItsArraysAfresh(t *testing.T) {
	x, y, cotangent, gradient := []float64{5, 5, 5, 5}, []float64{0, 0}, []float64{0, 0}, make([]float64, 4)
	call := Call{Norm: Norm{Ord: 1}, Reduced: 1, X: tile.Matrix(x, 2, 2, 2), Y: tile.Matrix(y, 1, 2, 2), Cotangent: tile.Column(cotangent)}
	call.Gradients[ofX] = tile.Matrix(gradient, 2, 2, 2)
	for _, v := range []float64{1, 2} {
		y[0], cotangent[1] = v, v
		total, err := call.Run(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []float64{0, 0, v, v, 20 - 2*v}, append(gradient, total))
	}
}

func TestMoreGroupsThanOneStripHolds(t *testing.T) {
	rng, shape := rand.New(rand.NewPCG(3, 0)), []int{70_001, 2}
	weighted, onGrid := randomProblem(rng, shape, false), randomProblem(rng, shape, false)
	weighted.Ord, weighted.Reduced, weighted.Weighted = 2, 1, true
	weighted.inputs[ofW] = randomArray(rng, []int{1, 2}, 1, 2)
	onGrid.Ord, onGrid.Reduced, onGrid.Grid[0] = 2, 1, Axis{Spacing: 0.5}
	check[float64](t, rng, weighted, 1e-12)
	check[float64](t, rng, onGrid, 1e-12)
}

func TestAWeightOfZeroLeavesItsElementOut(t *testing.T) {
	x, y, weights := []float64{math.NaN(), 3, math.Inf(1), 0}, make([]float64, 4), []float64{0, 4, 0, 0}
	call := Call{Norm: Norm{Weighted: true}, Reduced: 3, X: tile.Column(x), Y: tile.Column(y), W: tile.Column(weights)}
	for ord, expected := range map[float64]float64{2: 6, 1: 12, 0: 4, -1: 0.75, 0.5: 48, math.Inf(1): 3, math.Inf(-1): 3} {
		call.Ord, weights[0] = ord, 0
		gradient := make([]float64, 4)
		call.Gradients[ofX] = tile.Column(gradient)
		total, err := call.Run(t.Context())
		require.NoError(t, err)
		assert.InEpsilon(t, expected, total, 1e-14, "p = %v", ord)
		assert.InDeltaSlice(t, []float64{0, expected / 3 * min(1, math.Ceil(math.Abs(ord))), 0, 0}, gradient, 1e-13)

		weights[0] = -1
		_, err = call.Run(t.Context())
		assert.EqualError(t, err, "weights must not be negative, got -1")
	}
}
