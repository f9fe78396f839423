package vecchia

import (
	"context"
	"fmt"
	"slices"
	"time"

	"gonum.org/v1/gonum/mat"

	"github.com/mercer-ml/mercer/core/internal/backend/tile"
	"github.com/mercer-ml/mercer/core/internal/evaluate"
	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/kdtree"
	"github.com/mercer-ml/mercer/core/internal/linalg"
	"github.com/mercer-ml/mercer/core/internal/parallel"
	"github.com/mercer-ml/mercer/core/internal/simd"
	"github.com/mercer-ml/mercer/core/internal/solver"
	"github.com/mercer-ml/mercer/core/kernel"
)

var ops = simd.For[float64]()

// A block is the neighbours of a point, and last the point itself. The blocks of
// depth points make a stack, with one in each lane of the vectors.
const depth = simd.StackDepth

// triangle counts the entries of a symmetric matrix, and so those before a row.
func triangle(size int) int { return size * (size + 1) / 2 }

// diagonal is where the first lane of a stack has entry (i, i).
func diagonal(i int) int { return (triangle(i+1) - 1) * depth }

// layout cuts a job of one block for each point into batches of a few stacks.
type layout struct {
	points, size, width int
	stacks, batches     int
	workers             int
}

func newLayout(k kernel.Kernel, points, size, width int) layout {
	// The pairs of a batch stay in the level-2 cache, unless each call of a user's function costs more.
	floats := 1 << 16
	if treeOf(k).Root.HasObjects() {
		floats = 1 << 21
	}
	l := layout{points: points, size: size, width: width}
	perStack := triangle(size) * depth * (2*width + 1)
	l.stacks = min(max(floats/perStack, 1), (points+depth-1)/depth)
	l.batches = (points + l.stacks*depth - 1) / (l.stacks * depth)
	l.workers = parallel.Workers(l.batches, time.Duration(2*points*triangle(size)))
	if need := 2 * float64(l.workers*l.stacks) * float64(perStack); need > 1<<23 {
		solver.Reserve(need, fmt.Sprintf("conditioning on %d neighbours in %d columns", size-1, width), "Use fewer neighbors")
	}
	return l
}

// run passes each batch to do, with the memory of its worker.
func (l layout) run(ctx context.Context, do func(ctx context.Context, b *batch)) {
	batches, inner := make([]*batch, l.workers), parallel.Alone(ctx)
	fault.Check(parallel.Run(ctx, l.workers, l.batches, func(worker, task int) {
		if batches[worker] == nil {
			batches[worker] = l.newBatch(worker)
		}
		b := batches[worker]
		b.number, b.first = task, task*l.stacks*depth
		b.count = min(l.stacks*depth, l.points-b.first)
		do(inner, b)
	}))
}

// batch is the blocks of some consecutive points. Lanes that are left over repeat the last.
type batch struct {
	layout
	worker, number int
	first, count   int
	// members has a stack of vectors of point numbers for each stack. A neighbour may be None.
	members []int32
	// left and right have the points of each entry of each matrix.
	left, right []float64
	matrices    []float64
	// These are one stack of vectors each.
	pivotFloors, residual, weights, work []float64
}

func (l layout) newBatch(worker int) *batch {
	entries := l.stacks * triangle(l.size) * depth
	vector := func() []float64 { return make([]float64, l.size*depth) }
	return &batch{
		layout: l, worker: worker, members: make([]int32, l.stacks*l.size*depth),
		left: make([]float64, entries*l.width), right: make([]float64, entries*l.width), matrices: make([]float64, entries),
		pivotFloors: vector(), residual: vector(), weights: vector(), work: vector(),
	}
}

// stack returns the members and the matrices of a stack.
func (b *batch) stack(s int) (members []int32, matrices []float64) {
	vector, matrix := b.size*depth, triangle(b.size)*depth
	return b.members[s*vector:][:vector], b.matrices[s*matrix:][:matrix]
}

// lanes returns the first point of a stack, and how many of its lanes are in use.
func (b *batch) lanes(s int) (first, count int) {
	return b.first + s*depth, min(max(b.count-s*depth, 0), depth)
}

// setMembers takes the neighbours of each point, and the point's own number.
func (b *batch) setMembers(of func(point int) (neighbours []int32, own int)) {
	var neighbours []int32
	var own int
	for k := range b.stacks * depth {
		if k < b.count {
			neighbours, own = of(b.first + k)
		}
		members := b.members[k/depth*b.size*depth+k%depth:]
		for i, neighbour := range neighbours {
			members[i*depth] = neighbour
		}
		members[(b.size-1)*depth] = int32(own)
	}
}

// setPairs looks up the members, which number the rows of x and then those of more.
func (b *batch) setPairs(x, more *mat.Dense) {
	n, width, row := linalg.Rows(x), b.width, depth*b.width
	observed := x.RawMatrix().Data
	for s := range b.stacks {
		members, _ := b.stack(s)
		left, right := b.left[s*triangle(b.size)*row:], b.right[s*triangle(b.size)*row:]
		// The last row of a matrix has every member on its right.
		points := right[triangle(b.size-1)*row:][:b.size*row]
		for k, member := range members {
			if member == kdtree.None {
				member = members[len(members)-depth+k%depth]
			}
			source := observed[min(int(member), n)*width:]
			if int(member) >= n {
				source = more.RawRowView(int(member) - n)
			}
			for c, value := range source[:width] {
				points[k*width+c] = value
			}
		}
		for i := range b.size {
			repeated := left[triangle(i)*row:][:(i+1)*row]
			for filled := copy(repeated, points[i*row:][:row]); filled < len(repeated); filled *= 2 {
				copy(repeated[filled:], repeated[:filled])
			}
			copy(right[triangle(i)*row:], points[:(i+1)*row])
		}
	}
}

// sumByMember is the transpose of setPairs. It takes a row for each side of each pair, and
// returns their sums for each column, laid out as the members are.
func (b *batch) sumByMember(left, right *mat.Dense) (columns [][]float64) {
	for c := range b.width {
		column, pair := make([]float64, len(b.members)), 0
		for sums := range slices.Chunk(column, b.size*depth) {
			for i := range b.size {
				for k := range (i + 1) * depth {
					sums[i*depth+k%depth] += left.At(pair, c)
					sums[k] += right.At(pair, c)
					pair++
				}
			}
		}
		columns = append(columns, column)
	}
	return columns
}

func treeOf(k kernel.Kernel) *evaluate.Tree { return evaluate.Expression(k).Tree(false) }

func (b *batch) pairs() evaluate.Pair {
	n := len(b.matrices)
	return evaluate.Pair{X: tile.Matrix(b.left, n, b.width, b.width), Y: tile.Matrix(b.right, n, b.width, b.width)}
}

// factorise adds noise to the diagonals of a stack, and takes their Cholesky factors.
// A missing neighbour becomes independent of the rest, so that it has no effect. The result
// has a bit for each lane in which one of the first pivots is lost in rounding.
func (b *batch) factorise(s, pivots int, noise func(member int32, lane int) float64) (failed uint) {
	const epsilon = 0x1p-52
	members, matrices := b.stack(s)
	for i := range b.size {
		variances := matrices[diagonal(i):][:depth]
		for lane, member := range members[i*depth:][:depth] {
			if member == kdtree.None {
				for j := range b.size {
					matrices[(triangle(max(i, j))+min(i, j))*depth+lane] = 0
				}
				variances[lane] = 1
			} else {
				variances[lane] += noise(member, lane)
			}
			b.pivotFloors[i*depth+lane] = float64(b.size) * epsilon * variances[lane]
		}
	}
	ops.StackCholesky(matrices, b.size)
	for i := range pivots {
		for lane, inverse := range matrices[diagonal(i):][:depth] {
			if !(inverse > 0 && inverse*b.pivotFloors[i*depth+lane]*inverse < 1) {
				failed |= 1 << lane
			}
		}
	}
	return failed
}

// giveUp raises the fault for a block that the last of linalg.Jitters does not mend.
func giveUp(k kernel.Kernel, jitter float64) {
	solver.CheckCovariance(k, fmt.Errorf("the matrix is %w, even with %.3g added to its diagonal", linalg.ErrNotPositive, jitter))
}

// gather sets a stack of vectors to the values of the members, or 0 where they have none.
func gather(dst []float64, members []int32, values []float64) {
	for k, member := range members {
		if dst[k] = 0; uint(member) < uint(len(values)) {
			dst[k] = values[member]
		}
	}
}

// scatter adds a stack of vectors to the totals of its members.
func scatter(totals []float64, members []int32, values []float64) {
	for k, value := range values {
		if member := members[k]; member != kdtree.None {
			totals[member] += value
		}
	}
}

// scaleLanes multiplies each vector of a stack by its own factor.
func scaleLanes(dst, vectors []float64, factors *[depth]float64) {
	for k := 0; k < len(vectors); k += depth {
		ops.Mul(dst[k:][:depth], vectors[k:][:depth], factors[:])
	}
}
