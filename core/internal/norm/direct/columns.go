package direct

const (
	// mostAcross is the most rows that are added up in their own precision.
	mostAcross = 256
	// cached is how many elements of X stay near between their sums and their gradient.
	cached = 48 << 10
	// fewestColumns is the width below which a call for each row costs too much.
	fewestColumns = 64
	// fewestTallColumns is the same for a call on each piece of a tall matrix.
	fewestTallColumns = 2
	// mostPartials bounds the sums that the pieces of a tall matrix leave.
	mostPartials = 1 << 18
)

// Suits reports whether norms of this layout are taken faster here.
func Suits(outer, members, inner int) bool {
	if inner == 1 || members <= mostAcross {
		return inner == 1 || outer == 1 && inner*members <= block || inner >= fewestColumns
	}
	return fewestTallColumns <= inner && inner <= block && (outer == 1 || members*inner >= mostTask/8) &&
		members/mostAcross*inner <= mostPartials
}

// acrossRows takes norms down the columns.
func (r *run[T]) acrossRows() (total float64, err error) {
	if r.Members > mostAcross {
		return r.tallMatrices()
	}
	total, _, err = r.spread((*run[T]).strips, 0, r.Outer*r.stripsInRow(), r.Members*r.stripWidth(), 1)
	return total, err
}

func (r *run[T]) stripWidth() int {
	if r.first == nil {
		return min(r.Inner, block)
	}
	return min(r.Inner, block, max(256, cached/r.Members&^63))
}

func (r *run[T]) stripsInRow() int { return (r.Inner-1)/r.stripWidth() + 1 }

// strips takes runs of whole columns.
func (r *run[T]) strips(scratch *scratch[T], from, to int) (total, _ float64) {
	width, inRow := r.stripWidth(), r.stripsInRow()
	for strip := from; strip < to; strip++ {
		outer, column := strip/inRow, strip%inRow*width
		n, first := min(width, r.Inner-column), outer*r.Members*r.Inner+column
		r.sumColumns(scratch, first, r.Members, n)
		if total += r.finish(scratch, outer*r.Inner+column, n); r.first != nil {
			r.scaleColumns(scratch, first, r.Members, scratch.sums[:n])
		}
	}
	return total, 0
}

// tallMatrices shares out the rows of each matrix in turn, in pieces.
func (r *run[T]) tallMatrices() (total float64, err error) {
	n, pieces := r.Inner, (r.Members-1)/mostAcross+1
	r.partials = append(r.partials[:0], make([]T, 2*pieces*n)...)
	r.wide = append(r.wide[:0], make([]float64, 2*n)...)
	for outer := 0; outer < r.Outer && err == nil && !r.untrusted.Load(); outer++ {
		_, _, err = r.spread((*run[T]).sumPieces, outer*pieces, pieces, mostAcross*n, 1)
		clear(r.wide)
		for k := range pieces {
			for c, partial := range r.partials[2*k*n:][:n*r.parts()] {
				r.wide[c] += float64(partial)
			}
		}
		// The factors take the place of the first piece's sums.
		for c := range n {
			var loss float64
			loss, r.partials[c] = r.finishOne(outer*n+c, r.wide[c], r.wide[n+c])
			total += loss
		}
		if r.first != nil && err == nil {
			_, _, err = r.spread((*run[T]).scaleRows, outer*r.Members, r.Members, n, 1)
		}
	}
	return total, err
}

func (r *run[T]) parts() int {
	if r.Relative {
		return 2
	}
	return 1
}

func (r *run[T]) sumPieces(scratch *scratch[T], from, to int) (_, _ float64) {
	n, pieces := r.Inner, (r.Members-1)/mostAcross+1
	for piece := from; piece < to; piece++ {
		row, partials := piece%pieces*mostAcross, r.partials[2*(piece%pieces)*n:]
		r.sumColumns(scratch, (piece/pieces*r.Members+row)*n, min(mostAcross, r.Members-row), n)
		copy(partials, scratch.sums[:n])
		copy(partials[n:], scratch.sumsOfY[:n])
	}
	return 0, 0
}

func (r *run[T]) scaleRows(scratch *scratch[T], from, to int) (_, _ float64) {
	r.scaleColumns(scratch, from*r.Inner, to-from, r.partials[:r.Inner])
	return 0, 0
}

// rowsTogether is how many rows of a strip make one run in memory that fits a block.
func (r *run[T]) rowsTogether(width int) int {
	if width < r.Inner {
		return 1
	}
	return block / width
}

// sumColumns leaves in scratch the sums of n columns, over rows from the given element on.
func (r *run[T]) sumColumns(scratch *scratch[T], first, rows, n int) {
	sums, sumsOfY, step := scratch.sums[:n], scratch.sumsOfY[:n], r.rowsTogether(n)
	if clear(sums); r.Relative {
		clear(sumsOfY)
	}
	for row := 0; row < rows; row += step {
		at, terms := first+row*r.Inner, scratch.spare[:min(step, rows-row)*n]
		x, y := r.X[at:][:len(terms)], r.Y[at:][:len(terms)]
		if r.addToColumns(sums, terms, x, y); r.Relative {
			r.addToColumns(sumsOfY, terms, y, scratch.zeros[:len(y)])
		}
	}
}

func (r *run[T]) addToColumns(sums, terms, x, y []T) {
	if r.Squared && len(terms) == len(sums) {
		r.Sub(terms, x, y)
		r.MulAdd(sums, terms, terms, sums)
		return
	}
	r.terms(terms, x, y)
	r.ColSums(sums, terms)
}

// scaleColumns writes the gradients of as many columns as there are factors.
func (r *run[T]) scaleColumns(scratch *scratch[T], first, rows int, factors []T) {
	n, step := len(factors), min(rows, r.rowsTogether(len(factors)))
	for filled := copy(scratch.spare[:], factors); filled < step*n; filled *= 2 {
		copy(scratch.spare[filled:step*n], scratch.spare[:filled])
	}
	for row := 0; row < rows; row += step {
		at, length := first+row*r.Inner, min(step, rows-row)*n
		r.slopes(r.first[at:][:length], r.X[at:][:length], r.Y[at:][:length])
		r.scaleBy(scratch.spare[:length], at, length)
	}
}
