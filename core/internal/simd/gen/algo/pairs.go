package algo

import "github.com/mercer-ml/mercer/core/internal/simd/gen/ir"

func pairDot(f *ir.Func) {
	pairLoop{xStride: "p.Width", dstStride: "p.Cols", accumulate: addProduct(f), store: f.Store, prefetches: true}.emit(f)
}

func pairDotAdd(f *ir.Func) {
	add := func(out addr, sums vec, part ir.Part) {
		for v := range sums {
			at := out.Plus(v * f.Lanes)
			f.Store(at, f.FMA(sums.One(v), f.Broadcast(ir.At(f.Base("scale"))), f.Load(at, 1, part)), part)
		}
	}
	pairLoop{xStride: "xStride", dstStride: "dstStride", accumulate: addProduct(f), store: add}.emit(f)
}

func addProduct(f *ir.Func) func(sum, x, y, _ vec) {
	return func(sum, x, y, _ vec) { f.MulAddTo(sum, x, y) }
}

func pairSqDist(f *ir.Func) {
	loop := pairLoop{xStride: "xStride", dstStride: "p.Cols", store: f.Store, prefetches: true}
	loop.accumulate = func(sum, x, y, w vec) {
		d := f.Sub(x, y)
		if w != nil {
			d = f.Mul(d, w)
		}
		f.MulAddTo(sum, d, d)
	}
	plain, weighted := loop, loop
	plain.keepsLeast, weighted.weighted = true, true
	f.IfElse(f.Len("w"), "==", ir.N(0), func() { plain.emit(f) }, func() { weighted.emit(f) })
}

// pairLoop describes a primitive that joins each row point with each column point.
type pairLoop struct {
	// xStride and dstStride name the arguments that step from row to row.
	xStride, dstStride string
	// weighted reads the argument w, keepsLeast updates the argument least, and prefetches heeds p.Soon.
	weighted, keepsLeast, prefetches bool

	accumulate func(sum, x, y, w vec)
	store      func(addr, vec, ir.Part)
}

// emit fills a tile by blocks that stay in registers while the coordinates
// pass in order, so an entry's bits are the same in a block of any shape.
func (l pairLoop) emit(f *ir.Func) {
	heights := []int{6, 4, 2, 1}
	if l.weighted {
		heights = heights[1:]
	}
	x, dst, down, stride := f.Base("p.X"), f.Base("dst"), f.Arg(l.xStride), f.Arg("p.Stride")
	most, rowsLeft := byRegisters(f, 4, 2), f.Arg("p.Rows")
	blocks(f, rowsLeft, heights, func(rows int) {
		j, colsLeft := f.Copy(ir.N(0)), f.Arg("p.Cols")
		sum := func(vectors int) vec {
			return l.sum(f, newRowCursor(f, f.Copy(x), down, rows), f.Plus(f.Base("p.Y"), j), stride, rows, vectors)
		}
		write := func(sums vec, part ir.Part) {
			out, step, vectors := f.Plus(dst, j), f.Arg(l.dstStride), len(sums)/rows
			for i := range rows {
				l.store(ir.At(out), sums[i*vectors:][:vectors-1], nil)
				l.store(ir.At(out).Plus((vectors-1)*f.Lanes), sums.One((i+1)*vectors-1), part)
				f.Advance(out, step)
			}
		}
		prefetches := l.prefetches && f.Lanes > 1 && rows >= 4
		if prefetches {
			// Short points would notice the tests in the general loop.
			extras := f.Arg("p.SoonStride")
			if l.keepsLeast {
				f.If(extras, "==", ir.N(0), func() { f.Set(extras, f.Len("least")) })
			}
			f.If(extras, "==", ir.N(0), func() {
				f.Consume(colsLeft, most*f.Lanes, func() {
					write(sum(most), nil)
					advance(f, most*f.Lanes, j)
				})
			})
		}
		// A panel is padded to whole vectors, so only a block's last store can be partial.
		widest(f, colsLeft, most, func(vectors int) {
			if prefetches {
				prefetchSoon(f, f.Minus(f.Arg("p.Rows"), rowsLeft), j, rows, vectors)
			}
			sums := sum(vectors)
			if f.Lanes == 1 {
				write(sums, nil)
			} else {
				last := f.Plus(colsLeft, ir.N((1-vectors)*f.Lanes))
				f.IfElse(last, "<", ir.N(f.Lanes), func() { write(sums, f.Part(last)) }, func() { write(sums, nil) })
			}
			if l.keepsLeast {
				keepLeast(f, j, sums, vectors)
			}
			advance(f, vectors*f.Lanes, j)
		})
		f.Advance(x, f.Times(down, ir.N(rows)))
		f.Advance(dst, f.Times(f.Arg(l.dstStride), ir.N(rows)))
	})
}

// sum gives one block, row by row. It moves xs and y.
func (l pairLoop) sum(f *ir.Func, xs rowCursor, y ir.Ptr, stride ir.Int, rows, vectors int) vec {
	sums := f.Zeros(rows * vectors)
	var weights ir.Ptr
	if l.weighted {
		weights = f.Base("w")
	}
	f.Consume(f.Arg("p.Width"), 1, func() {
		var w vec
		if l.weighted {
			w = f.Broadcast(ir.At(weights))
			advance(f, 1, weights)
		}
		ys := f.Load(ir.At(y), vectors, nil)
		for i := range rows {
			xi := f.Broadcast(xs.row(i))
			for v := range vectors {
				l.accumulate(sums.One(i*vectors+v), xi, ys.One(v), w)
			}
		}
		xs.advance(f, 1)
		f.Advance(y, stride)
	})
	return sums
}

// keepLeast joins the rows of a block to the argument least, from column j on.
func keepLeast(f *ir.Func, j ir.Int, block vec, vectors int) {
	f.If(f.Len("least"), ">", ir.N(0), func() {
		at := addr{Base: f.Base("least"), Index: j}
		least := f.Load(at, vectors, nil)
		for i := 0; i < len(block); i += vectors {
			least = f.AtMost(least, block[i:][:vectors])
		}
		f.Store(at, least, nil)
	})
}

// prefetchSoon prefetches the block of p.Soon at row i and column j.
func prefetchSoon(f *ir.Func, i, j ir.Int, rows, vectors int) {
	step := f.Arg("p.SoonStride")
	f.If(step, "!=", ir.N(0), func() {
		at := f.Plus(f.Plus(f.Base("p.Soon"), j), f.Times(i, step))
		for range rows {
			for v := 0; v < vectors; v += 64 / f.VectorBytes {
				f.Prefetch(ir.At(at).Plus(v * f.Lanes))
			}
			f.Advance(at, step)
		}
	})
}

func standardise(f *ir.Func) {
	norms, dst, src := f.Base("norms"), f.Base("dst"), f.Base("src")
	blocks(f, f.Len("norms"), []int{4, 1}, func(rows int) {
		c, squares := f.Copy(ir.N(0)), f.Zeros(rows)
		dstStride, srcStride := f.Arg("dstStride"), f.Arg("srcStride")
		sweep(f, f.Len("w"), 1, func(_ int, part ir.Part) {
			w := f.Load(addr{Base: f.Base("w"), Index: c}, 1, part)
			offset := f.Load(addr{Base: f.Base("offsets"), Index: c}, 1, part)
			later := newRowCursor(f, f.Plus(f.Plus(src, c), f.Times(srcStride, ir.N(8))), srcStride, rows)
			for i := range rows {
				f.Prefetch(later.row(i))
			}
			from, to := newRowCursor(f, f.Plus(src, c), srcStride, rows), newRowCursor(f, f.Plus(dst, c), dstStride, rows)
			for i := range rows {
				v := f.FMA(f.Load(from.row(i), 1, part), w, offset)
				f.Store(to.row(i), v, nil)
				f.MulAddTo(squares.One(i), v, v)
			}
			advance(f, f.Lanes, c)
		})
		storeTotals(f, ir.At(norms), squares, false)
		advance(f, rows, norms)
		f.Advance(src, f.Times(srcStride, ir.N(rows)))
		f.Advance(dst, f.Times(dstStride, ir.N(rows)))
	})
}

func colMinima(f *ir.Func) {
	least, a, bounds, width := f.Base("least"), f.Base("a"), f.Base("bounds"), f.Len("least")
	count := f.Zeros(1)
	sweep(f, f.Copy(width), 4, func(vectors int, part ir.Part) {
		minima, row, left := f.Load(ir.At(a), vectors, part), f.Plus(a, width), f.Minus(f.Len("a"), width)
		f.While(left, ">=", width, func() {
			for k, v := range f.Load(ir.At(row), vectors, part) {
				f.Assign(minima[k], f.AtMost(minima.One(k), vec{v})[0])
			}
			f.Advance(row, width)
			f.Set(left, f.Minus(left, width))
		})
		f.Store(ir.At(least), minima, part)
		for _, v := range f.Select(f.Less(f.Load(ir.At(bounds), vectors, part), minima), f.Zeros(1), f.Const(1)) {
			f.AddTo(count, f.Keep(vec{v}, part))
		}
		advance(f, vectors*f.Lanes, least, a, bounds)
	})
	f.ReturnTotal(count)
}
