package structure

import (
	"context"
	"math"

	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"

	"github.com/mercer-ml/mercer/core/internal/fault"
	"github.com/mercer-ml/mercer/core/internal/memory"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

var vector = simd.For[float64]()

// eager is the Backend that computes at once, in float64. It has no batches, no empty
// arrays and no indexing, which gonum's matrices do themselves.
type eager struct{}

// grid is the data of an Array: a matrix stored by rows, or the transpose of one.
type grid struct {
	blas64.General
	transposed bool
}

// Wrap returns an Array that shares the memory of a.
func Wrap(a blas64.General) Array { return Array{a.Rows, a.Cols, &grid{General: a}} }

// Unwrap returns a computed Array by rows, with no copy if it lies so.
func Unwrap(a Array) blas64.General { return a.Data.(*grid).byRows().General }

func newGrid(rows, cols int) *grid {
	data := fault.Must(memory.Floats(context.Background(), rows*cols))
	return &grid{General: blas64.General{Rows: rows, Cols: cols, Stride: cols, Data: data}}
}

func (g *grid) orNew(rows, cols int) *grid {
	if g == nil {
		return newGrid(rows, cols)
	}
	return g
}

func (g *grid) dims() (rows, cols int) {
	if g.transposed {
		return g.Cols, g.Rows
	}
	return g.Rows, g.Cols
}

// at returns an entry. A single row or column is repeated to fit.
func (g *grid) at(i, j int) float64 {
	if g.transposed {
		i, j = j, i
	}
	return g.Data[min(i, g.Rows-1)*g.Stride+min(j, g.Cols-1)]
}

func (g *grid) t() *grid            { return &grid{g.General, !g.transposed} }
func (g *grid) row(i int) []float64 { return g.Data[i*g.Stride:][:g.Cols] }

func (g *grid) byRows() *grid {
	if g.transposed {
		return g.clone()
	}
	return g
}

// clone returns a copy that is stored by rows.
func (g *grid) clone() *grid {
	out := newGrid(g.dims())
	out.assign(g)
	return out
}

// assign copies the entries of a matrix of the same size.
func (g *grid) assign(from *grid) {
	switch {
	case g.transposed != from.transposed:
		vector.Transpose(g.Data, g.Stride, from.Data, from.Stride, from.Rows, from.Cols)
	case g.Stride == g.Cols && from.Stride == g.Cols:
		copy(g.Data[:g.Rows*g.Cols], from.Data)
	default:
		for i := range g.Rows {
			copy(g.row(i), from.row(i))
		}
	}
}

// zip sets out to f of the entries of a and b, which broadcast.
func zip(ctx context.Context, out, a, b *grid, f func(dst, a, b []float64)) *grid {
	rows, cols := out.Rows, out.Cols
	a, b = a.byRows(), b.byRows()
	byRows := func(first, last int) {
		for i := first; i < last; i++ {
			f(out.row(i), a.row(min(i, a.Rows-1)), b.row(min(i, b.Rows-1)))
		}
	}
	whole := func(g *grid) bool {
		return g.Rows*g.Cols == 1 || g.Rows == rows && g.Cols == cols && g.Stride == cols
	}
	switch {
	case min(rows, cols) > eagerSize:
		inBands(ctx, out, byRows)
	case whole(out) && whole(a) && whole(b):
		f(out.Data[:rows*cols], a.Data[:a.Rows*a.Cols], b.Data[:b.Rows*b.Cols])
	default:
		byRows(0, rows)
	}
	return out
}

func tabulate(rows, cols int, f func(i, j int) float64) *grid {
	out := newGrid(rows, cols)
	for i := range rows {
		for j := range cols {
			out.Data[i*cols+j] = f(i, j)
		}
	}
	return out
}

func unary(f func(dst, a []float64)) func(dst, a, b []float64) {
	return func(dst, a, _ []float64) { f(dst, a) }
}

var entrywise = map[Primitive]func(dst, a, b []float64){
	opAdd: vector.Add, opSubtract: vector.Sub, opMultiply: vector.Mul, opMinimum: vector.Min,
	opDivide: vector.Div, opDivideRows: vector.Div, opBroadcast: unary(vector.Copy),
	opSqrt: unary(vector.Sqrt), opLog: unary(vector.Log), opAbs: unary(vector.Abs),
}

// noise returns a number in [1, 2) that has no simple relation to i.
func noise(i int) float64 {
	const golden = 0x9e3779b97f4a7c15
	mixed := uint64(i+1) * golden
	return 1 + float64((mixed^mixed>>29)*golden>>12)*0x1p-52
}

// Apply implements Backend.
func (eager) Apply(step Operation, args []Array) (any, bool) {
	var a, b *grid
	if len(args) > 0 {
		a, b = args[0].Data.(*grid), args[len(args)-1].Data.(*grid)
	}
	return compute(context.Background(), step, a, b, nil)
}

// compute does a step on its first and its last operand. Those that make large
// results put them in room, which is stored by rows, unless that is nil.
func compute(ctx context.Context, step Operation, a, b, room *grid) (*grid, bool) {
	rows, cols := step.Rows, step.Cols
	if f := entrywise[step.Op]; f != nil {
		return zip(ctx, room.orNew(rows, cols), a, b, f), true
	}
	switch step.Op {
	case opFull:
		out := newGrid(rows, cols)
		floats.AddConst(step.Number, out.Data)
		return out, true
	case opNoise:
		return tabulate(rows, cols, func(i, _ int) float64 { return noise(i) }), true
	case opPower:
		return tabulate(rows, cols, func(i, j int) float64 { return math.Pow(a.at(i, j), step.Number) }), true
	case opHead:
		return a.rowRange(0, rows).clone(), true
	case opDetach, opFromVector, opFromNumber, opToVector, opToNumber:
		return a, true
	case opTranspose:
		return a.t(), true
	case opBeside:
		return stack(a.t(), b.t()).t(), true
	case opAbove:
		return stack(a, b), true
	case opColumnSums:
		a = a.t().byRows()
		return tabulate(1, cols, func(_, j int) float64 { return vector.Sum(a.row(j)) }), true
	case opColumnDots:
		a, b = a.t().byRows(), b.t().byRows()
		return tabulate(1, cols, func(_, j int) float64 { return vector.Dot(a.row(j), b.row(j)) }), true
	case opColumnPairs:
		_, n := b.dims()
		return tabulate(rows, cols, func(i, j int) float64 { return a.at(i, j/n) * b.at(i, j%n) }), true
	case opDiagonal:
		return tabulate(rows, 1, func(i, _ int) float64 { return a.at(i, i) }), true
	case opEmbed:
		return shifted(newGrid(rows, cols), a), true
	case opAddDiagonal:
		return shifted(a.clone(), b), true
	case opRequire:
		return a, positive(a.clone().Data)
	case opMatMul:
		return matMul(ctx, room.orNew(rows, cols), a, b), true
	case opCholesky:
		return cholesky(ctx, room.orNew(rows, cols), a, b)
	case opSolveLower, opSolveUpper:
		return solveTriangular(ctx, a, b, step.Op == opSolveLower), true
	case opInvertSquared:
		return invertSquared(ctx, room.orNew(rows, cols), a), true
	case opSolve:
		return solve(ctx, a, b)
	case opLogDet:
		return logDet(ctx, a), true
	}
	panic("structure: Go has no operation " + step.Op)
}

func stack(a, b *grid) *grid {
	top, cols := a.dims()
	bottom, _ := b.dims()
	out := newGrid(top+bottom, cols)
	out.rowRange(0, top).assign(a)
	out.rowRange(top, top+bottom).assign(b)
	return out
}

// shifted adds a column to the diagonal of a, in place.
func shifted(a, column *grid) *grid {
	for i := range a.Rows {
		a.row(i)[i] += column.at(i, 0)
	}
	return a
}

func positive(a []float64) bool {
	for _, x := range a {
		if !(x > 0) {
			return false
		}
	}
	return true
}
