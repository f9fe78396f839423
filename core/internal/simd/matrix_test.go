package simd

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

var widths = []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 15, 16, 17, 33, 100}

func TestSumAndDot(t *testing.T) { everywhere(t, testSumAndDot, testSumAndDot) }

func testSumAndDot[T Float](h *harness[T]) {
	for _, n := range lengths {
		a, b := h.whole(n), h.whole(n)
		var sum, dot T
		for i := range a {
			sum, dot = sum+a[i], dot+a[i]*b[i]
		}
		require.Equal(h, float64(sum), h.Sum(a), n)
		require.Equal(h, float64(dot), h.Dot(a, b), n)
	}
	require.Equal(h, float64(1<<30+1), h.Sum([]T{1 << 30, 1, 0, 0}), "partial sums join in float64")
}

func TestRowsAndColumns(t *testing.T) { everywhere(t, testRowsAndColumns, testRowsAndColumns) }

func testRowsAndColumns[T Float](h *harness[T]) {
	for _, width := range append([]int{0}, widths...) {
		for _, rows := range []int{0, 1, 3, 4, 9, 16, 37, 150} {
			a, b, w, columns := h.whole(rows*width), h.whole(rows*width), h.whole(width), h.whole(width)
			sums, plain, weighted, wantColumns := make([]T, rows), make([]T, rows), make([]T, rows), slices.Clone(columns)
			sizes := make([]T, rows)
			for k := range a {
				i, c, d := k/width, k%width, a[k]-b[k]
				sums[i] += a[k]
				sizes[i] += max(a[k], -a[k])
				plain[i] += d * d
				weighted[i] += d * d * w[c] * w[c]
				wantColumns[c] += a[k]
			}
			got := h.place(rows)
			h.RowSums(got, a, width)
			h.equal(sums, got, "RowSums", rows, width)
			h.RowAbsSums(got, a, width)
			h.equal(sizes, got, "RowAbsSums", rows, width)
			h.RowSqDist(got, a, b, nil, width)
			h.same(plain, got, "RowSqDist", rows, width)
			h.RowSqDist(got, a, b, w, width)
			h.same(weighted, got, "weighted RowSqDist", rows, width)
			h.ColSums(columns, a)
			h.equal(wantColumns, columns, "ColSums", rows, width)
			h.release()
		}
	}
}

func TestRowBitsIgnorePlace(t *testing.T) {
	everywhere(t, testRowBitsIgnorePlace, testRowBitsIgnorePlace)
}

func testRowBitsIgnorePlace[T Float](h *harness[T]) {
	const rows = 23
	for _, width := range widths {
		a, b, w := h.normal(rows*width), h.normal(rows*width), h.normal(width)
		together, alone := h.place(2*rows), h.place(2*rows)
		h.RowSums(together[:rows], a, width)
		h.RowSqDist(together[rows:], a, b, w, width)
		for i := range rows {
			h.RowSums(alone[i:][:1], a[i*width:], width)
			h.RowSqDist(alone[rows+i:][:1], a[i*width:], b[i*width:], w, width)
		}
		h.same(alone, together, width)
	}
}

func TestTranspose(t *testing.T) { everywhere(t, testTranspose, testTranspose) }

func testTranspose[T Float](h *harness[T]) {
	sizes := []int{0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 37}
	for _, rows := range sizes {
		for _, cols := range sizes {
			for gaps := range 4 {
				dstStride, srcStride := rows+gaps&1*3, cols+gaps&2
				src := h.normal(max(0, (rows-1)*srcStride+cols))
				dst := h.normal(max(0, (cols-1)*dstStride+rows))
				want := slices.Clone(dst)
				for k := range rows * cols {
					r, c := k/cols, k%cols
					want[c*dstStride+r] = src[r*srcStride+c]
				}
				h.Transpose(dst, dstStride, src, srcStride, rows, cols)
				h.same(want, dst, rows, cols, gaps)
				h.release()
			}
		}
	}
}

func TestRepeat(t *testing.T) { everywhere(t, testRepeat, testRepeat) }

func testRepeat[T Float](h *harness[T]) {
	for _, width := range widths {
		for rows := range 20 {
			a, got, want := h.normal(rows), h.place(rows*width+PanelAlign), make([]T, rows*width)
			for k := range want {
				want[k] = a[k/width]
			}
			h.Repeat(got, a, width)
			h.same(want, got[:len(want)], rows, width)

			a, got = h.normal(2*width), h.place(2*rows*width+PanelAlign)
			h.RepeatRows(got, a, width, rows)
			h.same(append(slices.Repeat(a[:width], rows), slices.Repeat(a[width:], rows)...), got[:2*rows*width], rows, width)
			h.release()
		}
	}
}
