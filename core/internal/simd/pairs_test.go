package simd

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// newPairs draws points, and pads the panel with NaN.
func newPairs[T Float](rows, cols, width int, draw func(n int) []T) *Pairs[T] {
	stride := (cols + PanelAlign - 1) / PanelAlign * PanelAlign
	p := &Pairs[T]{X: draw(rows * width), Y: draw(width * stride), Rows: rows, Cols: cols, Width: width, Stride: stride}
	spoilPadding(p, p.Y)
	return p
}

func spoilPadding[T Float](p *Pairs[T], panel []T) {
	for c := range p.Width {
		fill(panel[c*p.Stride+p.Cols:(c+1)*p.Stride], T(math.NaN()))
	}
}

func TestPairs(t *testing.T) { everywhere(t, testPairs, testPairs) }

func testPairs[T Float](h *harness[T]) {
	for _, rows := range []int{0, 1, 2, 5, 9, 13} {
		for _, cols := range []int{0, 1, 3, 8, 16, 30, 64, 85} {
			for _, width := range []int{1, 2, 3, 4, 7, 11} {
				p := newPairs(rows, cols, width, h.whole)
				if rows == 5 {
					p.X[width] = T(math.Inf(1))
				}
				checkPairs(h, p)
				h.release()
			}
		}
	}
}

func checkPairs[T Float](h *harness[T], p *Pairs[T]) {
	g, w := h.whole(p.Rows*p.Cols), h.whole(p.Width)
	// layout is the length of a result, and where a term goes in it.
	type layout struct {
		size  int
		index func(i, j, c int) int
	}
	tile := layout{len(g), func(i, j, _ int) int { return i*p.Cols + j }}
	points := layout{len(p.X), func(i, _, c int) int { return i*p.Width + c }}
	panel := layout{len(p.Y), func(_, j, c int) int { return c*p.Stride + j }}
	coordinates := layout{p.Width, func(_, _, c int) int { return c }}
	added, noX, noY := tile, *p, *p
	noX.X, noY.Y = nil, nil

	for _, test := range []struct {
		name string
		into *layout
		run  func(out []T)
		term func(g, x, y, w T) T
	}{
		{"PairSqDist", &tile, func(out []T) { h.PairSqDist(out, p, nil, nil, p.Width) }, func(_, x, y, _ T) T { return (x - y) * (x - y) }},
		{"weighted PairSqDist", &tile, func(out []T) { h.PairSqDist(out, p, w, nil, p.Width) }, func(_, x, y, w T) T { return (x - y) * (x - y) * w * w }},
		{"PairDot", &tile, func(out []T) { h.PairDot(out, p) }, func(_, x, y, _ T) T { return x * y }},
		{"PairDotAdd", &added, func(out []T) { h.PairDotAdd(out, p, w[:1], p.Cols, p.Width) }, func(_, x, y, _ T) T { return w[0] * x * y }},
		{"RowDot", &points, func(out []T) { h.RowDot(out, g, &noX) }, func(g, _, y, _ T) T { return g * y }},
		{"ColDot", &panel, func(out []T) { h.ColDot(out, g, &noY) }, func(g, x, _, _ T) T { return g * x }},
		{"RowDiff", &points, func(out []T) { h.RowDiff(out, g, p) }, func(g, x, y, _ T) T { return g * (x - y) }},
		{"ColDiff", &panel, func(out []T) { h.ColDiff(out, g, p) }, func(g, x, y, _ T) T { return g * (x - y) }},
		{"SqDiff", &coordinates, func(out []T) { h.SqDiff(out, g, p) }, func(g, x, y, _ T) T { return g * (x - y) * (x - y) }},
	} {
		got := h.whole(test.into.size)
		want := slices.Clone(got)
		if test.into == &tile {
			clear(want)
		}
		for k := range g {
			i, j := k/p.Cols, k%p.Cols
			for c := range p.Width {
				want[test.into.index(i, j, c)] += test.term(g[k], p.X[i*p.Width+c], p.Y[c*p.Stride+j], w[c])
			}
		}
		test.run(got)
		if test.into == &panel {
			spoilPadding(p, want)
			spoilPadding(p, got)
		}
		h.equal(want, got, test.name, p.Rows, p.Cols, p.Width)
	}
}

func TestPairBitsIgnorePlace(t *testing.T) {
	everywhere(t, testPairBitsIgnorePlace, testPairBitsIgnorePlace)
}

// Swapping the two points must not matter either, or k(x) is not symmetric.
func testPairBitsIgnorePlace[T Float](h *harness[T]) {
	p, w := newPairs(13, 85, 9, h.normal), h.normal(9)
	swapped := newPairs(p.Cols, p.Rows, p.Width, h.place)
	h.Transpose(swapped.X, p.Width, p.Y, p.Stride, p.Width, p.Cols)
	h.Transpose(swapped.Y, swapped.Stride, p.X, p.Width, p.Rows, p.Width)
	for name, run := range map[string]func(dst []T, p *Pairs[T]){
		"PairDot":             h.PairDot,
		"PairSqDist":          func(dst []T, p *Pairs[T]) { h.PairSqDist(dst, p, nil, nil, p.Width) },
		"weighted PairSqDist": func(dst []T, p *Pairs[T]) { h.PairSqDist(dst, p, w, nil, p.Width) },
	} {
		n := p.Rows * p.Cols
		want, mirror, got := h.place(n), h.place(n), h.place(n)
		run(want, p)
		run(mirror, swapped)
		h.Transpose(got, p.Cols, mirror, p.Rows, p.Cols, p.Rows)
		h.same(want, got, name)
	}
}

func TestLeastDistances(t *testing.T) { everywhere(t, testLeastDistances, testLeastDistances) }

func testLeastDistances[T Float](h *harness[T]) {
	for _, rows := range []int{1, 5, 13} {
		for _, cols := range []int{1, 8, 30, 85} {
			p, bounds := newPairs(rows, cols, 3, h.whole), h.whole(cols)
			tile, kept, found := h.place(rows*cols), fill(h.place(p.Stride), 1000)[:cols], h.place(cols)
			h.PairSqDist(tile, p, nil, kept, p.Width)
			bounds[0] = T(math.NaN())
			want, count := slices.Clone(tile[:cols]), 0
			for k, distance := range tile {
				want[k%cols] = min(want[k%cols], distance)
			}
			for j, bound := range bounds {
				if !(want[j] > bound) {
					count++
				}
			}
			require.EqualValues(h, count, h.ColMinima(found, tile, bounds))
			h.equal(want, kept, rows, cols)
			h.equal(want, found, rows, cols)
			h.release()
		}
	}
}

func TestStandardise(t *testing.T) { everywhere(t, testStandardise, testStandardise) }

func testStandardise[T Float](h *harness[T]) {
	for _, rows := range []int{1, 4, 7} {
		for _, width := range []int{1, 8, 19, 32} {
			const stride = 2 * PanelAlign
			src, w, offsets := h.whole((rows-1)*(width+3)+width), h.whole(width), h.whole(width)
			dst, norms, wantNorms := h.place(rows*stride), h.place(rows), make([]T, rows)
			h.Standardise(norms, dst, src, w, offsets, stride, width+3)
			for i := range rows {
				want := make([]T, width)
				for c := range want {
					want[c] = src[i*(width+3)+c]*w[c] + offsets[c]
					wantNorms[i] += want[c] * want[c]
				}
				h.equal(want, dst[i*stride:][:width], rows, width)
			}
			h.equal(wantNorms, norms, rows, width)
			h.release()
		}
	}
}

func TestSubstitute(t *testing.T) { everywhere(t, testSubstitute, testSubstitute) }

func testSubstitute[T Float](h *harness[T]) {
	for _, cols := range []int{1, 5, 32, 70} {
		for _, direction := range []int{1, -1} {
			// The other triangle stays NaN, and a diagonal of twos keeps the arithmetic exact.
			const rows, stride = 6, 9
			x, y, entries, want := h.place(rows*stride), h.place(rows*cols), h.whole(rows*rows), h.whole(rows*cols)
			clear(y)
			for i := range rows {
				entries[i*rows+i] = 2
				for k := range rows {
					if (i-k)*direction < 0 {
						continue
					}
					x[i*stride+k] = entries[i*rows+k]
					for j := range cols {
						y[i*cols+j] += x[i*stride+k] * want[k*cols+j]
					}
				}
			}
			h.Substitute(&Pairs[T]{X: x, Y: y, Rows: rows, Cols: cols, Stride: cols}, stride, direction)
			h.equal(want, y, cols, direction)
			h.release()
		}
	}
}
