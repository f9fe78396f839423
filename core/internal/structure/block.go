package structure

import (
	"github.com/mercer-ml/mercer/core/internal/prefetch"
	"github.com/mercer-ml/mercer/core/internal/simd"
)

// block holds the rows of the long arrays that one worker is computing, in its own
// scratch memory: a vector for each column of each array.
type block struct {
	*execution
	data, sums            []float64
	first, length, stride int
	pairs                 simd.Pairs[float64]
}

func (b *block) vector(k int) []float64 { return b.data[k*b.stride:][:b.length] }

// operand returns column c of the long operand whose first vector is at, or entry c of
// a small operand if at is negative. An operand of one column broadcasts.
func (b *block) operand(at, width, c int, small []float64) []float64 {
	if at < 0 {
		return small[min(c, len(small)-1):][:1]
	}
	return b.vector(at + min(c, width-1))
}

// do makes one move on this block.
func (b *block) do(m move, small []float64) {
	step := &b.values[m.value]
	width, left, right := b.width(step.Operation), 0, 0
	if len(step.Args) > 0 {
		left, right = b.width(b.values[step.Args[0]].Operation), b.width(b.values[step.Args[len(step.Args)-1]].Operation)
	}
	if m.load {
		b.exchange(m)
		return
	}
	if !b.isLong(step.Operation) {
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
		b.pairs = simd.Pairs[float64]{X: small, Y: b.data[max(m.a, m.b)*b.stride:], Rows: width, Cols: b.stride, Width: len(small) / width, Stride: b.stride}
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
		for c, f := 0, entrywise[step.Op]; f != nil && c < width; c++ {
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
	switch part := stored.rowRange(b.first, b.first+b.length); {
	case !m.load:
		part.assign(&own)
	case part.transposed || part.Cols <= 16:
		own.assign(part)
	default:
		loadWideRows(&own, part)
	}
}

// loadWideRows transposes a few rows at a time, and fetches those ahead. The processor
// cannot foresee reads that go down the columns.
func loadWideRows(own, from *grid) {
	const band, ahead = 8, 16
	for i := 0; i < from.Rows; i += band {
		rows := from.Data[i*from.Stride:]
		for r := range band {
			prefetch.Floats(rows, (ahead+r)*from.Stride, from.Cols)
		}
		vector.Transpose(own.Data[i:], own.Stride, rows, from.Stride, min(band, from.Rows-i), from.Cols)
	}
}

// reduce adds this block's share to the sums of a move. left and right are the operands' widths.
func (b *block) reduce(op Primitive, m move, left, right int) {
	sums := b.sums[m.at:]
	if op == opMatMul {
		b.multiply(m, left, right)
		return
	}
	for i := range left {
		switch op {
		case opColumnSums:
			sums[i] += vector.Sum(b.vector(m.a + i))
		case opColumnDots:
			sums[i] += vector.Dot(b.vector(m.a+i), b.vector(m.b+i))
		case opRequire:
			if !positive(b.vector(m.a + i)) {
				sums[0]++
			}
		}
	}
}

// band returns where the sums for row i of a product start, and how many there are.
// Of a Gram matrix, a band of rows has only the columns up to its own last.
func (m move) band(i, cols int) (start, width int) {
	top := i - i%simd.RowMultiple
	if width = cols; m.a == m.b {
		width = min(cols, top+simd.RowMultiple)
	}
	return m.at + top*cols + (i-top)*width, width
}

// multiply adds the inner products of the vectors of two operands to the sums.
func (b *block) multiply(m move, rows, cols int) {
	for i := 0; i < rows; {
		start, width := m.band(i, cols)
		count := 1
		if b.length == b.stride && rows*cols >= 16 {
			count = min(simd.RowMultiple, rows-i)
			b.pairs = simd.Pairs[float64]{Y: b.data[m.b*b.stride:], Rows: count, Cols: b.stride, Width: width, Stride: b.stride}
			vector.RowDot(b.sums[start:][:count*width], b.data[(m.a+i)*b.stride:][:count*b.stride], &b.pairs)
		} else {
			for j := range width {
				b.sums[start+j] += vector.Dot(b.vector(m.a+i), b.vector(m.b+j))
			}
		}
		i += count
	}
}
