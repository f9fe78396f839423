package simd

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNorms(t *testing.T) { everywhere(t, testNorms, testNorms) }

func testNorms[T Float](h *harness[T]) {
	for order := range 4 {
		join := func(sum *T, d T) {
			if size := max(d, -d); order == Greatest {
				*sum = max(*sum, size)
			} else {
				*sum += T(math.Pow(float64(size), float64(order)))
			}
		}
		for _, width := range append([]int{300, 1100}, widths...) {
			rows := 1 + h.rng.IntN(min(20, 3000/width))
			a, b := h.whole(2*rows*width), h.whole(2*rows*width)
			a[h.rng.IntN(len(a))] = T(math.NaN())
			byRow, byColumn, ofB, fromOne := fill(h.place(2*rows), 1), fill(h.place(2*width), 1), fill(h.place(2*rows), 1), h.place(2*rows)
			wantRows, wantColumns, wantB, wantFromOne := slices.Clone(byRow), slices.Clone(byColumn), slices.Clone(ofB), make([]T, 2*rows)
			row := h.whole(width)
			for k := range a {
				join(&wantRows[k/width], a[k]-b[k])
				join(&wantColumns[k/(rows*width)*width+k%width], a[k]-b[k])
				join(&wantB[k/width], b[k])
				join(&wantFromOne[k/width], a[k]-row[k%width])
			}
			h.RowNorms(byRow, a, b, width, order)
			h.equal(wantRows, byRow, "RowNorms", order, rows, width)
			h.ColNorms(byColumn, a, b, width, rows, 1000, order)
			h.equal(wantColumns, byColumn, "ColNorms", order, rows, width)
			h.RelativeNorms(fill(byRow, 1), ofB, a, b, width, order)
			h.equal(slices.Concat(wantRows, wantB), slices.Concat(byRow, ofB), "RelativeNorms", order, rows, width)
			if width >= PanelAlign {
				h.RowNorms(fill(fromOne, 0), a, row, width, order)
				h.equal(wantFromOne, fromOne, "RowNorms of one row", order, rows, width)
			}
			h.release()
		}
	}
}

func TestSlopes(t *testing.T) { everywhere(t, testSlopes, testSlopes) }

func testSlopes[T Float](h *harness[T]) {
	for order := range 4 {
		slope := func(d T) T {
			if d == 0 {
				return 0
			}
			return T(math.Copysign(math.Pow(float64(d), float64(max(order-1, 0))), float64(d)))
		}
		for _, width := range widths {
			for byRow, slopes := range map[bool]func(dst, a, b, factors, peaks []T, width int, order Order) float64{true: h.RowSlopes, false: h.ColSlopes} {
				n, groups := 3*width, map[bool]int{true: 3, false: width}[byRow]
				a, b, factors, peaks := h.whole(n), h.whole([]int{n, width}[h.rng.IntN(2)]), h.whole(groups), h.place(groups)
				got, want, atPeaks := h.place(n), make([]T, n), 0.0
				for k := range peaks {
					peaks[k] = T(1 + k%3)
				}
				for k := range a {
					d, group := a[k]-b[k%len(b)], map[bool]int{true: k / width, false: k % width}[byRow]
					if order != Greatest || max(d, -d) >= peaks[group] {
						want[k], atPeaks = slope(d)*factors[group], atPeaks+float64(1-min(order, 1))
					}
				}
				require.Equal(h, atPeaks, slopes(got, a, b, factors, peaks, width, order))
				h.equal(want, got, byRow, order, width)
			}
		}
		for _, n := range lengths[:len(lengths)*min(order, 1)] {
			a, b, weights, got, want, total := h.whole(n), h.whole(n), h.whole(n), h.place(n), make([]T, n), T(0)
			for k := range a {
				if weights[k] += T(n % 2 * 4); weights[k] < 0 {
					total = T(math.NaN())
				}
				want[k] = slope(a[k]-b[k]) * weights[k]
				total += want[k] * (a[k] - b[k])
			}
			h.same([]T{total}, []T{T(h.SumSlopes(got, a, b, weights, order))}, order, n)
			h.equal(want, got, "SumSlopes", order, n)
		}
	}
}

func TestSumAbove(t *testing.T) { everywhere(t, testSumAbove, testSumAbove) }

func testSumAbove[T Float](h *harness[T]) {
	for _, n := range widths {
		a := fill(h.place(n), 2)
		require.Equal(h, float64(2*n), h.SumAbove(a, []T{2}))
		a[h.rng.IntN(n)] = []T{1, T(math.NaN())}[n%2]
		require.True(h, math.IsNaN(h.SumAbove(a, []T{2})), n)
	}
}

func TestStencil(t *testing.T) { everywhere(t, testStencil, testStencil) }

func testStencil[T Float](h *harness[T]) {
	for _, width := range lengths {
		if width == 0 {
			continue
		}
		n, rank, inward, sides := 3*width, 1+h.rng.IntN(3), h.rng.IntN(width), 1+h.rng.IntN(2)
		values, shares, weights, neighbours := h.whole(n), h.whole([]int{0, width, n}[h.rng.IntN(2*sides-1)]), h.whole(1+rank), make([][]T, sides*rank)
		for k := range neighbours {
			neighbours[k] = h.whole(n)
		}
		terms, slopes, wantTerms, wantSlopes := h.place(n), h.place(n*h.rng.IntN(sides)), make([]T, n), make([]T, n)
		for i, v := range values {
			wantTerms[i], wantSlopes[i] = weights[0]*v*v, weights[0]*v
			for k, neighbour := range neighbours {
				d := v - neighbour[i]
				if inward > 0 && k == 0 && i%width == width-1 {
					d = v - values[i-inward]
				} else if inward > 0 && k == 1 && sides == 2 && i%width == 0 {
					d = v - values[i+inward]
				}
				wantTerms[i] += weights[1+k/sides] * d * d / T(sides)
				wantSlopes[i] += weights[1+k/sides] * d
			}
			if len(shares) > 0 {
				wantTerms[i] *= shares[i%len(shares)]
				wantSlopes[i] *= shares[i%len(shares)]
			}
		}
		h.Stencil(terms, slopes, values, shares, weights, neighbours, width, inward)
		h.equal(wantTerms, terms, n)
		h.equal(wantSlopes[:len(slopes)], slopes, n)
	}
}
