package structure

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mercer-ml/mercer/core/internal/parallel"
	"github.com/mercer-ml/mercer/core/internal/vec"
)

// pass computes some long arrays, block by block, and sums over them. In a
// block, an array is a few vectors along the long direction, whichever that is.
type pass struct {
	moves []move
	// A block has this length, and this many vectors. The sums have this many numbers.
	length, vectors, sums int
	// products estimates the work for each row.
	products int
}

// move is what a pass does for one value.
type move struct {
	value       int
	load, store bool
	// at is the value's first vector, or the start of its sums. a and b are the
	// first vectors of its operands, or -1 for small ones.
	at, a, b int
}

// cacheFloats is how many numbers a block should have: half a level-2 cache.
const cacheFloats = 1 << 15

// newPass returns the pass for some values, and notes the outputs that it stores.
func (p *Plan) newPass(wanted []int, stored []bool) (s pass) {
	needed, at := make([]bool, len(p.values)), make([]int, len(p.values))
	for k, step := range slices.Backward(p.values) {
		needed[k], at[k] = needed[k] || !stored[k] && slices.Contains(wanted, k), -1
		for _, arg := range step.Args {
			needed[arg] = needed[arg] || needed[k] && !stored[k] && p.isLong(p.values[arg].Step)
		}
	}
	for k, step := range p.values {
		if !needed[k] {
			continue
		}
		m := move{value: k, load: stored[k], store: !stored[k] && p.isLong(step.Step) && slices.Contains(p.outputs, k)}
		if len(step.Args) > 0 {
			m.a, m.b = at[step.Args[0]], at[step.Args[len(step.Args)-1]]
		}
		switch {
		case p.reduces(step):
			m.at, s.sums = s.sums, s.sums+max(1, step.Rows*step.Cols)
			s.products += step.Rows * step.Cols
		case isView(step.Op) && !m.load:
			m.at, at[k] = m.a, m.a
		default:
			m.at, at[k] = s.vectors, s.vectors
			s.vectors += p.width(step.Step)
			s.products += 4 * p.width(step.Step)
		}
		s.moves, stored[k] = append(s.moves, m), stored[k] || m.store
	}
	// An odd multiple of the alignment keeps the vectors from colliding in the cache.
	lines := min(cacheFloats/max(1, s.vectors), 1024, p.long+vec.PanelAlign-1) / vec.PanelAlign
	s.length = max(3, lines|1) * vec.PanelAlign
	return s
}

func unary(f func(dst, a []float64)) func(dst, a, b []float64) {
	return func(dst, a, _ []float64) { f(dst, a) }
}

var onBlocks = map[Op]func(dst, a, b []float64){
	opAdd: vector.Add, opSubtract: vector.Sub, opMultiply: vector.Mul, opMinimum: vector.Min,
	opDivide: vector.Div, opDivideRows: vector.Div, opBroadcast: unary(vector.Copy),
	opSqrt: unary(vector.Sqrt), opLog: unary(vector.Log), opAbs: unary(vector.Abs),
}

var scratches = sync.Pool{New: func() any { return new([]float64) }}

// stream runs a pass. Its sums do not depend on the number of threads.
func (x *execution) stream(ctx context.Context, s pass) error {
	for len(s.moves) > 0 && s.moves[len(s.moves)-1].value >= x.failed {
		s.moves = s.moves[:len(s.moves)-1]
	}
	if len(s.moves) == 0 {
		return nil
	}
	small := make([][]float64, len(s.moves))
	for k, m := range s.moves {
		small[k] = x.coefficients(m)
	}
	blocks := (x.long + s.length - 1) / s.length
	tasks := min(blocks, max(8, min(64, (1<<18)/max(1, s.sums))))
	// A spare cache line keeps apart the sums of different workers.
	stride := s.sums + 16
	sums := make([]float64, tasks*stride)
	workers := parallel.Workers(tasks, time.Duration(x.long*s.products/8))
	err := parallel.RunApart(ctx, workers, tasks, func(_, task int) {
		scratch := scratches.Get().(*[]float64)
		defer scratches.Put(scratch)
		*scratch = slices.Grow((*scratch)[:0], s.vectors*s.length)
		b := block{execution: x, data: (*scratch)[:s.vectors*s.length], stride: s.length, sums: sums[task*stride:]}
		for k := task * blocks / tasks; k < (task+1)*blocks/tasks; k++ {
			b.first = k * s.length
			b.length = min(s.length, x.long-b.first)
			for i, m := range s.moves {
				b.do(m, small[i])
			}
		}
	})
	for task := 1; task < tasks; task++ {
		vector.Add(sums[:s.sums], sums[:s.sums], sums[task*stride:][:s.sums])
	}
	for _, m := range s.moves {
		if step := x.values[m.value]; step.Op == opRequire && sums[m.at] > 0 {
			x.failed = min(x.failed, m.value)
		} else if !x.isLong(step.Step) {
			x.grids[m.value] = newGrid(step.Rows, step.Cols)
			copy(x.grids[m.value].Data, sums[m.at:])
		}
	}
	return err
}

// coefficients returns the small operand of a move, with a row for each vector of the result.
func (x *execution) coefficients(m move) []float64 {
	step := x.values[m.value]
	for _, arg := range step.Args {
		if g := x.grids[arg]; !m.load && !x.isLong(x.values[arg].Step) {
			if step.Rows == x.long {
				g = g.t()
			}
			return g.clone().Data
		}
	}
	if step.Op == opFull {
		return []float64{step.Number}
	}
	return nil
}

// block is the part of the long arrays that one worker has in hand.
type block struct {
	*execution
	data, sums            []float64
	first, length, stride int
	pairs                 vec.Pairs[float64]
}

func (b *block) vector(k int) []float64 { return b.data[k*b.stride:][:b.length] }

// operand returns vector c of an operand that starts at a vector, or is small. Both broadcast.
func (b *block) operand(at, width, c int, small []float64) []float64 {
	if at < 0 {
		return small[min(c, len(small)-1):][:1]
	}
	return b.vector(at + min(c, width-1))
}

func (b *block) do(m move, small []float64) {
	step := &b.values[m.value]
	width, left, right := b.width(step.Step), 0, 0
	if len(step.Args) > 0 {
		left, right = b.width(b.values[step.Args[0]].Step), b.width(b.values[step.Args[len(step.Args)-1]].Step)
	}
	if m.load {
		b.exchange(m)
		return
	}
	if !b.isLong(step.Step) {
		b.reduce(step.Op, m, left, right)
		return
	}
	switch step.Op {
	case opFull:
		vector.Copy(b.data[m.at*b.stride:][:width*b.stride], small)
	case opNoise:
		for i := range b.length {
			b.vector(m.at)[i] = noise(b.first + i)
		}
	case opMatMul:
		b.pairs = vec.Pairs[float64]{X: small, Y: b.data[max(m.a, m.b)*b.stride:], Rows: width, Cols: b.stride, Width: len(small) / width, Stride: b.stride}
		vector.PairDot(b.data[m.at*b.stride:][:width*b.stride], &b.pairs)
	case opColumnSums:
		copy(b.vector(m.at), b.vector(m.a))
		for c := 1; c < left; c++ {
			vector.Add(b.vector(m.at), b.vector(m.at), b.vector(m.a+c))
		}
	case opColumnDots:
		vector.Mul(b.vector(m.at), b.vector(m.a), b.vector(m.b))
		for c := 1; c < left; c++ {
			vector.MulAdd(b.vector(m.at), b.vector(m.a+c), b.vector(m.b+c), b.vector(m.at))
		}
	case opBeside, opAbove:
		copy(b.data[m.at*b.stride:], b.data[m.a*b.stride:][:left*b.stride])
		copy(b.data[(m.at+left)*b.stride:], b.data[m.b*b.stride:][:right*b.stride])
	case opColumnPairs:
		for c := range width {
			vector.Mul(b.vector(m.at+c), b.vector(m.a+c/right), b.vector(m.b+c%right))
		}
	default:
		for c, f := 0, onBlocks[step.Op]; f != nil && c < width; c++ {
			f(b.vector(m.at+c), b.operand(m.a, left, c, small), b.operand(m.b, right, c, small))
		}
	}
	if m.store {
		b.exchange(m)
	}
}

// exchange loads or stores a value's vectors.
func (b *block) exchange(m move) {
	stored := *b.grids[m.value]
	if rows, _ := stored.dims(); rows != b.long {
		stored.transposed = !stored.transposed
	}
	if stored.Cols == 1 && stored.Stride == 1 && !stored.transposed {
		stored.Rows, stored.Cols, stored.Stride, stored.transposed = 1, b.long, b.long, true
	}
	own := grid{transposed: true}
	own.Rows, own.Cols, own.Stride, own.Data = min(stored.Rows, stored.Cols), b.length, b.stride, b.data[m.at*b.stride:]
	if part := stored.rowRange(b.first, b.first+b.length); m.load {
		own.assign(part)
	} else {
		part.assign(&own)
	}
}

func (b *block) reduce(op Op, m move, left, right int) {
	sums := b.sums[m.at:]
	if op == opMatMul && b.length == b.stride && left*right >= 16 {
		b.pairs = vec.Pairs[float64]{Y: b.data[m.b*b.stride:], Rows: left, Cols: b.stride, Width: right, Stride: b.stride}
		vector.RowDot(sums[:left*right], b.data[m.a*b.stride:][:left*b.stride], &b.pairs)
		return
	}
	for i := range left {
		switch op {
		case opColumnSums:
			sums[i] += vector.Sum(b.vector(m.a + i))
		case opColumnDots:
			sums[i] += vector.Dot(b.vector(m.a+i), b.vector(m.b+i))
		case opMatMul:
			for j := range right {
				sums[i*right+j] += vector.Dot(b.vector(m.a+i), b.vector(m.b+j))
			}
		case opRequire:
			if !positive(b.vector(m.a + i)) {
				sums[0]++
			}
		}
	}
}
