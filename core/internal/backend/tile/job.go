package tile

import (
	"context"
	"fmt"
	"sync"
	"unsafe"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/formula"
	"github.com/mercer-ml/mercer/core/internal/memory"
	"github.com/mercer-ml/mercer/core/internal/parallel"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

// job is one call of a runner. Workers only read it.
type job struct {
	*executable
	shape shape
	layout
	layoutKey layoutKey
	params    []float64
	single    bool
	workers   int
	// prefetchStage is the stage whose memory is prefetched, if any.
	prefetchStage stage
	// prefetchMatrix is the load or store whose memory is prefetched while points are joined, if any.
	prefetchMatrix *value
	// fixed runs the two float64 stages.
	fixed machine[float64]
	// sharing is whether several blocks add to one output.
	sharing bool
	// taskTotals holds each task's totals, if tasks share no other sums. Each task
	// writes its own part, so they need no lock.
	taskTotals []float64
}

// layoutKey is all that a layout depends on.
type layoutKey struct {
	executable                             *executable
	rows, cols, batches, stacked, itemSize int
	symmetric, mirrorsItself               bool
}

var idleJobs = sync.Pool{New: func() any { return &job{fixed: machine[float64]{primitives: doubles}} }}

// narrow is the number of columns below which vectors are better run down the rows.
func (s *executable) narrow(itemSize int) int {
	switch {
	case s.draws:
		// Draws are numbered along the vectors, so a value and its gradient must make the same choice.
	case len(s.pairStores) == 0 || s.wide > 0:
	case s.spreads > 1:
		// Spreading over short rows costs more than transposing the output.
		return shortestGridRow * 3 / 2 / itemSize
	default:
		return 5
	}
	return 16
}

func run[T simd.Float](ctx context.Context, prims *primitives[T], p *Runner, params []float64, arrays []Array) error {
	j := idleJobs.Get().(*job)
	defer j.release()
	if err := j.shape.measure(p, arrays); err != nil {
		return err
	}
	s := &j.shape
	j.executable, j.params, j.single, j.prefetchStage = p.compiled(variant{}), params, sizeOf[T]() == 4, stages
	outcomes := j.outcomes()
	j.executable = p.compiled(variant{outcomes: outcomes})
	symmetric := p.program.Symmetric && s.rows == s.cols
	if !symmetric && !j.hasEye && (p.domain == formula.Rows || !j.draws) {
		s.mergeBatches()
	}
	switch {
	case p.domain != formula.Pairs:
	case s.cols < j.narrow(sizeOf[T]()) && s.rows > 4*s.cols+16 && !j.streams:
		j.executable = p.compiled(variant{swap: true, outcomes: outcomes})
	case s.rows*s.cols <= min(4*j.tileSize(s.cols, sizeOf[T]()), largestMember) && !j.draws && j.wide == 0:
		s.stackBatches()
	}
	j.evaluateParams()
	j.fixed.clearSums(totalStage)

	empty := s.batches == 0 || s.rows == 0 || s.cols == 0
	if !empty {
		mirrorsItself := symmetric && (j.ofOneDistance || j.treatsAlike && len(arrays) > 2 && arrays[0].isSame(&arrays[1]))
		// Calls in a loop are mostly alike, and a tiny one would spend a fifth of its time on cuts.
		if key := (layoutKey{j.executable, s.rows, s.cols, s.batches, s.stacked, sizeOf[T](), symmetric, mirrorsItself}); key != j.layoutKey {
			j.layoutKey = key
			j.cut(j.executable, s, p.domain, symmetric, mirrorsItself, sizeOf[T]())
		}
		j.prefetchMatrix = j.matrixToPrefetch(sizeOf[T]())
		j.prefetchStage = j.stageToPrefetch(p.domain, sizeOf[T]())
		if err := j.limitWorkers(sizeOf[T]()); err != nil {
			return err
		}
	}
	if err := j.prepareOutputs(p, arrays, empty); err != nil {
		return err
	}
	if !empty && p.domain != formula.Fixed {
		if err := runTasks(ctx, prims, j); err != nil {
			return err
		}
	}
	j.fixed.execute(totalStage)
	return nil
}

// limitWorkers keeps scratch within the machine's memory, which Go would die of exceeding.
func (j *job) limitWorkers(itemSize int) error {
	bytes := j.scratchLen * float64(itemSize)
	if j.workers = parallel.Workers(j.tasks, j.work); bytes > ampleScratch {
		j.workers = clamp(int(memory.Limit()/4/bytes), 1, j.workers)
		return memory.Check(2*bytes, fmt.Sprintf("working on points of %d columns", j.widest))
	}
	return nil
}

// release drops the caller's memory before the job is pooled.
func (j *job) release() {
	for k := range j.shape.operands {
		j.shape.operands[k].data = nil
	}
	j.params = nil
	j.fixed.unbind()
	idleJobs.Put(j)
}

// prepareOutputs finds the outputs that several blocks add to, and clears them.
func (j *job) prepareOutputs(p *Runner, arrays []Array, empty bool) error {
	j.sharing = false
	for k := len(p.program.Arrays); k < len(arrays); k++ {
		o := &j.shape.operands[k]
		if o.axes == formula.Fixed {
			continue
		}
		points, crossing := j.shape.rows, j.colBlocks
		if o.axes == formula.Cols {
			points = j.shape.cols * j.shape.stacked
		}
		if o.axes == formula.Cols != j.swapped && j.shape.stacked == 1 {
			crossing = j.rowBlocks
		}
		o.shared = j.shape.repeats(o, points) || o.size != arrays[0].ItemSize
		if o.axes == formula.Pairs {
			if o.size != arrays[0].ItemSize {
				return fault.Typef("an output of pairs must have the precision of the inputs")
			}
			o.shared = o.shared || o.inner < j.shape.cols
		} else {
			o.shared = o.shared || crossing > 1
		}
		if o.shared || empty {
			clearArray(&arrays[k])
			j.sharing = true
		}
	}
	return nil
}

func clearArray(a *Array) {
	if len(a.Shape) > 2 {
		part := Array{ItemSize: a.ItemSize, Shape: a.Shape[1:], Strides: a.Strides[1:]}
		for k := range a.Shape[0] {
			part.Data = unsafe.Add(a.Data, k*a.Strides[0])
			clearArray(&part)
		}
		return
	}
	rows, rowStride := a.back(2)
	cols, colStride := a.back(1)
	if a.ItemSize == 4 {
		(&block[float32]{(*float32)(a.Data), rows, cols, rowStride / 4, colStride / 4}).clear()
	} else {
		(&block[float64]{(*float64)(a.Data), rows, cols, rowStride / 8, colStride / 8}).clear()
	}
}

func (j *job) flush(l *partialSums) { l.flush(&j.shape, j.fixed.scratch[totalStage]) }

func runTasks[T simd.Float](ctx context.Context, prims *primitives[T], j *job) error {
	workers := j.workers
	if workers == 1 {
		m := prims.machineFor(j)
		defer m.release()
		for task := range j.tasks {
			m.runTask(task)
			j.flush(m.partial)
			if task+1 < j.tasks {
				if err := ctx.Err(); err != nil {
					return err
				}
			}
		}
		return nil
	}

	machines := make([]*machine[T], workers)
	defer func() {
		for _, m := range machines {
			if m != nil {
				m.release()
			}
		}
	}()
	var fold *parallel.Fold[partialSums]
	run, totals := parallel.RunApart, j.summed(totalStage)
	if j.taskTotals = j.taskTotals[:0]; !j.sharing && j.tasks*totals <= mostPartialSums {
		j.taskTotals = simd.Aligned(j.taskTotals, j.tasks*totals)
	} else if fold = parallel.NewFold(j.flush); j.tasks > parallel.MaxParked {
		run = parallel.Run
	}
	err := run(ctx, workers, j.tasks, func(worker, task int) {
		if machines[worker] == nil {
			machines[worker] = prims.machineFor(j)
		}
		m := machines[worker]
		if fold != nil {
			defer func() { m.partial = fold.Submit(task, m.partial) }()
		}
		m.runTask(task)
		if fold == nil {
			copy(j.taskTotals[task*totals:], m.partial.totals)
		}
	})
	for k, partial := range j.taskTotals {
		j.fixed.scratch[totalStage][k%totals] += partial
	}
	return err
}
