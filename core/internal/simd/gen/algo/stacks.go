package algo

import "github.com/mercer-ml/mercer/core/internal/simd/gen/ir"

// stackDepth is simd.StackDepth: the distance between entries of one matrix.
const stackDepth = 16

// eachGroup goes through a stack a few vectors of matrices at a time. body gets a
// function for the first entry of each argument.
func eachGroup(f *ir.Func, body func(vectors int, first func(name string) ir.Ptr)) {
	vectors := min(stackDepth/f.Lanes, 4)
	lane := f.Copy(ir.N(0))
	f.While(lane, "<", ir.N(stackDepth), func() {
		body(vectors, func(name string) ir.Ptr { return f.Plus(f.Base(name), lane) })
		advance(f, vectors*f.Lanes, lane)
	})
}

// upTo runs body for i = 0, …, n − 1.
func upTo(f *ir.Func, n ir.Int, body func(i ir.Int)) {
	i := f.Copy(ir.N(0))
	f.While(i, "<", n, func() {
		body(i)
		advance(f, 1, i)
	})
}

// lessDot returns a[n] − Σ a[k]·b[k] over k < n, and moves both pointers on by n entries.
func lessDot(f *ir.Func, vectors int, a, b ir.Ptr, n ir.Int) vec {
	sum := f.Zeros(vectors)
	f.Consume(f.Copy(n), 1, func() {
		f.MulAddTo(sum, f.Load(ir.At(a), vectors, nil), f.Load(ir.At(b), vectors, nil))
		advance(f, stackDepth, a, b)
	})
	return f.Sub(f.Load(ir.At(a), vectors, nil), sum)
}

// substitute replaces the n entries at b by L⁻¹·b. It uses up the pointer to L.
func substitute(f *ir.Func, vectors int, b, factor ir.Ptr, n ir.Int) {
	upTo(f, n, func(j ir.Int) {
		entry := f.Copy(b)
		rest := lessDot(f, vectors, entry, factor, j)
		f.Store(ir.At(entry), f.Mul(rest, f.Load(ir.At(factor), vectors, nil)), nil)
		advance(f, stackDepth, factor)
	})
}

func stackCholesky(f *ir.Func) {
	eachGroup(f, func(vectors int, first func(string) ir.Ptr) {
		row := first("a")
		upTo(f, f.Arg("size"), func(i ir.Int) {
			substitute(f, vectors, row, first("a"), i)
			pivot := lessDot(f, vectors, row, f.Copy(row), i)
			f.Store(ir.At(row), f.Div(f.Const(1), f.Sqrt(pivot)), nil)
			advance(f, stackDepth, row)
		})
	})
}

func stackForward(f *ir.Func) {
	eachGroup(f, func(vectors int, first func(string) ir.Ptr) {
		substitute(f, vectors, first("b"), first("factor"), f.Arg("size"))
	})
}

// stackBackward walks the factor from its last entry to its first.
func stackBackward(f *ir.Func) {
	eachGroup(f, func(vectors int, first func(string) ir.Ptr) {
		left, last, factor := f.Arg("size"), first("b"), first("factor")
		upTo(f, left, func(i ir.Int) {
			f.Advance(factor, f.Times(f.Plus(i, ir.N(1)), f.Copy(ir.N(stackDepth))))
			advance(f, stackDepth, last)
		})
		f.Consume(left, 1, func() {
			advance(f, -stackDepth, last, factor)
			solved := f.Mul(f.Load(ir.At(last), vectors, nil), f.Load(ir.At(factor), vectors, nil))
			f.Store(ir.At(last), solved, nil)
			entry := f.Copy(last)
			f.Consume(f.Plus(left, ir.N(-1)), 1, func() {
				advance(f, -stackDepth, entry, factor)
				f.Store(ir.At(entry), f.FMS(f.Load(ir.At(factor), vectors, nil), solved, f.Load(ir.At(entry), vectors, nil)), nil)
			})
		})
	})
}

func stackRankTwo(f *ir.Func) {
	eachGroup(f, func(vectors int, first func(string) ir.Ptr) {
		dst, u, v := first("dst"), first("u"), first("v")
		upTo(f, f.Arg("size"), func(i ir.Int) {
			ui, vi := f.Load(ir.At(u), vectors, nil), f.Load(ir.At(v), vectors, nil)
			uj, vj := first("u"), first("v")
			f.Consume(f.Copy(i), 1, func() {
				for k := range vectors {
					load := func(p ir.Ptr) vec { return f.Load(ir.At(p).Plus(k*f.Lanes), 1, nil) }
					f.Store(ir.At(dst).Plus(k*f.Lanes), f.MulAdd(ui.One(k), load(vj), f.Mul(vi.One(k), load(uj))), nil)
				}
				advance(f, stackDepth, dst, uj, vj)
			})
			f.Store(ir.At(dst), f.Mul(ui, vi), nil)
			advance(f, stackDepth, dst, u, v)
		})
	})
}
