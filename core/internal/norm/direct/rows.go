package direct

import "github.com/mercer-ml/mercer/core/internal/simd"

const (
	// block is the most elements of short rows, or columns, that are taken together.
	block = 2048
	// longestInBlock is the length above which a row is summed by calls of its own.
	longestInBlock = 512
	// shortestScaled is the length from which a row is scaled by a call of its own.
	shortestScaled = 16
)

// scratch is one worker's buffers.
type scratch[T simd.Float] struct {
	sums, sumsOfY, spare, zeros [block]T
	number                      [1]T
}

// longRows gives each row to a worker, or if they are few or huge shares out each in turn.
func (r *run[T]) longRows() (total float64, err error) {
	const fewRows = 16
	step := longestSum
	if len(r.Grid) > 0 {
		step = r.longestStrip()
	}
	if r.Members <= mostTask && (r.Outer >= fewRows || r.Outer > 1 && r.Members <= 2*leastTask) {
		total, _, err = r.spread((*run[T]).wholeRows, 0, r.Outer, r.Members, 1)
		return total, err
	}
	for row := 0; row < r.Outer && err == nil && !r.untrusted.Load(); row++ {
		var sum, sumOfY, loss float64
		sum, sumOfY, err = r.spread((*run[T]).sumPart, row*r.Members, r.Members, 1, step)
		loss, r.factor[0] = r.finishOne(row, sum, sumOfY)
		if total += loss; r.first != nil && err == nil {
			_, _, err = r.spread((*run[T]).scale, row*r.Members, r.Members, 1, longestSum)
		}
	}
	return total, err
}

func (r *run[T]) wholeRows(scratch *scratch[T], from, to int) (total, _ float64) {
	for row := from; row < to; row++ {
		first := row * r.Members
		sum, sumOfY := r.sumPart(scratch, first, first+r.Members)
		loss, factor := r.finishOne(row, sum, sumOfY)
		if total += loss; r.first != nil {
			scratch.number[0] = factor
			r.scaleBy(scratch.number[:], first, r.Members)
		}
	}
	return total, 0
}

// sumPart sums over part of a row, and leaves its slopes in the first gradient.
func (r *run[T]) sumPart(scratch *scratch[T], from, to int) (sum, sumOfY float64) {
	if len(r.Grid) > 0 {
		return r.sumOnGrid(scratch, from, to)
	} else if r.W != nil {
		return r.sumWeighted(scratch, from, to)
	}
	for rest := r.Y[from%len(r.Y):]; from < to; from += longestSum {
		x := r.X[from:min(to, from+longestSum)]
		y := rest[:len(x)]
		if rest = rest[len(x):]; r.first != nil {
			r.slopes(r.first[from:][:len(x)], x, y)
		}
		if sum += r.sum(scratch, x, y); r.Relative {
			sumOfY += r.sum(scratch, y, scratch.zeros[:len(y)])
		}
	}
	return sum, sumOfY
}

// sumWeighted is sumPart with weights. A NaN that a weight of 0 should hide leaves the sum untrusted.
func (r *run[T]) sumWeighted(scratch *scratch[T], from, to int) (sum, sumOfY float64) {
	for ; from < to; from += longestSum {
		n := min(to-from, longestSum)
		y, w := r.Y[from%len(r.Y):][:n], r.W
		if len(w) > 1 {
			w = w[from%len(w):][:n]
		}
		// Rows that share their weights check them once.
		if from < max(len(r.W), r.Members) && hasNegative(r.Ops, scratch, w) {
			r.untrusted.Store(true)
		}
		weighted := func(slopes, d []T) float64 {
			if r.Squared {
				r.Mul(slopes, d, w)
			} else {
				r.Sign(slopes, d)
				r.Mul(slopes, slopes, w)
			}
			return r.Dot(slopes, d)
		}
		d, slopes := scratch.sums[:n], scratch.spare[:n]
		if r.Sub(d, r.X[from:][:n], y); r.Relative {
			sumOfY += weighted(slopes, y)
		}
		if r.first != nil {
			slopes = r.first[from:][:n]
		}
		sum += weighted(slopes, d)
	}
	return sum, sumOfY
}

func hasNegative[T simd.Float](ops *simd.Ops[T], scratch *scratch[T], values []T) bool {
	negative := scratch.spare[:len(values)]
	ops.Min(negative, values, scratch.zeros[:1])
	return ops.Sum(negative) < 0
}

func (r *run[T]) scale(_ *scratch[T], from, to int) (_, _ float64) {
	r.scaleBy(r.factor[:], from, to-from)
	return 0, 0
}

func (r *run[T]) scaleBy(factors []T, from, n int) {
	slopes := r.first[from:][:n]
	r.Mul(slopes, slopes, factors)
	r.negate(from, n)
}

// shortRows takes blocks of whole rows.
func (r *run[T]) shortRows() (total float64, err error) {
	if r.repeated = r.repeated[:0]; len(r.Y) < len(r.X) {
		for range min(r.Outer, r.rowsInBlock()) {
			r.repeated = append(r.repeated, r.Y...)
		}
	}
	total, _, err = r.spread((*run[T]).blocksOfRows, 0, r.Outer, r.Members, r.rowsInBlock())
	return total, err
}

// rowsInBlock is a multiple of the four that RowSqDist takes together.
func (r *run[T]) rowsInBlock() int { return block / r.Members &^ 3 }

func (r *run[T]) sumRows(scratch *scratch[T], sums, x, y []T) {
	if r.Squared {
		r.RowSqDist(sums, x, y, nil, r.Members)
		return
	}
	r.terms(scratch.spare[:len(x)], x, y)
	r.RowSums(sums, scratch.spare[:len(x)], r.Members)
}

func (r *run[T]) blocksOfRows(scratch *scratch[T], from, to int) (total, _ float64) {
	width, step := r.Members, r.rowsInBlock()
	// Finishing pays for itself only on many rows at once.
	together := step * max(1, 32/step)
	operands := func(row, rows int) (x, y []T) {
		if x = r.X[row*width:][:rows*width]; len(r.repeated) > 0 {
			return x, r.repeated[:len(x)]
		}
		return x, r.Y[row*width:][:len(x)]
	}
	for ; from < to; from += together {
		n := min(together, to-from)
		for k := 0; k < n; k += step {
			rows := min(step, n-k)
			x, y := operands(from+k, rows)
			if r.sumRows(scratch, scratch.sums[k:][:rows], x, y); r.Relative {
				r.sumRows(scratch, scratch.sumsOfY[k:][:rows], y, scratch.zeros[:len(y)])
			}
		}
		total += r.finish(scratch, from, n)
		for k := 0; k < n && r.first != nil; k += step {
			rows, first := min(step, n-k), (from+k)*width
			x, y := operands(from+k, rows)
			if r.slopes(r.first[first:][:len(x)], x, y); width < shortestScaled {
				r.Transpose(scratch.spare[:len(x)], width, scratch.sums[k:][:rows], 0, width, rows)
				r.scaleBy(scratch.spare[:len(x)], first, len(x))
				continue
			}
			for i := range rows {
				r.scaleBy(scratch.sums[k+i:][:1], first+i*width, width)
			}
		}
	}
	return total, 0
}
