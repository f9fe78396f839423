package simd

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

// BenchmarkOps reports ns per element, or per pair for the pair primitives.
func BenchmarkOps(b *testing.B) {
	for _, set := range available() {
		b.Run(set.name+"/32", func(b *testing.B) { benchmarkOps(b, set.ops32) })
		b.Run(set.name+"/64", func(b *testing.B) { benchmarkOps(b, set.ops64) })
	}
}

// aligned gives numbers in (0, 1) from the start of a cache line.
func aligned[T Float](n int) []T {
	s := Aligned[T](nil, n)
	for i := range s {
		s[i] = T(0.01 + 0.98*rand.Float64())
	}
	return s
}

func benchmarkOps[T Float](b *testing.B, o *Ops[T]) {
	measure := func(name string, elements int, run func()) {
		b.Run(name, func(b *testing.B) {
			for range b.N {
				run()
			}
			b.ReportMetric(b.Elapsed().Seconds()*1e9/float64(b.N)/float64(elements), "ns/element")
		})
	}
	const n = 1024
	dst, x, y := aligned[T](n), aligned[T](n), aligned[T](n)
	in := [][]T{x, y[:1], y, x}
	for _, op := range lanewiseOps(o) {
		measure(op.name, n, func() { op.run(dst, in) })
	}
	rate := []T{-0.5}
	measure("Decay", n, func() { o.Decay(dst, x, rate, y[:1]) })
	measure("Log1pPositive", n, func() { o.Log1pPositive(dst, x) })
	measure("RootDecay", n, func() { o.RootDecay(dst, x, y[:4]) })
	for _, steps := range []int{2, 8, 24} {
		code := []int{StepLoad, 0}
		for range steps {
			code = append(code, [][]int{{StepMul, 1}, {StepMulAdd, 2, 1}, {StepSubFrom, 0}, {StepAdd, 2}}[rand.IntN(4)]...)
		}
		code = append(code, StepEnd)
		measure(fmt.Sprint("Chain/", steps), n*steps, func() { o.Chain(dst, 0, code, in) })
	}
	measure("MulShort", 64, func() { o.Mul(dst[:64], x[:64], y[:1]) })
	measure("ExpShort", 256, func() { o.Exp(dst[:256], x[:256]) })
	underflow := aligned[T](n)
	o.Mul(underflow, underflow, []T{byPrecision[T, T](-200, -1400)})
	measure("ExpUnderflow", n, func() { o.Exp(dst, underflow) })
	measure("Uniform", n, func() { o.Uniform(dst, 1, 2, 64) })
	measure("Sum", n, func() { o.Sum(x) })
	measure("Dot", n, func() { o.Dot(x, y) })

	for _, width := range []int{1, 2, 3, 8, 256} {
		rows, w := n/width, aligned[T](width)
		size, suffix := rows*width, fmt.Sprint("/", width)
		measure("RowSums"+suffix, size, func() { o.RowSums(dst[:rows], x, width) })
		measure("RowSqDist"+suffix, size, func() { o.RowSqDist(dst[:rows], x, y, w, width) })
		measure("ColSums"+suffix, size, func() { o.ColSums(dst[:width], x[:size]) })
		measure("Pack"+suffix, size, func() { o.Transpose(dst, rows, x, width, rows, width) })
		measure("Unpack"+suffix, size, func() { o.Transpose(dst, width, x, rows, width, rows) })
	}
	block, large := aligned[T](128*256), aligned[T](256*4000)
	measure("Mirror", len(block), func() { o.Transpose(large, 4000, block, 256, 128, 256) })

	for _, s := range [][3]int{{30, 30, 2}, {1, 1024, 3}, {12, 256, 1}, {12, 256, 3}, {12, 256, 8}, {12, 256, 16}, {12, 128, 256}, {12, 256, 256}, {12, 272, 256}} {
		p := newPairs(s[0], s[1], s[2], aligned[T])
		g, w, sums := aligned[T](p.Rows*p.Cols), aligned[T](p.Width), aligned[T](max(len(p.X), len(p.Y)))
		suffix := fmt.Sprintf("/%dx%dx%d", p.Rows, p.Cols, p.Width)
		measure("RowDot"+suffix, len(g), func() { o.RowDot(sums, g, p) })
		measure("ColDot"+suffix, len(g), func() { o.ColDot(sums, g, p) })
		measure("RowDiff"+suffix, len(g), func() { o.RowDiff(sums, g, p) })
		measure("ColDiff"+suffix, len(g), func() { o.ColDiff(sums, g, p) })
		measure("SqDiff"+suffix, len(g), func() { o.SqDiff(sums, g, p) })
		measure("PairDot"+suffix, len(g), func() { o.PairDot(g, p) })
		measure("PairSqDist"+suffix, len(g), func() { o.PairSqDist(g, p, nil, nil, p.Width) })
		measure("PairSqDistWeighted"+suffix, len(g), func() { o.PairSqDist(g, p, w, nil, p.Width) })
	}
}
