package dense

import (
	"context"
	"sync"
	"time"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/parallel"
	"github.com/mercer-ml/mercer/core/internal/vec"
)

// tiled builds the routines on the primitive that takes the inner products of
// kernels' points. Its results do not depend on the number of threads.
type tiled struct{}

var ops = vec.For[float64]()

const (
	// A panel of the right operand stays in the level-2 cache, and a band of the
	// left one in the level-1 cache. The stride avoids powers of two, which collide there.
	panelDepth, panelCols, panelStride = 256, 128, 128 + vec.PanelAlign
	bandRows                           = vec.RowMultiple
	// taskRows repays the copying of a panel.
	taskRows = 40 * bandRows

	// A triangular solve takes stripRows right-hand sides, and stepCols unknowns, at once.
	stripRows, stepCols = 3 * vec.PanelAlign, 6
	// Larger triangles are halved.
	wholeSolve, wholeCholesky = panelDepth, 16

	productsPerNanosecond = 20
)

// scratch is one worker's memory. It is large enough to begin on a page.
type scratch struct {
	panel [panelDepth * panelStride]float64
	band  [bandRows * panelDepth]float64
	sums  [bandRows * panelCols]float64
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func workersFor(tasks, products int) int {
	return parallel.Workers(tasks, time.Duration(products/productsPerNanosecond))
}

func share(workers, tasks int, do func(s *scratch, task int)) {
	fault.Check(parallel.Run(context.Background(), workers, tasks, func(_, task int) {
		s := scratches.Get().(*scratch)
		do(s, task)
		scratches.Put(s)
	}))
}

// operand is op(General).
type operand struct {
	blas64.General
	op blas.Transpose
}

func (a operand) transposed() operand { return operand{a.General, flip(a.op)} }

// copyTo copies the rows × cols entries from (i, j) on.
func (a operand) copyTo(dst []float64, stride, i, j, rows, cols int) {
	if a.op == blas.Trans {
		ops.Transpose(dst, stride, a.Data[j*a.Stride+i:], a.Stride, cols, rows)
		return
	}
	for r := range rows {
		copy(dst[r*stride:][:cols], a.Data[(i+r)*a.Stride+j:])
	}
}

// product adds alpha·a·b to beta·c, or to its lower triangle.
type product struct {
	c           blas64.General
	a, b        operand
	depth       int
	alpha, beta float64
	lower       bool
}

func (tiled) multiply(c blas64.General, alpha float64, a blas64.General, op blas.Transpose, b blas64.General, beta float64) {
	(&product{c, operand{a, blas.NoTrans}, operand{b, op}, a.Cols, alpha, beta, false}).run()
}

func (tiled) addGram(c blas64.General, alpha float64, op blas.Transpose, a blas64.General) {
	left, depth := operand{a, op}, a.Cols
	if op == blas.Trans {
		depth = a.Rows
	}
	(&product{c, left, left.transposed(), depth, alpha, 1, true}).run()
}

func (p *product) run() {
	rows, cols := p.c.Rows, p.c.Cols
	if rows == 0 || cols == 0 {
		return
	}
	workers := workersFor(rows, rows*cols*p.depth)
	across := ceil(cols, panelCols)
	down := workers * ceil(rows, workers*taskRows)
	height, width := bandRows*ceil(rows, down*bandRows), 8*ceil(cols, 8*across)
	share(workers, down*across, func(s *scratch, task int) {
		// The last rows of a triangle are the longest, so they go first.
		i, j := (down-1-task/across)*height, task%across*width
		p.tile(s, i, min(i+height, rows), j, min(j+width, cols))
	})
}

// tile computes rows top to bottom and columns left to right.
func (p *product) tile(s *scratch, top, bottom, left, right int) {
	if p.lower {
		top, right = max(top, left), min(right, bottom)
	}
	if top >= bottom || left >= right {
		return
	}
	for i := top; i < bottom && p.beta != 1; i++ {
		if row := p.c.Data[i*p.c.Stride:][left:right]; p.beta == 0 {
			clear(row)
		} else {
			ops.Mul(row, row, []float64{p.beta})
		}
	}
	pairs, alpha := &vec.Pairs[float64]{X: s.band[:], Y: s.panel[:], Stride: panelStride}, []float64{p.alpha}
	for k := 0; k < p.depth; k += pairs.Width {
		pairs.Width = ceil(p.depth-k, ceil(p.depth-k, panelDepth))
		p.b.copyTo(pairs.Y, panelStride, k, left, pairs.Width, right-left)
		for i := top; i < bottom; i += bandRows {
			pairs.Rows = min(bandRows, bottom-i)
			pairs.Cols = p.end(i+pairs.Rows-1, right) - left
			p.a.copyTo(pairs.X, pairs.Width, i, k, pairs.Rows, pairs.Width)
			ops.PairDot(s.sums[:pairs.Rows*pairs.Cols], pairs)
			for r := range pairs.Rows {
				row := p.c.Data[(i+r)*p.c.Stride:][left:p.end(i+r, right)]
				ops.MulAdd(row, s.sums[r*pairs.Cols:][:len(row)], alpha, row)
			}
		}
	}
}

// end returns where row i of a tile ends.
func (p *product) end(i, right int) int {
	if p.lower {
		return min(right, i+1)
	}
	return right
}

func (t tiled) divide(b blas64.General, op blas.Transpose, l blas64.General) {
	n := l.Rows
	if n <= wholeSolve {
		steps := stepsOf(operand{l, flip(op)})
		strips := ceil(b.Rows, stripRows)
		share(workersFor(strips, b.Rows*n*n), strips, func(s *scratch, strip int) {
			s.substitute(view(b, strip*stripRows, min((strip+1)*stripRows, b.Rows), 0, n), steps)
		})
		return
	}
	half := n / 2
	first, second := view(b, 0, b.Rows, 0, half), view(b, 0, b.Rows, half, n)
	firstPivot, secondPivot := view(l, 0, half, 0, half), view(l, half, n, half, n)
	if op == blas.NoTrans {
		first, second, firstPivot, secondPivot = second, first, secondPivot, firstPivot
	}
	t.divide(first, op, firstPivot)
	t.multiply(second, -1, first, op, view(l, half, n, 0, half), 1)
	t.divide(second, op, secondPivot)
}

// step finds the next few unknowns of a triangular system, from those that are known.
type step struct {
	first, count, firstKnown, known int
	backwards                       bool
	// byKnown and byOwn hold the coefficients of each of its equations.
	byKnown, byOwn []float64
}

// stepsOf copies a triangle, which is an upper one if it is transposed.
func stepsOf(a operand) []step {
	n := a.Rows
	steps, entries := make([]step, 0, ceil(n, stepCols)), make([]float64, n*(n+stepCols)/2+stepCols*stepCols)
	for known := 0; known < n; known += stepCols {
		s := step{first: known, count: min(stepCols, n-known), known: known, backwards: a.op == blas.Trans}
		if s.backwards {
			s.first, s.firstKnown = n-known-s.count, n-known
		}
		s.byKnown, s.byOwn, entries = entries, entries[s.count*known:], entries[s.count*(known+s.count):]
		if known > 0 {
			a.copyTo(s.byKnown, known, s.first, s.firstKnown, s.count, known)
		}
		a.copyTo(s.byOwn, s.count, s.first, s.first, s.count, s.count)
		for k, entry := range s.byOwn[:s.count*s.count] {
			if s.byOwn[k] = -entry; k%(s.count+1) == 0 {
				s.byOwn[k] = 1 / entry
			}
		}
		steps = append(steps, s)
	}
	return steps
}

// substitute solves for a strip of rows, with each unknown as a vector across them.
func (s *scratch) substitute(b blas64.General, steps []step) {
	ops.Transpose(s.panel[:], stripRows, b.Data, b.Stride, b.Rows, b.Cols)
	unknown := func(k int) []float64 { return s.panel[k*stripRows:][:b.Rows] }
	pairs := &vec.Pairs[float64]{Cols: b.Rows, Stride: stripRows}
	for _, st := range steps {
		if st.known > 0 {
			pairs.X, pairs.Y, pairs.Rows, pairs.Width = st.byKnown, s.panel[st.firstKnown*stripRows:], st.count, st.known
			ops.PairDot(s.sums[:st.count*b.Rows], pairs)
		}
		nth := func(k int) int {
			if st.backwards {
				return st.count - 1 - k
			}
			return k
		}
		for k := range st.count {
			i := nth(k)
			row, own := unknown(st.first+i), st.byOwn[i*st.count:]
			if st.known > 0 {
				ops.Sub(row, row, s.sums[i*b.Rows:][:b.Rows])
			}
			for earlier := range k {
				j := nth(earlier)
				ops.MulAdd(row, unknown(st.first+j), own[j:j+1], row)
			}
			ops.Mul(row, row, own[i:i+1])
		}
	}
	ops.Transpose(b.Data, b.Stride, s.panel[:], stripRows, b.Cols, b.Rows)
}

func (t tiled) factorize(a blas64.General) bool {
	n := a.Rows
	if n <= wholeCholesky {
		return library{}.factorize(a)
	}
	half := min(wholeSolve, 8*ceil(n, 16))
	pivot, below, rest := view(a, 0, half, 0, half), view(a, half, n, 0, half), view(a, half, n, half, n)
	if !t.factorize(pivot) {
		return false
	}
	t.divide(below, blas.Trans, pivot)
	t.addGram(rest, -1, blas.NoTrans, below)
	return t.factorize(rest)
}

// invert takes three times the arithmetic that it must, and sees only small matrices.
func (t tiled) invert(l blas64.General) {
	n := l.Rows
	inverse := blas64.General{Rows: n, Cols: n, Stride: n, Data: make([]float64, n*n)}
	for i := range n {
		inverse.Data[i*n+i] = 1
	}
	t.divide(inverse, blas.Trans, l)
	t.divide(inverse, blas.NoTrans, l)
	for i := range n {
		copy(l.Data[i*l.Stride:][:i+1], inverse.Data[i*n:])
	}
}

func ceil(a, b int) int { return (a + b - 1) / b }
