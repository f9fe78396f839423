package algo

import (
	"math/bits"

	"github.com/mercer-ml/mercer/core/internal/simd/gen/ir"
)

// transposer holds the arguments of Transpose.
type transposer struct {
	*ir.Func
	dstStride, srcStride, rows, cols ir.Int
}

func transpose(f *ir.Func) {
	t := transposer{f, f.Arg("dstStride"), f.Arg("srcStride"), f.Arg("rows"), f.Arg("cols")}
	if f.Lanes > 1 {
		lanes := ir.N(f.Lanes)
		f.If(t.rows, ">=", lanes, func() {
			f.If(t.cols, ">=", lanes, func() { t.strips(f.Lanes) })
			if f.Halves {
				f.If(t.cols, ">=", ir.N(f.Lanes/2), func() { t.strips(f.Lanes / 2) })
			}
			t.tall()
		})
		f.If(t.cols, ">=", lanes, t.flat)
	}
	t.elements()
}

// deal hands the elements of v, read as one long vector, round to n piles, and
// gives the piles one after another. n is a power of two.
func deal(by func(a, b vec) (vec, vec), v vec, n int) vec {
	for ; n > 1 && len(v) > 1; n /= 2 {
		evens, odds := unzip(by, v)
		v = append(evens, odds...)
	}
	return v
}

// denseWidths lists the lengths of short rows that are read as one stream, up to
// limit for powers of two.
func denseWidths(f *ir.Func, limit int) (widths []int) {
	for n := 1; n <= limit && f.Lanes > 1; n *= 2 {
		widths = append(widths, n)
	}
	if f.Rich {
		widths = append(widths, 3, 5, 6)
	}
	return widths
}

// columns parts the rows of len(v) elements that fill v.
func columns(f *ir.Func, v vec) (parted vec) {
	if bits.OnesCount(uint(len(v))) == 1 {
		return deal(f.Unzip, v, len(v))
	}
	for c := range v {
		parted = append(parted, f.Column(v, c)...)
	}
	return parted
}

// cover visits whole vectors along n ≥ Lanes elements.
func (t transposer) cover(n ir.Int, body func(at ir.Int)) { t.coverBy(t.Lanes, n, body) }

// coverBy visits runs of step along n ≥ step elements. The last one overlaps
// its neighbour rather than be partial.
func (t transposer) coverBy(step int, n ir.Int, body func(at ir.Int)) {
	at := t.Copy(ir.N(0))
	t.While(at, "<", n, func() {
		last := t.Plus(n, ir.N(-step))
		t.If(at, ">", last, func() { t.Set(at, last) })
		body(at)
		advance(t.Func, step, at)
	})
}

// source points to element (r, 0), and target to where element (0, c) goes.
func (t transposer) source(r ir.Int) ir.Ptr { return t.Plus(t.Base("src"), t.Times(r, t.srcStride)) }
func (t transposer) target(c ir.Int) ir.Ptr { return t.Plus(t.Base("dst"), t.Times(c, t.dstStride)) }

func (t transposer) loadRows(p ir.Ptr, n int, part ir.Part) (v vec) {
	for range n {
		v = append(v, t.Load(ir.At(p), 1, part)...)
		t.Advance(p, t.srcStride)
	}
	return v
}

func (t transposer) storeRows(p ir.Ptr, v vec, part ir.Part) {
	for i := range v {
		t.Store(ir.At(p), v.One(i), part)
		t.Advance(p, t.dstStride)
	}
}

// strips takes so many columns at a time. It writes along the rows of dst,
// which is the likelier to be uncached, unless src is a run of short points.
func (t transposer) strips(cols int) {
	t.If(t.srcStride, "<=", ir.N(shortPoint), func() {
		t.cover(t.rows, func(r ir.Int) {
			from := t.source(r)
			t.coverBy(cols, t.cols, func(c ir.Int) {
				t.fetchAhead(t.Plus(from, t.Times(c, ir.N(t.Lanes))), cols)
				t.storeRows(t.Plus(t.target(c), r), t.loadColumns(t.Plus(from, c), cols), nil)
			})
		})
		t.Return()
	})
	t.coverBy(cols, t.cols, func(c ir.Int) {
		from, to := t.Plus(t.Base("src"), c), t.target(c)
		t.cover(t.rows, func(r ir.Int) {
			t.storeRows(t.Plus(to, r), t.loadColumns(t.Plus(from, t.Times(r, t.srcStride)), cols), nil)
		})
	})
	t.Return()
}

// fetchAhead prefetches for a read of so many vectors at p.
func (t transposer) fetchAhead(p ir.Ptr, vectors int) {
	for i := 0; i < vectors; i += 64 / t.VectorBytes {
		t.Prefetch(ahead(t.Func, ir.At(p).Plus(i*t.Lanes)))
	}
}

// loadColumns reads a vector's worth of rows, and gives their columns.
func (t transposer) loadColumns(p ir.Ptr, cols int) (columns vec) {
	if !t.Halves {
		return deal(t.Unzip, t.loadRows(p, t.Lanes, nil), t.Lanes)
	}
	half := t.Lanes / 2
	apart, groups := t.Times(t.srcStride, ir.N(half)), make([]vec, cols/half)
	for range half {
		for k := range groups {
			low := ir.At(p).Plus(k * half)
			groups[k] = append(groups[k], t.LoadHalves(low, addr{Base: p, Index: apart, Offset: low.Offset})...)
		}
		t.Advance(p, t.srcStride)
	}
	for _, group := range groups {
		columns = append(columns, deal(t.UnzipHalves, group, half)...)
	}
	return columns
}

// tall takes a matrix with fewer columns than a strip.
func (t transposer) tall() {
	widest := t.Lanes
	if t.Halves {
		widest /= 2
	}
	for _, n := range denseWidths(t.Func, widest-1) {
		t.whenDense(t.cols, t.srcStride, n, func() {
			t.cover(t.rows, func(r ir.Int) {
				from := t.source(r)
				t.fetchAhead(from, n)
				v := t.Load(ir.At(from), n, nil)
				t.storeRows(t.Plus(t.Base("dst"), r), columns(t.Func, v), nil)
			})
		})
	}
	t.If(t.cols, "==", ir.N(0), t.Return)
	for most := min(4, widest); most <= widest; most *= 2 {
		t.If(t.cols, "<", ir.N(most), func() {
			part := t.Part(t.cols)
			t.cover(t.rows, func(r ir.Int) {
				v := deal(t.Unzip, t.loadRows(t.source(r), t.Lanes, part), t.Lanes)
				p := t.Plus(t.Base("dst"), r)
				for c := range most - 1 {
					t.If(t.cols, ">", ir.N(c), func() { t.storeRows(p, v.One(c), nil) })
				}
			})
			t.Return()
		})
	}
}

// flat takes a matrix with fewer rows than a vector has lanes. It leaves to
// elements what would need slow partial stores.
func (t transposer) flat() {
	for n := 1; n < t.Lanes; n *= 2 {
		t.whenDense(t.rows, t.dstStride, n, func() {
			t.cover(t.cols, func(c ir.Int) {
				v := t.loadRows(t.Plus(t.Base("src"), c), n, nil)
				t.Store(ir.At(t.target(c)), deal(t.Unzip, v, t.Lanes), nil)
			})
		})
	}
	if !t.Rich {
		return
	}
	t.If(t.rows, ">", ir.N(2), func() {
		part := t.Part(t.rows)
		t.cover(t.cols, func(c ir.Int) {
			var v vec
			p := t.Plus(t.Base("src"), c)
			for r := range t.Lanes {
				v = append(v, t.Load(ir.At(p), 1, nil)...)
				t.If(t.rows, ">", ir.N(r+1), func() { t.Advance(p, t.srcStride) })
			}
			t.storeRows(t.target(c), deal(t.Unzip, v, t.Lanes), part)
		})
		t.Return()
	})
}

// whenDense runs body and returns if both size and stride are n.
func (t transposer) whenDense(size, stride ir.Int, n int, body func()) {
	t.If(size, "==", ir.N(n), func() {
		t.If(stride, "==", ir.N(n), func() {
			body()
			t.Return()
		})
	})
}

func (t transposer) elements() {
	src, dst := t.Base("src"), t.Base("dst")
	t.Consume(t.rows, 1, func() {
		from, to := t.Copy(src), t.Copy(dst)
		blocks(t.Func, t.Copy(t.cols), []int{4, 1}, func(n int) {
			for c := range n {
				t.StoreLow(ir.At(to), t.LoadLow(ir.At(from).Plus(c), 1), 1)
				t.Advance(to, t.dstStride)
			}
			advance(t.Func, n, from)
		})
		t.Advance(src, t.srcStride)
		advance(t.Func, 1, dst)
	})
}

// repeat lets a row's last vector spill into the next row. All but its first are aligned as dst is.
func repeat(f *ir.Func) {
	dst, a, width, end := f.Base("dst"), f.Base("a"), f.Arg("width"), f.Copy(ir.N(0))
	left := f.Len("a")
	for n := 2; f.Rich && n <= narrowColumns; n++ {
		f.If(width, "==", ir.N(n), func() {
			f.Consume(left, f.Lanes, func() {
				f.Store(ir.At(dst), f.Stretch(f.Load(ir.At(a), 1, nil), n), nil)
				advance(f, f.Lanes, a)
				advance(f, n*f.Lanes, dst)
			})
		})
	}
	f.Consume(left, 1, func() {
		value, at := f.Broadcast(ir.At(a)), f.Masked(f.Plus(end, ir.N(f.Lanes)), -f.Lanes)
		f.Store(addr{Base: dst, Index: end}, value, nil)
		f.Advance(end, width)
		f.While(at, "<", end, func() {
			f.Store(addr{Base: dst, Index: at}, value, nil)
			advance(f, f.Lanes, at)
		})
		advance(f, 1, a)
	})
}

// repeatRows writes the ends of the copies first, so that what they spill is overwritten.
func repeatRows(f *ir.Func) {
	dst, a, width, left := f.Base("dst"), f.Base("a"), f.Arg("width"), f.Len("a")
	last := f.Masked(f.Plus(width, ir.N(-1)), -f.Lanes)
	part := f.Part(f.Minus(width, last))
	f.While(left, ">=", width, func() {
		down := func(at ir.Int, vectors int, part ir.Part) {
			values, to := f.Load(addr{Base: a, Index: at}, vectors, part), f.Plus(dst, at)
			f.Consume(f.Arg("times"), 1, func() {
				f.Store(ir.At(to), values, nil)
				f.Advance(to, width)
			})
		}
		down(last, 1, part)
		at := f.Copy(ir.N(0))
		blocks(f, f.Copy(last), []int{4 * f.Lanes, f.Lanes}, func(n int) {
			down(at, n/f.Lanes, nil)
			advance(f, n, at)
		})
		f.Advance(a, width)
		f.Advance(dst, f.Times(width, f.Arg("times")))
		f.Set(left, f.Minus(left, width))
	})
}
