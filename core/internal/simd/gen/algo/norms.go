package algo

import (
	"math"

	"github.com/mercer-ml/mercer/core/internal/simd/gen/ir"
)

// norm emits the code for one simd.Order: a power from 1 to 3, or 0 for the maximum.
type norm struct {
	*ir.Func
	order int
	// magnitude masks the sign bit.
	magnitude vec
}

func newNorm(f *ir.Func, order int) norm { return norm{f, order, f.Pattern(1<<(f.Bits-1) - 1)} }

// byOrder emits a copy of an algorithm for each order.
func byOrder(build func(norm)) func(*ir.Func) {
	return func(f *ir.Func) {
		dispatch(f, f.Arg("order"), 0, 4, func(order int) { build(newNorm(f, order)) })
	}
}

// joined is a + b, or their maximum. That joins the bits of both orders, which keeps a NaN from either.
func (n norm) joined(a, b vec) vec {
	if n.order == 0 {
		return n.Or(n.AtLeast(a, b), n.AtLeast(b, a))
	}
	return n.Add(a, b)
}

// include joins the term of one vector of differences to sum.
func (n norm) include(sum, d vec) {
	switch size := n.And(d, n.magnitude); n.order {
	case 2:
		n.MulAddTo(sum, d, d)
	case 3:
		n.MulAddTo(sum, n.Mul(d, d), size)
	default:
		n.Assign(sum[0], n.joined(sum, size)[0])
	}
}

// difference is that of the ith vectors from a and b.
func (n norm) difference(a, b ir.Ptr, i int, part ir.Part) vec {
	return n.Sub(n.Load(ir.At(a).Plus(i*n.Lanes), 1, part), n.Load(ir.At(b).Plus(i*n.Lanes), 1, part))
}

// includeRun includes consecutive vectors, each in a sum of its own.
func (n norm) includeRun(sums vec, a, b ir.Ptr, part ir.Part) {
	for i := range sums {
		n.include(sums.One(i), n.difference(a, b, i, part))
	}
}

// joinLanes joins all lanes of v[i] to dst[i]. len(v) is a power of two.
func (n norm) joinLanes(dst ir.Ptr, v vec) {
	lanes := min(len(v), n.Lanes)
	for i := 0; i < len(v); i += lanes {
		totals, to := v[i:i+lanes], ir.At(dst).Plus(i)
		for run := n.Lanes; run > 1; run /= 2 {
			totals = n.joined(unzip(n.Unzip, totals))
		}
		n.StoreLow(to, n.joined(totals, n.LoadLow(to, lanes)), lanes)
	}
	advance(n.Func, len(v), dst)
}

func rowNorms(n norm) {
	dst, a, b, left, width := n.Base("sums"), n.Base("a"), n.Base("b"), n.Len("sums"), n.Arg("width")
	// Very short rows are read as one stream, with a row in each lane.
	for _, run := range denseWidths(n.Func, min(n.Lanes, byRegisters(n.Func, 8, 4))) {
		n.If(width, "==", ir.N(run), func() {
			n.Consume(left, n.Lanes, func() {
				var differences vec
				for i := range run {
					differences = append(differences, n.difference(a, b, i, nil)...)
				}
				sums := n.Load(ir.At(dst), 1, nil)
				for _, column := range columns(n.Func, differences) {
					n.include(sums, vec{column})
				}
				n.Store(ir.At(dst), sums, nil)
				advance(n.Func, run*n.Lanes, a, b)
				advance(n.Func, n.Lanes, dst)
			})
		})
	}
	// b goes back after each row, if it has only one.
	back := n.Copy(ir.N(0))
	n.If(n.Len("b"), "<", n.Len("a"), func() { n.Set(back, n.Minus(back, width)) })
	n.If(width, "<", ir.N(16*n.Lanes), func() {
		// A row's part of a vector comes first, so that it is read whole: masked loads are slow, and
		// do not set off prefetching. Rows shorter than a vector then need more rows behind them.
		head := n.Copy(ir.N(1))
		if n.Lanes > 1 {
			n.Advance(head, n.Masked(n.Plus(width, ir.N(-1)), n.Lanes-1))
		}
		part, rows := n.Part(head), min(max(n.Lanes, 4), 8)
		needed := n.Copy(ir.N(rows))
		n.If(width, "<", ir.N(n.Lanes), func() { advance(n.Func, n.Lanes, needed) })
		n.While(left, ">=", needed, func() {
			var sums vec
			for i := range rows {
				sums = append(sums, n.Zeros(1)...)
				n.include(sums.One(i), n.Keep(n.difference(a, b, 0, nil), part))
				at := n.Copy(head)
				n.While(at, "<", width, func() {
					n.include(sums.One(i), n.Sub(n.Load(addr{Base: a, Index: at}, 1, nil), n.Load(addr{Base: b, Index: at}, 1, nil)))
					advance(n.Func, n.Lanes, at)
				})
				n.Advance(a, width)
				n.Advance(b, width)
				n.Advance(b, back)
			}
			n.joinLanes(dst, sums)
			advance(n.Func, -rows, left)
		})
	})
	n.Consume(left, 1, func() {
		n.joinLanes(dst, n.longRow(a, b, n.Copy(width), 1))
		n.If(back, "<", ir.N(0), func() { n.Set(b, n.Base("b")) })
	})
}

// walk is sweep that moves the pointers itself, up to the very end.
func (n norm) walk(left ir.Int, block int, body func(vectors int, part ir.Part), pointers ...ir.Ptr) {
	sweep(n.Func, left, block, func(vectors int, part ir.Part) {
		body(vectors, part)
		for _, p := range pointers {
			if part == nil {
				advance(n.Func, vectors*n.Lanes, p)
			} else {
				n.Advance(p, left)
			}
		}
	})
}

// longRow sums a row in two levels, so that little rounding builds up. It moves a and b past the row.
// With two parts, the second total is that of b alone.
func (n norm) longRow(a, b ir.Ptr, left ir.Int, parts int) vec {
	totals := n.Zeros(parts)
	n.While(left, ">", ir.N(0), func() {
		length, sums := capped(n.Func, left, ir.N(64*n.Lanes)), n.Zeros(4*parts)
		n.Set(left, n.Minus(left, length))
		n.walk(length, 4, func(vectors int, part ir.Part) {
			for i := range vectors {
				ofB := n.Load(ir.At(b).Plus(i*n.Lanes), 1, part)
				if n.include(sums.One(i), n.Sub(n.Load(ir.At(a).Plus(i*n.Lanes), 1, part), ofB)); parts == 2 {
					n.include(sums.One(4+i), ofB)
				}
			}
		}, a, b)
		for k := range parts {
			pairs := n.joined(sums[4*k:][:2], sums[4*k+2:][:2])
			n.Assign(totals[k], n.joined(totals.One(k), n.joined(pairs[:1], pairs[1:]))[0])
		}
	})
	return totals
}

func relativeNorms(n norm) {
	dst, ofB, a, b := n.Base("sums"), n.Base("ofB"), n.Base("a"), n.Base("b")
	n.Consume(n.Len("sums"), 1, func() {
		totals := n.longRow(a, b, n.Arg("width"), 2)
		n.joinLanes(dst, totals[:1])
		n.joinLanes(ofB, totals[1:])
	})
}

func colNorms(n norm) {
	dst, a, b, left, width := n.Base("sums"), n.Base("a"), n.Base("b"), n.Len("sums"), n.Arg("width")
	skip := func(count ir.Int, a, b ir.Ptr) {
		n.Advance(a, count)
		n.Advance(b, count)
	}
	n.While(left, ">", ir.N(0), func() {
		// The processor cannot foresee this order, so what follows is fetched meanwhile, in the order of memory.
		const line = 64
		nextA, nextB := n.Plus(a, n.Arg("ahead")), n.Plus(b, n.Arg("ahead"))
		n.walk(n.Copy(width), 4, func(vectors int, part ir.Part) {
			sums, rowOfA, rowOfB := n.Load(ir.At(dst), vectors, part), n.Copy(a), n.Copy(b)
			n.Consume(n.Arg("rows"), 1, func() {
				for offset := 0; offset < vectors*n.VectorBytes; offset += line {
					n.Prefetch(ir.At(nextA).Plus(offset * 8 / n.Bits))
					n.Prefetch(ir.At(nextB).Plus(offset * 8 / n.Bits))
				}
				advance(n.Func, vectors*n.Lanes, nextA, nextB)
				n.includeRun(sums, rowOfA, rowOfB, part)
				skip(width, rowOfA, rowOfB)
			})
			n.Store(ir.At(dst), sums, part)
		}, dst, a, b)
		skip(n.Times(n.Plus(n.Arg("rows"), ir.N(-1)), width), a, b)
		n.Set(left, n.Minus(left, width))
	})
}

// sumSlopes takes terms and slopes in one loop.
func sumSlopes(f *ir.Func) {
	totals, least := f.Zeros(4), f.Zeros(1)
	weights, step := openOperand(f, "weights")
	dispatch(f, f.Arg("order"), 1, 4, func(order int) {
		n, dst, a, b := newNorm(f, order), f.Base("dst"), f.Base("a"), f.Base("b")
		sweep(f, f.Len("dst"), f.Chains, func(vectors int, part ir.Part) {
			for i := range vectors {
				d, weight := n.difference(a, b, i, part), f.Load(ir.At(weights).Plus(i*f.Lanes), 1, part)
				slope := product(f, n.slope(d), weight)
				f.MulAddTo(totals.One(i), slope, d)
				f.Assign(least[0], f.AtMost(weight, least)[0])
				f.Store(ir.At(dst).Plus(i*f.Lanes), slope, part)
			}
			if advance(f, vectors*f.Lanes, dst, a, b); vectors == f.Chains {
				f.Advance(weights, step)
			} else {
				advance(f, f.Lanes, weights)
			}
		})
	})
	// This root is 0, or NaN.
	f.AddTo(totals.One(0), f.Sqrt(least))
	f.ReturnTotal(totals)
}

// slopes has factors and peaks for each row, or else for each column.
func slopes(byRow bool) func(*ir.Func) {
	return func(f *ir.Func) {
		atPeak, times := f.Zeros(2), multiplier(f)
		byOrder(func(n norm) {
			dst, a, b, left, width := f.Base("dst"), f.Base("a"), f.Base("b"), f.Len("dst"), f.Arg("width")
			factors, peaks, zero, one := f.Base("factors"), f.Base("peaks"), f.Const(0), f.Const(1)
			f.While(left, ">", ir.N(0), func() {
				moving := []ir.Ptr{dst, a, b, factors, peaks}
				var factor, peak vec
				if byRow {
					factor, peak, moving = f.Broadcast(ir.At(factors)), f.Broadcast(ir.At(peaks)), moving[:3]
					advance(f, 1, factors, peaks)
				} else {
					f.Set(factors, f.Base("factors"))
					f.Set(peaks, f.Base("peaks"))
				}
				n.walk(f.Copy(width), f.Chains, func(vectors int, part ir.Part) {
					for i := range vectors {
						if !byRow {
							factor, peak = f.Load(ir.At(factors).Plus(i*f.Lanes), 1, part), f.Load(ir.At(peaks).Plus(i*f.Lanes), 1, part)
						}
						d := n.difference(a, b, i, part)
						slope := times(n.slope(d), factor)
						if n.order == 0 {
							below := f.Less(f.And(d, n.magnitude), peak)
							f.AddTo(atPeak.One(i), f.Keep(f.Select(below, zero, one), part))
							slope = f.Select(below, zero, f.Xor(factor, f.Xor(d, f.And(d, n.magnitude))))
						}
						f.Store(ir.At(dst).Plus(i*f.Lanes), slope, part)
					}
				}, moving...)
				f.If(f.Len("b"), "<", f.Len("dst"), func() { f.Set(b, f.Base("b")) })
				f.Set(left, f.Minus(left, width))
			})
		})(f)
		f.ReturnTotal(atPeak)
	}
}

func sumAbove(f *ir.Func) {
	a, bound, sums := f.Base("a"), f.Broadcast(ir.At(f.Base("bound"))), f.Zeros(f.Chains)
	least := f.Add(sums, bound)
	sweep(f, f.Len("a"), len(sums), func(vectors int, part ir.Part) {
		for i := range vectors {
			v := f.Load(ir.At(a).Plus(i*f.Lanes), 1, part)
			if f.AddTo(sums.One(i), v); part != nil {
				v = f.Add(v, f.Sub(bound, f.Keep(bound, part)))
			}
			f.Assign(least[i], f.AtMost(v, least.One(i))[0])
		}
		advance(f, vectors*f.Lanes, a)
	})
	f.ReturnTotal(f.Select(f.Less(least, bound), f.Const(math.NaN()), sums))
}

func (n norm) slope(d vec) vec {
	switch n.order {
	case 2:
		return d
	case 3:
		return n.Mul(d, n.And(d, n.magnitude))
	}
	return sign(n.Func, d)
}

func stencil(f *ir.Func) {
	ifEmpty := func(name string, build func(empty bool)) {
		f.IfElse(f.Len(name), "==", ir.N(0), func() { build(true) }, func() { build(false) })
	}
	dispatch(f, f.Plus(f.Len("weights"), ir.N(-1)), 1, 4, func(axes int) {
		f.IfElse(f.Len("neighbours"), "==", ir.N(axes), func() { stencilRows(f, axes, 1, false, false) }, func() {
			ifEmpty("slopes", func(noSlopes bool) {
				ifEmpty("shares", func(noShares bool) { stencilRows(f, axes, 2, !noSlopes, !noShares) })
			})
		})
	})
}

func stencilRows(f *ir.Func, axes, sides int, withSlopes, shared bool) {
	// Counting up to 0 spares a register.
	at := f.Times(f.Len("terms"), ir.N(-1))
	end := func(p ir.Ptr) ir.Ptr { return f.Plus(p, f.Len("terms")) }
	values, terms, slopes, shares := end(f.Base("values")), end(f.Base("terms")), end(f.Base("slopes")), end(f.Base("shares"))
	var weights vec
	for k := range 1 + axes {
		weights = append(weights, f.Broadcast(ir.At(f.Base("weights")).Plus(k))...)
	}
	var neighbours []ir.Ptr
	for k := range sides * axes {
		neighbours = append(neighbours, end(f.BaseOf(f.Base("neighbours"), f.Copy(ir.N(k)))))
	}
	bySide := f.Mul(weights, f.Const(1/float64(sides)))
	f.While(at, "<", ir.N(0), func() {
		left := f.Arg("width")
		sweep(f, left, 1, func(_ int, part ir.Part) {
			load := func(p ir.Ptr) vec { return f.Load(addr{Base: p, Index: at}, 1, part) }
			value, near := load(values), vec{}
			for _, neighbour := range neighbours[:sides] {
				near = append(near, load(neighbour)...)
			}
			// replace takes a neighbour's nth lane from elsewhere. Lanes are numbered in the last bits of 1.
			replace := func(k int, n vec, from addr) {
				isNth := f.Equal(f.Counting(int(f.BitsOf(1))+1, 1), f.AddBits(n, f.Const(1)))
				f.Assign(near[k], f.Select(isNth, f.Broadcast(from), near.One(k))[0])
			}
			f.If(left, "<", ir.N(f.Lanes+1), func() {
				f.If(f.Arg("inward"), ">", ir.N(0), func() {
					from := f.Times(f.Arg("inward"), ir.N(-1))
					f.Advance(from, at)
					f.Advance(from, left)
					replace(0, f.Splat(left), addr{Base: values, Index: from}.Plus(-1))
				})
			})
			if sides == 2 {
				f.If(left, "==", f.Arg("width"), func() {
					f.If(f.Arg("inward"), ">", ir.N(0), func() {
						replace(1, f.Pattern(1), addr{Base: values, Index: f.Plus(f.Arg("inward"), at)})
					})
				})
			}
			slope := f.Mul(value, weights.One(0))
			term := f.Mul(slope, value)
			for axis := range axes {
				for k := 0; axis > 0 && k < sides; k++ {
					near[k] = load(neighbours[sides*axis+k])[0]
				}
				d := f.Sub(value, near.One(0))
				squares := f.Mul(d, d)
				if sides == 2 {
					other := f.Sub(value, near.One(1))
					squares, d = f.MulAdd(other, other, squares), f.Add(d, other)
				}
				term, slope = f.MulAdd(squares, bySide.One(1+axis), term), f.MulAdd(d, weights.One(1+axis), slope)
			}
			if shared {
				share := load(shares)
				term, slope = f.Mul(term, share), f.Mul(slope, share)
			}
			if f.Store(addr{Base: terms, Index: at}, term, part); withSlopes {
				f.Store(addr{Base: slopes, Index: at}, slope, part)
			}
			if part == nil {
				advance(f, f.Lanes, at)
			} else {
				f.Advance(at, left)
			}
		})
		if shared {
			f.If(f.Len("shares"), "==", f.Arg("width"), func() { f.Advance(shares, f.Times(f.Arg("width"), ir.N(-1))) })
		}
	})
}
