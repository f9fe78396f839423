// Package norm computes Lp and H¹ norms of differences over any dimensions of
// strided arrays, and their gradients.
//
// The elements that share a norm are a group, and groups are taken a slab at a
// time, so memory does not grow with their number. Powers are first summed as
// they are, in one pass. If any sum of a slab comes near the ends of the range,
// each of its groups is summed again in units of its dominant element, its peak.
// An element's slope is the derivative of its group's sum by it, over p.
package norm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
)

// Norm is ‖x − y‖ₚ, or if Relative ‖x − y‖ₚ / (‖y‖ₚ + Eps).
type Norm struct {
	Ord      float64
	Relative bool
	Eps      float64
	// Weighted makes ‖d‖ₚ = (Σ w·|d|ᵖ)^(1/p). An element whose weight is 0 is left out.
	Weighted bool
	// Grid needs real x and y of one shape, p = 2 and no weights. Its axes are among the reduced ones.
	Grid Grid
	// Complex gives x, y and their gradients one more dimension, which holds the
	// real and the imaginary part.
	Complex bool
}

// Call is one use of a norm. All its arrays share a precision.
type Call struct {
	Norm
	// X and Y broadcast, and the weights W broadcast to the result.
	X, Y, W tile.Array
	// Reduced has bit k set if the norm runs over the kth dimension from the end.
	Reduced uint64
	// Mean averages the groups' losses, which are otherwise summed.
	Mean bool
}

// Forward returns the sum or the mean of the groups' losses. Unless each has no
// data, it also writes them there, contiguously.
func (c *Call) Forward(ctx context.Context, each tile.Array) (float64, error) {
	if total, done, err := c.directly(ctx, &outputs{each: each}); done {
		return total, err
	}
	w, err := c.start(ctx, Gradients{})
	defer w.release()
	if err != nil || w.groups == 0 {
		return 0 * w.weight, err
	}
	total := 0.0
	err = w.eachSlab(w.arrays, 0, func(first int) error {
		part, err := w.measure(skip(each, first))
		total += part
		return err
	})
	return total, cmp.Or(err, c.checkWeights(total))
}

// Gradients receive those by X, Y and W. Each has the shape of its input, or else no data.
type Gradients [inputs]tile.Array

var ones = [...]tile.Array{4: tile.Column([]float32{1}), 8: tile.Column([]float64{1})}

// Gradients is Backward with a cotangent of 1.
func (c *Call) Gradients(ctx context.Context, by Gradients) (float64, error) {
	return c.Backward(ctx, ones[c.X.ItemSize], by)
}

// Backward returns what Forward does, and writes the gradients of Σ cotangent·loss,
// divided by the number of groups if c.Mean. cotangent is contiguous, with one number
// or one for each group.
func (c *Call) Backward(ctx context.Context, cotangent tile.Array, by Gradients) (float64, error) {
	if total, done, err := c.directly(ctx, &outputs{cotangent: cotangent, gradX: by[ofX], gradY: by[ofY], gradW: by[ofW]}); done {
		return total, err
	}
	w, err := c.start(ctx, by)
	defer w.release()
	if err != nil {
		return 0, err
	}
	if w.groups == 0 {
		return 0 * w.weight, errors.Join(fill(ctx, by[ofX], 0), fill(ctx, by[ofY], 0), fill(ctx, by[ofW], 0))
	}
	total := 0.0
	err = w.eachSlabOfGradients(func(first int) error {
		part, err := w.measure(tile.Array{})
		if err != nil {
			return err
		}
		if total += part; cotangent.Count() == 1 {
			first = 0
		}
		return w.backward(skip(cotangent, first))
	})
	return total, cmp.Or(err, c.checkWeights(total))
}

// checkWeights explains a total that a negative weight has made NaN.
func (c *Call) checkWeights(total float64) error {
	if c.Weighted && math.IsNaN(total) {
		if weight, found := c.W.Find(func(w float64) bool { return w < 0 }); found {
			return fmt.Errorf("weights must not be negative, got %v", weight)
		}
	}
	return nil
}

// work is a call in progress, and the slab that it is on.
type work struct {
	Norm
	layout
	ctx     context.Context
	reduced uint64
	weight  float64
	arrays  operandSet
	// imaginary is how many bytes each operand's imaginary parts follow its real ones.
	imaginary [ofGroups]int

	// state holds the sums, and then if they are scaled their peaks.
	state []float64
	// stateSize is the precision of the sums, in bytes.
	stateSize int
	scaled    bool
	// slopesIn is the gradient that holds the terms' slopes, or else 0.
	slopesIn int
	region   region

	operands []tile.Array
	params   [1]float64
	summary  [2]float64
	spare    []float64
}

var idle = sync.Pool{New: func() any { return new(work) }}

func (c *Call) start(ctx context.Context, by Gradients) (*work, error) {
	w := idle.Get().(*work)
	w.Norm, w.ctx, w.reduced = c.Norm, ctx, c.Reduced
	arrays := operandSet{c.X, c.Y, c.W}
	for k, gradient := range by {
		if gradient.Data != nil {
			arrays[inputs+k] = gradient
		}
	}
	if c.Complex && c.Ord == 2 && !c.Weighted {
		w.Complex, w.reduced = false, c.Reduced<<1|1
	}
	for k := range arrays {
		if a := &arrays[k]; w.hasParts(k) && a.Data != nil {
			last := len(a.Shape) - 1
			w.imaginary[k], a.Shape = a.Strides[last], a.Shape[:last]
		}
	}
	w.arrays = arrays
	w.arrange(w.reduced, &w.arrays)
	if w.weight = 1; c.Mean {
		w.weight /= float64(w.groups)
	}
	w.params[0] = w.weight

	// Single precision spares conversions, where sums are many and short.
	if w.stateSize = 8; w.groups >= 64 && w.members <= 4096 && math.Abs(c.Ord) >= 1 && c.Grid.rank() == 0 {
		w.stateSize = c.X.ItemSize
	}
	w.state = grown(w.state, 2*c.parts()*min(w.groups, slabGroups))

	switch {
	case math.IsNaN(c.Ord):
		return w, errors.New("ord must be a number, got NaN")
	case w.members == 0 && (c.Ord < 0 || c.extreme()):
		return w, fmt.Errorf("a norm with ord %v needs at least one element, got none", c.Ord)
	}
	return w, nil
}

func (w *work) release() {
	clear(w.operands[:cap(w.operands)])
	w.arrays, w.ctx = operandSet{}, nil
	idle.Put(w)
}

// grown returns n numbers, reusing old if it can.
func grown(old []float64, n int) []float64 {
	if cap(old) < n {
		return make([]float64, n)
	}
	return old[:n]
}
