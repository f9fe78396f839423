package norm

import (
	"math"
	"unsafe"

	"github.com/mercer-ml/mercer/core/internal/simd"
)

// joiner returns the operation by which a job reduces.
func joiner[T simd.Float](ops *simd.Ops[T], j job) func(dst, a, b []T) {
	if j == findPeaks {
		return ops.Max
	}
	return ops.Add
}

// start fills values with what a job's reduction of nothing gives.
func start[T simd.Float](n *Norm, j job, values []T) {
	if clear(values); j == findPeaks && n.Ord < 0 {
		for k := range values {
			values[k] = T(math.Inf(-1))
		}
	}
}

// startSums makes room for a job's results on the worker's own strip.
func (w *worker[T, S]) startSums(j job, sums *[2][]S) {
	for part := range w.parts() {
		sums[part] = simd.Aligned(sums[part], w.own.groups)
		start(&w.Norm, j, sums[part])
	}
}

// reduce joins what a job makes of some of the band's tiles to sums.
func (w *worker[T, S]) reduce(j job, sums *[2][]S, from, to int) {
	parts, n := w.parts(), w.bandGroups
	// One round of partial results in the same precision might as well be the sums.
	direct := unsafe.Sizeof(S(0)) == unsafe.Sizeof(T(0)) && w.joined == 1 && w.tiles <= w.tilesInSum
	for ; from < to; from += w.tilesInSum {
		var partial [2][]T
		for part := range parts {
			if direct {
				partial[part] = converted[T](nil, sums[part][w.firstGroup:][:n])
				continue
			}
			w.partial[part] = simd.Aligned(w.partial[part], n*w.joined)
			partial[part] = w.partial[part]
			start(&w.Norm, j, partial[part])
		}
		for number := from; number < min(to, from+w.tilesInSum); number++ {
			w.seek(number, true)
			w.reduceTile(j, partial)
		}
		for part := 0; part < parts && !direct; part++ {
			w.flush(j, sums[part][w.firstGroup:][:n], foldRows(joiner(w.Ops, j), partial[part], n))
		}
	}
}

// flush joins partial results to sums, which may be wider.
func (w *worker[T, S]) flush(j job, sums []S, partial []T) {
	switch {
	case unsafe.Sizeof(S(0)) == unsafe.Sizeof(T(0)) && len(sums) > 1:
		joiner(w.onSums, j)(sums, sums, converted[S](nil, partial))
	case j == findPeaks:
		for k, v := range partial {
			sums[k] = max(sums[k], S(v))
		}
	default:
		for k, v := range partial {
			sums[k] += S(v)
		}
	}
}

// reduceTile joins the tile to each part's partial results.
func (w *worker[T, S]) reduceTile(j job, partial [2][]T) {
	w.resetTile()
	if s := w.strip; !w.fused || w.Weighted || s.scaled || s.stored || j == countTies {
		for part := range w.parts() {
			w.reducePart(j, part, partial[part])
			w.resetTile()
		}
		return
	}
	order, a, b := w.order, ofX, ofY
	if j == findPeaks {
		order = simd.Greatest
	}
	if w.Relative {
		x, y := w.sides(0, 0)
		w.join(partial[0], partial[1], x, y, order)
		return
	}
	if w.repeatsRow(ofX) {
		a, b = b, a
	}
	row := w.loadRow(b)
	w.join(partial[0], nil, w.load(a, 0), row, order)
}

// reducePart is reduceTile for one part, where that takes more than one primitive.
func (w *worker[T, S]) reducePart(j job, part int, partial []T) {
	n := w.area()
	var slopes []T
	if w.strip.stored && part == 0 {
		slopes = w.roomFor(ofGradX, 0)
	}
	switch fused := w.fused && !w.strip.scaled && j == addTerms; {
	case fused && (slopes != nil || w.Weighted) && w.byRows():
		w.sumWithSlopes(partial, slopes, part)
	case fused && !w.Weighted:
		a, b := w.sides(part, 0)
		if slopes != nil {
			w.RowSlopes(slopes, a, b, w.one[:], w.one[:], n, w.order)
		}
		w.join(partial, nil, a, b, w.order)
	case w.Grid.rank() > 0 && j != findPeaks:
		terms := w.scratch(n)
		w.stencil(terms, slopes, part)
		w.addTerms(partial, terms)
	default:
		terms := w.scratch(n)
		if w.operands = append(w.formulaInputs(j, part), terms); slopes != nil {
			w.operands, j = append(w.operands, slopes), storeSlopes
		}
		switch w.mapTile(j); {
		case j != findPeaks:
			w.addTerms(partial, terms)
		case w.Ord > 0:
			w.join(partial, nil, terms, w.zeros, simd.Greatest)
		default:
			w.joinNegative(partial, terms)
		}
	}
	if slopes != nil {
		w.store(ofGradX, 0, slopes)
	}
}

// byRows reports whether the groups are rows that repay a call of a primitive each.
func (r *run[T, S]) byRows() bool {
	return r.dims[cols].reduced && (r.members >= longRow/2 || r.groups == 1)
}

// sumWithSlopes takes the weighted terms and the slopes of each row in one loop. A negative
// weight, or a NaN that a weight of 0 should hide, leaves a NaN, and so the strip to the formulas.
func (w *worker[T, S]) sumWithSlopes(partial, slopes []T, part int) {
	a, b := w.sides(part, 0)
	weights, n := w.one[:], len(a)/len(partial)
	if w.Weighted {
		weights = w.load(ofW, 0)
	}
	if slopes == nil {
		slopes = w.scratch(len(a))
	}
	for k := range partial {
		// Pieces bound the rounding in the primitive's sums.
		const piece = 2048
		sum := 0.0
		for first := k * n; first < (k+1)*n; first += piece {
			length, factors := min(piece, (k+1)*n-first), weights[min(first, len(weights)-1):]
			factors = factors[:min(length, len(factors))]
			sum += w.SumSlopes(slopes[first:][:length], a[first:], b[first:], factors, w.order)
		}
		partial[k] += T(sum)
	}
}

// sides returns the two tiles whose difference is a component of a part.
func (w *worker[T, S]) sides(part, component int) (a, b []T) {
	y := w.load(ofY, component)
	if part == 1 {
		return y, w.zeros[:len(y)]
	}
	return w.load(ofX, component), y
}

// formulaInputs lists those of a job's program, as pass.overElements declares them.
func (w *worker[T, S]) formulaInputs(j job, part int) [][]T {
	list := w.operands[:0]
	for component := range w.components() {
		a, b := w.sides(part, component)
		list = append(list, a, b)
	}
	if w.Weighted {
		list = append(list, w.load(ofW, 0))
	}
	if w.strip.scaled || w.extreme() && j != findPeaks {
		list = append(list, w.byElement(w.strip.units[part]))
	}
	return list
}

func (w *worker[T, S]) mapTile(j job) {
	mapper, n := mapperOf(&w.mappers, w.run, j, w.strip.scaled), w.area()
	// Memory would idle during the arithmetic, so the next tile is fetched meanwhile.
	for _, operand := range [...]int{ofX, ofY, ofGradX} {
		if w.groups*w.members < mostTask || w.data[operand] == nil || w.inMemory(operand, 0) == nil {
			continue
		}
		next := w.offset(operand, 0) + n
		if c := &w.dims[cols]; !c.reduced && c.steps > 1 {
			next += w.dims[rows].strides[operand] - n
		}
		mapper.Prefetch(uintptr(w.data[operand])+uintptr(next)*unsafe.Sizeof(T(0)), n)
	}
	mapper.Map(n, w.operands)
}

// join joins the terms |a − b|ᵖ of a tile to the partial results of their groups, and the terms |b|ᵖ
// to ofB, if that is not nil.
func (w *worker[T, S]) join(partial, ofB, a, b []T, order simd.Order) {
	switch members := len(a) / w.bandGroups; {
	case !w.dims[cols].reduced:
		w.joinColumns(partial, ofB, a, b, order)
	case ofB == nil:
		w.RowNorms(partial, a, b, members, order)
	case members >= longRow/2:
		w.RelativeNorms(partial, ofB, a, b, members, order)
	default:
		// With b first, each call has an array to fetch, and memory is never idle.
		zeros := w.zeros
		if members >= simd.PanelAlign {
			zeros = zeros[:members]
		}
		w.RowNorms(ofB, b, zeros, members, order)
		w.RowNorms(partial, a, b, members, order)
	}
}

// joinColumns is join for groups that are columns of one matrix after another. It takes both terms
// from one piece at a time, while that is in the level-1 cache.
func (w *worker[T, S]) joinColumns(partial, ofB, a, b []T, order simd.Order) {
	piece := 8 << 10 / int(unsafe.Sizeof(T(0)))
	width, area := w.width*w.joined, len(a)/w.bandGroups*w.width
	for at := 0; at < len(a); {
		// A piece has several small matrices, or some rows of one. Joined rows may leave a short one at the end.
		first, left := at/area*width, area-at%area
		columns := min(width, left)
		count, matrices := min(left, max(piece, columns))/columns, 1
		if count*columns == area {
			matrices = max(1, min(piece, len(a)-at)/area)
		}
		end := first + matrices*columns
		w.ColNorms(partial[first:end], a[at:], b[at:], columns, count, piece/2, order)
		if ofB != nil {
			w.ColNorms(ofB[first:end], b[at:], w.zeros, columns, count, 0, order)
		}
		at += matrices * count * columns
	}
}

// addTerms is join for terms that are ready.
func (w *worker[T, S]) addTerms(partial, terms []T) {
	if len(partial) == 1 && len(terms) <= 4096 {
		partial[0] += T(w.Sum(terms))
	} else {
		w.join(partial, nil, terms, w.zeros, 1)
	}
}

// periods yields the start and length of each run of the tile in which the same groups come in the
// same order. What belongs to those groups then stays in the level-1 cache.
func (w *worker[T, S]) periods(yield func(first, n int) bool) {
	area := w.area()
	period := area
	if w.tall() {
		period = w.width * w.joined
	}
	for first := 0; first < area && yield(first, min(period, area-first)); first += period {
	}
}

// joinNegative takes maxima of values that are below 0, which the primitives of norms cannot.
func (w *worker[T, S]) joinNegative(partial, values []T) {
	n, width := w.bandGroups, w.width
	if w.dims[cols].reduced && n > 1 {
		transposed := w.scratch(len(values))
		w.Transpose(transposed, n, values, len(values)/n, n, len(values)/n)
		values, width = transposed, n
	}
	for area := len(values) / n * width; len(values) > 0; values, partial = values[area:], partial[width:] {
		w.Max(partial[:width], partial[:width], foldRows(w.Max, values[:area], width))
	}
}

// foldRows joins the rows of a matrix pairwise, in place, and returns the one that is left.
func foldRows[T simd.Float](join func(dst, a, b []T), values []T, width int) []T {
	for len(values) > width {
		half := len(values) / width / 2 * width
		kept := len(values) - half
		join(values[:half], values[:half], values[kept:])
		values = values[:kept]
	}
	return values
}
