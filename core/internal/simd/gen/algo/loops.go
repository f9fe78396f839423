package algo

import "github.com/mercer-ml/mercer/core/internal/simd/gen/ir"

// sweep covers left elements: by blocks of several vectors, then by single
// vectors, and last by a part of one. body moves its own pointers on.
func sweep(f *ir.Func, left ir.Int, block int, body func(vectors int, part ir.Part)) {
	if block > 1 {
		f.Consume(left, block*f.Lanes, func() { body(block, nil) })
	}
	f.Consume(left, f.Lanes, func() { body(1, nil) })
	if f.Lanes > 1 {
		f.If(left, ">", ir.N(0), func() { body(1, f.Part(left)) })
	}
}

// widest covers left elements by blocks of most vectors, and then by one block of as
// many as the rest needs. The last vector may reach beyond the elements.
func widest(f *ir.Func, left ir.Int, most int, body func(vectors int)) {
	for vectors := most; vectors > 0; vectors-- {
		f.While(left, ">", ir.N((vectors-1)*f.Lanes), func() {
			body(vectors)
			advance(f, -vectors*f.Lanes, left)
		})
	}
}

// blocks covers left items by blocks of falling sizes, the last of which is 1.
func blocks(f *ir.Func, left ir.Int, sizes []int, body func(size int)) {
	for _, size := range sizes {
		f.Consume(left, size, func() { body(size) })
	}
}

// advance moves pointers or counters on by n.
func advance(f *ir.Func, n int, vars ...*ir.Var) {
	for _, v := range vars {
		f.Advance(v, ir.N(n))
	}
}

// capped is min(a, limit).
func capped(f *ir.Func, a, limit ir.Int) ir.Int {
	out := f.Copy(a)
	f.If(out, ">", limit, func() { f.Set(out, limit) })
	return out
}

// byRegisters chooses a block size for targets with 32 vector registers or 16.
func byRegisters[T any](f *ir.Func, many, few T) T {
	if f.Registers >= 32 {
		return many
	}
	return few
}

// rowCursor walks along several rows at once, with a pointer for every two.
type rowCursor struct {
	pointers []ir.Ptr
	stride   ir.Int
}

// newRowCursor takes over first as its own.
func newRowCursor(f *ir.Func, first ir.Ptr, stride ir.Int, rows int) rowCursor {
	c := rowCursor{[]ir.Ptr{first}, stride}
	for i := 2; i < rows; i += 2 {
		first = f.Plus(f.Plus(first, stride), stride)
		c.pointers = append(c.pointers, first)
	}
	return c
}

func (c rowCursor) row(i int) addr {
	if i%2 == 0 {
		return ir.At(c.pointers[i/2])
	}
	return addr{Base: c.pointers[i/2], Index: c.stride}
}

func (c rowCursor) advance(f *ir.Func, n int) { advance(f, n, c.pointers...) }

// unzip parts the lanes of v, read as one long vector, into even and odd. A lone
// vector is read twice.
func unzip(by func(a, b vec) (vec, vec), v vec) (evens, odds vec) {
	var a, b vec
	for i := 0; i < len(v); i += 2 {
		a, b = append(a, v.One(i)...), append(b, v.One(i+1)...)
	}
	return by(a, b)
}

// foldPairs adds neighbouring lanes of v, read as one long vector, until each
// run of the given power-of-two length is one lane.
func foldPairs(f *ir.Func, v vec, run int) vec {
	for ; run > 1; run /= 2 {
		v = f.Add(unzip(f.Unzip, v))
	}
	return v
}

// storeTotals writes the sum of the lanes of v[i] to dst[i], or adds it there.
// len(v) is a power of two.
func storeTotals(f *ir.Func, dst addr, v vec, add bool) {
	lanes := min(len(v), f.Lanes)
	for i := 0; i < len(v); i += lanes {
		totals := foldPairs(f, v[i:i+lanes], f.Lanes)
		if add {
			totals = f.Add(totals, f.LoadLow(dst.Plus(i), lanes))
		}
		f.StoreLow(dst.Plus(i), totals, lanes)
	}
}

// shortPoint is the most columns in points that are read as one long run.
const shortPoint = 32

// ahead is what to prefetch on reading a long array of points at a.
func ahead(f *ir.Func, a addr) addr { return a.Plus(8192 * 8 / f.Bits) }
