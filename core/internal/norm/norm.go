// Package norm computes Lp norms of differences over any dimensions of strided
// arrays, and their gradients.
//
// The elements that share a norm are a group. Powers are first summed as they
// are, in one pass. If any sum comes near the ends of the range, each group is
// summed again in units of its dominant element.
package norm

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"unsafe"

	"github.com/mercer-ml/mercer/core/internal/tile"
	"github.com/mercer-ml/mercer/core/internal/vec"
)

// Norm is ‖x − y‖ₚ, or if Relative ‖x − y‖ₚ / ‖y‖ₚ.
type Norm struct {
	Ord      float64
	Relative bool
}

// Call is one use of a norm. X and Y broadcast, and share a precision.
type Call struct {
	Norm
	X, Y tile.Array
	// Reduced has bit k set if the norm runs over the kth dimension from the end.
	Reduced uint64
	// Weight multiplies the total, and the cotangent.
	Weight float64
	// State carries Forward's work to Backward. It is contiguous, with room for
	// one number, and two more a group, or four if Relative. It has the precision
	// of X, or is float64, which keeps long sums from drifting.
	State tile.Array
}

// work is a call in progress.
type work struct {
	Call
	layout
	ctx      context.Context
	operands []tile.Array
	params   [1]float64
	summary  [2]float64
}

var idle = sync.Pool{New: func() any { return new(work) }}

func (c *Call) start(ctx context.Context, gradX, gradY tile.Array) *work {
	w := idle.Get().(*work)
	w.Call, w.ctx, w.params[0] = *c, ctx, c.Weight
	w.arrange(c.Reduced, c.X, c.Y, gradX, gradY)
	return w
}

func (w *work) release() {
	clear(w.operands[:cap(w.operands)])
	w.Call, w.ctx = Call{}, nil
	idle.Put(w)
}

// Forward returns the weighted total of the groups' losses. Unless each has no
// data, it also writes them there, in the precision of State.
func (c *Call) Forward(ctx context.Context, each tile.Array) (float64, error) {
	w := c.start(ctx, tile.Array{}, tile.Array{})
	defer w.release()
	switch {
	case math.IsNaN(c.Ord):
		return 0, errors.New("ord must be a number, got NaN")
	case w.members == 0 && (c.Ord < 0 || c.extreme()):
		return 0, fmt.Errorf("a norm with ord %v needs at least one element, got none", c.Ord)
	case w.groups == 0:
		return 0 * c.Weight, nil
	}

	sums, peaks := w.halves()
	*w.scaled() = false
	if c.extreme() {
		return w.finish(w.findPeaks(sums), false, each)
	}
	// High powers seldom stay in range.
	if math.Abs(c.Ord) <= mostProducts {
		total, err := w.finish(w.overElements(pass{job: addTerms}, sums), false, each)
		if err != nil || c.Ord == 0 || int(w.summary[1]) == w.groups*c.parts() {
			return total, err
		}
	}
	*w.scaled() = true
	if err := w.findPeaks(peaks); err != nil {
		return 0, err
	}
	return w.finish(w.overElements(pass{job: addTerms, scaled: true}, w.narrowed(peaks), sums), true, each)
}

// Backward writes the gradients of Σ cotangent·loss, after Forward. cotangent is
// contiguous in the precision of State, with one number or one for each group.
// A gradient has the shape of its input, or else no data if it is not wanted.
func (c *Call) Backward(ctx context.Context, cotangent, gradX, gradY tile.Array) error {
	w := c.start(ctx, gradX, gradY)
	defer w.release()
	sums, peaks := w.halves()
	scaled := w.groups > 0 && *w.scaled()

	pulled := w.fresh(c.State.ItemSize)
	seeds := 1
	for _, size := range cotangent.Shape {
		seeds *= size
	}
	w.groupInputs(scaled)
	w.operands = append(w.operands, w.column(cotangent, seeds))
	w.addColumns(pulled)
	if err := w.run(pass{job: pullFinish, scaled: scaled}, w.params[:]); err != nil {
		return err
	}

	var inputs []tile.Array
	switch {
	case c.extreme():
		ties := w.fresh(c.X.ItemSize)
		inputs = []tile.Array{w.narrowed(sums), w.narrowed(pulled), ties}
		if err := w.overElements(pass{job: countTies, scaled: true}, inputs[0], ties); err != nil {
			return err
		}
	case scaled:
		inputs = []tile.Array{w.narrowed(peaks), w.narrowed(pulled)}
	default:
		inputs = []tile.Array{w.narrowed(pulled)}
	}
	p := w.elementInputs(pass{job: pullTerms, scaled: scaled || c.extreme()}, inputs)
	if p.wantX = gradX.Data != nil; p.wantX {
		w.operands = append(w.operands, w.view(gradX, ofGradX, p.x))
	}
	if p.wantY = gradY.Data != nil; p.wantY {
		w.operands = append(w.operands, w.view(gradY, ofGradY, p.y))
	}
	return w.run(p, nil)
}

func (w *work) run(p pass, params []float64) error {
	p.Norm = w.Norm
	return passes.Of(p).Run(w.ctx, params, w.operands...)
}

// elementInputs starts the operands of a pass over the elements.
func (w *work) elementInputs(p pass, perGroup []tile.Array) pass {
	p.x, p.y, p.groups = w.axes()
	w.operands = append(w.operands[:0], w.view(w.X, ofX, p.x), w.view(w.Y, ofY, p.y))
	for _, a := range perGroup {
		for k := range w.parts() {
			w.operands = append(w.operands, w.view(w.part(a, k), ofGroups, p.groups))
		}
	}
	return p
}

func (w *work) overElements(p pass, perGroup ...tile.Array) error {
	return w.run(w.elementInputs(p, perGroup), nil)
}

func (w *work) findPeaks(peaks tile.Array) error {
	found := peaks
	if peaks.ItemSize != w.X.ItemSize {
		found = w.fresh(w.X.ItemSize)
	}
	set(found, w.groups*w.parts(), math.Inf(-1))
	err := w.overElements(pass{job: findPeaks}, found)
	if found.Data != peaks.Data {
		convert(slice[float64](w, peaks), slice[float32](w, found))
	}
	return err
}

// groupInputs starts the operands of a pass over the groups.
func (w *work) groupInputs(scaled bool) {
	sums, peaks := w.halves()
	w.operands = w.operands[:0]
	if w.addColumns(sums); scaled {
		w.addColumns(peaks)
	}
}

func (w *work) addColumns(a tile.Array) {
	for k := range w.parts() {
		w.operands = append(w.operands, w.column(w.part(a, k), w.groups))
	}
}

// finish turns the sums into losses, unless summing failed.
func (w *work) finish(failure error, scaled bool, each tile.Array) (float64, error) {
	if failure != nil {
		return 0, failure
	}
	w.groupInputs(scaled)
	summary := w.column(tile.Array{Data: unsafe.Pointer(&w.summary), ItemSize: 8}, 1)
	summary.Shape[1] = len(w.summary)
	if w.operands = append(w.operands, summary); each.Data != nil {
		w.operands = append(w.operands, w.column(each, w.groups))
	}
	err := w.run(pass{job: finish, scaled: scaled, each: each.Data != nil}, w.params[:])
	return w.summary[0], err
}

// scaled starts the state, and says whether it has peaks.
func (w *work) scaled() *bool { return (*bool)(w.State.Data) }

// halves returns the rest of the state.
func (w *work) halves() (sums, peaks tile.Array) {
	sums = w.State
	sums.Data = unsafe.Add(sums.Data, min(w.groups, 1)*sums.ItemSize)
	return sums, w.part(sums, w.parts())
}

// part skips k numbers a group.
func (w *work) part(a tile.Array, k int) tile.Array {
	a.Data = unsafe.Add(a.Data, k*w.groups*a.ItemSize)
	return a
}

// fresh allocates a number for each part of each group.
func (w *work) fresh(itemSize int) tile.Array {
	words := make([]float64, w.groups*w.parts()*itemSize/8+1)
	return tile.Array{Data: unsafe.Pointer(&words[0]), ItemSize: itemSize}
}

// narrowed returns a in the precision of the elements.
func (w *work) narrowed(a tile.Array) tile.Array {
	if a.ItemSize == w.X.ItemSize {
		return a
	}
	narrow := w.fresh(w.X.ItemSize)
	convert(slice[float32](w, narrow), slice[float64](w, a))
	return narrow
}

func slice[T vec.Float](w *work, a tile.Array) []T {
	return unsafe.Slice((*T)(a.Data), w.groups*w.parts())
}

func convert[To, From vec.Float](dst []To, src []From) {
	for k, v := range src {
		dst[k] = To(v)
	}
}

// set fills the first n elements of a.
func set(a tile.Array, n int, value float64) {
	if a.ItemSize == 4 {
		vec.For[float32]().Copy(unsafe.Slice((*float32)(a.Data), n), []float32{float32(value)})
	} else {
		vec.For[float64]().Copy(unsafe.Slice((*float64)(a.Data), n), []float64{value})
	}
}
