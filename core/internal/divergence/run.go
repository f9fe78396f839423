package divergence

import (
	"context"
	"math"
	"slices"
	"sync"
	"unsafe"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/programcache"
)

var programs programcache.Cache[Spec]

// Params are those of a program, and then the number of samples.
type Params []float64

// NewParams puts them in order. The key is that of the noise.
func NewParams(numbers []float64, alpha, weight float64, key uint64, samples int) Params {
	const mask = 1<<formula.KeyBits - 1
	high, low := float64(key>>formula.KeyBits&mask), float64(key&mask)
	return append(slices.Clip(numbers), alpha, weight, high, low, float64(samples))
}

func (p Params) alpha() float64 { return p[len(p)-5] }
func (p Params) samples() int   { return int(p[len(p)-1]) }

// Scale multiplies the weight.
func (p Params) Scale(by float64) { p[len(p)-4] *= by }

// Step moves the key on, to give independent noise.
func (p Params) Step(by int) { p[len(p)-2] += float64(by) }

// call is the memory that one run's operands refer to.
type call struct {
	operands []tile.Array
	total    float64
	// These back shapes and strides.
	column, single, samples, strides [2]int
}

var idle = sync.Pool{New: func() any { return new(call) }}

// Run evaluates s natively, and returns the total. operands are its arrays and
// outputs, without the samples and the total. They have any rank, and broadcast.
func (s Spec) Run(ctx context.Context, params Params, operands ...tile.Array) (float64, error) {
	s.Measure, s.quick = s.Measure.At(params.alpha()), !s.Backward
	total, err := s.runOnce(ctx, params, operands)
	if err != nil || math.Abs(total) <= math.MaxFloat64 {
		return total, err
	}
	if err := s.check(operands); err != nil || s.Prior == "" {
		return total, err
	}
	s.quick = false
	return s.runOnce(ctx, params, operands)
}

func (s Spec) runOnce(ctx context.Context, params Params, operands []tile.Array) (float64, error) {
	c := idle.Get().(*call)
	defer func() {
		clear(c.operands)
		idle.Put(c)
	}()
	count, flat := contiguousLength(operands)
	s.Pairs = !flat && !s.Measure.Sampled()
	runner, size := programs.Of(s), operands[0].ItemSize
	c.column, c.single, c.strides = [2]int{count, 1}, [2]int{1, 1}, [2]int{size, size}
	c.samples, c.total, c.operands = [2]int{params.samples(), 0}, 0, c.operands[:0]

	rest := operands
	for _, exprs := range [][]expr{runner.Program().Arrays, runner.Program().Outputs} {
		for _, e := range exprs {
			a := tile.Array{ItemSize: size, Shape: c.samples[:], Strides: c.strides[:]}
			switch e.Axes {
			case formula.Fixed:
				a.Data, a.ItemSize, a.Shape = unsafe.Pointer(&c.total), 8, c.single[:]
			case formula.Rows:
				a, rest = c.points(rest[0], flat), rest[1:]
			case formula.Pairs:
				a, rest = rest[0], rest[1:]
			}
			c.operands = append(c.operands, a)
		}
	}
	err := runner.Run(ctx, params[:len(params)-1], c.operands...)
	return c.total, err
}

// contiguousLength reports whether the arrays, single numbers aside, are contiguous and of
// one shape, and if so how many elements that has.
func contiguousLength(arrays []tile.Array) (count int, flat bool) {
	var model []int
	count = 1
	for k := range arrays {
		n := arrays[k].Count()
		if n == 1 {
			continue
		}
		if model == nil {
			model, count = arrays[k].Shape, n
		}
		if !slices.Equal(model, arrays[k].Shape) || !arrays[k].IsContiguous() {
			return 0, false
		}
	}
	return count, true
}

// points presents the elements of a as points of one column.
func (c *call) points(a tile.Array, flat bool) tile.Array {
	switch {
	case !flat:
		a.Shape, a.Strides = append(slices.Clip(a.Shape), 1), append(slices.Clip(a.Strides), a.ItemSize)
	case a.Count() == 1:
		a.Shape, a.Strides = c.single[:], c.strides[:]
	default:
		a.Shape, a.Strides = c.column[:], c.strides[:]
	}
	return a
}

// check returns an error if an array holds a number that must be positive and is not.
func (s Spec) check(arrays []tile.Array) error {
	for k, argument := range s.Arguments() {
		if s.Arrays>>k&1 == 0 {
			continue
		}
		if argument.Domain == formula.Positive {
			if value, found := arrays[0].Find(func(v float64) bool { return v <= 0 }); found {
				return argument.Domain.Check(argument.Name, []float64{value})
			}
		}
		arrays = arrays[1:]
	}
	return nil
}
