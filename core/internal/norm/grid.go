package norm

import "github.com/mercer-ml/mercer/core/internal/simd"

// Grid has one to three axes, and then zero values. On a grid, the L2 norm of e
// becomes the H¹ norm √∫(e² + ‖∇e‖²).
//
// ∫e² is the trapezoid rule. A derivative is the difference of two adjacent
// points, which is second-order accurate midway between them, so it is
// integrated by the midpoint rule along its own axis and by the trapezoid rule
// along the others. Unlike central differences, this sees a sawtooth.
type Grid [3]Axis

// Axis is a dimension with at least two points, which are evenly spaced.
type Axis struct {
	// Back is how many dimensions of the arrays come after it.
	Back    int
	Spacing float64
	// Periodic makes the first point follow the last.
	Periodic bool
}

func (g *Grid) rank() (n int) {
	for n < len(g) && g[n].Spacing != 0 {
		n++
	}
	return n
}

// stencil writes a part's terms in the tile, and its slopes unless those are nil.
//
// Beyond the end of an axis, a point's neighbour is the mirror image. That makes the quadrature
// the same at each point, but for its share of a cell, which each end halves.
func (w *worker[T, S]) stencil(terms, slopes []T, part int) {
	// The margins are for neighbours.
	w.padded = simd.Aligned(w.padded, 3*w.largest)
	values := w.values(w.padded[w.largest:], part)
	w.operands = w.operands[:0]
	share, shares := w.shares()
	// Around a loop, either side has all the differences.
	bothSides := slopes != nil
	for _, axis := range w.Grid[:w.Grid.rank()] {
		share, bothSides = share*axis.Spacing, bothSides || !axis.Periodic
	}
	w.weights = append(w.weights[:0], T(share))
	for k := range w.dims {
		if w.dims[k].axis == 0 {
			continue
		}
		if w.operands = append(w.operands, w.neighbours(part, values, k, 1)); bothSides {
			w.operands = append(w.operands, w.neighbours(part, values, k, -1))
		}
		spacing := w.Grid[w.dims[k].axis-1].Spacing
		w.weights = append(w.weights, T(share/spacing/spacing))
	}
	width, inward := len(values), 0
	if w.holdsWholeLines() {
		if width, inward = w.size[cols], 1; w.Grid[w.dims[cols].axis-1].Periodic {
			inward = width - 1
		}
	}
	w.Stencil(terms, slopes, values, shares, w.weights, w.operands, width, inward)
}

// holdsWholeLines reports whether the tile's rows run the length of an axis. The primitive then mends their ends.
func (w *worker[T, S]) holdsWholeLines() bool {
	return w.dims[cols].axis > 0 && w.dims[cols].steps == 1
}

// values writes x − y or y in the tile to dst, in units of any peaks.
func (w *worker[T, S]) values(dst []T, part int) []T {
	a, b := w.sides(part, 0)
	if dst = dst[:len(a)]; part == 1 {
		b = b[:1]
	}
	if w.Sub(dst, a, b); w.strip.scaled {
		w.Div(dst, dst, w.byElement(w.strip.units[part]))
	}
	return dst
}

// slices describes the tile as runs of n slices across dimension k, each of length elements.
func (w *worker[T, S]) slices(k int) (n, length int) {
	if length = 1; k >= tileRank {
		return 1, w.area()
	}
	for _, size := range w.size[:k] {
		length *= size
	}
	return w.size[k], length
}

// neighbours returns the values one step along dimension k.
func (w *worker[T, S]) neighbours(part int, values []T, k, step int) []T {
	if k == cols && w.holdsWholeLines() {
		return w.padded[w.largest+step:][:len(values)]
	}
	n, length := w.slices(k)
	// The slice at one edge of the tile has its neighbours elsewhere, at the place beyond.
	start, size, edge := w.index[k], w.dims[k].size, max(0, step*(n-1))
	beyond := start + edge + step
	if beyond < 0 || beyond == size {
		if beyond -= 2 * step; w.Grid[w.dims[k].axis-1].Periodic {
			beyond = start + edge - step*(size-1)
		}
	}
	// A tile of one run only needs a margin filled.
	shifted := w.padded[w.largest+step*length:][:len(values)]
	if n == 1 || n*length < len(values) {
		if shifted = w.scratch(len(values)); n > 1 {
			w.Copy(shifted, w.padded[w.largest+step*length:][:len(values)])
		}
	}
	source, sourceRun := values, n*length
	if start <= beyond && beyond < start+n {
		source = values[(beyond-start)*length:]
	} else {
		tile := w.size
		if w.index[k], sourceRun = beyond, length; k < tileRank {
			w.size[k] = 1
		}
		if source = shifted[edge*length:]; w.area() > length && n > 1 {
			source = w.scratch(w.area())
		}
		w.values(source, part)
		if w.index[k], w.size = start, tile; &source[0] == &shifted[edge*length] {
			return shifted
		}
	}
	for to, from := edge*length, 0; to < len(shifted); to, from = to+n*length, from+sourceRun {
		copy(shifted[to:][:length], source[from:])
	}
	return shifted
}

// ends describes a tile by its size, and by whether its first and last slice across each dimension is an end of the grid.
type ends struct {
	size  [tileRank]int
	isEnd [tileRank][2]bool
}

// shares returns each point's share of a cell: a factor for all, and unless they are alike one for each.
func (w *worker[T, S]) shares() (common float64, each []T) {
	common, tile := 1, ends{size: w.size}
	for k := range w.dims {
		if d := &w.dims[k]; d.axis > 0 && !w.Grid[d.axis-1].Periodic {
			n, _ := w.slices(k)
			if isEnd := [2]bool{w.index[k] == 0, w.index[k]+n == d.size}; n > 1 {
				tile.isEnd[k] = isEnd
			} else if isEnd[0] || isEnd[1] {
				common /= 2
			}
		}
	}
	if tile.isEnd == (ends{}).isEnd {
		return common, nil
	}
	// Few kinds of tile hold ends.
	const mostKept = 32
	if each = w.knownShares[tile]; each == nil {
		if len(w.knownShares) == mostKept {
			clear(w.knownShares)
		}
		each = simd.Aligned(each, w.area())
		w.Copy(each, w.one[:])
		for k, isEnd := range tile.isEnd {
			n, length := w.slices(k)
			for side, slice := range [...]int{0, n - 1} {
				for first := slice * length; isEnd[side] && first < len(each); first += n * length {
					for i := first; i < first+length; i++ {
						each[i] /= 2
					}
				}
			}
		}
		w.knownShares[tile] = each
	}
	if tile.isEnd[rows] == [2]bool{} && tile.isEnd[planes] == [2]bool{} {
		// One row serves all, and takes less of the cache.
		return common, each[:w.size[cols]]
	}
	return common, each
}
