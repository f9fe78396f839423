package norm

import (
	"context"
	"math/bits"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/cache"
	"github.com/mercer-ml/mercer/core/internal/parallel"
	"github.com/mercer-ml/mercer/core/internal/schedule"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

const (
	// A task has from leastTask to mostTask elements, where the groups allow.
	leastTask, mostTask = 8 << 10, 1 << 20
	// mostTasks run together, and any further ones in later rounds.
	mostTasks = 64
	// mostShared bounds the numbers in the tasks' copies of a gradient that is a sum.
	mostShared = 512 << 10
)

// run is a call in progress, on elements of type T with sums of type S. It is pooled
// with its workers and their programs, so that a small call allocates nothing.
type run[T, S simd.Float] struct {
	Norm
	layout
	ctx context.Context
	err error
	// calls counts its uses.
	calls int
	// order is that of the primitives which take this norm in one loop, if fused.
	order simd.Order
	fused bool
	// Unscaled sums are accurate from leastSum up to mostSum.
	leastSum [1]S
	mostSum  float64

	// weight multiplies each loss in the total.
	weight           float64
	each, cotangents *T
	// cotangent stands in for cotangents, if those are nil.
	cotangent float64
	// wanted tells which inputs get a gradient. Where that is a sum, because the
	// input is broadcast, summed has its length.
	wanted [inputs]bool
	summed [inputs]int
	// inPlace adds to such gradients directly, in one task.
	inPlace bool

	workers []*worker[T, S]
	tasks   []task[S]
	// shared is the strip whose tiles the tasks share, in the given job. If it is nil, they take whole strips.
	shared *strip[T, S]
	job    job
}

// task holds sums of its own, which are joined in order, so that no result depends on the threads.
type task[S simd.Float] struct {
	total float64
	// atPeaks counts the elements that a pass found at their peaks.
	atPeaks int
	// missesPeaks tells for each part that none of the shared strip's peaks is in this task's tiles.
	missesPeaks [2]bool
	sums        [2][]S
	gradients   [inputs][]float64
}

type runKind struct {
	Norm
	elementSize, sumSize uintptr
}

// pool holds the idle runs of one kind.
type pool struct {
	kind runKind
	sync.Pool
}

var (
	pools cache.Cache[runKind, pool]
	// lastPool spares hashing, which would be a quarter of a small call.
	lastPool atomic.Pointer[pool]
)

func poolOf(kind runKind) *pool {
	const mostKinds = 256
	p := lastPool.Load()
	if p != nil && p.kind == kind {
		return p
	}
	if p = pools.Get(kind); p == nil {
		p = &pool{kind: kind}
		pools.Put(kind, p, 1, mostKinds)
	}
	lastPool.Store(p)
	return p
}

func newRun[T, S simd.Float](n Norm) *run[T, S] {
	r := &run[T, S]{Norm: n}
	r.order, r.fused = n.primitiveOrder()
	least, most := n.accurateRange(unsafe.Sizeof(T(0)) == 4)
	r.leastSum[0], r.mostSum = S(least), most
	r.workers = append(r.workers, newWorker(r))
	return r
}

func runIn[T, S simd.Float](ctx context.Context, c *Call, groups, members int) (float64, error) {
	weight := 1.0
	if c.Mean {
		weight /= float64(groups)
	}
	if groups*members == 0 {
		return withoutElements[T](c, groups, weight), nil
	}
	pool := poolOf(runKind{c.Norm, unsafe.Sizeof(T(0)), unsafe.Sizeof(S(0))})
	r, _ := pool.Get().(*run[T, S])
	if r == nil {
		r = newRun[T, S](c.Norm)
	}
	r.ctx, r.err, r.groups, r.members, r.weight = ctx, ctx.Err(), groups, members, weight
	r.each, r.cotangents, r.cotangent = (*T)(c.Each.Data), (*T)(c.Cotangent.Data), 1
	if r.cotangents != nil && c.Cotangent.Count() == 1 {
		r.cotangents, r.cotangent = nil, c.Cotangent.First()
	}
	r.calls++
	r.arrange(c)
	r.cut(r.tileBytes() / int(unsafe.Sizeof(T(0))))
	total, err := r.allStrips(c), r.err
	r.ctx, r.each, r.cotangents, r.data = nil, nil, nil, [ofGroups]unsafe.Pointer{}
	pool.Put(r)
	return total, err
}

// tileBytes is larger the fewer buffers a tile needs, since those must fit the level-1 cache.
func (r *run[T, S]) tileBytes() int {
	switch count := r.groups * r.members; {
	case r.fused && r.spanned(ofX) == count && (r.spanned(ofY) == count || r.repeatsRow(ofY) && !r.Weighted && r.data[ofGradY] == nil):
		return 64 << 10
	case r.fused:
		return 24 << 10
	case r.Grid.rank() > 0:
		return 16 << 10
	}
	return 8 << 10
}

// withoutElements is a call whose groups are empty, or that has none.
func withoutElements[T simd.Float](c *Call, groups int, weight float64) float64 {
	var loss T
	if c.Relative && groups > 0 {
		loss /= T(c.Eps)
	}
	for k := range c.Gradients {
		clear(elements[T](&c.Gradients[k]))
	}
	simd.For[T]().Copy(elements[T](&c.Each), []T{loss})
	return float64(loss) * weight
}

// elements returns the memory of an array that has no gaps.
func elements[T simd.Float](a *tile.Array) []T {
	if a.Data == nil {
		return nil
	}
	return unsafe.Slice((*T)(a.Data), a.Count())
}

// allStrips gives whole strips to the tasks, or if they are few and large shares out each in turn.
func (r *run[T, S]) allStrips(c *Call) (total float64) {
	count, inStrip := r.groups*r.members, r.groups*r.members/r.strips
	var tasks int
	whole := inStrip <= min(cached*r.strips, 4*mostTask) || r.tiles == 1 || r.members < deepestSum
	if whole {
		tasks = min(schedule.CeilDiv(count, leastTask), r.strips)
	} else {
		// Each task must repay the joining of its sums.
		tasks = min(inStrip/leastTask, r.members/(deepestSum/2))
	}
	if tasks = min(max(tasks, 1), mostTasks); !whole {
		tasks = evenly(tasks)
	}
	r.startTasks(c, tasks)
	if whole {
		r.spread(r.strips, inStrip)
	} else {
		for number := 0; number < r.strips && r.err == nil; number++ {
			r.shared = &r.workers[0].own
			total += r.workers[0].measure(number, nil)
		}
		r.shared = nil
	}
	for k := range r.tasks {
		total += r.tasks[k].total
	}
	r.joinGradients(c)
	return total
}

// evenly rounds down to a power of two, which most numbers of threads divide.
func evenly(tasks int) int { return 1 << (bits.Len(uint(max(tasks, 1))) - 1) }

// startTasks clears the sums of so many tasks, or of fewer if each needs a copy of a large gradient.
func (r *run[T, S]) startTasks(c *Call, tasks int) {
	count, copied := r.groups*r.members, 0
	for k := range r.wanted {
		r.wanted[k], r.summed[k] = r.data[inputs+k] != nil, 0
		if r.wanted[k] && r.spanned(inputs+k) < count {
			r.summed[k] = c.Gradients[k].Count()
			copied += r.summed[k]
		}
	}
	r.inPlace = copied > mostShared
	if copied > 0 {
		tasks = min(tasks, evenly(min(mostShared/copied, count/copied/8)))
	}
	for _, length := range r.summed {
		r.inPlace = r.inPlace && (length == 0 || count/length <= 2*deepestSum)
	}
	for cap(r.tasks) < tasks {
		r.tasks = append(r.tasks[:cap(r.tasks)], task[S]{})
	}
	r.tasks = r.tasks[:tasks]
	for k := range r.tasks {
		r.tasks[k].total, r.tasks[k].missesPeaks = 0, [2]bool{}
	}
	for input, length := range r.summed {
		if length > 0 {
			clear(elements[T](&c.Gradients[input]))
		}
		for k := 0; k < tasks && length > 0 && !r.inPlace; k++ {
			r.tasks[k].gradients[input] = simd.Zeroed(r.tasks[k].gradients[input], length)
		}
	}
}

// joinGradients adds up the tasks' copies.
func (r *run[T, S]) joinGradients(c *Call) {
	for input, length := range r.summed {
		if length == 0 || r.inPlace {
			continue
		}
		totals := r.tasks[0].gradients[input]
		for k := 1; k < len(r.tasks); k++ {
			simd.For[float64]().Add(totals, totals, r.tasks[k].gradients[input])
		}
		gradient := elements[T](&c.Gradients[input])
		copy(gradient, converted(gradient, totals))
	}
}

// spread gives each task a run of strips, or of the shared strip's tiles. Each has about size elements.
func (r *run[T, S]) spread(items, size int) {
	tasks := len(r.tasks)
	perRound := tasks * max(1, mostTask/size)
	for first := 0; first < items && r.err == nil; first += perRound {
		if n := min(perRound, items-first); tasks == 1 && n == items {
			r.workers[0].work(&r.tasks[0], 0, items)
		} else {
			r.round(first, n, n*size)
		}
	}
}

// round runs all tasks once, on n items with so many elements in all.
func (r *run[T, S]) round(first, n, count int) {
	// One thread gets through about 32 bytes of x in a nanosecond.
	work, tasks := count*int(unsafe.Sizeof(T(0)))/32, len(r.tasks)
	if !r.fused {
		work *= 4
	}
	if r.hasGradient() {
		work *= 2
	}
	workers := parallel.Workers(tasks, time.Duration(work))
	for len(r.workers) < workers {
		r.workers = append(r.workers, newWorker(r))
	}
	r.err = parallel.RunApart(r.ctx, workers, tasks, func(worker, k int) {
		r.workers[worker].work(&r.tasks[k], first+n*k/tasks, first+n*(k+1)/tasks)
	})
}

func (r *run[T, S]) hasGradient() bool { return r.wanted != [inputs]bool{} }

// converted returns values in another precision, in buffer unless that is the same.
func converted[To, From simd.Float](buffer []To, values []From) []To {
	if unsafe.Sizeof(To(0)) == unsafe.Sizeof(From(0)) {
		return *(*[]To)(unsafe.Pointer(&values))
	}
	buffer = buffer[:len(values)]
	for k, v := range values {
		buffer[k] = To(v)
	}
	return buffer
}
