package algo

import "github.com/mercer-ml/mercer/core/internal/simd/gen/ir"

// factor is what a contraction multiplies g_ij by.
type factor int

const (
	// coordinate is that of the point which is summed over.
	coordinate factor = iota
	difference
	// squaredDifference is summed over the rows as well as the columns.
	squaredDifference
)

func contraction(name string, loop func(*ir.Func, factor), by factor) Primitive {
	return Primitive{name, params("sums g []T", "p *Pairs[T]"), 1, func(f *ir.Func) { loop(f, by) }}
}

// overColumns sums over j, for blocks of rows by coordinates.
func overColumns(f *ir.Func, by factor) {
	heights, depths := []int{4, 2, 1}, byRegisters(f, []int{4, 2, 1}, []int{2, 1})
	if by != coordinate {
		heights = byRegisters(f, []int{3, 2, 1}, []int{2, 1})
	}
	i := f.Copy(ir.N(0))
	blocks(f, f.Arg("p.Rows"), heights, func(rows int) {
		c := f.Copy(ir.N(0))
		blocks(f, f.Arg("p.Width"), depths, func(depth int) {
			corner := func(name string) rowCursor {
				width := f.Arg("p.Width")
				return newRowCursor(f, f.Plus(f.Plus(f.Base(name), c), f.Times(i, width)), width, rows)
			}
			var xs vec
			if by != coordinate {
				x := corner("p.X")
				for k := range rows * depth {
					xs = append(xs, f.Broadcast(x.row(k/depth).Plus(k%depth))...)
				}
			}
			sums := sumAlongRows(f, by, xs, i, c, rows, depth)
			if by == squaredDifference {
				for r := 1; r < rows; r++ {
					f.AddTo(sums[:depth], sums[r*depth:(r+1)*depth])
				}
				storeTotals(f, addr{Base: f.Base("sums"), Index: c}, sums[:depth], true)
			} else {
				out := corner("sums")
				for r := range rows {
					storeTotals(f, out.row(r), sums[r*depth:(r+1)*depth], true)
				}
			}
			advance(f, depth, c)
		})
		advance(f, rows, i)
	})
}

// sumAlongRows gives vectors of partial sums for the block at row i and
// coordinate c, row by row. xs holds the block's x in the same order.
func sumAlongRows(f *ir.Func, by factor, xs vec, i, c ir.Int, rows, depth int) vec {
	cols, stride := f.Arg("p.Cols"), f.Arg("p.Stride")
	g := newRowCursor(f, f.Plus(f.Base("g"), f.Times(i, cols)), cols, rows)
	y := newRowCursor(f, f.Plus(f.Base("p.Y"), f.Times(c, stride)), stride, depth)
	sums := f.Zeros(rows * depth)
	sweep(f, f.Copy(cols), 1, func(_ int, part ir.Part) {
		var ys vec
		for k := range depth {
			ys = append(ys, f.Load(y.row(k), 1, nil)...)
		}
		if by == coordinate {
			ys = f.Keep(ys, part)
		}
		for r := range rows {
			weight := f.Load(g.row(r), 1, part)
			for k := range depth {
				t := ys.One(k)
				if by != coordinate {
					t = f.Keep(f.Sub(xs.One(r*depth+k), t), part)
				}
				if by == squaredDifference {
					f.MulAddTo(sums.One(r*depth+k), f.Mul(weight, t), t)
				} else {
					f.MulAddTo(sums.One(r*depth+k), weight, t)
				}
			}
		}
		g.advance(f, f.Lanes)
		y.advance(f, f.Lanes)
	})
	return sums
}

// overRows sums over i, for blocks of coordinates by vectors of columns.
func overRows(f *ir.Func, by factor) {
	depths, block := []int{4, 2, 1}, byRegisters(f, 4, 2)
	if by == difference {
		depths = byRegisters(f, []int{3, 2, 1}, []int{2, 1})
	}
	c := f.Copy(ir.N(0))
	blocks(f, f.Arg("p.Width"), depths, func(depth int) {
		j := f.Copy(ir.N(0))
		sweep(f, f.Arg("p.Cols"), block, func(vectors int, part ir.Part) {
			panel := func(name string) rowCursor {
				stride := f.Arg("p.Stride")
				return newRowCursor(f, f.Plus(f.Plus(f.Base(name), j), f.Times(c, stride)), stride, depth)
			}
			load := func(from rowCursor) (v vec) {
				for k := range depth {
					v = append(v, f.Load(from.row(k), vectors, nil)...)
				}
				return v
			}
			var ys vec
			if by == difference {
				ys = load(panel("p.Y"))
			}
			out := panel("sums")
			sums := load(out)
			x, g := f.Plus(f.Base("p.X"), c), f.Plus(f.Base("g"), j)
			width, cols := f.Arg("p.Width"), f.Arg("p.Cols")
			f.Consume(f.Arg("p.Rows"), 1, func() {
				weights := f.Load(ir.At(g), vectors, part)
				for k := range depth {
					xk := f.Broadcast(ir.At(x).Plus(k))
					for v := range vectors {
						t := xk
						if by == difference {
							t = f.Sub(xk, ys.One(k*vectors+v))
						}
						f.MulAddTo(sums.One(k*vectors+v), weights.One(v), t)
					}
				}
				f.Advance(x, width)
				f.Advance(g, cols)
			})
			for k := range depth {
				f.Store(out.row(k), sums[k*vectors:(k+1)*vectors], nil)
			}
			advance(f, vectors*f.Lanes, j)
		})
		advance(f, depth, c)
	})
}
