package algo

import "github.com/mercer-ml/mercer/core/internal/simd/gen/ir"

func sum(f *ir.Func) {
	a, sums := f.Base("a"), f.Zeros(4)
	sweep(f, f.Len("a"), len(sums), func(vectors int, part ir.Part) {
		f.AddTo(sums[:vectors], f.Load(ir.At(a), vectors, part))
		advance(f, vectors*f.Lanes, a)
	})
	f.ReturnTotal(sums)
}

func dot(f *ir.Func) {
	a, b, sums := f.Base("a"), f.Base("b"), f.Zeros(4)
	sweep(f, f.Len("a"), len(sums), func(vectors int, part ir.Part) {
		f.MulAddTo(sums[:vectors], f.Load(ir.At(a), vectors, part), f.Load(ir.At(b), vectors, part))
		advance(f, vectors*f.Lanes, a, b)
	})
	f.ReturnTotal(sums)
}

// rowTerm is what reduceRows adds up.
type rowTerm int

const (
	element rowTerm = iota
	magnitude
	square
	weightedSquare
)

func rowSums(f *ir.Func)    { reduceRows(f, element, "a") }
func rowAbsSums(f *ir.Func) { reduceRows(f, magnitude, "a") }

func rowSqDist(f *ir.Func) {
	f.If(f.Len("w"), "==", ir.N(0), func() {
		reduceRows(f, square, "a", "b")
		f.Return()
	})
	reduceRows(f, weightedSquare, "a", "b")
}

// reduceRows sums the rows of one matrix, or the squared differences of two.
// Every path adds in the same order, so a row's place does not change its bits.
func reduceRows(f *ir.Func, kind rowTerm, names ...string) {
	weighted := kind == weightedSquare
	dst, left, width := f.Base("dst"), f.Len("dst"), f.Arg("width")
	var sources []ir.Ptr
	for _, name := range names {
		sources = append(sources, f.Base(name))
	}
	// term is an element, or else the difference that is to be squared.
	term := func(in operands, w vec) vec {
		switch kind {
		case element:
			return in(0)
		case magnitude:
			return abs(f, in(0))
		case weightedSquare:
			return f.Mul(f.Sub(in(0), in(1)), w)
		}
		return f.Sub(in(0), in(1))
	}

	for _, run := range denseWidths(f, min(f.Lanes, 8)) {
		f.If(width, "==", ir.N(run), func() {
			w, terms := make(vec, 1), vec{}
			if weighted {
				w = repeated(f, f.Base("w"), run)
			}
			f.Consume(left, f.Lanes, func() {
				for i := range run {
					t := term(func(k int) vec { return f.Load(ir.At(sources[k]).Plus(i*f.Lanes), 1, nil) }, w.One(i))
					if kind >= square {
						t = f.Mul(t, t)
					}
					terms = append(terms, t...)
				}
				f.Store(ir.At(dst), sumsOfRows(f, terms), nil)
				advance(f, run*f.Lanes, sources...)
				advance(f, f.Lanes, dst)
			})
		})
	}

	blocks(f, left, []int{4, 1}, func(rows int) {
		if rows > 1 && f.Lanes > 1 {
			// The processor prefetches badly for several short rows at once.
			f.If(width, "<=", ir.N(shortPoint), func() {
				at, end := f.Copy(ir.N(0)), f.Times(width, ir.N(rows))
				f.While(at, "<", end, func() {
					for _, source := range sources {
						f.Prefetch(ahead(f, addr{Base: source, Index: at}))
					}
					advance(f, 64*8/f.Bits, at)
				})
			})
		}
		var cursors []rowCursor
		for _, source := range sources {
			cursors = append(cursors, newRowCursor(f, f.Copy(source), width, rows))
			f.Advance(source, f.Times(width, ir.N(rows)))
		}
		var weights ir.Ptr
		if weighted {
			weights = f.Base("w")
		}
		sums := f.Zeros(rows)
		sweep(f, f.Copy(width), 1, func(_ int, part ir.Part) {
			var w vec
			if weighted {
				w = f.Load(ir.At(weights), 1, part)
				advance(f, f.Lanes, weights)
			}
			for i := range rows {
				t := term(func(k int) vec { return f.Load(cursors[k].row(i), 1, part) }, w)
				if kind >= square {
					f.MulAddTo(sums.One(i), t, t)
				} else {
					f.AddTo(sums.One(i), t)
				}
			}
			for _, c := range cursors {
				c.advance(f, f.Lanes)
			}
		})
		storeTotals(f, ir.At(dst), sums, false)
		advance(f, rows, dst)
	})
}

// sumsOfRows adds up the rows of len(v) elements that fill v, neighbours first.
func sumsOfRows(f *ir.Func, v vec) vec {
	if f.Lanes%len(v) == 0 {
		return foldPairs(f, v, len(v))
	}
	v = columns(f, v)
	for gap := 1; gap < len(v); gap *= 2 {
		for c := 0; c+gap < len(v); c += 2 * gap {
			v[c] = f.Add(v.One(c), v.One(c+gap))[0]
		}
	}
	return v.One(0)
}

// repeated fills whole vectors with copies of the n elements at p.
func repeated(f *ir.Func, p ir.Ptr, n int) vec {
	if f.Lanes%n != 0 {
		return f.Cycle(f.Load(ir.At(p), 1, f.Part(f.Copy(ir.N(n)))), n)
	}
	copies, v := ir.At(f.Scratch(f.Lanes)), f.LoadLow(ir.At(p), n)
	for i := 0; i < f.Lanes; i += n {
		f.StoreLow(copies.Plus(i), v, n)
	}
	return f.Load(copies, 1, nil)
}

// narrowColumns is the width up to which colSums joins rows to fill vectors.
const narrowColumns = 12

func colSums(f *ir.Func) {
	a, length, width := f.Base("a"), f.Len("a"), f.Len("sums")
	if f.Lanes > 1 {
		f.If(width, "<=", ir.N(narrowColumns), func() {
			joined := f.Times(width, ir.N(f.Lanes))
			f.If(length, ">", f.Times(joined, ir.N(4)), func() {
				partial := f.Scratch(narrowColumns * f.Lanes)
				zero := f.Zeros(1)
				for i := range narrowColumns {
					f.Store(ir.At(partial).Plus(i*f.Lanes), zero, nil)
				}
				rest := addRows(f, f.Copy(partial), f.Copy(a), length, joined)
				f.Advance(a, f.Minus(length, rest))
				f.Set(length, rest)
				addRows(f, f.Base("sums"), partial, joined, width)
			})
		})
	}
	addRows(f, f.Base("sums"), a, length, width)
}

// addRows adds the whole rows among the length elements at a to sums, and
// gives the number of elements left over. It moves both pointers.
func addRows(f *ir.Func, sums, a ir.Ptr, length, width ir.Int) (rest ir.Int) {
	rest = f.Copy(length)
	sweep(f, f.Copy(width), 4, func(vectors int, part ir.Part) {
		row, totals := f.Copy(a), f.Zeros(vectors)
		f.Set(rest, length)
		add := func(into vec) {
			f.AddTo(into, f.Load(ir.At(row), vectors, part))
			f.Advance(row, width)
		}
		// Several rows at once hide the latency of adding.
		others := []vec{f.Zeros(vectors)}
		if vectors == 1 {
			others = append(others, f.Zeros(1), f.Zeros(1))
		}
		group := f.Times(width, ir.N(len(others)+1))
		f.While(rest, ">=", group, func() {
			add(totals)
			for _, other := range others {
				add(other)
			}
			f.Set(rest, f.Minus(rest, group))
		})
		f.While(rest, ">=", width, func() {
			add(totals)
			f.Set(rest, f.Minus(rest, width))
		})
		for _, other := range others {
			f.AddTo(totals, other)
		}
		f.Store(ir.At(sums), f.Add(totals, f.Load(ir.At(sums), vectors, part)), part)
		advance(f, vectors*f.Lanes, sums, a)
	})
	return rest
}
