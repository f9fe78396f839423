// Package direct takes L1, L2 and H¹ norms of contiguous differences, and their
// gradients, by direct calls of the vector primitives.
//
// Those are the usual losses, which package norm's general passes suit badly: on a
// small batch, laying them out takes longer than the arithmetic, and on a large
// one they read everything twice. Here a group's gradient follows its sum while
// it is still in the cache. Nothing is rescaled, so a sum near the ends of the
// range leaves the call to the general passes.
package direct

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/mercer-ml/mercer/core/internal/parallel"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

// Call is Outer × Inner norms, each over Members elements.
type Call[T simd.Float] struct {
	Outer, Members, Inner int
	// X has the shape Outer × Members × Inner. So has Y, or if Inner is 1 it may be one row.
	X, Y []T
	// W and Grid need an Inner of 1. W has weights for all of X, for one row, or just one.
	W []T
	// Grid makes the L2 norm an H¹ norm. Its axes start with the one that is closest in memory.
	Grid []Axis
	// Squared picks the L2 norm.
	Squared bool
	// Relative divides by the norms of Y, plus Eps.
	Relative bool
	Eps      float64
	// Weight multiplies the total and the gradients.
	Weight float64
	// A sum outside Least to Most may have overflowed or underflowed, and is not trusted.
	Least, Most float64

	// Each, if it is not nil, receives the losses.
	Each []T
	// Cotangent has one number, or one for each norm.
	Cotangent []T
	// GradX and GradY may be nil. GradY needs a full Y, and no Relative.
	GradX, GradY []T
}

const (
	// longestSum bounds the rounding in a primitive's partial sums.
	longestSum = 2048
	// A task has from leastTask to mostTask elements, where the groups allow.
	leastTask, mostTask = 8 << 10, 1 << 20
	tasksWanted         = 64
	// bytesPerNanosecond is about how fast one thread gets through X.
	bytesPerNanosecond = 32
)

// run is a call in progress. It is pooled, so that a small call allocates nothing.
type run[T simd.Float] struct {
	Call[T]
	*simd.Ops[T]
	ctx context.Context
	// first receives the slopes, and then with second the gradients. sign is that of the first.
	first, second []T
	sign          float64
	// repeated is a block of copies of a Y that is one row.
	repeated  []T
	untrusted atomic.Bool
	totals    []float64
	// factor is that of the long row that is being scaled.
	factor [1]T
	one    [1]T
	// partials has the sums of the pieces of a tall matrix, which are joined in wide.
	partials  []T
	wide      []float64
	scratches []*scratch[T]
}

var idle [2]sync.Pool

// Run returns the weighted total. If it is not trusted, nor is anything that was written.
func (c *Call[T]) Run(ctx context.Context) (total float64, trusted bool, err error) {
	pool := &idle[unsafe.Sizeof(T(0))/8]
	r, _ := pool.Get().(*run[T])
	if r == nil {
		r = &run[T]{Ops: simd.For[T](), one: [1]T{1}}
	}
	r.Call, r.ctx, r.first, r.second, r.sign = *c, ctx, c.GradX, c.GradY, 1
	if c.GradX == nil {
		r.first, r.second, r.sign = c.GradY, nil, -1
	}
	r.untrusted.Store(false)
	switch {
	case c.Inner > 1:
		total, err = r.acrossRows()
	case c.Members <= longestInBlock && c.Outer > 1 && c.W == nil && len(c.Grid) == 0:
		total, err = r.shortRows()
	default:
		total, err = r.longRows()
	}
	trusted = !r.untrusted.Load()
	r.Call, r.ctx, r.first, r.second = Call[T]{}, nil, nil, nil
	pool.Put(r)
	return total * c.Weight, trusted, err
}

// A job does the items from one to another, and returns two sums.
type job[T simd.Float] func(r *run[T], scratch *scratch[T], from, to int) (float64, float64)

// spread runs a job on items of the given size, in tasks that do not depend on
// the threads and that hold a multiple of step items. It adds up their sums.
func (r *run[T]) spread(do job[T], first, items, size, step int) (a, b float64, err error) {
	elements := min(max(items*size/tasksWanted, leastTask), mostTask)
	each := max(1, elements/(size*step)) * step
	tasks, workers := (items+each-1)/each, 1
	if tasks > 2 {
		work := items * size * int(unsafe.Sizeof(T(0))) * (1 + 2*len(r.Grid)) / bytesPerNanosecond
		if r.first != nil {
			work *= 2
		}
		workers = parallel.Workers(tasks, time.Duration(work))
	}
	for len(r.scratches) < workers {
		r.scratches = append(r.scratches, new(scratch[T]))
	}
	if tasks <= 2 {
		a, b = do(r, r.scratches[0], first, first+items)
		return a, b, nil
	}
	r.totals = append(r.totals[:0], make([]float64, 2*tasks)...)
	err = parallel.RunApart(r.ctx, workers, tasks, func(worker, k int) {
		if !r.untrusted.Load() {
			r.totals[2*k], r.totals[2*k+1] = do(r, r.scratches[worker], first+k*each, first+min(items, (k+1)*each))
		}
	})
	for k := range tasks {
		a, b = a+r.totals[2*k], b+r.totals[2*k+1]
	}
	return a, b, err
}

// finishOne returns a group's loss, and what to multiply its slopes by.
func (r *run[T]) finishOne(group int, norm, below float64) (loss float64, factor T) {
	if !r.Relative {
		below = 1
	}
	if !(r.Least < min(norm, below) && max(norm, below) < r.Most) {
		r.untrusted.Store(true)
	}
	if r.Squared {
		norm, below = math.Sqrt(norm), math.Sqrt(below)
	}
	if r.Relative {
		below += r.Eps
	}
	divisor := below
	if r.Squared {
		divisor *= norm
	}
	if r.Each != nil {
		r.Each[group] = T(norm / below)
	}
	if r.first != nil {
		factor = T(r.sign * r.Weight * float64(r.Cotangent[min(group, len(r.Cotangent)-1)]) / divisor)
	}
	return norm / below, factor
}

// finish is finishOne for n groups whose sums are in scratch. It returns their
// total, and leaves their factors in place of the sums.
func (r *run[T]) finish(scratch *scratch[T], group, n int) float64 {
	norms, below, losses := scratch.sums[:n], scratch.sumsOfY[:n], scratch.sums[:n]
	r.root(scratch, norms)
	if r.Relative {
		r.root(scratch, below)
		scratch.number[0] = T(r.Eps)
		r.Add(below, below, scratch.number[:])
		losses = scratch.spare[:n]
		r.Div(losses, norms, below)
	}
	total := r.Sum(losses)
	if r.Each != nil {
		copy(r.Each[group:], losses)
	}
	if r.first == nil {
		return total
	}
	divisors := norms
	switch {
	case r.Squared && r.Relative:
		r.Mul(divisors, norms, below)
	case r.Relative:
		divisors = below
	case !r.Squared:
		divisors = r.one[:]
	}
	cotangent := r.Cotangent
	if len(cotangent) > 1 {
		cotangent = cotangent[group:][:n]
	}
	scratch.number[0] = T(r.sign * r.Weight)
	r.Div(norms, scratch.number[:], divisors)
	r.Mul(norms, norms, cotangent)
	return total
}

// root replaces sums by their norms, and notes if any cannot be trusted.
func (r *run[T]) root(scratch *scratch[T], sums []T) {
	// Clamping changes only sums that are out of range, and NaN stays.
	clamped := scratch.spare[:len(sums)]
	scratch.number[0] = T(r.Least)
	r.Max(clamped, sums, scratch.number[:])
	scratch.number[0] = T(r.Most)
	r.Min(clamped, clamped, scratch.number[:])
	if r.SumAbsDiff(scratch.number[:], clamped, sums) != 0 {
		r.untrusted.Store(true)
	}
	if r.Squared {
		r.Sqrt(sums, sums)
	}
}

// slopes sets dst to x − y, or for the L1 norm to its sign.
func (r *run[T]) slopes(dst, x, y []T) {
	if r.Sub(dst, x, y); !r.Squared {
		r.Sign(dst, dst)
	}
}

// terms sets dst to (x − y)² or |x − y|.
func (r *run[T]) terms(dst, x, y []T) {
	if r.Sub(dst, x, y); r.Squared {
		r.Mul(dst, dst, dst)
	} else {
		r.Abs(dst, dst)
	}
}

// sum adds up the terms of at most longestSum elements.
func (r *run[T]) sum(scratch *scratch[T], x, y []T) float64 {
	if r.Squared {
		return r.SumSqDiff(x, y)
	}
	return r.SumAbsDiff(scratch.number[:], x, y)
}

// negate makes the second gradient from the first, if both are wanted.
func (r *run[T]) negate(from, n int) {
	if r.second != nil {
		r.Neg(r.second[from:][:n], r.first[from:][:n])
	}
}
