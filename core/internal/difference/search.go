// Package difference differentiates users' functions by finite differences, with
// steps that adapt to each value.
//
// It takes central differences on a ladder of steps, and extrapolates every three in
// a row to a step of zero, as in Ridders' method. It first goes down the ladder, for
// functions that vary quickly, and then up, for those whose differences drown in
// rounding. It stops as soon as every error estimate is small.
//
// A search never calls the function. Its host does, and keeps its memory, so that
// Python can use it too.
package difference

import (
	"fmt"
	"math"
	"math/bits"
	"unsafe"

	"github.com/mercer-ml/mercer/core/internal/lower"
)

// orders has the settings for each order of derivative. The first step is step·|x|, with
// |x| clamped to [floor, 1]. A search goes on until it meets the relative tolerance.
var orders = []struct{ step, floor, tolerance float64 }{
	{0x1p-9, 0x1p-10, 1e-9}, {0x1p-7, 0x1p-2, 1e-7}, {0x1p-5, 1, 1e-5}, {0x1p-4, 1, 1e-4},
}

// ratio is that of neighbouring steps. Were it 2, all could be multiples of one period.
const ratio = 2.0305189

// maxLevel bounds the ladder in both directions. Past farOut, the first step is tiny beside x.
const maxLevel, farOut = 64, 16

// Points are the rows of one argument, for each member of a batch in turn.
type Points struct {
	Data       []float64
	Rows, Cols int
}

// Search finds the derivative that a call asks for. All its arrays are contiguous.
type Search struct {
	Call *lower.Call
	// At has the arguments. Moved starts as a copy of them, and says where to evaluate next.
	At, Moved []Points
	// Centre is the function's value at At, with Cols columns.
	Centre []float64
	Cols   int
	// Weights, if set, has the shape of Centre. The result then has one number for each
	// point that the last partial moves: the weighted sum of the derivatives.
	Weights []float64
	// Memory starts as Size zeros.
	Memory []float64
}

// position is where a search stands. A level is a step, and level 0 the first. A corner
// is one evaluation, with a bit for the sign of each partial's step.
type position struct {
	level, corner int
	// taken counts the levels of this sweep.
	taken           int
	started, upward bool
}

func words[T any](count int) int { return (count*int(unsafe.Sizeof(*new(T))) + 7) / 8 }

// carve takes count values without pointers from the front of memory.
func carve[T any](memory *[]float64, count int) []T {
	start := unsafe.SliceData(*memory)
	*memory = (*memory)[words[T](count):]
	return unsafe.Slice((*T)(unsafe.Pointer(start)), count)
}

func (p Points) count() int { return len(p.Data) / p.Cols }

func (s *Search) lastArg() int { return s.Call.Partials[len(s.Call.Partials)-1].Arg }

// Len returns the number of results.
func (s *Search) Len() int {
	if s.Weights != nil {
		return s.At[s.lastArg()].count()
	}
	return len(s.Centre)
}

// Size returns the length of Memory.
func (s *Search) Size() int {
	return words[position](1) + words[estimate](s.Len()) + s.At[0].count() + s.At[len(s.At)-1].count()
}

// state is the contents of Memory.
type state struct {
	*Search
	*position
	estimates []estimate
	// scales has, for each point of the first and the last argument, one over the product of
	// its distances between corners. That is 0 if no open estimate needs the point to move.
	scales [2][]float64
}

// Next takes the function's values at Moved, which are ignored the first time. It either
// changes Moved and returns true, or fills result. It fails if an estimate stays poor.
func (s *Search) Next(values, result []float64) (more bool, err error) {
	order := len(s.Call.Partials)
	if order > len(orders) {
		return false, fmt.Errorf("finite differences give at most %d derivatives of it, counting x and y, got %d",
			len(orders), order)
	}
	memory := s.Memory
	t := state{Search: s, position: &carve[position](&memory, 1)[0], estimates: carve[estimate](&memory, s.Len())}
	t.scales = [2][]float64{carve[float64](&memory, s.At[0].count()), memory}

	if t.started {
		if len(values) != len(s.Centre) {
			return false, fmt.Errorf("it must return equally many values at nearby points, got %d and %d", len(s.Centre), len(values))
		}
		t.accumulate(values)
		if t.corner++; t.corner == 1<<order && !t.nextLevel() {
			return false, t.finish(result)
		}
	}
	if !t.started {
		t.eachEntry(func(e *estimate, x float64) { e.size = math.Abs(x) })
	}
	if t.started = true; t.corner == 0 {
		t.chooseScales()
	}
	t.move()
	return true, nil
}

// eachRow visits the rows of the function's value. Entry j of a row comes from point i of
// the first argument, and from point other + j·stride of the last.
func (t *state) eachRow(visit func(start, i, other, stride int)) {
	first, last := t.At[0], t.At[len(t.At)-1]
	rows := first.Rows
	if t.Call.Method == lower.Paired && rows == 1 {
		rows = last.Rows
	}
	for row := 0; row*t.Cols < len(t.Centre); row++ {
		member, i := row/rows, row%rows
		if t.Call.Method == lower.Pairwise {
			visit(row*t.Cols, row, member*last.Rows, 1)
		} else {
			visit(row*t.Cols, member*first.Rows+i%first.Rows, member*last.Rows+i%last.Rows, 0)
		}
	}
}

// target returns the estimate that an entry of the value adds to.
func (t *state) target(entry, i, other int) *estimate {
	switch {
	case t.Weights == nil:
		return &t.estimates[entry]
	case t.lastArg() == 0:
		return &t.estimates[i]
	}
	return &t.estimates[other]
}

// distinctCols returns how many entries of a row differ in their points or their estimates.
func (t *state) distinctCols() int {
	if t.Weights != nil && t.Call.Method != lower.Pairwise {
		return 1
	}
	return t.Cols
}

// step returns how far a coordinate moves on the present level, or NaN past the ladder's ends.
func (t *state) step(x, factor float64) float64 {
	order, size := orders[len(t.Call.Partials)-1], math.Abs(x)
	h := max(order.step*min(max(size, order.floor), 1), size*0x1p-40) * factor
	if h < size*0x1p-50 || h > max(size, 1)/4 {
		return math.NaN()
	}
	return (x + h) - x // Now x + h is exact.
}

func (t *state) chooseScales() {
	clear(t.scales[0])
	clear(t.scales[1])
	t.eachRow(func(start, i, other, stride int) {
		for j := range t.distinctCols() {
			if !t.target(start+j, i, other+j*stride).closed {
				t.scales[0][i], t.scales[1][other+j*stride] = 1, 1
			}
		}
	})
	factor := math.Pow(ratio, -float64(t.level))
	for _, by := range t.Call.Partials {
		at, scales := t.At[by.Arg], t.scales[by.Arg]
		for i := range scales {
			scales[i] /= 2 * t.step(at.Data[i*at.Cols+by.Column], factor)
		}
	}
}

// move sets Moved to the present corner. Points that need not move stay, in case the
// function is not defined far from them.
func (t *state) move() {
	factor := math.Pow(ratio, -float64(t.level))
	for _, by := range t.Call.Partials {
		steps := 0.0
		for bit, other := range t.Call.Partials {
			if other == by {
				steps += float64(1 - 2*(t.corner>>bit&1))
			}
		}
		at, moved := t.At[by.Arg], t.Moved[by.Arg].Data
		for i, scale := range t.scales[by.Arg] {
			k := i*at.Cols + by.Column
			if moved[k] = at.Data[k]; scale > 0 {
				moved[k] += steps * t.step(at.Data[k], factor)
			}
		}
	}
}

func (t *state) accumulate(values []float64) {
	sign := 1.0
	if bits.OnesCount(uint(t.corner))%2 == 1 {
		sign = -1
	}
	t.eachRow(func(start, i, other, stride int) {
		for j, value := range values[start:][:t.Cols] {
			centre, scale := t.Centre[start+j], t.scales[0][i]*t.scales[1][other+j*stride]
			weight := 1.0
			if t.Weights != nil {
				weight = t.Weights[start+j]
			}
			// A value that does not change adds no rounding either.
			if weight != 0 && (value != centre || math.IsNaN(scale)) {
				t.target(start+j, i, other+j*stride).add(sign*weight, value, centre, scale)
			}
		}
	})
}

// nextLevel ends the present level, and reports whether another is needed.
func (t *state) nextLevel() bool {
	t.corner, t.taken = 0, t.taken+1
	greatest, factor := 0.0, math.Pow(ratio, -float64(t.level))
	for k := range t.estimates {
		e := &t.estimates[k]
		if e.endLevel(t.taken, t.upward, t.step(e.size, factor)); e.resolved && e.error <= acceptable*math.Abs(e.value) {
			greatest = max(greatest, math.Abs(e.value))
		}
	}
	tolerance, open, unsettled := orders[len(t.Call.Partials)-1].tolerance, false, false
	for k := range t.estimates {
		e := &t.estimates[k]
		e.settle(tolerance, greatest, t.upward)
		open, unsettled = open || !e.closed, unsettled || !e.settled
	}
	switch {
	case open && t.taken < maxLevel && t.upward:
		t.level--
	case open && t.taken < maxLevel:
		t.level++
	case unsettled && !t.upward:
		t.upward, t.level, t.taken = true, 1, 0
		for k := range t.estimates {
			t.estimates[k].closed = t.estimates[k].settled
		}
	default:
		return false
	}
	return true
}

// eachEntry visits the estimate of each entry, with the coordinate that the last partial moves.
func (t *state) eachEntry(visit func(e *estimate, x float64)) {
	by := t.Call.Partials[len(t.Call.Partials)-1]
	at := t.At[by.Arg]
	t.eachRow(func(start, i, other, stride int) {
		for j := range t.distinctCols() {
			point := [2]int{i, other + j*stride}[by.Arg]
			visit(t.target(start+j, i, other+j*stride), at.Data[point*at.Cols+by.Column])
		}
	})
}

func (t *state) finish(result []float64) (err error) {
	t.eachEntry(func(e *estimate, x float64) {
		if err == nil && !e.settled && !e.accurate {
			column := t.Call.Partials[len(t.Call.Partials)-1].Column
			err = fmt.Errorf("its finite differences do not converge where column %d is %v", column, x)
		}
	})
	for k := range t.estimates {
		result[k] = t.estimates[k].value
	}
	return err
}
