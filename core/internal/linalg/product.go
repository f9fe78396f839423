package linalg

import (
	"context"
	"sync"
	"time"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/parallel"
	"github.com/mercer-ml/mercer/core/internal/prefetch"
	"github.com/mercer-ml/mercer/core/internal/schedule"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

var ops = simd.For[float64]()

const (
	// A panel of the right operand stays in the level-2 cache, as slivers that are
	// each read in one sweep. A band of the left operand passes over them.
	panelDepth, panelCols, sliverCols, bandRows = 256, 256, 32, 6
	// taskRows repays the copying of a panel.
	taskRows = 160 * bandRows

	productsPerNanosecond, productsPerRead = 30, 16
)

// scratch is one worker's memory. It is large enough to begin on a page.
type scratch struct {
	panel [panelDepth * panelCols]float64
	band  [transposedRows * panelDepth]float64
	edge  [bandRows * sliverCols]float64
}

// transposedRows is how many rows of a transposed left operand are copied at once.
const transposedRows = 4 * bandRows

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func workersFor(tasks, products int) int {
	return parallel.Workers(tasks, time.Duration(products/productsPerNanosecond))
}

func share(ctx context.Context, workers, tasks int, do func(s *scratch, task int)) {
	fault.Check(parallel.Run(ctx, workers, tasks, func(_, task int) {
		s := scratches.Get().(*scratch)
		do(s, task)
		scratches.Put(s)
	}))
}

// MulAdd sets c to alpha·a·op(b) + beta·c.
func MulAdd(ctx context.Context, c *mat.Dense, alpha float64, a *mat.Dense, op blas.Transpose, b *mat.Dense, beta float64) {
	multiply(ctx, c.RawMatrix(), alpha, a.RawMatrix(), operand{b.RawMatrix(), op}, beta)
}

// AddGram adds alpha·op(a)·op(a)ᵀ to the lower triangle of c.
func AddGram(ctx context.Context, c *mat.Dense, alpha float64, op blas.Transpose, a *mat.Dense) {
	addGram(ctx, c.RawMatrix(), alpha, operand{a.RawMatrix(), op})
}

func multiply(ctx context.Context, c blas64.General, alpha float64, a blas64.General, b operand, beta float64) {
	if c.Rows <= fewRows {
		multiplyFew(ctx, c, alpha, a, b, beta)
		return
	}
	(&product{c, operand{a, blas.NoTrans}, b, a.Cols, []float64{alpha}, beta, false}).run(ctx)
}

func addGram(ctx context.Context, c blas64.General, alpha float64, a operand) {
	depth := a.Cols
	if a.op == blas.Trans {
		depth = a.Rows
	}
	(&product{c, a, a.transposed(), depth, []float64{alpha}, 1, true}).run(ctx)
}

// With at most fewRows rows, a product or a solve is bound by the reading of the other operand.
const fewRows = 2

// multiplyFew reads b once, and copies none of it.
func multiplyFew(ctx context.Context, c blas64.General, alpha float64, a blas64.General, b operand, beta float64) {
	const leastCols = 128
	for i := range c.Rows {
		scale(row(c, i), beta)
	}
	workers := workersFor(schedule.CeilDiv(c.Cols, leastCols), productsPerRead*c.Cols*a.Cols)
	fault.Check(parallel.Run(ctx, workers, workers, func(_, task int) {
		first, last := task*c.Cols/workers, (task+1)*c.Cols/workers
		if b.op == blas.Trans {
			for j := first; j < last; j++ {
				for i := range c.Rows {
					row(c, i)[j] += alpha * ops.Dot(row(a, i), row(b.General, j))
				}
			}
			return
		}
		factor := make([]float64, 1)
		for k := range a.Cols {
			for i := range c.Rows {
				factor[0] = alpha * row(a, i)[k]
				ops.MulAdd(row(c, i)[first:last], row(b.General, k)[first:last], factor, row(c, i)[first:last])
			}
		}
	}))
}

func scale(values []float64, by float64) {
	switch by {
	case 0:
		clear(values)
	case 1:
	default:
		ops.Mul(values, values, []float64{by})
	}
}

// product adds alpha·a·b to beta·c, or to its lower triangle.
type product struct {
	c     blas64.General
	a, b  operand
	depth int
	alpha []float64
	beta  float64
	lower bool
}

// run cuts c into tiles. An entry's bits do not depend on its tile.
func (p *product) run(ctx context.Context) {
	// longestPass keeps a task short enough for its context to be polled.
	const tasksPerWorker, longestPass = 4, 16 * panelDepth
	rows, cols := p.c.Rows, p.c.Cols
	if rows == 0 || cols == 0 {
		return
	}
	workers := workersFor(rows, rows*cols*p.depth)
	down, across := schedule.CeilDiv(rows, taskRows), schedule.CeilDiv(cols, panelCols)
	for workers > 1 && down*across < tasksPerWorker*workers {
		if rows/down < cols/across && cols/across > sliverCols {
			across++
		} else {
			down++
		}
	}
	height, width := bandRows*schedule.CeilDiv(rows, down*bandRows), sliverCols*schedule.CeilDiv(cols, sliverCols*across)
	for first := 0; first < max(p.depth, 1); first += longestPass {
		share(ctx, workers, down*across, func(s *scratch, task int) {
			// The last rows of a triangle are the longest, so they go first.
			i, j := (down-1-task/across)*height, task%across*width
			p.tile(s, i, min(i+height, rows), j, min(j+width, cols), first, min(first+longestPass, p.depth))
		})
	}
}

// tile adds the terms from first to last, in rows top to bottom and columns left to right.
func (p *product) tile(s *scratch, top, bottom, left, right, first, last int) {
	if p.lower {
		top, right = max(top, left), min(right, bottom)
	}
	if top >= bottom || left >= right {
		return
	}
	for i := top; i < bottom && first == 0; i++ {
		scale(row(p.c, i)[left:right], p.beta)
	}
	pairs := &simd.Pairs[float64]{Stride: sliverCols}
	for k := first; k < last; k += pairs.Width {
		pairs.Width = schedule.CeilDiv(last-k, schedule.CeilDiv(last-k, panelDepth))
		for j := left; j < right; j += sliverCols {
			p.b.copyTo(s.panel[(j-left)*pairs.Width:], sliverCols, k, j, pairs.Width, min(sliverCols, right-j))
		}
		for i := top; i < bottom; i += bandRows {
			pairs.Rows = min(bandRows, bottom-i)
			stride := p.a.Stride
			if p.a.op == blas.NoTrans {
				pairs.X = p.a.Data[i*stride+k:]
			} else {
				within := (i - top) % transposedRows
				if stride = pairs.Width; within == 0 {
					p.a.copyTo(s.band[:], stride, i, k, min(transposedRows, bottom-i), pairs.Width)
				}
				pairs.X = s.band[within*stride:]
			}
			p.band(s, pairs, stride, i, left, right)
		}
	}
}

// band adds the products of some rows of a, from row i on, with the panel.
func (p *product) band(s *scratch, pairs *simd.Pairs[float64], stride, i, left, right int) {
	if p.lower {
		right = min(right, i+pairs.Rows)
	}
	for j := left; j < right; j += sliverCols {
		pairs.Y, pairs.Cols = s.panel[(j-left)*pairs.Width:], min(sliverCols, right-j)
		out := p.c.Data[i*p.c.Stride+j:]
		for r := range pairs.Rows {
			prefetch.Floats(out, r*p.c.Stride, sliverCols+1)
		}
		if next := (j - left) / sliverCols; next < bandRows && p.a.op == blas.NoTrans {
			prefetch.Floats(pairs.X, (bandRows+next)*stride, pairs.Width)
		}
		if !p.lower || j+pairs.Cols <= i+1 {
			ops.PairDotAdd(out, pairs, p.alpha, p.c.Stride, stride)
			continue
		}
		// What lies above the diagonal must stay as it is.
		below := func(r int) []float64 { return out[r*p.c.Stride:][:max(0, min(pairs.Cols, i+r+1-j))] }
		clear(s.edge[:])
		for r := range pairs.Rows {
			copy(s.edge[r*sliverCols:], below(r))
		}
		ops.PairDotAdd(s.edge[:], pairs, p.alpha, sliverCols, stride)
		for r := range pairs.Rows {
			copy(below(r), s.edge[r*sliverCols:])
		}
	}
}
